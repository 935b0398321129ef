"""Actions on the visitor's own erasures and zips."""

from space_demo.hosting.session import Session
from space_demo.progress import Steps
from space_demo.ui.choice_actions import pool
from space_demo.ui.files import uploaded
from space_demo.ui.study_actions import test_photos


def select(session: Session, value: str) -> None:
    session.select(session.visitor[value])


def delete(session: Session, value: str) -> None:
    session.visitor[value].set_deleted(True)
    if session.jobs.find("erase", value):
        session.jobs.stop("erase")
    if value == session.state.run:
        session.select(None)


def undelete(session: Session, value: str) -> None:
    session.visitor[value].set_deleted(False)
    select(session, value)


def upload_erasure(session: Session, value: str) -> None:
    archive = uploaded(value)

    def opening() -> Steps[None]:
        stored = yield from session.service.adopt(session.visitor, archive)
        stored.set_deleted(False)
        session.select(stored)

    session.jobs.start("open", archive, opening, "Opening")


def upload_pool(session: Session, value: str) -> None:
    key = session.visitor.upload(uploaded(value))
    session.jobs.retry()  # it may be a pool that was missing
    pool(session, key)


def upload_test_photos(session: Session, value: str) -> None:
    test_photos(session, session.visitor.upload(uploaded(value)))


def delete_upload(session: Session, value: str) -> None:
    """Erasures that were made from it stay, and still name it as their pool."""
    session.visitor.delete_upload(value)
    session.jobs.forget()
    if session.state.testing.photos == value:
        test_photos(session, "")
    if session.state.choices.pool == value and not session.state.run:
        pool(session, session.service.default_pool)
