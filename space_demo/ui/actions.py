"""Everything that a visitor can do on the page. An action changes their state or starts a job, and draws nothing.

A control names its action in `data-act`, and gives it a `value` and sometimes a `name`.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError, validate_call

from space_demo.assets import asset
from space_demo.concepts import DOMAINS, parse_names
from space_demo.erase.settings import Settings
from space_demo.errors import SpaceError
from space_demo.hosting.desk import Desk
from space_demo.hosting.jobs import Work
from space_demo.hosting.orders import Order
from space_demo.hosting.state import STRENGTHS
from space_demo.hosting.visitors import store
from space_demo.limits import LIMITS
from space_demo.pool.starter import example_photos
from space_demo.progress import Steps
from space_demo.ui.files import uploaded
from space_demo.ui.panels import PANELS, VARIANTS
from space_demo.ui.stage import Stage

ACTIONS: dict[str, Callable[..., None]] = {}
JOBS_AT_ONCE = 4
NOT_UNDERSTOOD = "The page sent something that the server does not understand. Reload it."


def perform(desk: Desk, name: str, arguments: dict[str, Any]) -> None:
    if name not in ACTIONS:
        raise SpaceError(NOT_UNDERSTOOD)
    with desk.lock:
        if name != "arrive":  # which the page does by itself, before the visitor can have read the notice
            desk.tell("")
        try:
            ACTIONS[name](desk, **arguments)
        except ValidationError as error:
            raise SpaceError(NOT_UNDERSTOOD) from error


def action(function: Callable[..., None]) -> Callable[..., None]:
    ACTIONS[function.__name__] = validate_call(config={"arbitrary_types_allowed": True})(function)
    return function


# Concepts and anchors


@action
def arrive(desk: Desk) -> None:
    """The box starts empty, whatever an earlier page had in it."""
    desk.update(draft=None)
    retry(desk)


@action
def preview(desk: Desk, value: str) -> None:
    """Called as the visitor types. Text that names nothing yet is no mistake, so only Enter refuses it."""
    try:
        draft = _checked(_with_typed(desk, value))
    except SpaceError:
        desk.update(draft=None, focus="")
    else:
        desk.update(draft=draft, focus=_newest(draft, desk.state.order) if draft else "")


@action
def erase(desk: Desk, value: str) -> None:
    order = _with_typed(desk, value)
    concept = _newest(order, desk.state.order) or order.active[-1]
    desk.place(order, concept)
    desk.update(draft=None, focus=concept)


@action
def show_me(desk: Desk) -> None:
    photo = example_photos()[0]
    desk.update(photo=photo, draft=None, asked=(), strength=1.0, lesson=0)
    desk.place(Order(desk.studio.default_pool).adding(str(photo.label)))


@action
def switch(desk: Desk, value: str) -> None:
    _revise(desk, lambda order: replace(order, off=_toggled(order.off, value) if value in order.names else order.off))


@action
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


@action
def clear(desk: Desk) -> None:
    desk.update(draft=None, asked=())
    desk.place(desk.state.order.emptied())


@action
def domain(desk: Desk, value: str) -> None:
    """The page then types the domain's concepts into the box."""
    if value in DOMAINS:
        desk.update(draft=None, asked=(), panel="")
        desk.place(replace(desk.state.order.emptied(), domain=value))


@action
def focus(desk: Desk, value: str) -> None:
    desk.update(focus=value[: LIMITS.concept_characters])


@action
def tick(desk: Desk, value: str) -> None:
    stage = Stage(desk)
    if stage.selection and any(picture.digest == value for picture in stage.selection.pictures):
        unticked = tuple(sorted(_toggled(stage.order.unticked, value)))
        stage.selection.without(unticked)  # it refuses to leave a concept with no anchor
        _revise_shown(desk, replace(stage.order, unticked=unticked))


@action
def tick_kind(desk: Desk, value: str) -> None:
    """An unticked kind is a name to keep."""
    order = Stage(desk).order
    _revise_shown(desk, replace(order, keep=_toggled(order.keep, value)))


@action
def instead(desk: Desk, value: str) -> None:
    _revise_shown(desk, Stage(desk).order.seeing(value))


@action
def respell(desk: Desk, name: str, value: str) -> None:
    """Put what was meant in place of a concept that was erased as it was typed."""
    order = desk.state.order
    if name in order.names:
        desk.place(replace(order, names=_toggled(order.names, name)).adding(value))


@action
def keep(desk: Desk, value: str) -> None:
    _revise(desk, lambda order: replace(order, keep=parse_names(value, "kept_concepts")))


@action
def drop_kept(desk: Desk) -> None:
    _revise(desk, lambda order: replace(order, keep=(), domain=""))


@action
def question(desk: Desk, value: str) -> None:
    LIMITS.check("message_characters", len(value), "The question")
    _revise(desk, lambda order: replace(order, question=value.strip()))
    desk.update(asked=())


@action
def pool(desk: Desk, value: str) -> None:
    if value not in (*desk.studio.pools, *desk.visitor.uploads()):
        raise SpaceError("That pool is not on offer here.")
    _revise(desk, lambda order: replace(order, pool=value, unticked=()))


@action
def setting(desk: Desk, name: str, value: str | bool) -> None:
    kinds: dict[str, Any] = {field.name: field.type for field in fields(Settings)}
    try:
        change = {name: TypeAdapter(kinds[name]).validate_python(value)}
    except (KeyError, ValidationError) as error:
        number = "a whole number" if kinds.get(name) is int else "a number"
        raise SpaceError(f"The setting “{name[:40]}” must be {number}.") from error
    _revise(desk, lambda order: replace(order, settings=replace(order.settings, **change)))


@action
def default_settings(desk: Desk) -> None:
    _revise(desk, lambda order: replace(order, settings=Settings()))


# Jobs


@action
def stop(desk: Desk, value: str) -> None:
    desk.jobs.stop(value)


@action
def retry(desk: Desk) -> None:
    desk.jobs.retry(*desk.jobs.lanes)


@action
def resume(desk: Desk) -> None:
    desk.place(desk.state.order)


@action
def dismiss(desk: Desk) -> None:
    """Doing anything takes the notice away, and this does nothing else."""


# The photo and the chat


@action
def photo(desk: Desk, value: str) -> None:
    for offered in Stage(desk).thumbnails:
        if offered.digest == value:
            desk.update(photo=offered, photo_chosen=True)


@action
def upload_photo(desk: Desk, value: str) -> None:
    desk.update(photo=desk.visitor.add_photo(uploaded(value)))


@action
def ask(desk: Desk, value: str) -> None:
    if not value.strip():
        raise SpaceError("Type a message first.")
    LIMITS.check("message_characters", len(value), "The message")
    earlier = [turn.message for turn in desk.conversation() if not turn.job or turn.job.done or turn.job.running]
    LIMITS.check("chat_turns", len(earlier) + 1, "Start a new chat: this one")
    desk.jobs.retry("chat")
    desk.update(asked=(*earlier, value.strip()), asked_about=desk.subject)


@action
def ask_afresh(desk: Desk, value: Annotated[str, Field(max_length=LIMITS.message_characters)] = "") -> None:
    desk.jobs.retry("chat")
    desk.update(asked=(value,) if value.strip() else (), asked_about=desk.subject)


@action
def strength(desk: Desk, value: Annotated[int, Field(ge=0, lt=len(STRENGTHS))]) -> None:
    desk.update(strength=STRENGTHS[value])


# Panels and lessons


@action
def panel(desk: Desk, value: str) -> None:
    desk.update(panel=value if value in PANELS else "", lesson=0)


@action
def lesson(desk: Desk, value: Annotated[int, Field(ge=0, le=len(asset("lessons")))]) -> None:
    desk.update(lesson=value)


@action
def dial(desk: Desk, name: Literal["epsilon", "flatness", "tokens", "mapped", "variant"], value: str) -> None:
    dials = desk.state.dials
    desk.update(dials=TypeAdapter(type(dials)).validate_python(vars(dials) | {name: value}))


@action
def test_photos(desk: Desk, value: str) -> None:
    if value in ("", *desk.studio.test_sets, *desk.visitor.uploads()):
        desk.update(testing=replace(desk.state.testing, photos=value))


@action
def targets(desk: Desk, value: str) -> None:
    LIMITS.check("message_characters", len(value), "The list of labels")
    store(desk.targets_of(desk.visitor[desk.state.run].run, desk.testing.photos), value.strip())


@action
def relearn(desk: Desk, value: bool) -> None:
    desk.update(testing=replace(desk.state.testing, relearn=value))


@action
def score(desk: Desk, value: str) -> None:
    run = desk.visitor[value].run
    _start(desk, f"score {run}", desk.testing, partial(desk.scoring, run, desk.testing), "Scoring")


@action
def what_if(desk: Desk, value: str) -> None:
    kept = desk.visitor[value]
    settings = replace(kept.order.settings, **VARIANTS.get(desk.state.dials.variant, {}))
    if settings == kept.order.settings:
        raise SpaceError("This erasure was already made that way. Choose another change.")
    work = partial(desk.comparing, kept.run, replace(kept.order, settings=settings), desk.testing)
    _start(desk, f"compare {kept.run}", (settings, desk.testing), work, "What if")


@action
def compare(desk: Desk, name: str, value: str) -> None:
    if value:
        run, rival = desk.visitor[name].run, desk.visitor[value].run
        work = partial(desk.comparing, run, rival, desk.testing)
        _start(desk, f"compare {run}", (rival, desk.testing), work, "Comparing")


@action
def attack(desk: Desk, value: str) -> None:
    run = desk.visitor[value].run
    _start(desk, f"attack {run}", desk.photo, partial(desk.attacking, run, desk.photo), "Bringing it back")


# The visitor's own erasures and zips


@action
def select(desk: Desk, value: str) -> None:
    desk.select(desk.visitor[value])


@action
def delete(desk: Desk, value: str) -> None:
    desk.visitor[value].set_deleted(True)
    if desk.jobs.find("erase", value):
        desk.jobs.stop("erase")
    if value == desk.state.run:
        desk.select(None)


@action
def undelete(desk: Desk, value: str) -> None:
    desk.visitor[value].set_deleted(False)
    select(desk, value)


@action
def upload_erasure(desk: Desk, value: str) -> None:
    archive = uploaded(value)

    def opening() -> Steps[None]:
        kept = yield from desk.studio.adopt(desk.visitor, archive)
        kept.set_deleted(False)
        desk.select(kept)

    desk.jobs.start("open", archive, opening, "Opening")


@action
def upload_pool(desk: Desk, value: str) -> None:
    pool(desk, desk.visitor.upload(uploaded(value)))


@action
def upload_test_photos(desk: Desk, value: str) -> None:
    test_photos(desk, desk.visitor.upload(uploaded(value)))


@action
def delete_upload(desk: Desk, value: str) -> None:
    """Erasures that were made from it stay, and still name it as their pool."""
    desk.visitor.delete_upload(value)
    if desk.state.testing.photos == value:
        test_photos(desk, "")
    if desk.state.order.pool == value and not desk.state.run:
        pool(desk, desk.studio.default_pool)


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


def _start(desk: Desk, lane: str, key: object, work: Work, title: str) -> None:
    if sum(bool(job.title) for job in desk.jobs.running().values()) >= JOBS_AT_ONCE:
        raise SpaceError(f"You have {JOBS_AT_ONCE} jobs under way. Wait for one to end, or stop it.")
    desk.jobs.start(lane, key, work, title)
