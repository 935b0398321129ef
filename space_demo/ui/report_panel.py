"""The report card, and the files that it exports."""

import gradio as gr

from space_demo.export import save_zip
from space_demo.ui.documents import hand_in, report_card
from space_demo.ui.erase_step import EraseStep
from space_demo.ui.page import Page, Updates, Values, offered, shown, uploaded


class ReportPanel:
    def __init__(self, page: Page, erase: EraseStep, download: gr.DownloadButton) -> None:
        self.page, self.download = page, download
        with gr.Row():
            self.photos = gr.Dropdown(self.choices([]), value="", label="Test photos", scale=2)
            self.relearn = gr.Checkbox(
                label="Also try to teach it back", info="Needs four or more photos of the concept"
            )
        with gr.Row():
            upload = gr.UploadButton("Upload a zip with a folder for each label", file_types=[".zip"])
            button = gr.Button("Score this erasure", variant="primary")
        self.message = gr.HTML(elem_id="report")
        with gr.Row(visible=False) as self.exports:
            self.files = {
                name: gr.DownloadButton(label, size="md")
                for name, label in (
                    ("report.html", "Report to hand in"),
                    ("report.csv", "CSV"),
                    ("report.json", "JSON"),
                )
            }
        outputs = {self.exports, download, *self.files.values()}
        erase.stoppable(button.click, self._score, {self.photos, self.relearn}, outputs, self.message)
        page.on(upload.upload, lambda values: self._keep(values, values[upload]), {upload}, {self.photos}, self.message)
        page.on(
            page.run.change,
            lambda _: {self.message: "", self.exports: gr.update(visible=False)},
            set(),
            {self.exports},
            self.message,
        )

    def choices(self, uploads: list[str]) -> list[tuple[str, str]]:
        titles = {"groceries:test": "Groceries (130 MB download)"}
        keys = (*self.page.studio.test_sets, *uploads)
        return [("None: check what the pool allows", ""), *((titles.get(key, key), key) for key in keys)]

    def _keep(self, values: Values, path: str) -> Values:
        visitor = self.page.studio.visitors[values[self.page.visitor]]
        name = visitor.upload(uploaded(path))
        return {self.photos: gr.update(choices=self.choices(visitor.uploads()), value=name), self.message: ""}

    def _score(self, values: Values) -> Updates:
        studio, erasure = self.page.studio, self.page.erasure(values)
        job = studio.score(
            studio.visitors[values[self.page.visitor]], erasure, values[self.photos], values[self.relearn]
        )
        report = yield from shown(job, self.message)
        texts = (hand_in(erasure, report), report.to_csv(), report.to_json())
        files = {
            button: offered(
                name, lambda path, text=text: path.write_text(text, "utf-8-sig" if path.suffix == ".csv" else "utf-8")
            )
            for (name, button), text in zip(self.files.items(), texts, strict=True)
        }
        yield files | {
            self.message: report_card(report),
            self.exports: gr.update(visible=True),
            self.download: offered("erasure.zip", lambda path: save_zip(erasure, path, report)),
        }
