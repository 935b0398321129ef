"""The HTTP API: /anchors, /erase and /chat."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import gradio as gr

from space_demo.concepts import Concepts
from space_demo.erase.settings import Settings
from space_demo.errors import SpaceError
from space_demo.export import save_zip
from space_demo.hosting.studio import Request, Studio
from space_demo.progress import finish
from space_demo.ui.page import LINES, offered, uploaded


def add_endpoints(studio: Studio) -> None:
    def request(concepts: str, keep: str, pool: str, settings: Settings) -> Request:
        return Request(Concepts.parse(concepts, keep), pool or next(iter(studio.pools)), settings)

    def anchors(concepts: str, keep: str = "", pool: str = "") -> Iterator[dict]:
        """Each concept's proxy anchors, and how many pictures were left out."""
        selection = finish(studio.select(None, request(concepts, keep, pool, Settings())))
        found = {
            concept: [{"file": a.picture.path.name, "label": a.picture.label, "similarity": a.similarity} for a in near]
            for concept, near in selection.anchors.items()
        }
        yield {
            "anchors": found,
            "left_out": {c: len(p) for c, p in selection.left_out.items()},
            "notes": selection.notes,
        }

    def erase(concepts: str, keep: str = "", pool: str = "", method: str = "space", seed: int = 0) -> Iterator[dict]:
        """Stream progress, and end with the erasure's secret key and its zip."""
        wanted, visitor = request(concepts, keep, pool, Settings(method=method, seed=seed)), studio.visitors.new()
        for step in studio.erase(visitor, wanted):
            yield {"progress": str(step)}
        erasure = visitor.erasure(*visitor.runs())
        file = gr.FileData(path=offered("erasure.zip", lambda path: save_zip(erasure, path))).model_dump()
        yield {"erasure": visitor.token, "concepts": erasure.record.concepts.erase, "zip": file}

    def chat(erasure: str, photo: gr.FileData, message: str, history: list[list[str]] | None = None) -> Iterator[dict]:
        """Stream both answers. `history` holds a [message, original, erased] for each earlier turn."""
        visitor, turns = studio.visitors[erasure], _turns(history)
        made = visitor.erasure(next(iter(visitor.runs()), None))
        for before, after in studio.chat(made, uploaded(dict(photo).get("path", "")), message, turns):
            yield {"original": before, "erased": after}

    for endpoint, line in ((anchors, "light"), (erase, "long"), (chat, "short")):
        gr.api(_plainly(endpoint), api_name=endpoint.__name__, concurrency_id=line, concurrency_limit=LINES[line])


def _turns(history: Any) -> list[tuple[str, str, str]]:
    try:
        return [(str(message), str(before), str(after)) for message, before, after in history or ()]
    except (TypeError, ValueError) as error:
        raise SpaceError("Each turn of the history must be [message, original, erased].") from error


def _plainly(endpoint: Callable[..., Iterator[dict]]) -> Callable[..., Iterator[dict]]:
    @wraps(endpoint)
    def plain(*args: Any, **kwargs: Any) -> Iterator[dict]:
        try:
            yield from endpoint(*args, **kwargs)
        except SpaceError as error:
            raise gr.Error(str(error), print_exception=False) from None

    return plain
