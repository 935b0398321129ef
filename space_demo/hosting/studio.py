"""What the page can ask for. Visitors name pools and erasures by key, never by path."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from spaces.config import Config

from space_demo.api import Space
from space_demo.concepts import Concepts
from space_demo.config import Hosting
from space_demo.erase.anchors import DRAWING, GENERIC, Selection, tpas
from space_demo.erase.erasure import Erasure, Record
from space_demo.erase.material import prepare_pool
from space_demo.erase.pipeline import RANK
from space_demo.erase.settings import Settings
from space_demo.errors import SpaceError
from space_demo.evaluation import Scope, stand_by_photos
from space_demo.export import load_erasure
from space_demo.hosting import gpu
from space_demo.hosting.visitors import Visitor, Visitors, expire
from space_demo.limits import LIMITS
from space_demo.pool.cache import fingerprint
from space_demo.pool.packs import PACKS
from space_demo.pool.retriever import Index
from space_demo.pool.sources import open_pool
from space_demo.pool.starter import example_photos
from space_demo.progress import Progress, Steps, finish
from space_demo.scoring.judge import Judge, judge_named, judged
from space_demo.scoring.report import Report
from space_demo.storage import cache_root
from space_demo.vlm.chat import Turn

NO_PHOTOS = (
    "No test photos were given, so this used the example photos and pictures of the pool that the erasure never "
    "read. They are few, and may be drawings: this does not show that real photos of the concept are forgotten."
)
ON_PAGE = Scope(per_target=8, per_neighbour=2, neighbours=24)


@dataclass(frozen=True)
class Request:
    concepts: Concepts
    pool: str
    settings: Settings
    unticked: tuple[str, ...] = ()

    @classmethod
    def of(cls, record: Record) -> "Request":
        return cls(record.concepts, record.pool, record.settings, record.unticked)


class Studio:
    def __init__(self, hosting: Hosting) -> None:
        self.hosting = hosting
        # ZeroGPU counts seconds, so there the retriever stays on the CPU and previews are free.
        device = torch.device("cpu") if Config.zero_gpu else None
        self.space = Space(hosting.model, hosting.quantize or None, hosting.retriever, device)
        self.worker, self.visitors = gpu.Worker(self.space), Visitors(cache_root() / "visitors")
        self.pools, self.test_sets = _by_key(hosting.pools), _by_key(hosting.photos)
        self.status, self.failure = "Starting", ""
        self._loaded, self._settled = threading.Event(), threading.Event()
        self._indexes: dict[str, Index] = {}
        self._results = cache_root() / "results"

    def start(self) -> None:
        """Load in the background, so that the page shows at once. ZeroGPU must see the model before launch."""
        if Config.zero_gpu:
            self._load()
        threading.Thread(target=self._look_after, daemon=True).start()

    def ready(self) -> Steps[None]:
        while not self._loaded.wait(0.2):
            yield Progress(self.status)
        if self.failure:
            raise SpaceError(self.failure)

    def index(self, visitor: Visitor | None, key: str) -> Steps[Index]:
        yield from self.ready()
        if visitor and key in visitor.uploads():
            return _named((yield from self.space.indexing(visitor.folder / "uploads" / key, visitor.folder)), key)
        if key not in self.pools:
            raise SpaceError(f"The pool “{key[:60]}” is not on offer here. Choose from {', '.join(self.pools)}.")
        while key == next(iter(self.pools)) and not self._settled.wait(0.2):
            yield Progress(self.status)
        return (yield from self._host_index(key))

    def _host_index(self, key: str) -> Steps[Index]:
        if key not in self._indexes:
            self._indexes[key] = _named((yield from self.space.indexing(self.pools[key])), key)
        return self._indexes[key]

    def select(self, visitor: Visitor | None, request: Request) -> Steps[Selection]:
        index = yield from self.index(visitor, request.pool)
        return tpas(self.space.retriever, index, request.concepts, request.settings).without(request.unticked)

    def erase(self, visitor: Visitor, request: Request) -> Steps[str]:
        """Return the new run's key. Identical requests share a result, unless it came from somebody's own pictures."""
        visitor.check_room()
        selection, vlm = (yield from self.select(visitor, request)), self.space.vlm
        results = self._results if request.pool in self.pools else visitor.folder / "results"
        result = results / fingerprint(vlm.name, vlm.revision, vlm.precision, request, selection.pictures)
        if result.is_dir():
            result.touch()
            return visitor.keep(Erasure.load(result))
        seconds = gpu.erase_seconds(selection, request.settings)
        erasure = yield from self.worker.run(Space.erasing, seconds, selection, request.settings)
        with suppress(SpaceError, OSError):  # somebody else finished the same request first
            erasure.save(result)
        return visitor.keep(erasure)

    def adopt(self, visitor: Visitor, archive: Path) -> Steps[str]:
        """Keep an uploaded erasure, if it is within the limits and for this model. Its own paths are dropped."""
        erasure = load_erasure(archive)
        yield from self.ready()
        vlm, concepts = self.space.vlm, erasure.record.concepts
        erasure.check_fits(vlm)
        concepts = Concepts.parse(concepts.erase, concepts.keep, concepts.question)
        LIMITS.check("concepts", len(erasure.edit.key) / RANK if erasure.edit else 0, "This erasure")
        record = replace(erasure.record, concepts=concepts, model=vlm.name, layer=vlm.family.layer)
        return visitor.keep(replace(erasure, record=record))

    def chat(self, erasure: Erasure, photo: Path, message: str, history: Sequence[Turn]) -> Iterator[tuple[str, str]]:
        finish(self.ready())
        return self.worker.run(Space.chat, gpu.SHORT, erasure, photo, message, history)

    def work(self, job: Any, seconds: int, *args: object) -> Steps[Any]:
        yield from self.ready()
        return (yield from self.worker.run(job, seconds, *args))

    def look(self, job: Any, *args: object) -> Any:
        """The result of a short job."""
        return finish(self.work(job, gpu.SHORT, *args))

    def score(self, visitor: Visitor, erasure: Erasure, photos: str = "", relearn: bool = False) -> Steps[Report]:
        yield from self.ready()
        if not photos:
            pool = stand_by_photos((yield from self.select(visitor, self.repeat(visitor, erasure))))
        elif photos in visitor.uploads():
            pool = yield from open_pool(visitor.folder / "uploads" / photos, visitor.folder)
        elif photos in self.test_sets:
            pool = yield from open_pool(self.test_sets[photos])
        else:
            raise SpaceError("Those test photos are not on offer here.")
        report = yield from self.worker.run(
            gpu.evaluate_job, gpu.LONG, erasure, pool, replace(ON_PAGE, relearn=relearn)
        )
        if self._judge:
            report = replace(report, trials=tuple((yield from judged(report.trials, self._judge))))
        return report if photos else replace(report, notes=(NO_PHOTOS, *report.notes))

    def repeat(self, visitor: Visitor, erasure: Erasure) -> Request:
        """The request that made an erasure, on the default pool if its own is not here."""
        request = Request.of(erasure.record)
        here = request.pool in (*self.pools, *visitor.uploads())
        return request if here else replace(request, pool=next(iter(self.pools)))

    def example(self) -> Request:
        return Request(Concepts.parse(str(example_photos()[0].label)), next(iter(self.pools)), Settings())

    def prepare(self) -> Steps[None]:
        """Fetch every model and pool on offer, and look at all of the default pool, so that class never waits."""
        self.start()
        yield from self.ready()
        for key in self.pools:
            yield from self.index(None, key)
        for source in self.test_sets.values():
            yield from open_pool(source)
        example, visitor = self.example(), self.visitors.new()
        yield from prepare_pool(self.space.vlm, self._indexes[example.pool], example.concepts.question)
        yield from self.score(visitor, visitor.erasure((yield from self.erase(visitor, example))))

    @cached_property
    def _judge(self) -> Judge | None:
        return judge_named(self.hosting.judge, self.hosting.judge_url, torch.device("cpu"))

    def _load(self) -> None:
        try:
            self.status = f"Loading {self.hosting.model}. The first time, it is downloaded"
            vlm = self.space.chats.vlm
            self.status = f"Loading {self.hosting.retriever}"
            self.space.retriever.embed_names([*GENERIC, DRAWING])
            self.status = str(vlm)
        except SpaceError as error:
            self.status = self.failure = str(error)
        except Exception:
            self.status = self.failure = "The model could not be loaded. The server's log has the cause."
            raise
        finally:
            self._loaded.set()

    def _look_after(self) -> None:
        if not self._loaded.is_set():
            self._load()
        idle = self.status
        try:
            with suppress(SpaceError):  # a visitor who picks that pool gets the message
                finish(self.ready())
                finish(self._host_index(next(iter(self.pools))), lambda step: setattr(self, "status", str(step)))
        finally:
            self.status = idle
            self._settled.set()
        while True:
            expire(self.visitors.root)
            expire(self._results)
            time.sleep(30)

    @property
    def settled(self) -> bool:
        return self._settled.is_set()


def _by_key(sources: str) -> dict[str, str]:
    """A folder is known to visitors by the end of its path."""
    listed = [source.strip() for source in sources.split(",") if source.strip()]
    keys = [s if s.partition(":")[0] in (*PACKS, "hf") else "/".join(Path(s).parts[-2:]).lstrip("/") for s in listed]
    if len(set(keys)) < len(keys):
        raise SpaceError(f"Two of these would have the same name on the page: {sources}. Rename a folder.")
    return dict(zip(keys, listed, strict=True))


def _named(index: Index, key: str) -> Index:
    return replace(index, pool=replace(index.pool, name=key))
