"""Every choice that shapes an erasure, declared once for the page, the command line and Python."""

from dataclasses import dataclass, field, fields
from typing import Any

from space_demo.erase.recipe import RECIPE
from space_demo.errors import SpaceError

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
    method: str = _setting("instant", "How to erase: instant, paper, space, or a baseline")
    anchors: int = _setting(0, f"Proxy anchors for each concept; 0 takes up to {RECIPE.anchors}", 0, 64)
    retained: int = _setting(0, "Pictures of the pool that join the built-in ones in defining the null space", 0, 128)
    epsilon: float = _setting(0.00001, "ε, as a share of the retained features' energy", 0.000001, 1)
    rank: int = _setting(8, "Rank of the LoRA in each adapted layer", 1, 128)
    layers: int = _setting(2, "How many of the language model's last layers are adapted", 1, 128)
    strength: float = _setting(1.0, "Multiplies the finished edit", 0.1, 3)
    steps: int = _setting(0, "Training steps; 0 takes the method's own", 0, 500)
    learning_rate: float = _setting(0.0, "Step size; 0 takes the method's own", 0, 1)
    orth_weight: float = _setting(1.0, "Weight of L_orth", 0, 10)
    iso_weight: float = _setting(1.0, "Weight of L_iso", 0, 100)
    projector: bool = _setting(True, "Keep the trained LoRA inside the null space")
    random_anchors: bool = _setting(False, "Draw the anchors at random")
    seed: int = _setting(0, "The same seed gives the same erasure", 0, 2**31)

    def __post_init__(self) -> None:
        for setting in fields(self)[1:]:
            value, (low, high) = getattr(self, setting.name), setting.metadata["range"]
            kind = int | float if setting.type is float else int
            if not isinstance(value, kind) or not low <= value <= high:
                whole = "a whole number " if setting.type is int else ""
                raise SpaceError(f"The setting “{setting.name}” must be {whole}from {low:g} to {high}.")

    def anchors_each(self, concepts: int) -> int:
        """How many anchors each of so many concepts gets."""
        return self.anchors or max(2, min(RECIPE.anchors, RECIPE.all_anchors // concepts))

    def weight_of(self, loss: str) -> float:
        """The λ of L = L_task + λ_orth·L_orth + λ_iso·L_iso. Any other loss counts once."""
        return {"L_orth": self.orth_weight, "L_iso": self.iso_weight}.get(loss, 1.0)
