"""Everything that a visitor has chosen. Their whole page is derived from this, and from their folder."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from space_demo.hosting.choices import Choices
from space_demo.pictures import Picture
from space_demo.scoring.probes import SHORT

# The stops of the slider. The last are far too strong, to show a collapse.
STRENGTHS = (0.0, 0.05, 0.1, 0.25, 0.5, 1.0, 3.0, 10.0, 30.0)
# The methods that the stage switches among, each with what it leaves the model unable to do.
STAGE_METHODS = {"instant": "Can’t see it", "paper": "Can’t name it", "space": "Both"}


@dataclass(frozen=True)
class Testing:
    """How to score an erasure."""

    photos: str = ""  # the key of a test set, or blank for what the pool allows
    targets: str = ""  # labels that show the concept, as typed
    relearn: bool = False


@dataclass(frozen=True)
class Dials:
    """Where the sliders and boxes of the panels and lessons stand."""

    cut: Annotated[int, Field(le=0)] | None = None  # stops down from the largest ε, or None for the erasure's own
    layer: Annotated[int, Field(ge=0)] = 0  # among the adapted ones
    step: Annotated[int, Field(ge=0)] = 0  # of training
    tokens: Annotated[int, Field(ge=1, le=SHORT)] = SHORT
    mapped: Annotated[str, Field(max_length=200)] = "cat"
    variant: Annotated[str, Field(max_length=200)] = "no projector"


@dataclass(frozen=True)
class Controls:
    """How an erasure is being tried. The stage has its own, and each screen of a lesson starts with fresh ones."""

    photo: Picture
    strength: float = 1.0
    asked: tuple[str, ...] = ()  # the chat's messages
    dials: Dials = Dials()


@dataclass(frozen=True)
class State:
    choices: Choices
    on_stage: Controls
    in_lesson: Controls | None = None
    run: str = ""  # the key of the erasure that the choices give, whether or not it is ready
    typed: str = ""  # what is in the box
    draft: Choices | None = None  # the choices with that added, until Enter
    focus: str = ""  # the concept whose anchors are shown
    photo_chosen: bool = False  # since the last new concept, so that it is not swapped for a picture of that
    testing: Testing = Testing()
    panel: str = ""
    lesson: int = 0  # the number of a lesson's screen, or 0 for the stage
    last_lesson: int = 1  # where Learn leads

    @property
    def controls(self) -> Controls:
        return self.in_lesson or self.on_stage

    @property
    def shown(self) -> Choices:
        """Those whose anchors are shown. A lesson does not show the box."""
        return self.draft if self.draft and not self.lesson else self.choices

    @property
    def concept(self) -> str:
        """The one whose anchors and pictures are shown."""
        active = self.shown.active
        return self.focus if self.focus in active else active[-1] if active else ""
