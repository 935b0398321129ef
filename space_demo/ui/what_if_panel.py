"""Make a variant of a run, and set two runs side by side."""

from dataclasses import replace

import gradio as gr

from space_demo.erase.erasure import Erasure
from space_demo.erase.settings import ABLATIONS, METHODS
from space_demo.erase.spectra import spectral_entropy
from space_demo.scoring.report import Report
from space_demo.ui import markup, plots
from space_demo.ui.erase_step import EraseStep
from space_demo.ui.page import Page, Updates, Values, describe, run_choices, shown

VARIANTS = ABLATIONS | {f"method: {name}": {"method": name} for name, m in METHODS.items() if not m.needs_photos}


class WhatIfPanel:
    def __init__(self, page: Page, erase: EraseStep, photos: gr.Dropdown, runs: gr.Dropdown, opened: list) -> None:
        self.page, self.erase, self.photos, self.runs = page, erase, photos, runs
        self.variant = gr.Radio(list(VARIANTS), value="no projector", label="Erase again with")
        button = gr.Button("Run it and compare", variant="primary")
        self.other = gr.Dropdown(label="Or compare with another of your erasures", visible=False)
        self.message, self.plot = gr.HTML(elem_id="what-if"), gr.Plot(show_label=False, visible=False)
        erase.stoppable(button.click, self._vary, {self.variant, photos}, {self.plot, self.other, runs}, self.message)
        erase.stoppable(self.other.input, self._pick, {self.other, photos}, {self.plot}, self.message)
        page.on(opened, self._offer, set(), {self.other}, self.message)

    def _offer(self, values: Values) -> Values:
        others = [choice for choice in run_choices(self.page, values) if choice[1] != values[self.page.run]]
        return {self.other: gr.update(choices=others, value=None, visible=bool(others))}

    def _vary(self, values: Values) -> Updates:
        studio = self.page.studio
        request = studio.repeat(studio.visitors[values[self.page.visitor]], self.page.erasure(values))
        settings = replace(request.settings, **VARIANTS[values[self.variant]])
        run = yield from self.erase.erase(values, replace(request, settings=settings), self.message)
        yield self._offer(values) | {self.runs: gr.update(choices=run_choices(self.page, values))}
        yield from self._compare(values, run)

    def _pick(self, values: Values) -> Updates:
        yield from self._compare(values, values[self.other])

    def _compare(self, values: Values, other: str) -> Updates:
        studio = self.page.studio
        visitor = studio.visitors[values[self.page.visitor]]
        erasures, reports = [self.page.erasure(values), visitor.erasure(other)], []
        for erasure in erasures:
            reports.append((yield from shown(studio.score(visitor, erasure, values[self.photos]), self.message)))
        names = [f"{letter}: {describe(e.record)}" for letter, e in zip("AB", erasures, strict=True)]
        columns = [_facts(erasure, report) for erasure, report in zip(erasures, reports, strict=True)]
        rows = [[fact, *(column.get(fact, "–") for column in columns)] for fact in columns[0] | columns[1]]
        spectra = {letter: e.record.spectra for letter, e in zip("AB", erasures, strict=True) if e.record.spectra}
        curves = {"original": next(iter(spectra.values())).before} if spectra else {}
        curves |= {letter: one.after for letter, one in spectra.items()}
        yield {
            self.message: markup.table(["Original → erased", *names], rows)
            + markup.notice(*reports[0].notes, kind="quiet"),
            self.plot: gr.update(value=plots.feature_spectra(curves), visible=True),
        }


def _facts(erasure: Erasure, report: Report) -> dict[str, str]:
    facts = {f"Verdict on {concept}": report.verdict(concept) for concept in report.concepts}
    if spectra := erasure.record.spectra:
        cut = spectra.chosen
        facts["Spectral entropy"] = f"{spectral_entropy(spectra.before):.3f} → {spectral_entropy(spectra.after):.3f}"
        facts["Protected directions"] = str(cut.protected)
        facts["Change on retained pictures"] = f"{cut.seen:,.1f} (bound {cut.bound:,.0f})"
    for figure in report.figures.values():
        facts[figure.title] = f"{figure.before.hits:g} → {figure.after.hits:g} of {figure.after.total}"
    return facts
