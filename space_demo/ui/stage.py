"""What one drawing of the page shows. It is plain data from plan.py, and nothing here can start a job."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from space_demo.erase.selection import Anchor, Selection
from space_demo.hosting.choices import Choices
from space_demo.hosting.jobs import Job
from space_demo.hosting.photos import photos_of
from space_demo.hosting.state import STRENGTHS, Dials, State, Testing
from space_demo.hosting.visitors import StoredErasure, Visitor
from space_demo.naming.concepts import GENERAL_QUESTION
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


@dataclass(frozen=True)
class Exchange:
    message: str
    job: Job | None  # None until the messages before it are answered


@dataclass(frozen=True)
class StageView:
    state: State
    visitor: Visitor
    selected: StoredErasure | None
    paper: StoredErasure | None  # the same erasure by the paper's method
    trained: StoredErasure | None  # whichever of those two has a null space
    photo: Picture
    testing: Testing
    notice: str
    status: str  # of the model
    failed: bool  # to load it
    pools: list[str]
    test_sets: list[str]
    cropped: bool
    # The jobs whose results are on screen.
    finding: Job | None  # the anchors
    conversation: list[Exchange]
    glowing: Job | None
    checking: Job | None
    measuring: Job | None  # for the open lesson or panel
    erasing: Job | None
    running: dict[str, Job]  # by name

    @property
    def choices(self) -> Choices:
        return self.state.shown

    @property
    def concept(self) -> str:
        return self.state.concept

    @property
    def dials(self) -> Dials:
        return self.state.controls.dials

    @property
    def selection(self) -> Selection | None:
        return self.finding.value if self.finding and self.finding.done else None

    def studying(self, kind: str) -> Job | None:
        """The job of that kind that is under way for the selected erasure."""
        return self.running.get(f"{kind} {self.state.run}")

    def picture_of(self, digest: str) -> Picture | None:
        pool = self.selection.index.pictures if self.selection else ()
        return next((picture for picture in (*example_photos(), *pool) if picture.digest == digest), None)

    @cached_property
    def anchors(self) -> list[Anchor]:
        """The shown concept's. An opened file's are those that it records, which today's search may not find."""
        if not self.selection:
            return []
        if not (self.selected and self.choices.opened_run):
            return self.selection.anchors[self.concept]
        sources = [source for source in self.selected.erasure.record.pictures if self.concept in source.anchor_of]
        found = [(self.picture_of(source.digest), source.anchor_of[self.concept]) for source in sources]
        return [Anchor(picture, similarity) for picture, similarity in found if picture]

    @cached_property
    def losses(self) -> list[dict[str, float]]:
        if self.selected and not self.selected.quick:
            return self.selected.erasure.record.losses
        return self.erasing.progress.losses if self.erasing and self.erasing.running else []

    @cached_property
    def kept_names(self) -> tuple[str, ...]:
        return self.choices.request.concepts.keep if self.choices.request else self.choices.keep

    @cached_property
    def kinds(self) -> dict[str, bool]:
        """The shown concept's kinds, each with whether it goes with the concept."""
        if not self.choices.request:
            return {}
        concepts = self.selection.concepts if self.selection else self.choices.request.concepts
        spared = [name for name in self.choices.keep if concepts.spares(self.concept, name)]
        kinds = dict.fromkeys(concepts.optional_kinds(self.concept), True) | dict.fromkeys(spared, False)
        return dict(sorted(kinds.items(), key=lambda kind: kind[0].casefold()))

    @cached_property
    def instead(self) -> str:
        """As it would be typed. Blank if only some concepts have one, which their chips then show."""
        seen = [dict(self.choices.instead).get(name, "") for name in self.choices.active]
        return seen[0] if len(set(seen)) == 1 else ", ".join(seen) if all(seen) else ""

    @cached_property
    def further_question(self) -> str:
        """The concepts' own question, such as which breed it is, unless the chat opens with it."""
        request = self.state.choices.request
        question = request.concepts.question if request else GENERAL_QUESTION
        return "" if question in (GENERAL_QUESTION, self.conversation[0].message) else question

    def respelled(self, typed: str, meant: str) -> str:
        """The text for the box, with what was meant in place of what was typed."""
        new = [name for name in self.choices.active if name not in self.state.choices.active]
        return ", ".join(meant if name == typed else name for name in new)

    @cached_property
    def photos_of_concept(self) -> list[Picture]:
        return photos_of(self.concept, self.selection) if self.selection else []

    @cached_property
    def thumbnails(self) -> list[Picture]:
        offered = [*example_photos(), *self.photos_of_concept, *self.visitor.photos(), self.photo]
        return list({picture.digest: picture for picture in offered}.values())

    @cached_property
    def glow(self) -> Glow | None:
        if not (self.glowing and self.glowing.done) or self.lacks_gate:
            return None
        return self.glow_of(self.glowing.value, "Patches that would be erased" if self.state.draft else CHANGED)

    @property
    def lacks_gate(self) -> bool:
        return bool(self.glowing and self.glowing.done and self.glowing.value is None)

    def glow_of(self, grid: Tensor, caption: str = CHANGED) -> Glow:
        lit_share = float((grid > FAINTEST).float().mean())
        caption = f"{caption}: {drawing.percent(lit_share)}" if lit_share else "No patch lights up"
        return Glow(drawing.mask_uri(grid), self.cropped, lit_share, caption)

    @property
    def strength_stop(self) -> int:
        """Where the slider stands."""
        return bisect_left(STRENGTHS, self.state.controls.strength)

    @cached_property
    def lacks_photo(self) -> bool:
        """Whether the erasure has nothing to be tried on, not even a part of this photo."""
        if self.state.draft or not self.selection or self.photos_of_concept or not self.photo.label:
            return False
        return self.lacks_gate or (self.glow is not None and self.glow.lit_share < STRAY)

    @cached_property
    def checks(self) -> list[tuple[str, Check]]:
        """The verdicts, that of the shown concept first."""
        checks = self.checking.value if self.checking and self.checking.done else {}
        return sorted(checks.items(), key=lambda check: check[0] != self.concept)
