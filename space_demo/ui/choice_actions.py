"""Actions that change what is to be erased: the concepts, their anchors, the pool and the settings."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from space_demo.erase.settings import Settings
from space_demo.errors import SpaceError
from space_demo.hosting.choices import Choices
from space_demo.hosting.session import Session
from space_demo.hosting.state import STAGE_METHODS, Controls
from space_demo.limits import LIMITS
from space_demo.naming.concepts import DOMAINS, parse_names
from space_demo.pool.starter import example_photos
from space_demo.ui.plan import plan


def preview(session: Session, value: str) -> None:
    """Called as the visitor types. Text that names nothing yet is no mistake, so only Enter refuses it."""
    try:
        draft = _checked(_with_typed(session, value))
    except SpaceError:
        if not value.strip():  # half-typed text leaves the preview as it is, with what was set in it
            session.update(draft=None, focus="")
    else:
        session.update(draft=draft, typed=value, focus=_newest(draft, session.state.choices) if draft else "")


def erase(session: Session, value: str) -> None:
    choices = _with_typed(session, value)
    concept = _newest(choices, session.state.choices) or choices.active[-1]
    session.choose(choices, concept)
    session.update(draft=None, focus=concept)


def show_me(session: Session) -> None:
    session.update(lesson=0, in_lesson=None)
    erase_example(session)


def erase_example(session: Session) -> None:
    photo = example_photos()[0]
    session.update(on_stage=Controls(photo), in_lesson=session.state.in_lesson and Controls(photo), draft=None)
    session.choose(Choices(session.service.default_pool).adding(str(photo.label)))


def switch(session: Session, value: str) -> None:
    _revise(
        session,
        lambda choices: replace(choices, off=_toggled(choices.off, value) if value in choices.names else choices.off),
    )


def remove(session: Session, value: str) -> None:
    """A concept takes its unticked anchors with it."""
    selection = plan(session).selection
    anchors = selection.anchors if selection else {}
    remaining = {anchor.picture.digest for concept, found in anchors.items() if concept != value for anchor in found}

    def without(choices: Choices) -> Choices:
        names = tuple(name for name in choices.names if name != value)
        unticked = tuple(digest for digest in choices.unticked if digest in remaining)
        instead = tuple(pair for pair in choices.instead if pair[0] != value)
        return replace(choices, names=names, instead=instead, unticked=unticked) if names else choices.emptied()

    _revise(session, without)


def clear(session: Session) -> None:
    session.update(draft=None)
    session.adjust(asked=())
    session.choose(session.state.choices.emptied())


def domain(session: Session, value: str) -> None:
    """The page then types the domain's concepts into the box."""
    if value in DOMAINS:
        session.update(draft=None, panel="")
        session.adjust(asked=())
        session.choose(replace(session.state.choices.emptied(), domain=value))


def focus(session: Session, value: str) -> None:
    session.update(focus=value[: LIMITS.concept_characters])


def tick(session: Session, value: str) -> None:
    stage = plan(session)
    if stage.selection and any(picture.digest == value for picture in stage.selection.pictures):
        unticked = tuple(sorted(_toggled(stage.choices.unticked, value)))
        stage.selection.without(unticked)  # it refuses to leave a concept with no anchor
        _revise_shown(session, replace(stage.choices, unticked=unticked))


def tick_kind(session: Session, value: str) -> None:
    """An unticked kind is a name to keep."""
    choices = session.state.shown
    _revise_shown(session, replace(choices, keep=_toggled(choices.keep, value)))


def instead(session: Session, value: str) -> None:
    _revise_shown(session, session.state.shown.seeing(value))


def respell(session: Session, name: str, value: str) -> None:
    """Put what was meant in place of a concept that was erased as it was typed."""
    choices = session.state.choices
    if name in choices.names:
        session.choose(replace(choices, names=_toggled(choices.names, name)).adding(value))


def keep(session: Session, value: str) -> None:
    _revise(session, lambda choices: replace(choices, keep=parse_names(value, "kept_concepts")))


def drop_kept(session: Session) -> None:
    _revise(session, lambda choices: replace(choices, keep=(), domain=""))


def question(session: Session, value: str) -> None:
    LIMITS.check("message_characters", len(value), "The question")
    _revise(session, lambda choices: replace(choices, question=value.strip()))
    session.adjust(asked=())


def pool(session: Session, value: str) -> None:
    if not session.service.offers(session.visitor, value):
        raise SpaceError("That pool is not on offer here.")
    _revise(session, lambda choices: replace(choices, pool=value, unticked=()))


def method(session: Session, value: str) -> None:
    if value in STAGE_METHODS:
        _revise(session, lambda choices: choices.by_method(value))


def setting(session: Session, name: str, value: str | bool) -> None:
    kinds: dict[str, Any] = {field.name: field.type for field in fields(Settings)}
    try:
        change = {name: TypeAdapter(kinds[name]).validate_python(value)}
    except (KeyError, ValidationError) as error:
        number = "a whole number" if kinds.get(name) is int else "a number"
        raise SpaceError(f"The setting “{name[:40]}” must be {number}.") from error
    _revise(session, lambda choices: replace(choices, settings=replace(choices.settings, **change)))


def default_settings(session: Session) -> None:
    _revise(session, lambda choices: replace(choices, settings=Settings()))


def resume(session: Session) -> None:
    session.choose(session.state.choices)


def _with_typed(session: Session, text: str) -> Choices:
    """What was set in the preview holds for as long as the text still names one of its concepts."""
    state = session.state
    choices = state.choices.adding(text)
    if state.draft:
        previewed = set(state.draft.active) - set(state.choices.active) or set(state.draft.active)
        if not previewed.isdisjoint(choices.active):
            choices = choices.adjusted_like(state.choices.adding(state.typed), state.draft)
    return session.with_pool_on_offer(choices)


def _checked(choices: Choices) -> Choices | None:
    """The choices if they erase anything. Those that contradict themselves raise an error."""
    return choices if choices.request else None


def _newest(choices: Choices, before: Choices) -> str:
    return next((name for name in reversed(choices.active) if name not in before.active), "")


def _revise(session: Session, change: Callable[[Choices], Choices]) -> None:
    """Any change of the choices is simply a new request."""
    draft = session.state.draft and _checked(change(session.state.draft))
    session.choose(change(session.state.choices))
    session.update(draft=draft)


def _revise_shown(session: Session, choices: Choices) -> None:
    """Change the preview while there is one, and otherwise the erasure."""
    if session.state.draft:
        session.update(draft=_checked(choices))
    else:
        session.choose(choices)


def _toggled(members: tuple[str, ...], one: str) -> tuple[str, ...]:
    return tuple(member for member in members if member != one) if one in members else (*members, one)
