"""Step 3: the erasure, live."""

from typing import Any

import gradio as gr

from space_demo.hosting.studio import Request
from space_demo.progress import Progress
from space_demo.ui import markup, plots
from space_demo.ui.anchors_step import AnchorsStep
from space_demo.ui.concepts_step import ConceptsStep
from space_demo.ui.page import Page, Updates, Values, shown


class EraseStep:
    def __init__(self, page: Page, concepts: ConceptsStep, anchors: AnchorsStep, stop: gr.Button) -> None:
        self.page, self.concepts, self.anchors, self.stop = page, concepts, anchors, stop
        gr.HTML(
            markup.heading(
                3, "Erase", "Fit a small adapter that cancels the concept and spares the rest. Then compare."
            )
        )
        with gr.Row():
            with gr.Column(scale=2):
                self.start = gr.Button("Erase", variant="primary", interactive=False)
                self.message = gr.HTML(elem_id="erase-status")
                with gr.Accordion("Settings", open=False):
                    for control in concepts.settings.values():
                        control.render()
            self.curves = gr.Plot(show_label=False, visible=False, scale=3, min_width=300)
        self.outputs = {self.message, self.curves, page.run}
        self.busy = gr.State()  # the id of the message that the running job writes to

        finding = [concepts.find.click, concepts.erase.submit]
        page.on(finding, self._find, concepts.inputs | anchors.inputs, anchors.outputs | {self.start}, anchors.message)
        self.stoppable(self.start.click, self._erase, concepts.inputs | anchors.inputs, anchors.outputs, self.message)

    def stoppable(self, trigger: Any, handler: Any, inputs: set, outputs: set, message: gr.HTML) -> None:
        """Wire a long job: it waits in the long line, and Stop ends it."""
        on, stop = self.page.on, self.stop

        def queued(_: Values) -> Values:
            return {stop: gr.update(visible=True), self.busy: message._id, message: markup.notice("Waiting…")}

        def ended(_: Values) -> Values:
            return {stop: gr.update(visible=False)}

        def stopped(values: Values) -> Values:
            mine = values[self.busy] == message._id
            return ended(values) | ({message: markup.notice("Stopped. Earlier results are intact.")} if mine else {})

        job = on(
            on(trigger, queued, set(), {stop, self.busy}, message),
            handler,
            inputs,
            outputs | self.outputs,
            message,
            "long",
        )
        on(job, ended, set(), {stop}, message)
        on(stop.click, stopped, {self.busy}, {stop}, message, cancels=[job])

    def erase(self, values: Values, request: Request, message: gr.HTML | None = None) -> Any:
        """Show the run's progress and loss curves, and return its key."""
        visitor, drawn = self.page.studio.visitors[values[self.page.visitor]], 0

        def curves(step: Progress) -> Values:
            nonlocal drawn
            if len(step.losses) <= drawn:
                return {}
            drawn = len(step.losses)
            return {self.curves: gr.update(value=plots.loss_curves(step.losses), visible=True)}

        yield {self.curves: gr.update(visible=False)}
        run = yield from shown(self.page.studio.erase(visitor, request), message or self.message, curves)
        record = visitor.erasure(run).record
        done = f"Done in {record.seconds:.0f} s. Compare the two models below."
        yield {self.message: markup.notice(done)} | curves(Progress("", losses=record.losses))
        return run

    def _find(self, values: Values) -> Updates:
        yield from self.anchors.find(values, self.anchors.message)
        yield {self.start: gr.update(interactive=True)}

    def _erase(self, values: Values) -> Updates:
        """Step 2 is drawn again first, in case the concepts have changed since their preview."""
        request = self.concepts.request(values, self.anchors.unticked(values))
        yield from self.anchors.find(values, self.message)
        yield {self.page.run: (yield from self.erase(values, request))}
