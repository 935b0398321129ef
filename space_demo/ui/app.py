"""The server. Gradio gives it the login, uploads, themes and the HTTP API, and one gr.HTML holds the whole page."""

import os
from typing import Any

import gradio as gr
from gradio import processing_utils
from markupsafe import Markup

from space_demo.assets import ASSETS
from space_demo.errors import SpaceError
from space_demo.hosting.service import Service
from space_demo.hosting.session import Sessions
from space_demo.hosting.upkeep import UPLOADS
from space_demo.limits import LIMITS
from space_demo.storage import cache_root
from space_demo.ui.endpoints import add_endpoints, charged_context
from space_demo.ui.routes import page_routes
from space_demo.ui.views import frame

THEME = gr.themes.Base(
    font=[gr.themes.LocalFont("IBM Plex Sans", (400, 700)), "system-ui", "sans-serif"],
    font_mono=["ui-monospace", "monospace"],
)
THREADS = 3 * LIMITS.queue_length + 40  # for the API: one for each place in its three queues, and some to work with
# htmx only morphs the regions. The page keeps its own history, and the visitor decides which <details> are open.
HTMX = """<meta name="htmx-config" content='{"history": false, "morphIgnore": ["open"]}'>"""


def build(sessions: Sessions) -> gr.Blocks:
    def vouch(event: gr.EventData) -> None:
        """ZeroGPU learns whose quota to spend only from a Gradio event, so the visitor's jobs borrow this one."""
        if sessions.service.visitors.knows(event.token):
            sessions.of(event.token).caller.context = charged_context()

    with gr.Blocks(title="SPACE demo", analytics_enabled=False, fill_width=True) as blocks:
        style = _joined("style.css", "lessons.css", "live.css")  # `launch` would rewrite its selectors
        script = _joined("toys.js", "page.js", "live.js")
        page = gr.HTML(frame(), head=f"<style>{style}</style>{HTMX}", js_on_load=script, apply_default_css=False)
        page.vouch(vouch, api_visibility="private", show_progress="hidden", concurrency_limit=8)
        add_endpoints(sessions.service)
    return blocks.queue(api_open=False)


def launch(service: Service, **options: Any) -> gr.Blocks:
    """Serve the page. Unless `server_name` or Gradio's own variable says otherwise, only on loopback."""
    user, colon, password = service.hosting.login.partition(":")
    if service.hosting.login and not (user and colon and password):
        raise SpaceError("The login must be written as user:password.")
    # Gradio downloads any URL that a request gives in place of a file, and has no setting to stop it.
    processing_utils.async_ssrf_protected_download = _refuse_url
    # Gradio would forget its files at a restart. In the cache they expire like all else.
    os.environ["GRADIO_TEMP_DIR"] = str(cache_root() / UPLOADS)
    service.start()
    sessions = Sessions(service)
    blocks = build(sessions)
    blocks.launch(
        theme=THEME,
        auth=(user, password) if user else None,
        auth_message=_login_advice(),
        app_kwargs={"routes": page_routes(sessions).routes},
        max_file_size=LIMITS.upload_megabytes * 10**6,
        max_threads=THREADS,
        footer_links=["api"],
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        **options,
    )
    return blocks


def _joined(*assets: str) -> str:
    return "\n".join((ASSETS / name).read_text("utf-8") for name in assets)


def _login_advice() -> str | None:
    """A Space is shown in a frame, where Safari refuses the login's cookie. SPACE_HOST is its own address."""
    if not (host := os.environ.get("SPACE_HOST", "").partition(",")[0]):
        return None
    link = Markup('If the login does not hold, <a href="https://{}" target="_blank">open this in its own tab</a>.')
    return str(link.format(host))


async def _refuse_url(*_: Any, **__: Any) -> str:
    raise gr.Error("Upload the file itself. The server does not open addresses.", print_exception=False)
