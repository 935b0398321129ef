"""One photo, one message box, and two models that answer side by side."""

from html import escape

import gradio as gr

from space_demo.pool.packs import pack_folder
from space_demo.pool.pictures import Picture
from space_demo.pool.starter import example_photos
from space_demo.ui.page import Page, Updates, Values, uploaded
from space_demo.vlm.chat import Turn


def examples() -> list[Picture]:
    """The built-in photos, and a few groceries once that pack has been fetched."""
    folders = [pack_folder("groceries", "test") / label for label in ("Mango", "Avocado", "Banana", "Pineapple")]
    groceries = [Picture.at(path, folder.name.lower()) for folder in folders for path in sorted(folder.glob("*"))[:1]]
    return example_photos() + groceries


class PhotoPicker:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.image = gr.Image(
            example_photos()[0].load(),
            label="Photo",
            sources=["upload", "clipboard", "webcam"],
            interactive=True,
            height=250,
            buttons=[],
            format="jpeg",
            elem_id="photo",
        )
        self.examples = gr.Radio(label="Or an example", elem_id="examples")
        self.message = gr.HTML()
        outputs = {self.image, self.examples, page.photo}
        # Gradio's preprocessing would open the file itself, and fail on a bad one before we could say why.
        page.on(
            self.image.upload,
            self._take,
            {self.image},
            outputs,
            self.message,
            trigger_mode="always_last",
            preprocess=False,
        )
        # Not `input`, which on clearing can still carry the old photo.
        page.on(self.image.clear, self._drop, set(), outputs, self.message, trigger_mode="multiple")
        page.on(
            self.examples.input, self._take_example, {self.examples}, outputs, self.message, trigger_mode="always_last"
        )

    def offer(self) -> Values:
        return {self.examples: gr.update(choices=[picture.label for picture in examples()])}

    def _drop(self, _: Values) -> Values:
        return {self.page.photo: "", self.examples: None}

    def _take(self, values: Values) -> Updates:
        yield self._drop(values) | {self.message: ""}
        if values[self.image]:
            yield self.show(Picture.at(uploaded(values[self.image]["path"])))

    def _take_example(self, values: Values) -> Values:
        return self.show(next(picture for picture in examples() if picture.label == values[self.examples]))

    def show(self, picture: Picture) -> Values:
        """Show the photo as the model will get it, also where a browser could not show the file."""
        return {self.image: picture.load(), self.page.photo: str(picture.path), self.message: ""}


class ChatPanel:
    def __init__(self, page: Page) -> None:
        self.page, self.history = page, gr.State([])
        with gr.Row():
            self.sides = [
                gr.Chatbot(
                    label=label,
                    height=280,
                    render_markdown=False,
                    buttons=[],
                    min_width=240,
                    elem_id=name,
                    elem_classes="answers",
                )
                for name, label in (("original", "Original"), ("erased", "Erased"))
            ]
        self.box = gr.Textbox(
            label="Message", show_label=False, placeholder="Ask about the photo", submit_btn="Ask", elem_id="message"
        )
        self.message = gr.HTML()
        outputs = {*self.sides, self.history, self.box}
        talk = page.on(self.box.submit, self._reply, {self.box, self.history}, outputs, self.message, "short")
        restarts = [page.run.change, page.photo.change, *(side.clear for side in self.sides)]
        page.on(restarts, self._restart, set(), outputs, self.message, cancels=[talk], trigger_mode="always_last")

    def _reply(self, values: Values) -> Updates:
        page, message, history = self.page, values[self.box] or "", values[self.history]
        for answers in page.studio.chat(page.erasure(values), page.picture(values).path, message, history):
            yield self._show([*history, (message, *answers)]) | {self.message: ""}
        yield {self.history: [*history, (message, *answers)], self.box: ""}

    def _restart(self, values: Values) -> Values:
        """A new photo or erasure starts a new chat, with the run's own question ready to send."""
        question = self.page.erasure(values).record.concepts.question if values[self.page.run] else ""
        return self._show([]) | {self.history: [], self.box: question, self.message: ""}

    def _show(self, turns: list[Turn]) -> Values:
        return {
            side: [
                {"role": role, "content": escape(text)}
                for turn in turns
                for role, text in (("user", turn[0]), ("assistant", turn[column]))
            ]
            for column, side in enumerate(self.sides, 1)
        }
