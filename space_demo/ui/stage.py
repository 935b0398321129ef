"""What the first screen shows, read from a visitor's desk for one drawing of the page."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from space_demo.erase.tpas import Selection
from space_demo.hosting import gpu
from space_demo.hosting.desk import Desk
from space_demo.hosting.jobs import Job
from space_demo.hosting.orders import Order
from space_demo.hosting.photos import photos_of
from space_demo.hosting.state import STRENGTHS
from space_demo.pictures import Picture
from space_demo.pool.starter import example_photos
from space_demo.scoring.check import Check
from space_demo.ui import drawing

FAINTEST = 0.05  # the least glow that can be seen
STRAY = 0.03  # a share of the patches that may light up by chance
CHANGED = "Patches that the edit changes"


@dataclass(frozen=True)
class Glow:
    mask: str  # a picture with a pixel for each patch, as a data URI
    cropped: bool  # whether the model sees only the photo's middle square
    lit_share: float
    caption: str


class Anchored:
    """A view that shows an order's anchors, once they are found."""

    def __init__(self, desk: Desk, order: Order) -> None:
        self.desk = desk
        self.order = order

    @cached_property
    def finding(self) -> Job | None:
        return self.desk.anchors(self.order.request) if self.order.request else None

    @cached_property
    def selection(self) -> Selection | None:
        return self.finding.value if self.finding and self.finding.done else None


class Stage(Anchored):
    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, desk.state.draft or desk.state.order)
        self.state = desk.state
        self.kept = desk.kept
        self.photo = desk.photo

    @cached_property
    def concept(self) -> str:
        """The one whose anchors and pictures are shown."""
        active = self.order.active
        return self.state.focus if self.state.focus in active else active[-1] if active else ""

    @cached_property
    def erasing(self) -> Job | None:
        return self.desk.jobs.find("erase", self.state.run)

    @cached_property
    def losses(self) -> list[dict[str, float]]:
        if self.kept and not self.kept.quick:
            return self.kept.erasure.record.losses
        return self.erasing.progress.losses if self.erasing and self.erasing.running else []

    @cached_property
    def kept_names(self) -> tuple[str, ...]:
        return self.order.request.concepts.keep if self.order.request else self.order.keep

    @cached_property
    def kinds(self) -> dict[str, bool]:
        """The shown concept's kinds, each with whether it goes with the concept."""
        if not self.order.request:
            return {}
        concepts = self.selection.concepts if self.selection else self.order.request.concepts
        spared = [name for name in self.order.keep if concepts.spares(self.concept, name)]
        kinds = dict.fromkeys(concepts.optional_kinds(self.concept), True) | dict.fromkeys(spared, False)
        return dict(sorted(kinds.items(), key=lambda kind: kind[0].casefold()))

    @cached_property
    def instead(self) -> str:
        """As it would be typed. Blank if only some concepts have one, which their chips then show."""
        seen = [dict(self.order.instead).get(name, "") for name in self.order.active]
        return seen[0] if len(set(seen)) == 1 else ", ".join(seen) if all(seen) else ""

    def respelled(self, typed: str, meant: str) -> str:
        """The text for the box, with what was meant in place of what was typed."""
        new = [name for name in self.order.active if name not in self.state.order.active]
        return ", ".join(meant if name == typed else name for name in new)

    @cached_property
    def photos_of_concept(self) -> list[Picture]:
        return photos_of(self.concept, self.selection) if self.selection else []

    @cached_property
    def thumbnails(self) -> list[Picture]:
        offered = [*example_photos(), *self.photos_of_concept, *self.desk.visitor.photos(), self.photo]
        return list({picture.digest: picture for picture in offered}.values())

    @cached_property
    def glow(self) -> Glow | None:
        """What the typed concepts would erase, and after Enter what the erasure does change."""
        if self._awaits_answer:
            return None
        if self.state.draft and self.state.draft.request and self.selection:
            job = self.desk.firing(self.state.draft.request, self.selection)
            caption = "Patches that would be erased"
        elif not self.state.draft and self.kept and self.kept.erasure.edit:
            job = self.desk.look(gpu.touched_job, self.desk.strength)
            caption = CHANGED
        else:
            return None
        return self.glow_of(job.value, caption) if job and job.done else None

    def glow_of(self, grid: Tensor, caption: str = CHANGED) -> Glow:
        lit_share = float((grid > FAINTEST).float().mean())
        caption = f"{caption}: {drawing.percent(lit_share)}" if lit_share else "No patch lights up"
        return Glow(drawing.mask_uri(grid), self.cropped, lit_share, caption)

    @property
    def cropped(self) -> bool:
        return self.desk.studio.space.vlm.family.crops

    @property
    def strength_stop(self) -> int:
        """Where the slider stands."""
        return bisect_left(STRENGTHS, self.state.strength)

    @cached_property
    def lacks_photo(self) -> bool:
        """Whether the erasure has nothing to be tried on, not even a part of this photo."""
        if self.state.draft or not self.selection or self.photos_of_concept or not self.photo.label:
            return False
        return self.glow is not None and self.glow.lit_share < STRAY

    @cached_property
    def checking(self) -> Job | None:
        """The quick result is made with no check, so that it can answer first. This is its check."""
        if not self.kept or not self.kept.quick:
            return None
        begun = self.desk.jobs.find("check", self.kept)
        return begun if self._awaits_answer else self.desk.check(self.kept)

    @cached_property
    def checks(self) -> list[tuple[str, Check]]:
        """The quick check's verdicts, that of the shown concept first."""
        checks = self.kept.erasure.record.checks if self.kept else {}
        if self.checking and self.checking.done:
            checks = self.checking.value
        return sorted(checks.items(), key=lambda check: check[0] != self.concept)

    @cached_property
    def _awaits_answer(self) -> bool:
        """The answer comes before other work on the photo, and leaves its features ready."""
        answering = self.desk.conversation()[0].job
        return bool(answering and answering.running and not answering.value)
