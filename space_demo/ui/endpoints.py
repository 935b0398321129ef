"""The HTTP API: /anchors, /erase and /chat."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from contextvars import Context, copy_context
from dataclasses import asdict
from functools import wraps
from typing import Any

import gradio as gr
from gradio.context import LocalContext

from space_demo.erase.settings import Settings
from space_demo.errors import SpaceError
from space_demo.hosting.choices import Choices, Request
from space_demo.hosting.service import Service
from space_demo.hosting.visitors import GONE
from space_demo.hosting.zero_gpu import Caller
from space_demo.naming.concepts import Concepts
from space_demo.pictures import Picture
from space_demo.progress import Progress, Steps, finish
from space_demo.ui.actions import well_formed
from space_demo.ui.files import public_folder, uploaded, write_download


def add_endpoints(service: Service) -> None:
    def anchors(concepts: str, keep: str = "", pool: str = "") -> Iterator[dict]:
        """Each concept's proxy anchors, and how many pictures were left out."""
        request = Request(Concepts.parse(concepts, keep), pool or service.default_pool, Settings())
        selection = finish(service.select(None, request))
        found = {
            concept: [{"file": a.picture.name, "label": a.picture.label, "similarity": a.similarity} for a in near]
            for concept, near in selection.anchors.items()
        }
        yield {
            "anchors": found,
            "left_out": {concept: len(pictures) for concept, pictures in selection.left_out.items()},
            "understood": selection.understood,
            "kinds": selection.concepts.kinds,
            "notes": selection.notes,
        }

    def erase(
        concepts: str, keep: str = "", pool: str = "", method: str = Settings().method, seed: int = 0, instead: str = ""
    ) -> Iterator[dict]:
        """Stream progress, and end with the erasure's secret key and its zip."""
        settings = Settings(method=method, seed=seed)
        request = Request(Concepts.parse(concepts, keep, instead=instead), pool or service.default_pool, settings)
        selection = yield from _reported(service.select(None, request))
        visitor = service.visitors.new()
        erasure = yield from _reported(service.erase(_caller(), visitor, request, selection, check=True))
        stored = visitor.keep(visitor.token, Choices.of(erasure.record), erasure)
        yield {
            "erasure": visitor.token,
            "concepts": erasure.record.concepts.erase,
            "notes": selection.notes,
            "checks": {concept: asdict(check) for concept, check in erasure.record.checks.items()},
            "zip": gr.FileData(path=str(write_download(public_folder(), "zip", stored))).model_dump(),
        }

    def chat(erasure: str, photo: gr.FileData, message: str, history: list[list[str]] | None = None) -> Iterator[dict]:
        """Stream both answers. `history` holds a [message, original, erased] for each earlier turn."""
        if not (rows := service.visitors[erasure].rows()):
            raise SpaceError(GONE)
        picture = Picture.at(uploaded(dict(photo).get("path", "")))
        for said in service.chat(_caller(), rows[0].erasure, picture, _turns(history), message):
            if not isinstance(said, Progress):
                yield {"original": said[0], "erased": said[1]}

    # The service has its own queues. Gradio's would all share one length, so that erasures could crowd out chat.
    for endpoint, at_once in ((anchors, 8), (erase, None), (chat, None)):
        gr.api(_plainly(endpoint), api_name=endpoint.__name__, concurrency_limit=at_once)


def charged_context() -> Context | None:
    """The context of the Gradio event that is being handled, if its request says whose GPU quota to spend."""
    request = LocalContext.request.get(None)
    return copy_context() if request and "x-ip-token" in request.headers else None


def _caller() -> Caller:
    """Programs take turns by address, since they can open any number of sessions."""
    request = LocalContext.request.get(None)
    return Caller(request.client.host if request and request.client else "unknown", charged_context())


def _reported[T](steps: Steps[T]) -> Generator[dict, None, T]:
    """Yield each progress message once, and return the result."""
    last = ""
    with closing(steps):
        while True:
            try:
                message = str(next(steps))
            except StopIteration as end:
                return end.value
            if message != last:
                yield {"progress": message}
            last = message


def _turns(history: Any) -> list[tuple[str, str, str]]:
    try:
        return [
            (well_formed(str(message)), well_formed(str(before)), well_formed(str(after)))
            for message, before, after in history or ()
        ]
    except (TypeError, ValueError) as error:
        raise SpaceError("Each turn of the history must be [message, original, erased].") from error


def _plainly(endpoint: Callable[..., Iterator[dict]]) -> Callable[..., Iterator[dict]]:
    @wraps(endpoint)
    def plain(*args: Any, **kwargs: Any) -> Iterator[dict]:
        try:
            yield from endpoint(*map(well_formed, args), **kwargs)
        except SpaceError as error:
            raise gr.Error(str(error), print_exception=False) from None

    return plain
