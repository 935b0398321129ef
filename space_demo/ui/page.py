"""What the parts of the page share."""

import inspect
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial, wraps
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.events import Dependency
from gradio.utils import get_upload_folder

from space_demo.erase.erasure import Erasure, Record
from space_demo.errors import SpaceError
from space_demo.hosting.studio import Studio
from space_demo.pool.pictures import Picture
from space_demo.pool.starter import example_photos
from space_demo.progress import Progress, Steps, T
from space_demo.ui import markup

Values = dict[Any, Any]  # a handler's inputs or outputs, by component
Updates = Iterator[Values]

# Erasures wait in one line, and Gradio shows each visitor their place. Chat has a line of its own.
LINES = {"long": 1, "short": 2, "light": 8}


@dataclass
class Page:
    studio: Studio
    visitor: gr.BrowserState = field(default_factory=lambda: gr.BrowserState("", storage_key="space-visitor"))
    run: gr.State = field(default_factory=gr.State)  # the key of the erasure on show
    photo: gr.State = field(default_factory=lambda: gr.State(str(example_photos()[0].path)))

    def erasure(self, values: Values) -> Erasure:
        return self.studio.visitors[values[self.visitor]].erasure(values[self.run])

    def picture(self, values: Values) -> Picture:
        if not values[self.photo]:
            raise SpaceError("Choose a photo first.")
        return Picture.at(values[self.photo])

    def while_open(self, tab: gr.Tab, parent: gr.Tab | None = None) -> list[Any]:
        """Triggers for a tab's controls: on opening, and on a new run or photo only if it is on show."""
        marker, tick = f"shown-{tab._id}", gr.Number(0, visible="hidden")
        gr.HTML(f'<i id="{marker}"></i>', elem_classes="marker")
        bump = f"n => document.getElementById('{marker}')?.checkVisibility() ? n + 1 : n"
        gr.on([self.run.change, self.photo.change], None, tick, tick, js=bump)
        return [tab.select, tick.change, *([parent.select] if parent else [])]

    def on(
        self,
        triggers: Any,
        handler: Callable[..., Any],
        inputs: set,
        outputs: set,
        message: gr.HTML,
        line: str = "light",
        **options: Any,
    ) -> Any:
        """Wire a handler that takes Values, and returns or yields them. Its SpaceError is shown in `message`.

        `triggers` are events, or an earlier handler for this one to follow.
        """

        @wraps(handler)
        def guarded(*args: Any) -> Updates:
            try:
                result = handler(*args)
                yield from result if inspect.isgenerator(result) else [result]
            except SpaceError as error:
                yield {message: markup.notice(error, kind="problem")}

        defaults = {"show_progress": "hidden" if line == "light" else "minimal", "show_progress_on": message}
        listen = triggers.then if isinstance(triggers, Dependency) else partial(gr.on, triggers)
        return listen(
            guarded,
            inputs | {self.visitor, self.run, self.photo},
            [*(outputs | {message})],
            api_visibility="private",
            concurrency_id=line,
            concurrency_limit=LINES[line],
            **defaults | options,
        )


def shown(steps: Steps[T], message: gr.HTML, more: Callable[[Progress], Values] = lambda _: {}) -> Any:
    """Show each step's progress in `message`, and return the result."""
    try:
        while True:
            step = next(steps)
            yield {message: markup.progress(step)} | more(step)
    except StopIteration as end:
        return end.value
    finally:
        steps.close()


def uploaded(path: str) -> Path:
    """The only paths that a visitor may name are those of their uploads."""
    if not (found := Path(path).resolve()).is_relative_to(Path(get_upload_folder()).resolve()) or not found.is_file():
        raise SpaceError("That file has expired or was never uploaded. Upload it again.")
    return found


def describe(record: Record) -> str:
    changed = {
        name: value for name, value in vars(record.settings).items() if value != vars(type(record.settings)())[name]
    }
    details = [changed.pop("method", "space"), *(f"{name} {value}" for name, value in changed.items())]
    return f"{', '.join(record.concepts.erase)} ({', '.join(details)})"


def run_choices(page: Page, values: Values) -> list[tuple[str, str]]:
    visitor = page.studio.visitors[values[page.visitor]]
    return [(f"{number}. {describe(visitor.erasure(run).record)}", run) for number, run in enumerate(visitor.runs(), 1)]


def offered(name: str, write: Callable[..., object]) -> str:
    """Write a file for download, under an address that nobody can guess. Gradio deletes it when it expires."""
    path = Path(get_upload_folder(), secrets.token_hex(16), name)
    path.parent.mkdir(parents=True)
    write(path)
    return str(path)
