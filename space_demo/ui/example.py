"""One click from nothing to a changed answer, beside a neighbour."""

from html import escape

import gradio as gr

from space_demo.pool.starter import example_photos
from space_demo.ui import markup
from space_demo.ui.erase_step import EraseStep
from space_demo.ui.page import Page, Updates, Values, shown


def wire_example(page: Page, erase: EraseStep, button: gr.Button, message: gr.HTML) -> None:
    studio, concepts, anchors = page.studio, erase.concepts, erase.anchors

    def run_example(values: Values) -> Updates:
        visitor, request = studio.visitors[values[page.visitor]], studio.example()
        yield {concepts.erase: request.concepts.erase[0], concepts.keep: "", concepts.question: ""}
        yield anchors.show((yield from shown(studio.select(visitor, request), message)))
        run = yield from erase.erase(values, request, message)
        pairs = []
        for photo in example_photos()[:2]:
            *_, (before, after) = studio.chat(visitor.erasure(run), photo.path, request.concepts.question, [])
            lines = [
                markup.Html(f"{side}: <b>{escape(said)}</b>")
                for side, said in (("Original", before), ("Erased", after))
            ]
            pairs.append((photo, [*lines, "Unchanged." if before == after else "Changed."]))
        asked = f"Both models were asked “{request.concepts.question}” The erasure saw neither photo."
        yield {
            message: markup.captioned(pairs) + markup.notice(asked, kind="quiet"),
            page.run: run,
            erase.start: gr.update(interactive=True),
        }

    outputs = anchors.outputs | {concepts.erase, concepts.keep, concepts.question, erase.start}
    erase.stoppable(button.click, run_example, set(), outputs, message)
