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
from space_demo.hosting.desk import Desks
from space_demo.hosting.visitors import stored
from space_demo.scoring.report import Report
from space_demo.ui.actions import perform
from space_demo.ui.files import write_download
from space_demo.ui.views import regions

GLANCE_SECONDS = 0.03
GLANCES = 100  # before the page is told that there is no news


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


def page_routes(desks: Desks) -> APIRouter:
    router = APIRouter(prefix="/page", dependencies=[Depends(_logged_in)])

    @router.post("/act")
    def act(asked: Act) -> dict[str, Any]:
        desk = desks.of(asked.token)
        refused = False
        try:
            perform(desk, asked.action, asked.arguments)
        except SpaceError as error:
            desk.tell(str(error))
            refused = True
        return {"token": desk.visitor.token, "version": desk.version, "refused": refused}

    @router.post("/look")
    async def look(asked: Look) -> dict[str, Any]:
        """Wait for a change, and return the regions that differ from the page's."""
        desk = await run_in_threadpool(desks.of, asked.token)
        for _ in range(GLANCES):
            await asyncio.sleep(GLANCE_SECONDS)
            if desk.version != asked.version:
                break
        version = desk.version
        drawn = await run_in_threadpool(regions, desk)
        digests = {name: hashlib.sha256(html.encode()).hexdigest()[:16] for name, html in drawn.items()}
        return {
            "token": desk.visitor.token,
            "version": version,
            "busy": bool(desk.jobs.running()) or desk.version != version,
            "metered": desks.studio.metered,
            "shown": digests,
            "regions": {name: html for name, html in drawn.items() if digests[name] != asked.shown.get(name)},
        }

    @router.post("/download")
    def download(asked: Download) -> Response:
        desk = desks.of(asked.token)
        try:
            kept = desk.visitor[asked.run]
            with tempfile.TemporaryDirectory() as scratch:
                path = write_download(Path(scratch), asked.kind, kept, stored(desk.report_of(kept), Report))
                return Response(path.read_bytes(), headers={"X-File-Name": quote(path.name)})
        except SpaceError as error:
            desk.tell(str(error))
            return Response(status_code=204)

    @router.get("/plotly.js")
    def plotly() -> FileResponse:
        return FileResponse(str(files("plotly") / "package_data" / "plotly.min.js"))

    return router
