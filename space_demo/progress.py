"""Long work is a generator of progress reports: whoever stops iterating stops the work."""

import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    stage: str
    done: int = 0
    total: int = 1
    seconds_left: float | None = None
    losses: list[dict[str, float]] = field(default_factory=list)

    def __str__(self) -> str:
        left = "" if self.seconds_left is None else f", about {self.seconds_left:.0f} s left"
        return f"{self.stage}: {self.done} of {self.total}{left}" if self.total > 1 else self.stage


Steps = Generator[Progress, None, T]


class Stage:
    """A named stretch of work that estimates its time left from its pace so far."""

    def __init__(self, name: str, total: int) -> None:
        self.name, self.total, self.started = name, total, time.monotonic()

    def at(self, done: int, losses: Sequence[dict[str, float]] = ()) -> Progress:
        left = (time.monotonic() - self.started) * (self.total - done) / done if done else None
        return Progress(self.name, done, self.total, left, list(losses))


def in_batches(name: str, items: Sequence[T], size: int, work: Callable[[Sequence[T]], object]) -> Steps[list]:
    """Apply `work` to each batch of items, reporting before each, and collect what it returns."""
    stage, results = Stage(name, len(items)), []
    for start in range(0, len(items), size):
        yield stage.at(start)
        results.append(work(items[start : start + size]))
    return results


def finish(steps: Steps[T], watch: Callable[[Progress], object] | None = None) -> T:
    """Run `steps` to the end and return their result."""
    while True:
        try:
            progress = next(steps)
        except StopIteration as end:
            return end.value
        if watch:
            watch(progress)
