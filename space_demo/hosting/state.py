"""Everything that a visitor has chosen. Their whole page is derived from this, and from their folder."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from space_demo.hosting.orders import Order
from space_demo.pictures import Picture
from space_demo.scoring.probes import SHORT

# The stops of the slider. The last are far too strong, to show a collapse.
STRENGTHS = (0.0, 0.05, 0.1, 0.25, 0.5, 1.0, 3.0, 10.0, 30.0)
FULL_STRENGTH = {"strength": 1.0, "applied_strength": 1.0}


@dataclass(frozen=True)
class Testing:
    """How to score an erasure."""

    photos: str = ""  # the key of a test set, or blank for what the pool allows
    targets: str = ""  # labels that show the concept, as typed
    relearn: bool = False


@dataclass(frozen=True)
class Dials:
    """Where the sliders and boxes of the panels and lessons stand."""

    epsilon: Annotated[int, Field(le=0)] | None = None  # stops down from the largest ε, or None for the erasure's own
    cut: Annotated[int, Field(le=0)] | None = None  # the same, in Eigenspectra
    step: Annotated[int, Field(ge=0)] = 0  # of training
    tokens: Annotated[int, Field(ge=1, le=SHORT)] = SHORT
    mapped: Annotated[str, Field(max_length=200)] = "cat"
    variant: Annotated[str, Field(max_length=200)] = "no projector"


@dataclass(frozen=True)
class State:
    order: Order
    photo: Picture
    run: str = ""  # the key of the erasure that the order gives, whether or not it is ready
    draft: Order | None = None  # the order with what is in the box, until Enter
    focus: str = ""  # the concept whose anchors are shown
    photo_chosen: bool = False  # since the last new concept, so that it is not swapped for a picture of that
    strength: float = 1.0
    applied_strength: float = 1.0  # what the chat uses on ZeroGPU
    asked: tuple[str, ...] = ()  # the chat's messages
    asked_about: str = ""  # a fingerprint of the erasure, photo and strength that they were put to
    testing: Testing = Testing()
    dials: Dials = Dials()
    panel: str = ""
    lesson: int = 0  # the number of a lesson's screen, or 0 for the stage
