"""Actions on the photo and the chat about it."""

from typing import Annotated

from pydantic import Field

from space_demo.errors import SpaceError
from space_demo.hosting.session import Session
from space_demo.hosting.state import STRENGTHS
from space_demo.limits import LIMITS
from space_demo.pictures import Picture
from space_demo.ui.files import uploaded
from space_demo.ui.plan import conversation, plan


def photo(session: Session, value: str) -> None:
    for offered in plan(session).thumbnails:
        if offered.digest == value:
            _show(session, offered)
            session.update(photo_chosen=not session.state.lesson)


def upload_photo(session: Session, value: str) -> None:
    _show(session, session.visitor.add_photo(uploaded(value)))


def ask(session: Session, value: str) -> None:
    if not value.strip():
        raise SpaceError("Type a message first.")
    LIMITS.check("message_characters", len(value), "The message")
    earlier = [turn.message for turn in conversation(session) if not turn.job or turn.job.done or turn.job.running]
    LIMITS.check("chat_turns", len(earlier) + 1, "Start a new chat: this one")
    session.jobs.retry("chat")
    session.adjust(asked=(*earlier, value.strip()))


def ask_afresh(session: Session, value: Annotated[str, Field(max_length=LIMITS.message_characters)] = "") -> None:
    session.jobs.retry("chat")
    session.adjust(asked=(value,) if value.strip() else ())


def strength(session: Session, value: Annotated[int, Field(ge=0, lt=len(STRENGTHS))]) -> None:
    session.adjust(strength=STRENGTHS[value])


def _show(session: Session, photo: Picture) -> None:
    """Another photo starts another chat, with the last message."""
    if photo != session.photo:
        session.adjust(photo=photo, asked=session.controls.asked[-1:])
