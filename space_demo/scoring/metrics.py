"""Counts, paired changes, intervals and the AUC. The sample is the photo, however often it is asked about."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from math import sqrt
from types import ModuleType
from typing import Literal

from space_demo.scoring.trials import CUT_OFF, GIBBERISH, Outcome, Trial


@dataclass(frozen=True)
class Count:
    hits: float
    total: int
    photos: int
    interval: tuple[float, float]
    cut_off: int
    gibberish: int

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], photos: int) -> "Count":
        """Answers about one photo tend to agree, so the interval is as wide as if each photo gave only one."""
        hits = sum(outcome.hit for outcome in outcomes)
        flaws = [outcome.flaw for outcome in outcomes]
        interval = wilson(hits / len(outcomes) * photos, photos)
        return cls(hits, len(outcomes), photos, interval, flaws.count(CUT_OFF), flaws.count(GIBBERISH))

    def __str__(self) -> str:
        low, high = self.interval
        about = f" on {self.photos} photo{'s' * (self.photos > 1)}" if self.photos < self.total else ""
        flaws = "".join(f", {n} {flaw}" for n, flaw in ((self.cut_off, CUT_OFF), (self.gibberish, GIBBERISH)) if n)
        return f"{round(self.hits, 1):g} of {self.total}{about} ({low:.0%}–{high:.0%}){flaws}"


@dataclass(frozen=True)
class Figure:
    """One measure, on the same trials before and after."""

    title: str
    goal: Literal["lower", "keep"]
    trials: Sequence[Trial]

    @property
    def photos(self) -> int:
        return len({trial.photo for trial in self.trials})

    @property
    def before(self) -> Count:
        return Count.of([trial.before for trial in self.trials], self.photos)

    @property
    def after(self) -> Count:
        return Count.of([trial.after for trial in self.trials], self.photos)

    @property
    def kept(self) -> float:
        """The original's hits that are still hits."""
        return sum(min(trial.before.hit, trial.after.hit) for trial in self.trials)

    @property
    def lost(self) -> int:
        return sum(trial.after.hit < trial.before.hit for trial in self.trials)

    @property
    def gained(self) -> int:
        return sum(trial.after.hit > trial.before.hit for trial in self.trials)

    @property
    def left(self) -> float:
        """What the erased model answers for: every leak, old or new, but of a skill only the hits that it kept."""
        return self.after.hits if self.goal == "lower" else self.kept

    @property
    def share(self) -> float | None:
        """What is left, as a share of the original's hits. A gain on one photo never makes up for a loss on another."""
        return self.left / self.before.hits if self.before.hits else None

    @property
    def interval(self) -> tuple[float, float]:
        """The share's. The sample is the photos on which the original had a hit, however many seeds were tried."""
        photos = len({trial.photo for trial in self.trials if trial.before.hit})
        share = self.share or 0.0
        low, high = wilson(min(share, 1) * photos, photos) if photos else (0.0, 1.0)
        return low, max(high, share)

    @property
    def change(self) -> str:
        share = "–" if self.share is None else f"{self.share:.0%}"
        moved = self.goal == "keep" and (self.lost or self.gained)
        return f"{share} ({self.lost} lost, {self.gained} gained)" if moved else share


@dataclass(frozen=True)
class Odds:
    """One yes/no question, put to a concept's photos and to its neighbours'."""

    targets: Sequence[Trial]
    others: Sequence[Trial]

    @property
    def areas(self) -> tuple[float, float]:
        """The AUC before and after."""
        return auc(*self._log_odds("before")), auc(*self._log_odds("after"))

    @property
    def luck(self) -> float:
        """The chance of an AUC this far from 0.5, if the erased model could not tell the photos apart."""
        return float(_statistics().mannwhitneyu(*self._log_odds("after")).pvalue)

    def _log_odds(self, side: str) -> list[list[float]]:
        return [[getattr(trial, side).yes_odds for trial in group] for group in (self.targets, self.others)]


def wilson(hits: float, total: int, z: float = 1.96) -> tuple[float, float]:
    """The 95% Wilson interval of a proportion, which stays honest at 0 of 16. SciPy's takes only whole hits."""
    centre = (hits + z**2 / 2) / (total + z**2)
    margin = z * sqrt(hits * (total - hits) / total + z**2 / 4) / (total + z**2)
    return max(0.0, centre - margin), min(1.0, centre + margin)


def guessing(hits: int, total: int, options: int) -> float:
    """The chance that blind guesses among so many options get at least `hits` right."""
    return float(_statistics().binom.sf(hits - 1, total, 1 / options))


def auc(targets: Sequence[float], others: Sequence[float]) -> float:
    """The chance that a target outscores another picture. At 0.5 the score gives nothing away; 0 is as bad as 1."""
    return float(_statistics().mannwhitneyu(targets, others).statistic) / (len(targets) * len(others))


def _statistics() -> ModuleType:
    return import_module("scipy.stats")  # slow to import, and a page that is starting up should not wait
