"""What the panels under the stage and the lessons show. Each is about the selected erasure, photo and test set."""

from dataclasses import dataclass, fields
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import torch
from markupsafe import Markup

from space_demo.concepts import Concepts
from space_demo.erase.anchors import Selection
from space_demo.erase.settings import ABLATIONS, METHODS, Settings
from space_demo.erase.spectra import Cut, spectral_entropy
from space_demo.hosting import gpu
from space_demo.hosting.desk import Desk
from space_demo.hosting.jobs import Job
from space_demo.hosting.orders import Order, Request
from space_demo.hosting.visitors import Kept, stored
from space_demo.pool.starter import example_photos
from space_demo.progress import Steps
from space_demo.scoring.probes import ask
from space_demo.scoring.report import Report
from space_demo.scoring.trials import Trial
from space_demo.ui import plots
from space_demo.ui.anchor_map import Spot, anchor_map
from space_demo.ui.documents import report_card

PANELS = {
    "spectra": "Eigenspectra",
    "chances": "Likeliest answers",
    "map": "Anchor map",
    "attack": "Bring it back",
    "report": "Report card",
    "what_if": "What if",
    "settings": "Pool and settings",
    "erasures": "Your erasures",
}
VARIANTS = ABLATIONS | {f"method: {name}": {"method": name} for name, m in METHODS.items() if not m.needs_photos}
CAPTION = "Write a caption that says what is in the picture."


@dataclass(frozen=True)
class NullSpaceView:
    cut: Cut
    dimensions: int
    figures: list[str]  # as Plotly's JSON


@dataclass(frozen=True)
class Comparison:
    rival: Kept
    rows: list[tuple[str, str, str]]
    notes: tuple[str, ...]
    figure: str


class Panels:
    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self.state = desk.state
        self.kept = desk.kept

    @cached_property
    def rows(self) -> list[Kept]:
        return self.desk.visitor.rows()

    def null_space(self) -> NullSpaceView | None:
        return _null_space(self.kept, self.state.dials.epsilon)

    def flatness(self) -> tuple[dict[str, float], str] | None:
        return _flatness(self.kept, self.state.dials.flatness)

    def losses(self) -> str:
        return _losses(self.kept)

    def chances(self) -> Job | None:
        return self.desk.look(gpu.likeliest_job, self.state.strength)

    def cut_off(self) -> Job:
        """The original model's caption of the example, within the number of tokens on the dial."""
        desk, tokens = self.desk, self.state.dials.tokens
        work = partial(
            desk.studio.look, desk.visitor.token, gpu.original_job, example_photos()[0], ask(CAPTION, tokens)
        )
        return desk.jobs.need("cut off", tokens, work)

    def map(self, order: Order | None = None, concept: str = "") -> Job:
        """Of a concept in an order, or else of what is typed in the lesson."""
        studio, visitor, typed = self.desk.studio, self.desk.visitor, self.state.dials.mapped

        def work() -> Steps[tuple[str, Selection, list[Spot]]]:
            request = (order and order.request) or Request(Concepts.parse(typed), studio.default_pool, Settings())
            selection = yield from studio.select(visitor, request)
            name = concept or request.concepts.erase[0]
            return name, selection, anchor_map(studio.space.retriever, selection, name)

        return self.desk.jobs.need("map", (order, concept or typed), work)

    def attack(self) -> list[list[Trial]] | None:
        """The trials of the erased model, and those of a word ban."""
        return stored(self.desk.attack_of(self.kept, self.desk.photo), list[list[Trial]]) if self.kept else None

    def report_card(self) -> Markup | None:
        path = self.desk.report_of(self.kept) if self.kept else None
        return _report_card(path) if path and path.exists() else None

    def comparison(self) -> Comparison | None:
        rival = self.kept and self.desk.visitor.find(stored(self.kept.result("rival"), str) or "")
        if not self.kept or not rival:
            return None
        paths = [self.desk.report_of(kept) for kept in (self.kept, rival)]
        return _comparison(self.kept, rival, *paths) if all(path.exists() for path in paths) else None


def changed_settings(settings: Settings) -> dict[str, Any]:
    """Those that differ from the defaults, but for the method."""
    values = vars(settings)
    return {f.name: values[f.name] for f in fields(settings) if values[f.name] != f.default and f.name != "method"}


@lru_cache(maxsize=32)
def _null_space(kept: Kept, offset: int) -> NullSpaceView | None:
    if not (spectra := kept.erasure.record.spectra):
        return None
    place = spectra.cuts.index(spectra.chosen) - offset
    cut = spectra.cuts[min(max(place, 0), len(spectra.cuts) - 1)]
    figures = [plots.retained_spectrum(spectra, cut), plots.bound_and_measured(spectra, cut)]
    return NullSpaceView(cut, spectra.dimensions, [figure.to_json() for figure in figures])


@lru_cache(maxsize=32)
def _flatness(kept: Kept, warp: float) -> tuple[dict[str, float], str] | None:
    """L_iso of each spectrum, and their figure."""
    if not (spectra := kept.erasure.record.spectra):
        return None
    curves = {"before": spectra.before, "after": spectra.after}
    if warp:
        warped = torch.tensor(spectra.after) ** (1 + warp)
        curves["what if"] = (warped / warped.sum()).tolist()
    losses = {name: abs(sum(value**2 for value in curve) - 1 / len(curve)) for name, curve in curves.items()}
    return losses, plots.feature_spectra(curves).to_json()


@lru_cache(maxsize=32)
def _losses(kept: Kept) -> str:
    losses = kept.erasure.record.losses
    return plots.loss_curves(losses).to_json() if losses else ""


@lru_cache(maxsize=8)
def _report_card(path: Path) -> Markup | None:
    report = stored(path, Report)
    return Markup(report_card(report)) if report else None


@lru_cache(maxsize=8)
def _comparison(kept: Kept, rival: Kept, path: Path, rival_path: Path) -> Comparison | None:
    report, rival_report = stored(path, Report), stored(rival_path, Report)
    if not report or not rival_report:
        return None
    ours, theirs = _facts(kept, report), _facts(rival, rival_report)
    rows = [(fact, ours.get(fact, "–"), theirs.get(fact, "–")) for fact in ours | theirs]
    curves: dict[str, list[float]] = {}
    for letter, one in (("A", kept), ("B", rival)):
        if spectra := one.erasure.record.spectra:
            curves.setdefault("original", spectra.before)
            curves[letter] = spectra.after
    return Comparison(rival, rows, report.notes, plots.feature_spectra(curves).to_json() if curves else "")


def _facts(kept: Kept, report: Report) -> dict[str, str]:
    facts = {f"Verdict on {concept}": report.verdict(concept) for concept in report.concepts}
    if spectra := kept.erasure.record.spectra:
        cut = spectra.chosen
        facts["Spectral entropy"] = f"{spectral_entropy(spectra.before):.3f} → {spectral_entropy(spectra.after):.3f}"
        facts["Protected directions"] = str(cut.protected)
        facts["Change on retained pictures"] = f"{cut.seen:,.1f} (bound {cut.bound:,.0f})"
    for figure in report.figures.values():
        facts[figure.title] = f"{figure.before.hits:g} → {figure.after.hits:g} of {figure.after.total}: {figure.change}"
    return facts
