"""Long work is a generator of progress reports: whoever stops iterating stops the work."""

import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from itertools import batched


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


type Steps[T] = Generator[Progress, None, T]


class Meter:
    """Reports on one stage of work, and estimates its time left from its pace so far."""

    def __init__(self, name: str, total: int) -> None:
        self.name, self.total, self.started = name, total, time.monotonic()

    def at(self, done: int, losses: Sequence[dict[str, float]] = ()) -> Progress:
        left = (time.monotonic() - self.started) * (self.total - done) / done if done else None
        return Progress(self.name, done, self.total, left, list(losses))


def in_batches[T, R](name: str, items: Sequence[T], size: int, work: Callable[[list[T]], R]) -> Steps[list[R]]:
    """Apply `work` to each batch of items, reporting before each, and collect what it returns."""
    meter = Meter(name, len(items))
    results = []
    for number, batch in enumerate(batched(items, size)):
        yield meter.at(number * size)
        results.append(work(list(batch)))
    return results


def finish[T](steps: Steps[T], watch: Callable[[Progress], object] | None = None) -> T:
    """Run `steps` to the end and return their result."""
    while True:
        try:
            progress = next(steps)
        except StopIteration as end:
            return end.value
        if watch:
            watch(progress)
