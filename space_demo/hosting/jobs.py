"""One visitor's work in the background. A job is known by its key, which names everything that it depends on."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Hashable
from contextlib import closing
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from space_demo.errors import SpaceError
from space_demo.progress import Progress

Work = Callable[[], Generator[Any, None, Any]]

ABSENCE_SECONDS = 20  # a page asks for news every few seconds, so by now it has been closed
UNEXPECTED = "Something went wrong, and the server's log has the cause. Your earlier results are intact."


@dataclass(eq=False)
class Job:
    key: Hashable
    title: str = ""  # a job that has one is shown, with Stop, wherever the visitor is on the page
    progress: Progress = Progress("Starting")
    value: Any = None  # what it returned, or the last thing that it yielded other than progress
    problem: str = ""
    stopped: bool = False
    ended: threading.Event = field(default_factory=threading.Event)

    @property
    def running(self) -> bool:
        return not (self.ended.is_set() or self.stopped)

    @property
    def done(self) -> bool:
        return self.ended.is_set() and not (self.problem or self.stopped)


class Jobs:
    """Each lane runs one job at a time, and a new job stops the one before it."""

    def __init__(self, changed: Callable[[], None], failed: Callable[[str], None]) -> None:
        self.lanes: dict[str, Job] = {}
        self.context = Context()  # that of the visitor's request, by which ZeroGPU knows whose quota to spend
        self.last_seen = time.monotonic()
        self._changed = changed
        self._failed = failed
        self._results = LRUCache[tuple[str, Hashable], Job](maxsize=96)
        self._lock = threading.RLock()

    def need(self, lane: str, key: Hashable, work: Work, title: str = "") -> Job:
        """The job for a key, started only if there is none. One that failed or was stopped stays so until `retry`."""
        with self._lock:
            if job := self._results.get((lane, key)) or self.find(lane, key):
                return job
            return self.start(lane, key, work, title)

    def find(self, lane: str, key: Hashable) -> Job | None:
        job = self.lanes.get(lane)
        return job if job and job.key == key else None

    def start(self, lane: str, key: Hashable, work: Work, title: str = "") -> Job:
        with self._lock:
            previous = self.lanes.get(lane)
            if previous and previous.running and previous.key == key:
                return previous
            self.stop(lane)
            job = self.lanes[lane] = Job(key, title)
            arguments = (self._run, lane, job, work, previous)
            threading.Thread(target=self.context.copy().run, args=arguments, daemon=True).start()
            self._changed()
            return job

    def stop(self, lane: str) -> None:
        if (job := self.lanes.get(lane)) and job.running:
            job.stopped = True

    def retry(self, *lanes: str) -> None:
        """Forget the jobs that failed or were stopped, so that they start again when needed."""
        with self._lock:
            for lane in lanes:
                if (job := self.lanes.get(lane)) and (job.problem or job.stopped):
                    job.key = None

    def retry_all(self) -> None:
        self.retry(*self.lanes)

    def running(self) -> dict[str, Job]:
        with self._lock:
            return {lane: job for lane, job in self.lanes.items() if job.running}

    @property
    def absent(self) -> bool:
        return time.monotonic() - self.last_seen > ABSENCE_SECONDS

    def _run(self, lane: str, job: Job, work: Work, previous: Job | None) -> None:
        if previous:
            previous.ended.wait()
        try:
            self._follow(job, work)
        except SpaceError as error:
            job.problem = str(error)
        except Exception:
            logging.getLogger(__name__).exception("A job failed.")
            job.problem = UNEXPECTED
        if job.problem and job.title and not job.stopped:
            self._failed(job.problem)
        with self._lock:
            job.ended.set()
            if job.done:
                self._results[lane, job.key] = job
            self._changed()

    def _follow(self, job: Job, work: Work) -> None:
        with closing(work()) as steps:
            while not (job.stopped or self.absent):
                try:
                    step = next(steps)
                except StopIteration as end:
                    job.value = job.value if end.value is None else end.value
                    return
                if not isinstance(step, Progress):
                    job.value = step
                elif step == job.progress:
                    continue
                else:
                    job.progress = step
                self._changed()
            job.stopped = True
