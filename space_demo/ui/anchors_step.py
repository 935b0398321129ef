"""Step 2: the proxy anchors."""

from typing import Any

import gradio as gr

from space_demo.erase.anchors import Selection
from space_demo.ui import markup
from space_demo.ui.anchor_map import anchor_map
from space_demo.ui.concepts_step import ConceptsStep
from space_demo.ui.page import Page, Updates, Values, shown


class AnchorsStep:
    def __init__(self, page: Page, concepts: ConceptsStep) -> None:
        self.page, self.concepts = page, concepts
        gr.HTML(
            markup.heading(2, "Anchors", "Look-alikes stand in for the concept. Untick any that show it, then erase.")
        )
        self.message = gr.HTML(markup.notice("They will appear here.", kind="quiet"))
        with gr.Column(visible=False) as self.found:
            self.gallery = gr.HTML(elem_id="anchors")
            self.ticked = gr.CheckboxGroup(label="Anchors to use")
            with gr.Accordion("Map of the anchors", open=False) as self.map_panel:
                self.map = gr.HTML()
        self.offered = gr.State(())
        self.inputs = {self.ticked, self.offered}
        self.outputs = {self.message, self.found, self.gallery, self.ticked, self.offered, self.map_panel}
        page.on(self.map_panel.expand, self._draw_map, concepts.inputs, {self.map}, self.map)

    def unticked(self, values: Values) -> tuple[str, ...]:
        return tuple(sorted(set(values[self.offered]) - set(values[self.ticked])))

    def find(self, values: Values, message: gr.HTML) -> Updates:
        yield self.show((yield from self._select(values, message)), self.unticked(values))

    def show(self, selection: Selection, unticked: tuple[str, ...] = ()) -> Values:
        pictures = dict.fromkeys(anchor.picture for found in selection.anchors.values() for anchor in found)
        names = {p: f"{number}. {p.label or p.path.name[:18]}" for number, p in enumerate(pictures, 1)}
        rows = [
            markup.gallery(f"Near “{concept}”", [(a.picture, f"{names[a.picture]}\n{a.similarity:.3f}") for a in found])
            for concept, found in selection.anchors.items()
        ]
        digests = [picture.digest for picture in names]
        ticked = [digest for digest in digests if digest not in unticked]
        return {
            self.found: gr.update(visible=True),
            self.gallery: "".join(rows) + markup.notice(selection.index.pool.credits, kind="quiet credits"),
            self.ticked: gr.update(choices=list(zip(names.values(), digests, strict=True)), value=ticked),
            self.offered: tuple(digests),
            self.map_panel: gr.update(open=False),
            self.message: markup.notice(*selection.notes),
        }

    def _select(self, values: Values, message: gr.HTML) -> Any:
        studio, request = self.page.studio, self.concepts.request(values)
        return shown(studio.select(studio.visitors[values[self.page.visitor]], request), message)

    def _draw_map(self, values: Values) -> Updates:
        selection, retriever = (yield from self._select(values, self.map)), self.page.studio.space.retriever
        yield {self.map: "".join(anchor_map(retriever, selection, concept) for concept in selection.anchors)}
