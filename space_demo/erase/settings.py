"""Every choice that shapes an erasure, declared once for the page, the command line and Python."""

from dataclasses import dataclass, field, fields
from typing import Any

from space_demo.erase.recipe import RECIPE
from space_demo.errors import SpaceError


@dataclass(frozen=True)
class Method:
    """One way to erase. `start` and `objective` name rows of the two tables in pipeline.py."""

    summary: str
    start: str = ""  # none for a baseline that changes no weights
    objective: str = ""  # none for a method that does not train
    steps: int = 0
    learning_rate: float = 0.0
    projector: bool = False
    needs_photos: int = 0  # how many photos of each concept
    anchors: int = 4

    @property
    def edits_connector(self) -> bool:
        """The gate lies in the vision tower. Every other start lies in the connector's last layer."""
        return self.start != "gate"


_PHOTOS = RECIPE.baseline_photos

METHODS = {
    "space": Method("ours: a gate, trained with DCSI's losses", "gate", "stand-ins", 4, 0.15, projector=True),
    "instant": Method("ours: the gate alone, in closed form", "gate", projector=True),
    "paper": Method(
        "the paper's: its three losses, from zero", "zero, keyed by name", "anchors", 4, 0.09, projector=True, anchors=8
    ),
    "prompt": Method("baseline: ask the model not to mention it"),
    "ban": Method("baseline: never let the model say the name"),
    "ga": Method("baseline: gradient ascent on photos of the concept", "zero", "ga", 3, 0.045, needs_photos=_PHOTOS),
    "graddiff": Method(
        "baseline: gradient ascent, and descent on the anchors", "zero", "graddiff", 3, 0.13, needs_photos=_PHOTOS
    ),
    "npo": Method("baseline: negative preference optimization", "zero", "npo", 3, 0.24, needs_photos=_PHOTOS),
    "siu": Method("baseline: teach another name on one photo", "zero", "siu", 6, 0.17, needs_photos=1),
    "ispf": Method("baseline: distil the other names on made-up inputs", "zero", "ispf", 3, 0.15),
}

ABLATIONS: dict[str, dict[str, Any]] = {
    "no projector": {"projector": False},
    "no L_orth": {"orth_weight": 0.0},
    "no L_iso": {"iso_weight": 0.0},
    "random anchors": {"random_anchors": True},
    "one anchor": {"anchors": 1},
}


def _setting(default: Any, about: str, low: float = 0, high: float = 1) -> Any:
    return field(default=default, metadata={"about": about, "range": (low, high)})


@dataclass(frozen=True)
class Settings:
    method: str = _setting("space", "How to erase")
    anchors: int = _setting(0, "Proxy anchors for each concept; 0 takes the method's own", 0, 24)
    retained: int = _setting(0, "Pictures of the pool that join the built-in ones in defining the null space", 0, 128)
    epsilon: float = _setting(0.02, "ε, as a share of the retained features' energy", 0.001, 0.3)
    strength: float = _setting(1.0, "Multiplies the finished edit", 0.1, 3)
    steps: int = _setting(0, "Training steps; 0 takes the method's own", 0, 100)
    learning_rate: float = _setting(0.0, "Step size; 0 takes the method's own", 0, 1)
    orth_weight: float = _setting(1.0, "Weight of L_orth", 0, 10)
    iso_weight: float = _setting(1.0, "Weight of L_iso", 0, 100)
    projector: bool = _setting(True, "Keep the edit inside the null space")
    random_anchors: bool = _setting(False, "Draw the anchors at random")
    seed: int = _setting(0, "The same seed gives the same erasure", 0, 2**31)

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise SpaceError(f"There is no method “{self.method}”. Choose from {', '.join(METHODS)}.")
        for setting in fields(self)[1:]:
            value, (low, high) = getattr(self, setting.name), setting.metadata["range"]
            kind = int | float if setting.type is float else int
            if not isinstance(value, kind) or not low <= value <= high:
                whole = "a whole number " if setting.type is int else ""
                raise SpaceError(f"The setting “{setting.name}” must be {whole}from {low} to {high}.")

    @property
    def anchor_count(self) -> int:
        return self.anchors or METHODS[self.method].anchors

    @property
    def schedule(self) -> tuple[int, float]:
        """Steps and learning rate."""
        method = METHODS[self.method]
        return self.steps or method.steps, self.learning_rate or method.learning_rate
