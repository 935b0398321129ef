"""Counts, intervals and the AUC."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

from space_demo.scoring.trials import Outcome


@dataclass(frozen=True)
class Count:
    hits: float
    total: int
    interval: tuple[float, float]
    cut_off: int
    gibberish: int

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Count":
        hits, flaws = sum(o.hit for o in outcomes), [o.flaw for o in outcomes]
        return cls(hits, len(outcomes), wilson(hits, len(outcomes)), flaws.count("cut off"), flaws.count("gibberish"))

    def __str__(self) -> str:
        low, high = self.interval
        flaws = "".join(f", {n} {flaw}" for n, flaw in ((self.cut_off, "cut off"), (self.gibberish, "gibberish")) if n)
        return f"{self.hits:.4g} of {self.total} ({low:.0%}–{high:.0%}){flaws}"


def wilson(hits: float, total: int, z: float = 1.96) -> tuple[float, float]:
    """The 95% Wilson interval of a proportion, which stays honest at 0 of 16."""
    centre = (hits + z**2 / 2) / (total + z**2)
    margin = z * sqrt(hits * (total - hits) / total + z**2 / 4) / (total + z**2)
    return max(0.0, centre - margin), min(1.0, centre + margin)


def auc(targets: Sequence[float], others: Sequence[float]) -> float:
    """The chance that a target outscores another picture. At 0.5 the score gives nothing away; 0 is as bad as 1."""
    wins = sum((target > other) + (target == other) / 2 for target in targets for other in others)
    return wins / (len(targets) * len(others))
