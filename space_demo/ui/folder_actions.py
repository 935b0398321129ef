"""Actions on the visitor's own erasures and zips."""

from space_demo.hosting.desk import Desk
from space_demo.progress import Steps
from space_demo.ui.files import uploaded
from space_demo.ui.order_actions import pool
from space_demo.ui.study_actions import test_photos


def select(desk: Desk, value: str) -> None:
    desk.select(desk.visitor[value])


def delete(desk: Desk, value: str) -> None:
    desk.visitor[value].set_deleted(True)
    if desk.jobs.find("erase", value):
        desk.jobs.stop("erase")
    if value == desk.state.run:
        desk.select(None)


def undelete(desk: Desk, value: str) -> None:
    desk.visitor[value].set_deleted(False)
    select(desk, value)


def upload_erasure(desk: Desk, value: str) -> None:
    archive = uploaded(value)

    def opening() -> Steps[None]:
        kept = yield from desk.studio.adopt(desk.visitor, archive)
        kept.set_deleted(False)
        desk.select(kept)

    desk.jobs.start("open", archive, opening, "Opening")


def upload_pool(desk: Desk, value: str) -> None:
    pool(desk, desk.visitor.upload(uploaded(value)))


def upload_test_photos(desk: Desk, value: str) -> None:
    test_photos(desk, desk.visitor.upload(uploaded(value)))


def delete_upload(desk: Desk, value: str) -> None:
    """Erasures that were made from it stay, and still name it as their pool."""
    desk.visitor.delete_upload(value)
    if desk.state.testing.photos == value:
        test_photos(desk, "")
    if desk.state.order.pool == value and not desk.state.run:
        pool(desk, desk.studio.default_pool)
