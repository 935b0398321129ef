"""Actions on the photo and the chat about it."""

from typing import Annotated

from pydantic import Field

from space_demo.errors import SpaceError
from space_demo.hosting.desk import Desk
from space_demo.hosting.state import STRENGTHS
from space_demo.limits import LIMITS
from space_demo.ui.files import uploaded
from space_demo.ui.stage import Stage


def photo(desk: Desk, value: str) -> None:
    for offered in Stage(desk).thumbnails:
        if offered.digest == value:
            desk.update(photo=offered, photo_chosen=True)


def upload_photo(desk: Desk, value: str) -> None:
    desk.update(photo=desk.visitor.add_photo(uploaded(value)))


def ask(desk: Desk, value: str) -> None:
    if not value.strip():
        raise SpaceError("Type a message first.")
    LIMITS.check("message_characters", len(value), "The message")
    earlier = [turn.message for turn in desk.conversation() if not turn.job or turn.job.done or turn.job.running]
    LIMITS.check("chat_turns", len(earlier) + 1, "Start a new chat: this one")
    desk.jobs.retry("chat")
    desk.update(asked=(*earlier, value.strip()), asked_about=desk.subject)


def ask_afresh(desk: Desk, value: Annotated[str, Field(max_length=LIMITS.message_characters)] = "") -> None:
    desk.jobs.retry("chat")
    desk.update(asked=(value,) if value.strip() else (), asked_about=desk.subject)


def strength(desk: Desk, value: Annotated[int, Field(ge=0, lt=len(STRENGTHS))]) -> None:
    desk.update(strength=STRENGTHS[value])


def apply_strength(desk: Desk) -> None:
    desk.update(applied_strength=desk.state.strength)
