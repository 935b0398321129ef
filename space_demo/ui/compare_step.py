"""Step 4: before and after, and the visitor's own erasures."""

from dataclasses import replace
from typing import Any

import gradio as gr

from space_demo.export import save_zip
from space_demo.ui import controls, markup
from space_demo.ui.chat_panel import ChatPanel, PhotoPicker
from space_demo.ui.erase_step import EraseStep
from space_demo.ui.page import Page, Updates, Values, offered, run_choices, shown, uploaded
from space_demo.ui.report_panel import ReportPanel
from space_demo.ui.what_if_panel import WhatIfPanel

NOT_YET = markup.notice("This opens after your first erasure.", kind="quiet")


class CompareStep:
    def __init__(self, page: Page, erase: EraseStep) -> None:
        self.page, self.erase = page, erase
        gr.HTML(
            markup.heading(
                4, "Compare", "Ask both models about a photo. The other tabs show why, and how well, it works."
            )
        )
        self.runs = gr.Dropdown(label="Your erasures", render=False, elem_id="runs")
        self.download = gr.DownloadButton("Download the adapter", render=False)
        with gr.Row(visible=False) as self.body:
            with gr.Column(scale=1, min_width=260):
                self.photo = PhotoPicker(page)
                self.runs.render()
                self.download.render()
                with gr.Accordion("Add a concept, or delete", open=False):
                    self.extra = gr.Textbox(label="Concept to add", submit_btn="Add", max_lines=1)
                    delete = gr.Button("Delete this erasure", size="md")
            with gr.Column(scale=3, min_width=300):
                self._tabs()
        self.message = gr.HTML(NOT_YET, elem_id="compare-status")
        self.load = gr.UploadButton("Open a downloaded erasure", file_types=[".zip"], size="sm")

        self.outputs = {self.body, self.runs, self.download, self.photo.examples}
        page.on(page.run.change, self._show_run, set(), self.outputs, self.message, trigger_mode="always_last")
        page.on(self.runs.input, lambda values: {page.run: values[self.runs]}, {self.runs}, {page.run}, self.message)
        page.on(self.load.upload, self._open, {self.load}, {page.run}, self.message)
        page.on(delete.click, self._delete, set(), {page.run}, self.message)
        erase.stoppable(self.extra.submit, self._add, {self.extra}, {self.extra}, self.message)

    def _tabs(self) -> None:
        page = self.page

        def tab(label: str, purpose: str) -> gr.Tab:
            with gr.Tab(label) as opened:
                gr.HTML(markup.notice(purpose, kind="quiet"))
            return opened

        with gr.Tabs():
            with gr.Tab("Chat"):
                ChatPanel(page)
            with tab("Strength", "Scale the finished adapter, with no new training.") as opened:
                controls.strength(page, page.while_open(opened))
            with tab("Spectra", "The null space, Theorem A.1's bound, and the features' spectrum.") as opened:
                triggers = page.while_open(opened)
                controls.epsilon(page, triggers)
                controls.flatness(page, triggers)
            with tab(
                "Bring it back", "Put every trick question to this photo, beside a model that only bans the word."
            ):
                controls.attack(page, [])
            with tab("Report card", "Score the erasure on many photos. Each figure opens to the answers behind it."):
                self.report = ReportPanel(page, self.erase, self.download)
            with tab("What if", "Take a part of the method away, and see what really changes.") as opened:
                WhatIfPanel(page, self.erase, self.report.photos, self.runs, page.while_open(opened))

    def _show_run(self, values: Values) -> Values:
        if not values[self.page.run]:
            return {self.body: gr.update(visible=False), self.message: NOT_YET}
        erasure = self.page.erasure(values)
        return self.photo.offer() | {
            self.body: gr.update(visible=True),
            self.runs: gr.update(choices=run_choices(self.page, values), value=values[self.page.run]),
            self.download: offered("erasure.zip", lambda path: save_zip(erasure, path)),
            self.message: "",
        }

    def _open(self, values: Values) -> Updates:
        studio = self.page.studio
        job = studio.adopt(studio.visitors[values[self.page.visitor]], uploaded(values[self.load]))
        yield {self.page.run: (yield from shown(job, self.message))}

    def _delete(self, values: Values) -> Values:
        visitor = self.page.studio.visitors[values[self.page.visitor]]
        visitor.forget(values[self.page.run])
        return {self.page.run: next(reversed(visitor.runs()), None)}

    def _add(self, values: Values) -> Any:
        """Erase the old and the new concepts together, since each must spare the same neighbours."""
        studio = self.page.studio
        request = studio.repeat(studio.visitors[values[self.page.visitor]], self.page.erasure(values))
        concepts = request.concepts.adding(values[self.extra] or "")
        run = yield from self.erase.erase(values, replace(request, concepts=concepts), self.message)
        yield {self.page.run: run, self.extra: ""}
