"""Actions on the page itself: where the visitor is, where its dials stand, and the jobs that it shows."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from space_demo.hosting.desk import Desk
from space_demo.ui.lessons import SCREENS
from space_demo.ui.panels import PANELS


def arrive(desk: Desk) -> None:
    """The box starts empty, whatever an earlier page had in it."""
    desk.update(draft=None)
    desk.jobs.retry_all()


def panel(desk: Desk, value: str) -> None:
    desk.update(panel=value if value in PANELS else "", lesson=0)


def lesson(desk: Desk, value: Annotated[int, Field(ge=0, le=len(SCREENS))]) -> None:
    desk.update(lesson=value)


def dial(desk: Desk, name: Literal["epsilon", "cut", "step", "tokens", "mapped", "variant"], value: str) -> None:
    dials = desk.state.dials
    desk.update(dials=TypeAdapter(type(dials)).validate_python(vars(dials) | {name: value}))


def stop(desk: Desk, value: str) -> None:
    desk.jobs.stop(value)


def retry(desk: Desk) -> None:
    desk.jobs.retry_all()


def dismiss(desk: Desk) -> None:
    """Doing anything takes the notice away, and this does nothing else."""
