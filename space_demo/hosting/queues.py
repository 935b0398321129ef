"""Taking turns at the model, so that nobody can keep it, or the queue for it, from the others."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.progress import Progress, Steps

FULL = f"The line is full: {LIMITS.queue_length:,} requests are waiting. Try again in a minute."


@dataclass(eq=False)
class Ticket:
    owner: str
    round: int  # each owner is served once a round


class FairQueue:
    """Serves a few jobs at once. Owners take turns, and when it is full whoever holds most places gives one up."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._round = 0
        self._serving: list[Ticket] = []
        self._waiting: list[Ticket] = []
        self._moved = threading.Condition()

    def take_turn[T](self, owner: str, job: Steps[T]) -> Steps[T]:
        """Report the place in line, and then run the job, for a limited time if others wait."""
        ticket = self._join(owner)
        try:
            while place := self._place(ticket):
                yield Progress(f"Waiting: number {place} in line")
            return (yield from _within_time(job, lambda: self._others_wait(owner)))
        finally:
            self._leave(ticket)

    def _others_wait(self, owner: str) -> bool:
        with self._moved:
            return any(ticket.owner != owner for ticket in self._waiting)

    def _join(self, owner: str) -> Ticket:
        with self._moved:
            own = [other.round for other in (*self._serving, *self._waiting) if other.owner == owner]
            ticket = Ticket(owner, max(own, default=self._round) + 1)
            self._waiting.append(ticket)
            self._waiting.sort(key=lambda other: other.round)
            self._advance()
            if len(self._waiting) > LIMITS.queue_length:
                places = Counter(other.owner for other in self._waiting)
                self._waiting.remove(max(reversed(self._waiting), key=lambda other: places[other.owner]))
            return ticket

    def _place(self, ticket: Ticket) -> int:
        """0 once it is the ticket's turn."""
        with self._moved:
            if self._moved.wait_for(lambda: ticket in self._serving, timeout=0.2):
                return 0
            if ticket not in self._waiting:
                raise SpaceError(FULL)
            return self._waiting.index(ticket) + 1

    def _leave(self, ticket: Ticket) -> None:
        with self._moved:
            self._serving = [other for other in self._serving if other is not ticket]
            self._waiting = [other for other in self._waiting if other is not ticket]
            self._advance()

    def _advance(self) -> None:
        while self._waiting and len(self._serving) < self._at_once:
            self._serving.append(self._waiting.pop(0))
            self._round = self._serving[-1].round
        self._moved.notify_all()


def _within_time[T](job: Steps[T], others_wait: Callable[[], bool]) -> Steps[T]:
    """End a job at the host's limit, or as soon as its pace shows that it would pass it."""
    started = time.monotonic()
    with closing(job):
        while True:
            try:
                step = next(job)
            except StopIteration as end:
                return end.value
            spent = time.monotonic() - started
            pace_is_known = isinstance(step, Progress) and step.done > 2 and spent > LIMITS.job_seconds / 10
            left = (step.seconds_left or 0) if pace_is_known else 0
            if spent + left > LIMITS.job_seconds and others_wait():
                raise SpaceError(
                    f"Others are waiting, and this needs more than the limit of {LIMITS.job_seconds:,} seconds. "
                    "Ask for fewer concepts, steps or photos, or try again when it is quieter."
                )
            yield step
