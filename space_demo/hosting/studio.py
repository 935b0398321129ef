"""The work that visitors can ask of the one shared model. They name pools by key, never by path."""

import logging
import threading
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from cachetools import TTLCache
from spaces.config import Config

from space_demo.api import Space
from space_demo.config import Hosting
from space_demo.erase.pipeline import result_key
from space_demo.erase.preparing import prepare_pool
from space_demo.erase.settings import Settings
from space_demo.erase.tpas import Selection, tpas
from space_demo.errors import SpaceError
from space_demo.hosting import gpu, upkeep
from space_demo.hosting.lines import Line
from space_demo.hosting.offers import by_key
from space_demo.hosting.orders import Order, Request
from space_demo.hosting.visitors import Kept, Visitor, Visitors
from space_demo.limits import LIMITS
from space_demo.naming.concepts import Concepts
from space_demo.pictures import Picture
from space_demo.pool.cache import fingerprint
from space_demo.pool.folders import Pool
from space_demo.pool.retriever import Index
from space_demo.pool.sources import STARTER, open_pool
from space_demo.pool.starter import example_photos
from space_demo.progress import Progress, Steps, finish
from space_demo.saved.erasure import Erasure
from space_demo.saved.export import load_erasure
from space_demo.scoring.evaluation import Scope, stand_by
from space_demo.scoring.judge import Judge, judge_named, judged
from space_demo.scoring.report import Report
from space_demo.storage import cache_root, shared_name
from space_demo.vlm.chat import Turn

ON_PAGE = Scope(per_target=8, per_neighbour=2, neighbours=24)
QUICK_METHOD = "instant"
SHARED_MEASUREMENTS = 64


class Studio:
    def __init__(self, hosting: Hosting) -> None:
        self.hosting = hosting
        self.pools = by_key(hosting.pools)
        self.test_sets = by_key(hosting.photos)
        if not self.pools:
            raise SpaceError("Name at least one pool, such as “starter”.")
        self.default_pool = next(iter(self.pools))
        # ZeroGPU counts seconds, so there the retriever stays on the CPU and previews are free.
        self.metered = bool(Config.zero_gpu)
        retriever_device = torch.device("cpu") if self.metered else None
        self.space = Space(
            hosting.model,
            hosting.quantize or None,
            hosting.retriever,
            retriever_device,
            device=hosting.device or None,
            dtype=hosting.dtype or None,
        )
        self.visitors = Visitors(cache_root() / upkeep.VISITORS)
        self.status = "Starting"
        self.failure = ""
        self._worker = gpu.Worker(self.space)
        self._lines = {"long": Line(1), "quick": Line(1), "short": Line(2), "lessons": Line(1), "indexing": Line(2)}
        self._measured = TTLCache[Hashable, object](SHARED_MEASUREMENTS, 60 * LIMITS.idle_minutes)
        self._measured_lock = threading.Lock()
        self._loaded = threading.Event()
        self._indexes: dict[str, Index] = {}
        self._index_locks = {key: threading.Lock() for key in self.pools}
        self._index_progress: dict[str, Progress] = {}

    def start(self) -> None:
        """Load in the background, so that the page shows at once. ZeroGPU must see the model before launch."""
        if self.metered:
            self._load()
        else:
            threading.Thread(target=self._load, daemon=True).start()
        threading.Thread(target=self._warm_up, daemon=True).start()
        threading.Thread(target=upkeep.keep_tidy, daemon=True).start()

    def ready(self) -> Steps[None]:
        while not self._loaded.wait(0.2):
            yield Progress(self.status)
        if self.failure:
            raise SpaceError(self.failure)

    def indexed(self, key: str) -> Index | None:
        """One of the host's pools, if it is ready."""
        return self._indexes.get(key)

    def index(self, visitor: Visitor | None, key: str) -> Steps[Index]:
        yield from self.ready()
        if visitor and key in visitor.uploads():
            indexing = self.space.indexing(visitor.folder / "uploads" / key, visitor.upload_cache(key))
            return _named((yield from self._lines["indexing"].take_turn(visitor.token, indexing)), key)
        if key not in self.pools:
            raise SpaceError(
                f"The pool “{key[:60]}” is not on offer here. Upload it, or choose from {', '.join(self.pools)}."
            )
        if key not in self._indexes:
            yield from self._index_once(key)
        return self._indexes[key]

    def select(self, visitor: Visitor | None, request: Request, index: Index | None = None) -> Steps[Selection]:
        index = index or (yield from self.index(visitor, request.pool))
        return tpas(self.space.retriever, index, request.concepts, request.settings).without(request.unticked)

    def run_of(self, request: Request | None) -> str:
        """The key of the erasure that a request gives."""
        return fingerprint(self.hosting.model, request) if request else ""

    def erase(
        self, visitor: Visitor, request: Request, selection: Selection, owner: str = "", check: bool = True
    ) -> Steps[Erasure]:
        """Identical requests share a result, unless it came from somebody's own pictures."""
        result = self._result(visitor, request, selection, check)

        def make() -> Steps[Erasure]:
            if result.is_dir():  # perhaps made while this request waited
                result.touch()
                return Erasure.load(result)
            seconds = gpu.erase_seconds(selection, request.settings)
            erasure = yield from self._worker.run(gpu.erase_job, seconds, selection, request.settings, check)
            erasure.save(result)
            return erasure

        if result.is_dir():
            return (yield from make())
        line = self._lines["quick" if request.settings.method == QUICK_METHOD else "long"]
        return (yield from line.take_turn(owner or visitor.token, make()))

    def has_made(self, visitor: Visitor, request: Request, selection: Selection) -> bool:
        return self._result(visitor, request, selection).is_dir()

    def adopt(self, visitor: Visitor, archive: Path) -> Steps[Kept]:
        """Keep an uploaded erasure, if it is within the limits and for this model. Its own paths are dropped."""
        erasure = load_erasure(archive)
        yield from self.ready()
        vlm = self.space.vlm
        with _known_as(shared_name(vlm.name), vlm.name):
            erasure.check_fits(vlm)
        order = Order.of(erasure.record)
        if not (request := order.request):
            raise SpaceError("This erasure names no concept.")
        concepts = request.concepts.understanding(erasure.record.concepts.meanings)
        record = replace(erasure.record, concepts=concepts, model=vlm.name)
        return visitor.keep(fingerprint(record), Order.of(record), replace(erasure, record=record))

    def chat(
        self,
        owner: str,
        erasure: Erasure | None,
        photo: Picture,
        history: Sequence[Turn],
        message: str,
        strength: float = 1.0,
    ) -> Generator[Progress | tuple[str, str], None, None]:
        """Yield the place in line, and then both answers so far."""
        return self.look(owner, gpu.chat_job, erasure, photo, history, message, strength)

    def look(self, owner: str, job: Callable[..., Any], *args: object) -> Steps[Any]:
        """Run a short job, in a line that no erasure holds up."""
        yield from self.ready()
        return (yield from self._lines["short"].take_turn(owner, self._worker.run(job, gpu.SHORT, *args)))

    def experiment(self, owner: str, key: Hashable, job: Callable[..., Any], *args: object) -> Steps[Any]:
        """Run a lesson's job, in a line that holds up no answer. Those who give the same key share one result."""
        yield from self.ready()

        def recall() -> object:
            with self._measured_lock:
                return self._measured.get((job, key))

        def measure() -> Steps[Any]:
            result = recall() or (yield from self._worker.run(job, gpu.SHORT, *args))  # perhaps made while this waited
            with self._measured_lock:
                self._measured[job, key] = result
            return result

        return recall() or (yield from self._lines["lessons"].take_turn(owner, measure()))

    def test_photos(self, visitor: Visitor, key: str) -> Steps[Pool]:
        if key in visitor.uploads():
            pool = yield from open_pool(visitor.folder / "uploads" / key, visitor.upload_cache(key))
        elif key in self.test_sets:
            with _known_as(key, self.test_sets[key]):
                pool = yield from open_pool(self.test_sets[key])
        else:
            raise SpaceError("Those test photos are not on offer here.")
        return replace(pool, name=key)

    def score(self, visitor: Visitor, kept: Kept, photos: str = "", scope: Scope = ON_PAGE) -> Steps[Report]:
        yield from self.ready()
        judge = self._judge  # first, so that a judge that cannot be loaded costs no scoring
        if photos:
            pool = yield from self.test_photos(visitor, photos)
        else:
            record = kept.erasure.record
            own_is_here = record.pool in (*self.pools, *visitor.uploads())  # if not, the report says so
            index = yield from self.index(visitor, record.pool if own_is_here else self.default_pool)
            pool = stand_by(self.space.retriever, record, index)
        scoring = self._worker.run(gpu.evaluate_job, gpu.evaluate_seconds(kept.erasure), kept.erasure, pool, scope)
        report = yield from self._lines["long"].take_turn(visitor.token, scoring)
        return replace(report, trials=tuple((yield from judged(report.trials, judge)))) if judge else report

    def prepare(self) -> Steps[None]:
        """Fetch every model and pool on offer, and look at all of the default pool, so that class never waits."""
        self._load()
        for key in self.pools:
            yield from self.index(None, key)
        for source in self.test_sets.values():
            yield from open_pool(source)
        example = Request(Concepts.parse(str(example_photos()[0].label)), self.default_pool, Settings())
        yield from prepare_pool(self.space.vlm, self.space.retriever, self._indexes[example.pool])
        visitor = self.visitors.new()
        erasure = yield from self.erase(visitor, example, (yield from self.select(visitor, example)))
        yield from self.score(visitor, visitor.keep(self.run_of(example), Order.of(erasure.record), erasure))

    @cached_property
    def _judge(self) -> Judge | None:
        return judge_named(self.hosting.judge, self.hosting.judge_url, torch.device("cpu"))

    def _result(self, visitor: Visitor, request: Request, selection: Selection, checked: bool = True) -> Path:
        root = cache_root() if request.pool in self.pools else visitor.upload_cache(request.pool)
        key = result_key(self.space.vlm, self.space.retriever, selection, request.settings)
        return root / upkeep.RESULTS / fingerprint(key, checked)

    def _index_once(self, key: str) -> Steps[None]:
        """Whoever comes first indexes the pool and the others watch. If they stop, the next one carries on."""
        lock = self._index_locks[key]
        while not lock.acquire(timeout=0.2):
            yield self._index_progress.get(key, Progress("Opening the pool"))
        try:
            with _known_as(key, self.pools[key]):
                indexing = self.space.indexing(self.pools[key])
                while key not in self._indexes:
                    try:
                        self._index_progress[key] = next(indexing)
                    except StopIteration as end:
                        self._indexes[key] = _named(end.value, key)
                    else:
                        yield self._index_progress[key]
        finally:
            lock.release()

    def _load(self) -> None:
        model, retriever = Path(self.hosting.model).name, Path(self.hosting.retriever).name
        try:
            with _known_as(model, self.hosting.model), _known_as(retriever, self.hosting.retriever):
                self.status = f"Loading {model}. The first time, it is downloaded"
                vlm = self.space.chats.vlm
                self.status = f"Loading {retriever}"
                self.space.retriever.embed_names([])
            self.status = str(vlm).replace(vlm.name, model)
        except SpaceError as error:
            self.status = self.failure = str(error)
        except Exception:
            self.status = self.failure = "The model could not be loaded. The server's log has the cause."
            raise
        finally:
            self._loaded.set()

    def _warm_up(self) -> None:
        with suppress(SpaceError):  # a visitor who needs the pool gets the message
            if self.default_pool == STARTER:  # the first time it is drawn, which need not wait for the models
                with self._index_locks[STARTER]:
                    finish(open_pool(STARTER))
            finish(self.index(None, self.default_pool))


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
