"""Actions on the page itself: where the visitor is, where its dials stand, and the jobs that it shows."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from space_demo.hosting.session import Session
from space_demo.hosting.state import Controls
from space_demo.ui.lessons import SCREENS
from space_demo.ui.panels import PANELS

type ScreenNumber = Annotated[int, Field(ge=0, le=len(SCREENS))]


def arrive(session: Session) -> None:
    """The box starts empty, whatever an earlier page had in it."""
    session.update(draft=None)
    session.jobs.retry()


def panel(session: Session, value: str) -> None:
    session.update(panel=value if value in PANELS else "")
    lesson(session, 0)


def lesson(session: Session, value: ScreenNumber) -> None:
    """Nothing that is set on one screen is in force on another."""
    state = session.state
    if value != state.lesson:
        controls = Controls(state.on_stage.photo) if value else None
        session.update(lesson=value, last_lesson=value or state.last_lesson, in_lesson=controls)


def go(session: Session, name: str, value: ScreenNumber) -> None:
    """To the panel and the screen that the browser's Back or Forward leads to."""
    panel(session, name)
    lesson(session, value)


def dial(session: Session, name: Literal["cut", "layer", "step", "tokens", "mapped", "variant"], value: str) -> None:
    dials = session.controls.dials
    session.adjust(dials=TypeAdapter(type(dials)).validate_python(vars(dials) | {name: value}))


def stop(session: Session, value: str) -> None:
    session.jobs.stop(value)


def retry(session: Session) -> None:
    """Whatever stopped the anchors stopped their erasure too."""
    session.jobs.retry()
    if session.state.run and not session.selected:
        session.choose(session.state.choices)


def dismiss(session: Session) -> None:
    """Doing anything takes the notice away, and this does nothing else."""
