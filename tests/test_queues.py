"""Taking turns at the model."""

from contextlib import nullcontext

import pytest

from space_demo import SpaceError
from space_demo.hosting import queues
from space_demo.hosting.queues import FairQueue
from space_demo.limits import LIMITS
from space_demo.progress import Progress, finish


def working():
    yield Progress("Working")


def test_one_visitor_cannot_fill_the_queue(monkeypatch):
    monkeypatch.setattr(LIMITS, "queue_length", 3)
    queue = FairQueue(at_once=1)
    greedy = [queue.take_turn("greedy", working()) for _ in range(5)]
    assert [next(job).stage for job in greedy[:4]] == ["Working", *(f"Waiting: number {n} in line" for n in (1, 2, 3))]
    with pytest.raises(SpaceError, match="line is full"):
        next(greedy[4])

    newcomer = queue.take_turn("newcomer", working())
    assert next(newcomer).stage == "Waiting: number 2 in line"
    with pytest.raises(SpaceError, match="line is full"):
        next(greedy[3])
    finish(greedy[0])
    greedy[1].close()
    assert next(newcomer).stage == "Working"


@pytest.mark.parametrize(("steps", "behind", "taken"), [(20, "other", 20), (1000, "other", 4), (50, "owner", 50)])
def test_a_job_that_would_keep_others_waiting_too_long_ends_early(steps, behind, taken, monkeypatch):
    clock = []
    monkeypatch.setattr(queues, "time", type("Clock", (), {"monotonic": lambda: 10 * len(clock)}))

    def job():
        for done in range(1, steps + 1):
            clock.append(done)
            yield Progress("Training", done, steps, seconds_left=10 * (steps - done))

    queue = FairQueue(at_once=1)
    first, second = queue.take_turn("owner", job()), queue.take_turn(behind, working())
    next(first)
    next(second)
    with pytest.raises(SpaceError, match="300 seconds") if taken < steps else nullcontext():
        finish(first)
    assert len(clock) == taken
