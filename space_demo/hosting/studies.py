"""Long jobs about a finished erasure. Their results are files in that erasure's folder."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from space_demo.errors import SpaceError
from space_demo.hosting import gpu
from space_demo.hosting.choices import Choices
from space_demo.hosting.service import ON_PAGE
from space_demo.hosting.session import Session
from space_demo.hosting.state import State, Testing
from space_demo.hosting.visitors import StoredErasure, Visitor, read_json, write_json
from space_demo.pictures import Picture
from space_demo.pool.cache import fingerprint
from space_demo.progress import Progress, Steps
from space_demo.scoring.report import Report

JOBS_AT_ONCE = 4
TITLES = {"score": "Scoring", "compare": "Comparing", "attack": "Bringing it back", "paper": "The paper’s method"}


def start(session: Session, kind: str, run: str, study: Callable[..., Steps[object]], *args: object) -> None:
    """Start `study(session, run, *args)`. Each erasure has one job of each kind, which a new one replaces."""
    run = session.visitor[run].run
    if sum(bool(job.title) for job in session.jobs.running().values()) >= JOBS_AT_ONCE:
        raise SpaceError(f"You have {JOBS_AT_ONCE} jobs under way. Wait for one to end, or stop it.")
    session.jobs.start(f"{kind} {run}", args, partial(study, session, run, *args), TITLES[kind])


def testing_of(visitor: Visitor, state: State) -> Testing:
    """Labels that were said to show a concept count only for the erasure that they were given for."""
    return replace(state.testing, targets=read_json(targets_file(visitor, state), str) or "")


def targets_file(visitor: Visitor, state: State) -> Path:
    return visitor.folder / "erasures" / state.run / f"targets-{fingerprint(state.testing.photos)}.json"


def report_file(stored: StoredErasure, testing: Testing) -> Path:
    return stored.result(f"report-{fingerprint(testing)}")


def attack_file(stored: StoredErasure, photo: Picture) -> Path:
    return stored.result(f"attack-{photo.digest}")


def scoring(session: Session, run: str, testing: Testing) -> Steps[None]:
    stored = yield from _trained(session, run)
    if not read_json(report_file(stored, testing), Report):
        scope = replace(ON_PAGE, relearn=testing.relearn, targets=testing.targets)
        report = yield from session.service.score(
            session.caller, session.visitor, stored.erasure, testing.photos, scope
        )
        report.save(report_file(stored, testing))


def comparing(session: Session, run: str, rival: Choices | str, testing: Testing) -> Steps[None]:
    """Score an erasure beside another, given by its key or by the choices that make it."""
    stored = yield from _trained(session, run)
    if isinstance(rival, Choices):
        rival = (yield from session.erasing(rival)).run
    for scored in (run, rival):
        yield from scoring(session, scored, testing)
    write_json(stored.result("rival"), rival)


def attacking(session: Session, run: str, photo: Picture) -> Steps[None]:
    stored = yield from _trained(session, run)
    cache = session.visitor.folder
    trials = yield from session.service.look(session.caller, gpu.attack_job, stored.erasure, photo, cache)
    write_json(attack_file(stored, photo), trials)


def erasing_by_paper(session: Session, run: str) -> Steps[StoredErasure]:
    return session.erasing(session.visitor[run].choices.by_method("paper"))


def _trained(session: Session, run: str) -> Steps[StoredErasure]:
    """A result about the quick erasure would be out of date as soon as the trained one took over."""
    while (job := session.jobs.find("erase", run)) and job.running:
        yield Progress("Waiting for the training to end")
        job.ended.wait(0.2)
    return session.visitor[run]
