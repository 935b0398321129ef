"""The three requests that assets/page.js makes: do something, what does the page show now, and give me a file."""

import asyncio
import hashlib
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import BaseModel

from space_demo.errors import SpaceError
from space_demo.hosting.session import Sessions
from space_demo.hosting.studies import report_file, testing_of
from space_demo.hosting.visitors import read_json
from space_demo.scoring.report import Report
from space_demo.ui.actions import perform
from space_demo.ui.files import write_download
from space_demo.ui.live import live_routes
from space_demo.ui.panels import comparison_of
from space_demo.ui.views import regions, what_if_table

GLANCE_SECONDS = 0.03
GLANCES = 100  # before the page is told that there is no news
# The browser's libraries, each in the Python package that ships it.
SCRIPTS = {
    "htmx": ("django_htmx", "static/django_htmx/htmx-4.min.js"),
    "plotly": ("plotly", "package_data/plotly.min.js"),
}


class Act(BaseModel):
    token: str
    action: str
    arguments: dict[str, Any]


class Look(BaseModel):
    token: str
    version: int
    shown: dict[str, str]  # a digest of each region that the page has


class Download(BaseModel):
    token: str
    run: str
    kind: Literal["zip", "html", "csv", "json"]


async def _logged_in(request: Request) -> None:
    if not await request.app.is_authenticated(request):
        raise HTTPException(401)


def page_routes(sessions: Sessions) -> APIRouter:
    router = APIRouter(prefix="/page", dependencies=[Depends(_logged_in)])

    @router.post("/act")
    def act(asked: Act) -> dict[str, Any]:
        session = sessions.of(asked.token)
        refused = False
        try:
            perform(session, asked.action, asked.arguments)
        except SpaceError as error:
            session.tell(str(error))
            refused = True
        return {"token": session.visitor.token, "version": session.version, "refused": refused}

    @router.post("/look")
    async def look(asked: Look) -> dict[str, Any]:
        """Wait for a change, and return the regions that differ from the page's."""
        session = await run_in_threadpool(sessions.of, asked.token)
        for _ in range(GLANCES):
            await asyncio.sleep(GLANCE_SECONDS)
            if session.version != asked.version:
                break
        version = session.version
        drawn = await run_in_threadpool(regions, session)
        digests = {name: hashlib.sha256(html.encode()).hexdigest()[:16] for name, html in drawn.items()}
        return {
            "token": session.visitor.token,
            "version": version,
            "busy": bool(session.jobs.running()) or session.version != version,
            "place": {"name": session.state.panel, "value": session.state.lesson},
            "metered": sessions.service.metered,
            "shown": digests,
            "regions": {name: html for name, html in drawn.items() if digests[name] != asked.shown.get(name)},
        }

    @router.post("/download")
    def download(asked: Download) -> Response:
        session = sessions.of(asked.token)
        try:
            stored, testing = session.visitor[asked.run], testing_of(session.visitor, session.state)
            report = read_json(report_file(stored, testing), Report)
            comparison = comparison_of(session.visitor, stored, testing)
            what_if = what_if_table(comparison) if comparison else ""
            with tempfile.TemporaryDirectory() as scratch:
                path = write_download(Path(scratch), asked.kind, stored, report, what_if)
                return Response(path.read_bytes(), headers={"X-File-Name": quote(path.name)})
        except SpaceError as error:
            session.tell(str(error))
            return Response(status_code=204)

    @router.get("/{library}.js")
    def script(library: Literal["htmx", "plotly"]) -> FileResponse:
        package, path = SCRIPTS[library]
        return FileResponse(str(files(package) / path))

    router.include_router(live_routes(sessions))
    return router
