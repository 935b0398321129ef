"""Work in the background. A job has a name, such as "chat", and a key that holds everything that it depends on."""

import logging
import threading
from collections.abc import Callable, Generator, Hashable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import LRUCache

from space_demo.errors import SpaceError
from space_demo.progress import Progress

type Work = Callable[[], Generator[Any, None, Any]]

UNEXPECTED = "Something went wrong, and the server's log has the cause. Your earlier results are intact."
RESULTS_REMEMBERED = 96


@dataclass(eq=False)
class Job:
    """One that is neither running nor done has a problem, or was stopped."""

    key: Hashable
    title: str = ""  # a job that has one is shown, with Stop, wherever the visitor is on the page
    progress: Progress = Progress("Starting")
    value: Any = None  # what it returned, or the last thing that it yielded other than progress
    problem: str = ""
    running: bool = True
    done: bool = False
    ended: threading.Event = field(default_factory=threading.Event)  # a stopped job ends only at its next step


class Jobs:
    """One job of each name runs at a time, and a new one stops the one before. Callers get copies, which hold still."""

    def __init__(
        self,
        changed: Callable[[], None] = lambda: None,
        failed: Callable[[str], None] = lambda _problem: None,
        abandoned: Callable[[], bool] = lambda: False,
    ) -> None:
        self._changed = changed
        self._failed = failed
        self._abandoned = abandoned
        self._latest: dict[str, Job] = {}
        self._results = LRUCache[tuple[str, Hashable], Job](RESULTS_REMEMBERED)
        self._lock = threading.RLock()

    def need(self, name: str, key: Hashable, work: Work, title: str = "") -> Job:
        """The job for a key, started only if there is none. One that failed or was stopped stays so until `retry`."""
        with self._lock:
            return self.find(name, key) or self.start(name, key, work, title)

    def find(self, name: str, key: Hashable) -> Job | None:
        with self._lock:
            job = self._latest.get(name)
            if not job or job.key != key or not job.running:
                job = self._results.get((name, key), job)
            return replace(job) if job and job.key == key else None

    def start(self, name: str, key: Hashable, work: Work, title: str = "") -> Job:
        """Run it afresh, unless it is running already."""
        with self._lock:
            previous = self._latest.get(name)
            if previous and previous.running and previous.key == key:
                return replace(previous)
            self.stop(name)
            self._results.pop((name, key), None)
            job = self._latest[name] = Job(key, title)
            threading.Thread(target=self._run, args=(name, job, work, previous), daemon=True).start()
            self._changed()
            return replace(job)

    def stop(self, name: str) -> None:
        with self._lock:
            if job := self._latest.get(name):
                job.running = False

    def retry(self, *names: str) -> None:
        """Forget the jobs of these names, or of all, that failed or were stopped. They start again when needed."""
        with self._lock:
            for name, job in self._latest.items():
                if name in (names or self._latest) and not (job.running or job.done):
                    job.key = None

    def forget(self) -> None:
        """Drop every finished job, since something that they read has gone."""
        with self._lock:
            self._results.clear()
            for job in self._latest.values():
                if not job.running:
                    job.key = None

    def running(self) -> dict[str, Job]:
        with self._lock:
            return {name: replace(job) for name, job in self._latest.items() if job.running}

    def _run(self, name: str, job: Job, work: Work, previous: Job | None) -> None:
        if previous:
            previous.ended.wait()
        finished = False
        try:
            finished = self._follow(job, work)
        except SpaceError as error:
            job.problem = str(error)
        except Exception:
            logging.getLogger(__name__).exception("A job failed.")
            job.problem = UNEXPECTED
        if job.problem and job.title and job.running:
            self._failed(job.problem)
        with self._lock:
            job.done = finished and job.running
            if job.done:
                self._results[name, job.key] = job
            self._changed()
            job.running = False
            job.ended.set()

    def _follow(self, job: Job, work: Work) -> bool:
        """Whether the work came to its end."""
        with closing(work()) as steps:
            while job.running and not self._abandoned():
                try:
                    step = next(steps)
                except StopIteration as end:
                    job.value = job.value if end.value is None else end.value
                    return True
                if not isinstance(step, Progress):
                    job.value = step
                elif step == job.progress:
                    continue
                else:
                    job.progress = step
                self._changed()
        return False
