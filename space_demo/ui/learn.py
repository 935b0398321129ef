"""The lessons in assets/lessons.json, each with its live control."""

from typing import Any

import gradio as gr

from space_demo.assets import asset
from space_demo.ui import markup
from space_demo.ui.controls import CONTROLS
from space_demo.ui.page import Page

LESSON = "## {title}\n\n{idea}\n\n$$ {equation} $$\n\n**Try it.** {try}"
NO_RUN_NEEDED = ("map", "cutoff")


def learn_tab(page: Page, opened: gr.Tab) -> None:
    waiting: dict[Any, bool] = {}
    with gr.Tabs(elem_id="lessons"):
        for number, lesson in enumerate(asset("lessons"), 1):
            with gr.Tab(f"{number}. {lesson['short']}") as tab:
                gr.Markdown(LESSON.format_map(lesson))
                needs_run = lesson["control"] not in NO_RUN_NEEDED
                hint = gr.HTML(
                    markup.notice("This uses your own erasure. Run the example above first."), visible=needs_run
                )
                triggers = page.while_open(tab, opened if number == 1 else None)
                with gr.Column(visible=not needs_run) as control:
                    CONTROLS[lesson["control"]](page, triggers)
                if needs_run:
                    waiting |= {hint: False, control: True}
    page.run.change(
        lambda run: [gr.update(visible=bool(run) == with_run) for with_run in waiting.values()],
        page.run,
        list(waiting),
        api_visibility="private",
        show_progress="hidden",
    )
