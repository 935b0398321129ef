"""ZeroGPU, the free GPU of Hugging Face Spaces. Each run is charged to a visitor, and happens in a forked process.

This module does not import torch, which the `spaces` package has to precede.
"""

import logging
import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from contextvars import Context
from dataclasses import dataclass
from typing import Any

from space_demo.errors import SpaceError
from space_demo.progress import Progress, Steps

TOKEN_SECONDS = 5  # how long a job waits for a page that has just opened to say whose it is
QUOTA_SPENT = "Your free GPU quota is spent for today. Everything still works, more slowly, on the CPU."
NO_GPU = "The GPU could not be had just now, so this runs on the CPU, more slowly."


def on_zero_gpu() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


@dataclass
class Caller:
    """Whom a job runs for."""

    name: str  # by which they take turns
    context: Context | None = None  # of a request of theirs that holds the token by which ZeroGPU knows them
    tell: Callable[[str], None] = lambda _notice: None


class Refused(Exception):
    """ZeroGPU would not run a job, or cut it short. The caller has been told."""


@dataclass(frozen=True)
class Returned:
    value: object


class ZeroGpu:
    def __init__(self, perform: Callable[..., Steps[Any]]) -> None:
        """`perform(*args)` runs in the fork. All that it takes, yields and returns is pickled."""
        import spaces.zero

        def forked(_seconds: int, *args: object) -> Iterator[object]:
            try:
                yield Returned((yield from perform(*args)))
            except SpaceError as error:
                yield error  # raised across the fork, it would lose its message

        self._quota_error = spaces.zero.ZeroGPUQuotaExceeded
        self._forked = spaces.GPU(duration=lambda seconds, *_args: seconds)(forked)

    def run(self, caller: Caller, seconds: int, *args: object) -> Steps[Any]:
        """Spend one of the caller's runs. Without their token it would be charged to the Space, so it is not sent."""
        deadline = time.monotonic() + TOKEN_SECONDS
        while caller.context is None:
            if time.monotonic() > deadline:
                caller.tell(NO_GPU)
                raise Refused
            yield Progress("Asking for a GPU")
            time.sleep(0.1)
        try:
            context = caller.context.copy()
            return (yield from _unpacked(context.run(self._forked, seconds, *args), context))
        except SpaceError:
            raise
        except Exception as error:
            logging.getLogger(__name__).warning("ZeroGPU did not finish a job: %s", error)
            caller.tell(QUOTA_SPENT if isinstance(error, self._quota_error) else NO_GPU)
            raise Refused from error


def _unpacked(items: Generator[Any, None, None], context: Context) -> Steps[Any]:
    result = None
    with closing(items):
        while (item := context.run(next, items, None)) is not None:
            match item:
                case SpaceError():
                    raise item
                case Returned():
                    result = item.value
                case _:
                    yield item
    return result
