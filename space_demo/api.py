"""The Python API. The page and the command line both work through it."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch

from space_demo.config import MODEL, RETRIEVER
from space_demo.erase.methods import method_named
from space_demo.erase.pipeline import fit
from space_demo.erase.selection import Selection
from space_demo.erase.settings import Settings
from space_demo.erase.tpas import tpas
from space_demo.naming.concepts import Concepts
from space_demo.pictures import Picture
from space_demo.pool.retriever import Index, Retriever
from space_demo.pool.sources import STARTER, open_pool
from space_demo.progress import Progress, Steps, finish
from space_demo.saved.erasure import Erasure
from space_demo.scoring.check import quick_check
from space_demo.scoring.evaluation import STAND_BY_TARGETS, Scope, evaluate, pool_of, stand_by
from space_demo.scoring.report import Report
from space_demo.vlm.chat import Chats, Turn
from space_demo.vlm.checkpoints import lasting_name
from space_demo.vlm.hardware import best_device, within_memory
from space_demo.vlm.loading import load_vlm
from space_demo.vlm.model import VLM

Watcher = Callable[[Progress], object] | None
Substitutes = str | Iterable[str] | Mapping[str, str]  # what to see instead: one name, one each, or by concept


class Space:
    """A model and a retriever, each loaded when first needed and then shared by every erasure."""

    def __init__(
        self,
        model: str = MODEL,
        quantize: str | None = None,
        retriever: str = RETRIEVER,
        retriever_device: torch.device | None = None,
        device: str | None = None,
        dtype: str | None = None,
    ) -> None:
        """`device` is "cpu", "cuda", "cuda:N" or "mps", and `dtype` is "bfloat16", "float16" or "float32"."""
        self._model = lasting_name(str(model))
        self._quantize = quantize
        self._retriever = lasting_name(str(retriever))
        self._retriever_device = retriever_device
        self._device = device
        self._dtype = dtype

    @cached_property
    def vlm(self) -> VLM:
        with within_memory():
            return load_vlm(self._model, self._quantize, self._device, self._dtype)

    @cached_property
    def retriever(self) -> Retriever:
        with within_memory():
            return Retriever(self._retriever, self._retriever_device or best_device(self._device))

    @cached_property
    def chats(self) -> Chats:
        return Chats(self.vlm)

    def index(self, pool: str | Path = STARTER, watch: Watcher = None) -> Index:
        """Open and index a pool, to use for any number of erasures."""
        return finish(self.indexing(pool), watch)

    def indexing(self, pool: str | Path, cache: Path | None = None) -> Steps[Index]:
        return (yield from self.retriever.index((yield from open_pool(pool, cache))))

    def anchors(
        self,
        concepts: str | Iterable[str],
        pool: str | Path | Index = STARTER,
        keep: str | Iterable[str] = (),
        question: str = "",
        settings: Settings | None = None,
        watch: Watcher = None,
        instead: Substitutes = (),
    ) -> Selection:
        """What an erasure would read. Anything surprising in how the concepts were understood is logged."""
        parsed = Concepts.parse(concepts, keep, question, instead)
        settings = settings or Settings()
        method_named(settings.method)  # a mistyped one is refused before anything loads
        index = pool if isinstance(pool, Index) else self.index(pool, watch)
        selection = tpas(self.retriever, index, parsed, settings)
        for warning in selection.warnings:
            logging.getLogger(__name__).warning(warning)
        return selection

    def erase(
        self,
        concepts: str | Iterable[str] | Selection,
        pool: str | Path | Index = STARTER,
        keep: str | Iterable[str] = (),
        question: str = "",
        settings: Settings | None = None,
        watch: Watcher = None,
        instead: Substitutes = (),
    ) -> Erasure:
        """Erase concepts, or those of a selection that `anchors` returned, by default with its own settings."""
        if not isinstance(concepts, Selection):
            concepts = self.anchors(concepts, pool, keep, question, settings, watch, instead)
        with within_memory():
            return finish(self.erasing(concepts, settings or concepts.settings), watch)

    def erasing(self, selection: Selection, settings: Settings, check: bool = True) -> Steps[Erasure]:
        """As `erase`, a step at a time. The quick `check` can be left out."""
        vlm, retriever, started = self.vlm, self.retriever, time.monotonic()
        fitted = yield from fit(vlm, retriever, selection, settings)
        erasure = Erasure.of(fitted, vlm, retriever, time.monotonic() - started)
        if not check:
            return erasure
        checks = yield from quick_check(vlm, fitted.selection, erasure.treatment(vlm), fitted.read)
        return replace(erasure, record=replace(erasure.record, checks=checks, seconds=time.monotonic() - started))

    def chat(
        self,
        erasure: Erasure,
        photo: str | Path | None,
        message: str,
        history: Sequence[Turn] = (),
        max_tokens: int = 64,
        strength: float = 1.0,
    ) -> Iterator[tuple[str, str]]:
        """Yield the original's and the erased model's answers so far. A turn is (message, original, erased).

        With no photo, the two answer from the words alone. `strength` scales the edit: at 0 it is the original.
        """
        picture = None if photo is None else Picture.at(photo)
        with within_memory():
            yield from self.chats.reply(erasure.treatment(self.vlm), picture, history, message, max_tokens, strength)

    def evaluate(
        self,
        erasure: Erasure,
        photos: str | Path | None = None,
        scope: Scope | None = None,
        watch: Watcher = None,
        pool: str | Path | Index | None = None,
    ) -> Report:
        """With no `photos`, score on the examples and on unread pictures of `pool`, by default the erasure's own."""
        scope = scope or Scope()
        if photos:
            tests = finish(open_pool(photos), watch)
        else:
            if not isinstance(pool, Index):
                opened = finish(open_pool(pool) if pool else pool_of(erasure.record), watch)
                pool = finish(self.retriever.index(opened), watch)
            tests = stand_by(self.retriever, erasure.record, pool)
            scope = replace(scope, per_target=scope.per_target or STAND_BY_TARGETS)
        with within_memory():
            return finish(evaluate(self.vlm, erasure, tests, scope), watch)
