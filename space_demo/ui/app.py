"""The whole page, and its server."""

import time
from typing import Any

import gradio as gr
from gradio import processing_utils

from space_demo.assets import ASSETS
from space_demo.errors import SpaceError
from space_demo.hosting.studio import Studio
from space_demo.limits import LIMITS
from space_demo.ui import markup
from space_demo.ui.anchors_step import AnchorsStep
from space_demo.ui.compare_step import CompareStep
from space_demo.ui.concepts_step import ConceptsStep
from space_demo.ui.endpoints import add_endpoints
from space_demo.ui.erase_step import EraseStep
from space_demo.ui.example import wire_example
from space_demo.ui.learn import learn_tab
from space_demo.ui.page import Page, Values

MASTHEAD = (
    '<div class="masthead"><h1>SPACE</h1>'
    "<p>Make a vision-language model stop seeing a concept, with no photo of it.</p></div>"
)
THEME = gr.themes.Default(
    primary_hue="blue", neutral_hue="slate", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]
).set(
    body_text_color_subdued="#526077",
    body_text_color_subdued_dark="#a8b3c4",
    button_primary_background_fill="#0f63a3",
    button_primary_background_fill_dark="#0f63a3",
    button_primary_background_fill_hover="#0b4f83",
    button_primary_background_fill_hover_dark="#1777c0",
    checkbox_border_color_dark="#8a93a3",
)


def build(studio: Studio) -> gr.Blocks:
    expiry = (60, 60 * LIMITS.idle_minutes)
    with gr.Blocks(title="SPACE demo", analytics_enabled=False, delete_cache=expiry, fill_width=True) as blocks:
        page = Page(studio)
        with gr.Row(elem_id="top"):
            with gr.Column(scale=3):
                gr.HTML(MASTHEAD)
                status = gr.HTML(markup.notice(studio.status, kind="quiet"), elem_id="status")
            example = gr.Button("Show me: erase “cat”", variant="primary", scale=1, min_width=220)
        stop = gr.Button("Stop", variant="stop", visible=False, elem_id="stop")  # floats, to be in reach of any job
        showcase = gr.HTML(elem_id="showcase")
        with gr.Tabs():
            with gr.Tab("Erase"):
                with gr.Row():
                    with gr.Column(scale=2, elem_classes="step"):
                        concepts = ConceptsStep(page)
                    with gr.Column(scale=3, elem_classes="step"):
                        anchors = AnchorsStep(page, concepts)
                with gr.Column(elem_classes="step"):
                    erase = EraseStep(page, concepts, anchors, stop)
                with gr.Column(elem_classes="step"):
                    compare = CompareStep(page, erase)
            with gr.Tab("Learn") as learn:
                learn_tab(page, learn)
        wire_example(page, erase, example, showcase)
        add_endpoints(studio)

        def arrive(values: Values) -> Values:
            """A returning visitor gets their erasures and uploads back."""
            token, visitors = values[page.visitor], studio.visitors
            visitor = visitors[token] if visitors.knows(token) else visitors.new()
            return {
                page.visitor: visitor.token,
                page.run: next(reversed(visitor.runs()), None),
                concepts.pool: gr.update(choices=concepts.pool_choices(visitor.uploads())),
                compare.report.photos: gr.update(choices=compare.report.choices(visitor.uploads())),
            }

        def report_loading() -> Any:
            while not studio.settled:
                yield markup.notice(f"{studio.status}…", kind="quiet")
                time.sleep(1)
            yield markup.notice(studio.status, kind="problem" if studio.failure else "quiet")

        page.on(blocks.load, arrive, set(), {page.visitor, page.run, concepts.pool, compare.report.photos}, status)
        blocks.load(
            report_loading, None, status, api_visibility="private", show_progress="hidden", concurrency_limit=None
        )
    return blocks.queue(max_size=LIMITS.queue_length, api_open=False)


def launch(studio: Studio, **options: Any) -> gr.Blocks:
    """Serve the page. Unless `server_name` or Gradio's own variable says otherwise, only on loopback."""
    user, colon, password = studio.hosting.login.partition(":")
    if studio.hosting.login and not (user and colon and password):
        raise SpaceError("The login must be written as user:password.")
    # Gradio downloads any URL that a request gives in place of a file, and has no setting to stop it.
    processing_utils.async_ssrf_protected_download = _refuse_url
    blocks = build(studio)
    studio.start()
    blocks.launch(
        theme=THEME,
        css_paths=ASSETS / "style.css",
        auth=(user, password) if user else None,
        max_file_size=LIMITS.upload_megabytes * 10**6,
        footer_links=["api"],
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        **options,
    )
    return blocks


async def _refuse_url(*_: Any, **__: Any) -> str:
    raise gr.Error("Upload the file itself. The server does not open addresses.", print_exception=False)
