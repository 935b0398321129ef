"""Actions that study a finished erasure: score it, compare it, or attack it."""

from dataclasses import replace

from space_demo.erase.settings import ABLATIONS
from space_demo.errors import SpaceError
from space_demo.hosting import studies
from space_demo.hosting.session import Session
from space_demo.hosting.state import Testing
from space_demo.hosting.visitors import write_json
from space_demo.limits import LIMITS
from space_demo.ui.panels import VARIANTS


def test_photos(session: Session, value: str) -> None:
    if value in ("", *session.service.test_sets, *session.visitor.uploads()):
        session.update(testing=replace(session.state.testing, photos=value))


def targets(session: Session, value: str) -> None:
    LIMITS.check("message_characters", len(value), "The list of labels")
    if session.selected:
        write_json(studies.targets_file(session.visitor, session.state), value.strip())


def relearn(session: Session, value: bool) -> None:
    session.update(testing=replace(session.state.testing, relearn=value))


def score(session: Session, value: str) -> None:
    studies.start(session, "score", value, studies.scoring, _testing(session))


def what_if(session: Session, value: str) -> None:
    stored = session.visitor[value]
    variant = VARIANTS.get(session.controls.dials.variant)
    settings = replace(stored.choices.settings, **variant.changes) if variant else stored.choices.settings
    if session.controls.dials.variant in ABLATIONS and not stored.erasure.record.losses and not stored.quick:
        raise SpaceError("This erasure trained nothing, so it has no such part. Choose “Can’t name it” first.")
    if settings == stored.choices.settings:
        raise SpaceError("This erasure was already made that way. Choose another change.")
    studies.start(
        session, "compare", value, studies.comparing, replace(stored.choices, settings=settings), _testing(session)
    )


def compare(session: Session, name: str, value: str) -> None:
    if value:
        studies.start(session, "compare", name, studies.comparing, session.visitor[value].run, _testing(session))


def attack(session: Session, value: str) -> None:
    studies.start(session, "attack", value, studies.attacking, session.photo)


def train_paper(session: Session, value: str) -> None:
    studies.start(session, "paper", value, studies.erasing_by_paper)


def _testing(session: Session) -> Testing:
    return studies.testing_of(session.visitor, session.state)
