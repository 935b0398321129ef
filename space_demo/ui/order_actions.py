"""Actions that change what is to be erased: the concepts, their anchors, the pool and the settings."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from space_demo.erase.settings import Settings
from space_demo.errors import SpaceError
from space_demo.hosting.desk import Desk
from space_demo.hosting.orders import Order
from space_demo.hosting.state import FULL_STRENGTH
from space_demo.limits import LIMITS
from space_demo.naming.concepts import DOMAINS, parse_names
from space_demo.pool.starter import example_photos
from space_demo.ui.stage import Stage


def preview(desk: Desk, value: str) -> None:
    """Called as the visitor types. Text that names nothing yet is no mistake, so only Enter refuses it."""
    try:
        draft = _checked(_with_typed(desk, value))
    except SpaceError:
        desk.update(draft=None, focus="")
    else:
        desk.update(draft=draft, focus=_newest(draft, desk.state.order) if draft else "")


def erase(desk: Desk, value: str) -> None:
    order = _with_typed(desk, value)
    concept = _newest(order, desk.state.order) or order.active[-1]
    desk.place(order, concept)
    desk.update(draft=None, focus=concept)


def show_me(desk: Desk) -> None:
    desk.update(lesson=0)
    erase_example(desk)


def erase_example(desk: Desk) -> None:
    photo = example_photos()[0]
    desk.update(photo=photo, draft=None, asked=(), **FULL_STRENGTH)
    desk.place(Order(desk.studio.default_pool).adding(str(photo.label)))


def switch(desk: Desk, value: str) -> None:
    _revise(desk, lambda order: replace(order, off=_toggled(order.off, value) if value in order.names else order.off))


def remove(desk: Desk, value: str) -> None:
    """A concept takes its unticked anchors with it."""
    selection = Stage(desk).selection
    anchors = selection.anchors if selection else {}
    remaining = {anchor.picture.digest for concept, found in anchors.items() if concept != value for anchor in found}

    def without(order: Order) -> Order:
        names = tuple(name for name in order.names if name != value)
        unticked = tuple(digest for digest in order.unticked if digest in remaining)
        instead = tuple(pair for pair in order.instead if pair[0] != value)
        return replace(order, names=names, instead=instead, unticked=unticked) if names else order.emptied()

    _revise(desk, without)


def clear(desk: Desk) -> None:
    desk.update(draft=None, asked=())
    desk.place(desk.state.order.emptied())


def domain(desk: Desk, value: str) -> None:
    """The page then types the domain's concepts into the box."""
    if value in DOMAINS:
        desk.update(draft=None, asked=(), panel="")
        desk.place(replace(desk.state.order.emptied(), domain=value))


def focus(desk: Desk, value: str) -> None:
    desk.update(focus=value[: LIMITS.concept_characters])


def tick(desk: Desk, value: str) -> None:
    stage = Stage(desk)
    if stage.selection and any(picture.digest == value for picture in stage.selection.pictures):
        unticked = tuple(sorted(_toggled(stage.order.unticked, value)))
        stage.selection.without(unticked)  # it refuses to leave a concept with no anchor
        _revise_shown(desk, replace(stage.order, unticked=unticked))


def tick_kind(desk: Desk, value: str) -> None:
    """An unticked kind is a name to keep."""
    order = Stage(desk).order
    _revise_shown(desk, replace(order, keep=_toggled(order.keep, value)))


def instead(desk: Desk, value: str) -> None:
    _revise_shown(desk, Stage(desk).order.seeing(value))


def respell(desk: Desk, name: str, value: str) -> None:
    """Put what was meant in place of a concept that was erased as it was typed."""
    order = desk.state.order
    if name in order.names:
        desk.place(replace(order, names=_toggled(order.names, name)).adding(value))


def keep(desk: Desk, value: str) -> None:
    _revise(desk, lambda order: replace(order, keep=parse_names(value, "kept_concepts")))


def drop_kept(desk: Desk) -> None:
    _revise(desk, lambda order: replace(order, keep=(), domain=""))


def question(desk: Desk, value: str) -> None:
    LIMITS.check("message_characters", len(value), "The question")
    _revise(desk, lambda order: replace(order, question=value.strip()))
    desk.update(asked=())


def pool(desk: Desk, value: str) -> None:
    if value not in (*desk.studio.pools, *desk.visitor.uploads()):
        raise SpaceError("That pool is not on offer here.")
    _revise(desk, lambda order: replace(order, pool=value, unticked=()))


def setting(desk: Desk, name: str, value: str | bool) -> None:
    kinds: dict[str, Any] = {field.name: field.type for field in fields(Settings)}
    try:
        change = {name: TypeAdapter(kinds[name]).validate_python(value)}
    except (KeyError, ValidationError) as error:
        number = "a whole number" if kinds.get(name) is int else "a number"
        raise SpaceError(f"The setting “{name[:40]}” must be {number}.") from error
    _revise(desk, lambda order: replace(order, settings=replace(order.settings, **change)))


def default_settings(desk: Desk) -> None:
    _revise(desk, lambda order: replace(order, settings=Settings()))


def resume(desk: Desk) -> None:
    desk.place(desk.state.order)


def _with_typed(desk: Desk, text: str) -> Order:
    """What was unticked in the preview holds only while the text names the same concepts."""
    order, draft = desk.state.order.adding(text), desk.state.draft
    return draft if draft and draft.active == order.active else order


def _checked(order: Order) -> Order | None:
    """The order if it erases anything. One that contradicts itself raises an error."""
    return order if order.request else None


def _newest(order: Order, before: Order) -> str:
    return next((name for name in reversed(order.active) if name not in before.active), "")


def _revise(desk: Desk, change: Callable[[Order], Order]) -> None:
    """Any change to the order is simply a new request."""
    draft = desk.state.draft and _checked(change(desk.state.draft))
    desk.place(change(desk.state.order))
    desk.update(draft=draft)


def _revise_shown(desk: Desk, order: Order) -> None:
    """Change the preview while there is one, and otherwise the erasure."""
    if desk.state.draft:
        desk.update(draft=_checked(order))
    else:
        desk.place(order)


def _toggled(members: tuple[str, ...], one: str) -> tuple[str, ...]:
    return tuple(member for member in members if member != one) if one in members else (*members, one)
