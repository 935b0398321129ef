"""Actions that study a finished erasure: score it, compare it, or attack it."""

from dataclasses import replace

from space_demo.errors import SpaceError
from space_demo.hosting.desk import Desk
from space_demo.hosting.visitors import store
from space_demo.limits import LIMITS
from space_demo.ui.panels import VARIANTS


def test_photos(desk: Desk, value: str) -> None:
    if value in ("", *desk.studio.test_sets, *desk.visitor.uploads()):
        desk.update(testing=replace(desk.state.testing, photos=value))


def targets(desk: Desk, value: str) -> None:
    LIMITS.check("message_characters", len(value), "The list of labels")
    store(desk.targets_of(desk.visitor[desk.state.run].run, desk.testing.photos), value.strip())


def relearn(desk: Desk, value: bool) -> None:
    desk.update(testing=replace(desk.state.testing, relearn=value))


def score(desk: Desk, value: str) -> None:
    desk.study("score", value, desk.scoring, desk.testing)


def what_if(desk: Desk, value: str) -> None:
    kept = desk.visitor[value]
    variant = VARIANTS.get(desk.state.dials.variant)
    settings = replace(kept.order.settings, **variant.changes) if variant else kept.order.settings
    if settings == kept.order.settings:
        raise SpaceError("This erasure was already made that way. Choose another change.")
    desk.study("compare", value, desk.comparing, replace(kept.order, settings=settings), desk.testing)


def compare(desk: Desk, name: str, value: str) -> None:
    if value:
        desk.study("compare", name, desk.comparing, desk.visitor[value].run, desk.testing)


def attack(desk: Desk, value: str) -> None:
    desk.study("attack", value, desk.attacking, desk.photo)


def train_paper(desk: Desk, value: str) -> None:
    desk.study("paper", value, desk.erasing_by_paper)
