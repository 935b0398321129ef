"""The lessons of assets/lessons.json, and what their controls show about the selected erasure and photo."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from markupsafe import Markup, escape

from space_demo.assets import asset
from space_demo.hosting import experiments
from space_demo.hosting.desk import Desk
from space_demo.hosting.jobs import Job
from space_demo.hosting.visitors import Kept
from space_demo.pictures import Picture
from space_demo.pool.starter import example_photos
from space_demo.ui.stage import Anchored


@dataclass(frozen=True)
class Screen:
    """A lesson has one or two: the picture first, and then the same on the visitor's own erasure."""

    number: int  # from 1, through all the lessons
    lesson: dict[str, Any]
    content: dict[str, Any]


def _screens() -> list[Screen]:
    pairs = [(lesson, content) for lesson in asset("lessons") for content in lesson["screens"]]
    return [Screen(number, lesson, content) for number, (lesson, content) in enumerate(pairs, 1)]


SCREENS = _screens()


def with_terms(text: str) -> Markup:
    """A *term* between stars is being defined."""
    return Markup(re.sub(r"\*(.+?)\*", r"<dfn>\1</dfn>", str(escape(text))))


def captions(desk: Desk, photo: Picture | None = None) -> Job:
    """The original model's, of all the examples at once, or of a photo that is not one of them."""
    examples = example_photos()
    photos = examples if photo is None or photo in examples else [photo]
    return desk.experiment(experiments.captions_job, photos, photos)


class Experiments(Anchored):
    """On the selected erasure. Each method gives the job that measures a control, and starts it if need be."""

    def __init__(self, desk: Desk, kept: Kept) -> None:
        super().__init__(desk, desk.state.order)
        self.kept = kept
        self.photo = desk.photo
        self.concept = kept.erasure.record.concepts.erase[0]  # the one whose anchors' turning is recorded

    def strengths(self) -> Job:
        return self.desk.experiment(experiments.strengths_job, [self.kept, self.photo], self.kept.erasure, self.photo)

    def epsilons(self) -> Job | None:
        if not self.selection:
            return self.finding
        return self.desk.experiment(experiments.epsilons_job, [self.kept, self.photo], self.selection, self.photo)

    def labels(self) -> Job | None:
        if not self.selection:
            return self.finding
        erasures = [kept.erasure for kept in self.compared]
        anchors = [anchor.picture for anchor in self.selection.anchors[self.concept]]
        ticked = [picture for picture in anchors if picture.digest not in self.order.unticked]
        return self.desk.experiment(experiments.labels_job, self.compared, erasures, ticked)

    def odds(self) -> Job | None:
        if not self.selection:
            return self.finding
        return self.desk.experiment(experiments.odds_job, [self.kept], self.kept.erasure, self.selection, self.concept)

    def picture_of(self, digest: str) -> Picture | None:
        pool = self.selection.index.pictures if self.selection else ()
        return next((picture for picture in (*example_photos(), *pool) if picture.digest == digest), None)

    @cached_property
    def paper(self) -> Kept | None:
        """The same erasure by the paper's method, if the visitor has made it."""
        if self.kept.erasure.record.settings.method == "paper":
            return self.kept
        return self.desk.visitor.find(self.desk.studio.run_of(self.order.by_paper().request))

    @cached_property
    def compared(self) -> tuple[Kept, ...]:
        return tuple(dict.fromkeys(kept for kept in (self.kept, self.paper) if kept))

    @cached_property
    def turning_anchors(self) -> list[tuple[str, Picture | None]]:
        """A name for each column of the paper's `turning`, with its picture if the pool is still here."""
        if not self.paper:
            return []
        anchors = [source for source in self.paper.erasure.record.pictures if self.concept in source.anchor_of]
        return [(source.label or source.file, self.picture_of(source.digest)) for source in anchors]
