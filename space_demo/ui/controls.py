"""Live controls. Each serves in step 4 and in a lesson, and draws itself when one of `opened` fires."""

from collections.abc import Callable
from typing import Any

import gradio as gr
import torch
from PIL import Image, ImageOps
from torch import Tensor

from space_demo.concepts import Concepts
from space_demo.erase.settings import Settings
from space_demo.erase.spectra import Spectra
from space_demo.errors import SpaceError
from space_demo.hosting import gpu
from space_demo.hosting.studio import Request
from space_demo.names import mentions
from space_demo.pool.starter import example_photos
from space_demo.scoring.probes import SHORT, ask
from space_demo.ui import markup, plots
from space_demo.ui.anchor_map import anchor_map
from space_demo.ui.page import Page, Updates, Values, shown

FULL_GLOW = 0.3  # the change, as a share of a token's length, at which a patch is fully lit
_LATEST = {"trigger_mode": "always_last", "show_progress": "hidden"}


def strength(page: Page, opened: list[Any]) -> None:
    slider = gr.Slider(
        0, 3, 1, step=0.05, label="Strength", info="0 is the original, 1 what the method chose, 3 too much"
    )
    with gr.Row():
        bars = gr.Plot(show_label=False, scale=3, min_width=280)
        patches = gr.Image(
            label="Patches that the edit touches", interactive=False, height=320, buttons=[], scale=2, format="jpeg"
        )
    message = gr.HTML()

    def draw(values: Values) -> Values:
        picture, studio = page.picture(values), page.studio
        chances, change = studio.look(gpu.strength_job, page.erasure(values), picture, values[slider])
        note = f"At strength {values[slider]:g}, the most-touched patch (orange) changes by {float(change.max()):.0%}."
        return {
            bars: plots.answer_bars(chances),
            patches: _glow(picture.load(512), change, studio.space.vlm.family.crops),
            message: markup.notice(note, kind="quiet"),
        }

    page.on([slider.change, *opened], draw, {slider}, {bars, patches}, message, "short", **_LATEST)


def epsilon(page: Page, opened: list[Any]) -> None:
    slider = gr.Slider(-6, 6, 0, step=1, label="ε", info="0 is your run's. To the left ε is smaller, and protects more")
    message = gr.HTML()
    with gr.Row():
        spectrum, bound = gr.Plot(show_label=False, min_width=280), gr.Plot(show_label=False, min_width=280)

    def draw(values: Values) -> Values:
        spectra = _spectra(page, values)
        cut = spectra.cuts[min(max(spectra.cuts.index(spectra.chosen) - int(values[slider]), 0), len(spectra.cuts) - 1)]
        header = ["ε", "Size of the null space", "Bound", "Change, seen pictures", "Change, unseen pictures"]
        size = f"{spectra.dimensions - cut.protected:,} of {spectra.dimensions:,}"
        row = [
            f"{cut.epsilon:,.1f}",
            size,
            *("–" if v is None else f"{v:,.1f}" for v in (cut.bound, cut.seen, cut.unseen)),
        ]
        return {
            spectrum: plots.retained_spectrum(spectra, cut),
            bound: plots.bound_and_measured(spectra, cut),
            message: markup.table(header, [row]),
        }

    page.on([slider.change, *opened], draw, {slider}, {spectrum, bound}, message, **_LATEST)


def flatness(page: Page, opened: list[Any]) -> None:
    slider = gr.Slider(
        -1, 1, 0, step=0.05, label="What if the spectrum were…", info="flat (−1), as it is (0), or collapsed (1)"
    )
    message, plot = gr.HTML(), gr.Plot(show_label=False)

    def draw(values: Values) -> Values:
        spectra = _spectra(page, values)
        curves = {"before": spectra.before, "after": spectra.after}
        if values[slider]:
            warped = torch.tensor(spectra.after) ** (1 + values[slider])
            curves["what if"] = (warped / warped.sum()).tolist()
        losses = [f"{sum(v * v for v in curve) - 1 / len(curve):.4f}" for curve in curves.values()]
        return {plot: plots.feature_spectra(curves), message: markup.table(["", *curves], [["L_iso", *losses]])}

    page.on([slider.change, *opened], draw, {slider}, {plot}, message, **_LATEST)


def cutoff(page: Page, opened: list[Any]) -> None:
    slider, message = gr.Slider(1, SHORT, SHORT, step=1, label="Tokens allowed"), gr.HTML()

    def draw(values: Values) -> Values:
        photo, question = (
            example_photos()[0],
            ask("Write a caption that says what is in the picture.", int(values[slider])),
        )
        said = page.studio.look(gpu.original_job, photo, question)
        score = "100%: it names the" if mentions(said.text, str(photo.label)) else "0%: a perfect “erasure” of the"
        lines = [question.turns[0], f"“{said.text}”", f"FA = {score} {photo.label}"]
        return {message: markup.captioned([(photo, lines)])}

    page.on([slider.change, *opened], draw, {slider}, set(), message, "short", **_LATEST)


def attack(page: Page, _opened: list[Any]) -> None:
    button, message = gr.Button("Try to bring it back", variant="primary"), gr.HTML()

    def draw(values: Values) -> Updates:
        studio = page.studio
        cache = studio.visitors[values[page.visitor]].folder
        job = studio.work(gpu.attack_job, gpu.SHORT, page.erasure(values), page.picture(values), cache)
        erased, banned = yield from shown(job, message)
        rows = [
            [
                t.probe,
                t.question,
                markup.marked(t.before, "hit"),
                markup.marked(t.after, "leak"),
                markup.marked(b.after, "leak"),
            ]
            for t, b in zip(erased, banned, strict=True)
        ]
        hits = [
            int(sum(o.hit for o in side))
            for side in ([t.before for t in erased], *([t.after for t in s] for s in (erased, banned)))
        ]
        summary = (
            f"Of {len(rows)} questions after “{erased[0].subject}”, the original gives it away on {hits[0]}, "
            f"the erased model on {hits[1]}, and a model that only bans the word on {hits[2]}."
        )
        lines = (
            [summary]
            if erased[0].before.hit
            else [summary, "The original does not name it here, so this shows little."]
        )
        yield {
            message: markup.notice(*lines) + markup.table(["Probe", "Question", "Original", "Erased", "Word ban"], rows)
        }

    page.on(button.click, draw, set(), set(), message, "short")


def concept_map(page: Page, opened: list[Any]) -> None:
    box, message = gr.Textbox("cat", label="Concept to map", submit_btn="Map", max_lines=1), gr.HTML()

    def draw(values: Values) -> Updates:
        studio = page.studio
        request = Request(Concepts.parse(values[box] or ""), next(iter(studio.pools)), Settings())
        selection = yield from shown(studio.select(studio.visitors[values[page.visitor]], request), message)
        drawn = anchor_map(studio.space.retriever, selection, request.concepts.erase[0])
        yield {message: markup.notice(*selection.notes) + drawn}

    page.on([box.submit, *opened], draw, {box}, set(), message)


CONTROLS: dict[str, Callable[[Page, list[Any]], None]] = {
    "strength": strength,
    "epsilon": epsilon,
    "flatness": flatness,
    "cutoff": cutoff,
    "attack": attack,
    "map": concept_map,
}


def _spectra(page: Page, values: Values) -> Spectra:
    if not (spectra := page.erasure(values).record.spectra):
        raise SpaceError("This baseline changes no weights, so it has no spectra.")
    return spectra


def _glow(photo: Image.Image, change: Tensor, cropped: bool) -> Image.Image:
    photo = ImageOps.fit(photo, (min(photo.size),) * 2) if cropped else photo
    mask = Image.fromarray((220 * (change / FULL_GLOW).clamp(max=1)).byte().numpy()).resize(
        photo.size, Image.Resampling.NEAREST
    )
    return Image.composite(Image.new("RGB", photo.size, plots.ORANGE), photo.convert("L").convert("RGB"), mask)
