"""Step 1: what to erase, and from which pool."""

from dataclasses import fields
from typing import Any

import gradio as gr

from space_demo.concepts import DOMAINS, Concepts
from space_demo.erase.settings import METHODS, Settings
from space_demo.hosting.studio import Request
from space_demo.pool.packs import PACKS
from space_demo.ui import markup
from space_demo.ui.page import Page, Values, uploaded


class ConceptsStep:
    def __init__(self, page: Page) -> None:
        self.page = page
        gr.HTML(markup.heading(1, "Concepts", "Name what to forget. Then find its anchors."))
        self.erase = gr.Textbox(label="Concepts to erase", placeholder="mango, avocado", max_lines=3)
        with gr.Accordion("The paper's domains, concepts to keep, other pools", open=False):
            domains = [(domain.title, key) for key, domain in DOMAINS.items()]
            self.domain = gr.Radio(domains, label="Fill in one of the paper's domains")
            self.keep = gr.Textbox(label="Concepts to keep", placeholder="papaya, peach", max_lines=3)
            self.question = gr.Textbox(label="Question", placeholder="Chosen to suit the concepts", max_lines=2)
            self.pool = gr.Radio(self.pool_choices([]), value=next(iter(page.studio.pools)), label="Pool of pictures")
            self.upload = gr.UploadButton("Upload a zip of your own pictures", file_types=[".zip"], size="md")
        self.find = gr.Button("Find anchors", variant="primary", interactive=False)
        self.message = gr.HTML()
        self.settings = {setting.name: _control(setting) for setting in fields(Settings)}
        self.inputs = {self.erase, self.keep, self.question, self.pool, *self.settings.values()}

        self.erase.change(None, self.erase, self.find, js="text => ({__type__: 'update', interactive: !!text.trim()})")
        page.on(self.domain.input, self._fill, {self.domain}, {self.erase, self.keep, self.question}, self.message)
        page.on(self.upload.upload, self._keep_upload, {self.upload}, {self.pool}, self.message)

    def pool_choices(self, uploads: list[str]) -> list[tuple[str, str]]:
        titles = {"starter": "Starter (built in)"} | {key: pack["title"] for key, pack in PACKS.items()}
        return [(titles.get(key, key), key) for key in (*self.page.studio.pools, *uploads)]

    def request(self, values: Values, unticked: tuple[str, ...] = ()) -> Request:
        concepts = Concepts.parse(values[self.erase] or "", values[self.keep] or "", values[self.question] or "")
        settings = Settings(**{name: values[control] for name, control in self.settings.items()})
        return Request(concepts, values[self.pool], settings, unticked)

    def _fill(self, values: Values) -> Values:
        domain = DOMAINS[values[self.domain]]
        return {
            self.erase: ", ".join(domain.targets),
            self.keep: ", ".join(domain.keep),
            self.question: domain.question,
        }

    def _keep_upload(self, values: Values) -> Values:
        visitor = self.page.studio.visitors[values[self.page.visitor]]
        name = visitor.upload(uploaded(values[self.upload]))
        return {self.pool: gr.update(choices=self.pool_choices(visitor.uploads()), value=name), self.message: ""}


def _control(setting: Any) -> Any:
    """A control for a setting, which step 3 places."""
    common = {"value": setting.default, "label": setting.name.replace("_", " "), "info": setting.metadata["about"]}
    if setting.type is str:
        return gr.Dropdown(
            [(f"{key}: {method.summary}", key) for key, method in METHODS.items()], render=False, **common
        )
    if setting.type is bool:
        return gr.Checkbox(render=False, **common)
    step = 1 if setting.type is int else 0.001
    return gr.Number(precision=0 if setting.type is int else None, step=step, render=False, **common)
