"""The two requests that assets/live.js makes: what would a frame be tried with, and here is a frame."""

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import Base64Bytes, BaseModel, Field

from space_demo.erase.selection import Selection
from space_demo.errors import SpaceError
from space_demo.hosting.live import QUESTION, Captions, Frame, Glow, News, Streams, decode_frame
from space_demo.hosting.session import Session, Sessions
from space_demo.pool.cache import fingerprint
from space_demo.ui import drawing
from space_demo.ui.plan import GATED_METHODS, anchors
from space_demo.ui.stage import CHANGED, FAINTEST

MOST_FRAME_BYTES = 2 * 10**6


class Visit(BaseModel):
    token: str


class Shot(Visit):
    jpeg: Annotated[Base64Bytes, Field(max_length=MOST_FRAME_BYTES)]
    question: str


def live_routes(sessions: Sessions) -> APIRouter:
    router = APIRouter(prefix="/live")
    streams = Streams(sessions.service)

    @router.post("/setup")
    def setup(asked: Visit) -> dict[str, str]:
        """Keys that change when an unchanged scene would get other captions, or another glow."""
        session = sessions.of(asked.token)
        typed = _typed(session)
        return {
            "captions": fingerprint(session.selected, session.controls.strength),
            "glow": fingerprint(typed and typed.concepts),
        }

    @router.post("/frame")
    def frame(asked: Shot) -> StreamingResponse:
        return StreamingResponse(_lines(streams, sessions.of(asked.token), asked), media_type="application/x-ndjson")

    return router


async def _lines(streams: Streams, session: Session, asked: Shot) -> AsyncIterator[str]:
    """A line of JSON for each piece of news. If the browser hangs up, the work stops."""
    try:
        frame = await run_in_threadpool(_frame, session, asked)
    except SpaceError as error:
        yield json.dumps({"problem": str(error)}) + "\n"
        return
    inbox = asyncio.Queue[News | None]()
    loop = asyncio.get_running_loop()
    unwanted = streams.start(session, frame, lambda news: loop.call_soon_threadsafe(inbox.put_nowait, news))
    try:
        while (news := await inbox.get()) is not None:
            yield json.dumps(_shown(news, frame)) + "\n"
    finally:
        unwanted.set()


def _frame(session: Session, asked: Shot) -> Frame:
    frame = Frame(decode_frame(asked.jpeg), asked.question.strip() or QUESTION, typed=_typed(session))
    if selected := session.selected:
        return replace(frame, erasure=selected.erasure, strength=session.controls.strength)
    return frame


def _typed(session: Session) -> Selection | None:
    """What is in the box, once its anchors are found, if it would get a gate."""
    with session.lock:
        draft = session.state.draft
        finding = anchors(session) if draft and draft.settings.method in GATED_METHODS else None
    return finding.value if finding and finding.done else None


def _shown(news: News, frame: Frame) -> dict[str, Any]:
    match news:
        case Glow(grid=grid, cropped=cropped):
            if grid is None or not (share := float((grid > FAINTEST).float().mean())):
                return {"glow": {}}
            title = "Patches that would be erased" if frame.typed else CHANGED
            legend = f"{title}: {drawing.percent(share)}"
            return {"glow": {"mask": drawing.mask_uri(grid), "cropped": cropped, "legend": legend}}
        case Captions(before=before, after=after):
            erased = ", ".join(frame.erasure.record.concepts.erase) if frame.erasure else ""
            pieces = {"original": drawing.differences(before, after), "erased": drawing.differences(after, before)}
            return {"captions": pieces, "without": erased, "question": frame.question}
        case SpaceError():
            return {"problem": str(news)}
        case _:
            return {"waiting": str(news)}
