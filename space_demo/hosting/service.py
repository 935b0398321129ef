"""The work that visitors can ask of the one shared model. They name pools by key, never by path."""

import logging
import threading
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from cachetools import TTLCache

from space_demo.api import Space
from space_demo.config import Hosting
from space_demo.erase.pipeline import result_key
from space_demo.erase.preparing import prepare_model, prepare_pool
from space_demo.erase.selection import Selection
from space_demo.erase.settings import Settings
from space_demo.erase.tpas import tpas
from space_demo.errors import SpaceError
from space_demo.hosting import gpu, upkeep
from space_demo.hosting.choices import Choices, Request
from space_demo.hosting.jobs import Jobs, Work
from space_demo.hosting.offers import by_key
from space_demo.hosting.queues import FairQueue
from space_demo.hosting.visitors import StoredErasure, Visitor, Visitors
from space_demo.hosting.zero_gpu import Caller, Refused, ZeroGpu, on_zero_gpu
from space_demo.limits import LIMITS
from space_demo.naming.concepts import Concepts
from space_demo.pictures import Picture
from space_demo.pool.cache import fingerprint
from space_demo.pool.folders import Pool
from space_demo.pool.retriever import Index
from space_demo.pool.sources import open_pool
from space_demo.pool.starter import example_photos
from space_demo.progress import Progress, Steps, finish
from space_demo.saved.erasure import Erasure
from space_demo.saved.export import load_erasure
from space_demo.saved.results import recall, remember
from space_demo.scoring.evaluation import Scope, stand_by
from space_demo.scoring.judge import Judge, judge_named, judged
from space_demo.scoring.report import Report
from space_demo.storage import cache_root, shared_name
from space_demo.vlm.chat import Turn
from space_demo.vlm.packed import weights_in

type Run = Callable[..., Steps[Any]]  # runs a job of gpu.py, given that and its arguments

ON_PAGE = Scope(per_target=8, per_neighbour=2, neighbours=24)
QUICK_METHOD = "instant"
SHARED_MEASUREMENTS = 64
AT_ONCE = {"long": 1, "quick": 1, "short": 2, "lessons": 1, "indexing": 2, "zero gpu": 4}  # the jobs of each queue

# On ZeroGPU a visitor has only a few runs a day. With fewer parameters than this, only long jobs spend them.
FAST_ON_A_CPU = 10**9
# Seconds asked of ZeroGPU. An anonymous visitor has 120 a day, and 1.5 times a request must be left.
SHORT_SECONDS, SECONDS_A_CONCEPT, MOST_SECONDS = 15, 15, 75


class Service:
    def __init__(self, hosting: Hosting) -> None:
        self.hosting = hosting
        self.pools = by_key(hosting.pools)
        self.test_sets = by_key(hosting.photos)
        if not self.pools:
            raise SpaceError("Name at least one pool, such as “starter”.")
        self.default_pool = next(iter(self.pools))
        self.metered = on_zero_gpu()
        self.visitors = Visitors(cache_root() / upkeep.VISITORS)
        self.status = "Starting"
        self.failure = ""

        def space_on(device: str, dtype: str) -> Space:
            quantize = hosting.quantize or None
            return Space(hosting.model, quantize, hosting.retriever, device=device or None, dtype=dtype or None)

        # ZeroGPU's card exists only within a run, so there the server itself works with a copy on the CPU.
        self._fastest = space_on(hosting.device, hosting.dtype)
        self.space = space_on("cpu", "") if self.metered else self._fastest
        self._zero_gpu = ZeroGpu(partial(gpu.perform, self._fastest)) if self.metered else None
        self._queues = {name: FairQueue(at_once) for name, at_once in AT_ONCE.items()}
        self._shared = Jobs()
        self._measured = TTLCache[Hashable, object](SHARED_MEASUREMENTS, 60 * LIMITS.idle_minutes)
        self._measured_lock = threading.Lock()

    def start(self) -> None:
        """Load in the background, so that the page shows at once. ZeroGPU must see the models before launch."""
        if self.metered:
            finish(self._loading())
        threading.Thread(target=self._warm_up, daemon=True).start()
        threading.Thread(target=upkeep.keep_tidy, daemon=True).start()

    def ready(self) -> Steps[None]:
        return self._once("load", self._loading)

    def calibrated(self) -> Steps[None]:
        return self._once("calibrate", self._calibrating)

    @cached_property
    def answers_cost_runs(self) -> bool:
        """Whether short jobs go to ZeroGPU too."""
        return self.metered and weights_in(self.space.vlm.model) > FAST_ON_A_CPU

    def offers(self, visitor: Visitor, pool: str) -> bool:
        return pool in self.pools or pool in visitor.uploads()

    def indexed(self, key: str) -> Index | None:
        """One of the host's pools, if it is ready."""
        job = self._shared.find(f"index {key}", ())
        return job.value if job else None

    def index(self, visitor: Visitor | None, key: str) -> Steps[Index]:
        if visitor and key in visitor.uploads():
            yield from self.ready()
            indexing = self.space.indexing(visitor.folder / "uploads" / key, visitor.upload_cache(key))
            return _named((yield from self._queues["indexing"].take_turn(visitor.token, indexing)), key)
        if key not in self.pools:
            raise SpaceError(
                f"The pool “{key[:60]}” is not on offer here. Upload it, or choose from {', '.join(self.pools)}."
            )
        return (yield from self._once(f"index {key}", partial(self._indexing, key)))

    def select(self, visitor: Visitor | None, request: Request, index: Index | None = None) -> Steps[Selection]:
        index = index or (yield from self.index(visitor, request.pool))
        return tpas(self.space.retriever, index, request.concepts, request.settings).without(request.unticked)

    def run_of(self, choices: Choices) -> str:
        """The key of the erasure that the choices give, or blank if they name no concept."""
        if not choices.request:
            return ""
        return choices.opened_run or fingerprint(self.hosting.model, choices.request)

    def erase(
        self, caller: Caller, visitor: Visitor, request: Request, selection: Selection, check: bool = False
    ) -> Steps[Erasure]:
        """Identical requests share a result, unless it came from somebody's own pictures."""
        result = self._result(visitor, request, selection, check)

        def make(run: Run) -> Steps[Erasure]:
            if made := recall(result):  # while this request waited
                return made
            erasure = yield from run(gpu.erase_job, selection, request.settings, check)
            remember(result, erasure)
            return erasure

        if made := recall(result):
            return made
        yield from self.calibrated()
        queue = "quick" if request.settings.method == QUICK_METHOD else "long"
        return (yield from self._take_turn(caller, queue, make, _seconds_for(request.concepts)))

    def has_made(self, visitor: Visitor, request: Request, selection: Selection) -> bool:
        return recall(self._result(visitor, request, selection, checked=False)) is not None

    def adopt(self, visitor: Visitor, archive: Path) -> Steps[StoredErasure]:
        """Keep an uploaded erasure, if it is within the limits and for this model. Its own paths are dropped."""
        erasure = load_erasure(archive)
        yield from self.ready()
        vlm = self.space.vlm
        with _known_as(shared_name(vlm.name), vlm.name):
            erasure.check_fits(vlm)
        choices = Choices.of(erasure.record)
        if not (request := choices.request):
            raise SpaceError("This erasure names no concept.")
        concepts = request.concepts.understanding(erasure.record.concepts.meanings)
        record = replace(erasure.record, concepts=concepts, model=vlm.name)
        run = fingerprint(erasure.digest)
        pool = record.pool if self.offers(visitor, record.pool) else self.default_pool  # for any change to it
        return visitor.keep(run, replace(Choices.of(record), pool=pool).from_file(run), replace(erasure, record=record))

    def chat(
        self,
        caller: Caller,
        erasure: Erasure | None,
        photo: Picture,
        history: Sequence[Turn],
        message: str,
        strength: float = 1.0,
    ) -> Generator[Progress | tuple[str, str], None, None]:
        """Yield the place in line, and then both answers so far."""
        return self.look(caller, gpu.chat_job, erasure, photo, history, message, strength, free=erasure is None)

    def look(self, caller: Caller, job: Callable[..., Any], *args: object, free: bool = False) -> Steps[Any]:
        """Run a short job, in a queue that no erasure holds up. A `free` one never spends a run of ZeroGPU."""
        yield from self._ready_for(args)
        return (yield from self._take_turn(caller, "short", lambda run: run(job, *args), 0 if free else SHORT_SECONDS))

    def experiment(self, caller: Caller, key: Hashable, job: Callable[..., Any], *args: object) -> Steps[Any]:
        """Run a lesson's job, in a queue that holds up no answer. Those who give the same key share one result."""
        yield from self._ready_for(args)

        def measured() -> object:
            with self._measured_lock:
                return self._measured.get((job, key))

        def measure(run: Run) -> Steps[Any]:
            result = measured() or (yield from run(job, *args))  # perhaps made while this waited
            with self._measured_lock:
                self._measured[job, key] = result
            return result

        return measured() or (yield from self._take_turn(caller, "lessons", measure, SHORT_SECONDS))

    def test_photos(self, visitor: Visitor, key: str) -> Steps[Pool]:
        if key in visitor.uploads():
            pool = yield from open_pool(visitor.folder / "uploads" / key, visitor.upload_cache(key))
        elif key in self.test_sets:
            with _known_as(key, self.test_sets[key]):
                pool = yield from self._once(f"open {key}", partial(open_pool, self.test_sets[key]))
        else:
            raise SpaceError("Those test photos are not on offer here.")
        return replace(pool, name=key)

    def score(
        self, caller: Caller, visitor: Visitor, erasure: Erasure, photos: str = "", scope: Scope = ON_PAGE
    ) -> Steps[Report]:
        yield from self.ready()
        record = erasure.record
        judge = self._judge  # first, so that a judge that cannot be loaded costs no scoring
        if photos:
            pool = yield from self.test_photos(visitor, photos)
        else:
            own_is_here = self.offers(visitor, record.pool)  # if not, the report says so
            index = yield from self.index(visitor, record.pool if own_is_here else self.default_pool)
            pool = stand_by(self.space.retriever, record, index)

        def scoring(run: Run) -> Steps[Report]:
            return run(gpu.evaluate_job, erasure, pool, scope)

        report = yield from self._take_turn(caller, "long", scoring, _seconds_for(record.concepts))
        return replace(report, trials=tuple((yield from judged(report.trials, judge)))) if judge else report

    def prepare(self) -> Steps[None]:
        """Fetch every model and pool on offer, and look at all of the default pool, so that class never waits."""
        yield from self.ready()
        for key in self.pools:
            yield from self.index(None, key)
        for source in self.test_sets.values():
            yield from open_pool(source)
        example = Request(Concepts.parse(str(example_photos()[0].label)), self.default_pool, Settings())
        selection = yield from self.select(None, example)
        yield from prepare_pool(self.space.vlm, self.space.retriever, selection.index)
        caller, visitor = Caller("host"), self.visitors.new()
        yield from self.score(caller, visitor, (yield from self.erase(caller, visitor, example, selection)))

    @cached_property
    def _judge(self) -> Judge | None:
        return judge_named(self.hosting.judge, self.hosting.judge_url, torch.device("cpu"))

    def _result(self, visitor: Visitor, request: Request, selection: Selection, checked: bool) -> Path:
        root = cache_root() if request.pool in self.pools else visitor.upload_cache(request.pool)
        key = result_key(self.space.vlm, self.space.retriever, selection, request.settings)
        return root / upkeep.RESULTS / fingerprint(key, checked)

    def _take_turn[T](self, caller: Caller, queue: str, work: Callable[[Run], Steps[T]], gpu_seconds: int) -> Steps[T]:
        """Do the work on ZeroGPU if it is worth a run and is granted one, and otherwise here."""
        if self._zero_gpu and gpu_seconds and (queue == "long" or self.answers_cost_runs):
            with suppress(Refused):
                metered = work(partial(self._zero_gpu.run, caller, gpu_seconds))
                return (yield from self._queues["zero gpu"].take_turn(caller.name, metered))
        return (yield from self._queues[queue].take_turn(caller.name, work(partial(gpu.perform, self.space))))

    def _ready_for(self, args: Sequence[object]) -> Steps[None]:
        """A job that is given a selection may build an edit from it, which needs the calibration."""
        return self.calibrated() if any(isinstance(arg, Selection) for arg in args) else self.ready()

    def _once(self, name: str, work: Work) -> Steps[Any]:
        """Watch work that everybody needs. It has its own thread, so no visitor's Stop or time limit can lose it."""
        self._shared.retry(name)
        job = self._shared.need(name, (), work)
        while job.running:
            yield job.progress
            job.ended.wait(0.2)
            job = self._shared.need(name, (), work)
        if job.problem:
            raise SpaceError(job.problem)
        return job.value

    def _loading(self) -> Steps[None]:
        model, retriever = Path(self.hosting.model).name, Path(self.hosting.retriever).name
        self.failure = ""
        try:
            with _known_as(model, self.hosting.model), _known_as(retriever, self.hosting.retriever):
                self.status = f"Loading {model}. The first time, it is downloaded"
                yield Progress(self.status)
                _, vlm = self.space.chats, self._fastest.chats.vlm
                self.status = f"Loading {retriever}"
                yield Progress(self.status)
                self.space.retriever.embed_names([])
                self._fastest.retriever = self.space.retriever
        except SpaceError as error:
            self.status = self.failure = str(error)
            raise
        self.status = str(vlm).replace(vlm.name, model)

    def _calibrating(self) -> Steps[None]:
        yield from self.ready()
        yield from prepare_model(self.space.vlm, self.space.retriever)

    def _indexing(self, key: str) -> Steps[Index]:
        with _known_as(key, self.pools[key]):
            pool = yield from open_pool(self.pools[key])  # which need not wait for the models
            yield from self.ready()
            return _named((yield from self.space.retriever.index(pool)), key)

    def _warm_up(self) -> None:
        self._shared.need("load", (), self._loading)
        with suppress(SpaceError):  # a visitor who needs it gets the message
            finish(self.index(None, self.default_pool))
            finish(self.calibrated())


def _seconds_for(concepts: Concepts) -> int:
    return min(MOST_SECONDS, SHORT_SECONDS + SECONDS_A_CONCEPT * len(concepts.erase))


@contextmanager
def _known_as(key: str, source: str) -> Iterator[None]:
    """A failure's whole message goes to the host's log. Visitors read it with the key in place of the path."""
    try:
        yield
    except SpaceError as error:
        logging.getLogger(__name__).error("%s", error)
        is_path = Path(source).is_absolute() or source.startswith("~")
        raise SpaceError(str(error).replace(str(Path(source).expanduser()), key) if is_path else str(error)) from error


def _named(index: Index, key: str) -> Index:
    return replace(index, pool=replace(index.pool, name=key))
