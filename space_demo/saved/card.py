"""The model card that goes with an erasure."""

import re
import shlex
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from space_demo.assets import ASSETS
from space_demo.erase.settings import METHODS
from space_demo.naming.concepts import GENERAL_QUESTION
from space_demo.saved.erasure import Erasure
from space_demo.scoring.report import Report
from space_demo.storage import shared_name, write_whole
from space_demo.vlm.families import FAMILIES

CARD_FILE = "README.md"
_PLACE = re.compile(r"^ERASURE = .*(?=  # the folder)", re.MULTILINE)


def model_card(
    erasure: Erasure,
    report: Report | None = None,
    merged: bool = False,
    place: Path | str = ".",
    gguf: tuple[str, ...] = (),
) -> str:
    """`place` is where its snippet finds the erasure: a folder or a Hub name. `gguf` names llama.cpp's two files."""
    record = erasure.record
    is_local = shared_name(record.model).startswith(".") or Path(record.model).exists()
    named = [trial for trial in report.of("original") if trial.before.hit] if report else []
    templates = Environment(
        loader=FileSystemLoader(ASSETS / "templates"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"text": _as_markdown, "python": _as_python, "shell": shlex.quote}
    return templates.get_template("model_card.md").render(
        erasure=erasure,
        record=record,
        report=report,
        form="gguf" if gguf else "merged" if merged else "adapter",
        files=gguf,
        place=place,
        model=Path(record.model).name if is_local else record.model,
        on_hub=not is_local and re.fullmatch(r"[\w.-]+/[\w.-]+", record.model),
        concepts=", ".join(record.concepts.erase),
        question=GENERAL_QUESTION,
        summary=METHODS[record.settings.method].summary,
        untiled=_untiled(record.layer),
        example=named[0] if named else None,
    )


def add_scores(folder: Path, erasure: Erasure, report: Report) -> None:
    write_whole(folder / CARD_FILE, model_card(erasure, report, place=folder.resolve()))


def moved(card: str, place: str, old_model: str, model: str) -> str | None:
    """The card, with its snippet pointing at other places, or None if it has no such snippet."""
    card, found = _PLACE.subn(lambda _: f"ERASURE = {_as_python(place)}", card)
    return card.replace(_as_python(old_model), _as_python(model)) if found else None


def _untiled(layer: str) -> dict[str, Any]:
    """The options that make a picture one tile, as it was for the erasure, if the edited layer tells the family."""
    fitting = [f.untiled for f in FAMILIES.values() if layer.startswith((f"{f.tower}.{f.blocks}.", f.connector))]
    return fitting[0] if fitting else {}


def _as_markdown(text: str) -> str:
    """Text that Markdown will show as it is, on one line. A colon matters only where it could start a link."""
    return re.sub(r"[\\`*_\[\]<>|#&!~$]|:(?=\S)", r"\\\g<0>", " ".join(text.split()))


def _as_python(value: object) -> str:
    return repr(str(value))
