"""The model card that goes with an erasure."""

import hashlib
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from space_demo.assets import ASSETS
from space_demo.erase.methods import summary_of
from space_demo.errors import SpaceError
from space_demo.naming.concepts import GENERAL_QUESTION
from space_demo.saved.base_model import HUB_NAME
from space_demo.saved.erasure import Erasure
from space_demo.saved.llama_cpp import files_holding
from space_demo.storage import shared_name, write_whole
from space_demo.vlm.families import FAMILIES

CARD_FILE = "README.md"
_PLACE = re.compile(r"""^ERASURE = (['"]).*\1""", re.MULTILINE)
_SCORES = re.compile(r"^## Scores *\n(?P<body>.*?)(?=^#{1,6} |\Z)", re.MULTILINE | re.DOTALL)
_SEAL = re.compile(r"<!-- Written by space-demo \((?P<checksum>\w+)\)\..*?-->")
_NOT_SCORED = "Not scored. Run `space-demo evaluate` before relying on it."


class Scores(Protocol):
    """What a card shows of a report."""

    @property
    def erasure(self) -> str: ...
    @property
    def photos(self) -> str: ...
    @property
    def concepts(self) -> Sequence[str]: ...
    def verdict(self, concept: str) -> str: ...
    def rows(self) -> list[list[str]]: ...
    def remarks(self) -> list[str]: ...
    def of(self, probe: str) -> Sequence[Any]: ...


def model_card(
    erasure: Erasure,
    report: Scores | None = None,
    merged: bool = False,
    place: Path | str = ".",
    gguf: tuple[str, ...] = (),
) -> str:
    """`place` is where its snippet finds the erasure: a folder or a Hub name. `gguf` names llama.cpp's two files."""
    record = erasure.record
    layers = erasure.edit.layers if erasure.edit else {}
    is_local = shared_name(record.model).startswith(".") or Path(record.model).exists()
    picture_path = tuple(part for family in FAMILIES.values() for part in (family.tower, family.connector))
    return _render(
        "model_card.md",
        erasure=erasure,
        record=record,
        scores=_scores(erasure, report),
        form="gguf" if gguf else "merged" if merged else "adapter",
        files=gguf,
        holders=files_holding(layers, gguf) if gguf else [],
        edits_language=not all(path.startswith(picture_path) for path in layers),
        place=place,
        model=Path(record.model).name if is_local else record.model,
        on_hub=not is_local and HUB_NAME.fullmatch(record.model),
        concepts=", ".join(record.concepts.erase),
        question=GENERAL_QUESTION,
        summary=summary_of(record.settings.method),
        untiled=_untiled(record.layer),
    )


def read_card(folder: Path) -> str:
    """Empty if there is none."""
    try:
        return (folder / CARD_FILE).read_text("utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError as error:
        raise SpaceError(f"This erasure's {CARD_FILE} is not in UTF-8. Save it as UTF-8, and try again.") from error


def add_scores(folder: Path, erasure: Erasure, report: Scores) -> None:
    """Put the scores in the folder's card. Every word that its owner added or changed stays."""
    card = read_card(folder) or model_card(erasure, place=folder.resolve())
    scores = _scores(erasure, report)
    if old := _SCORES.search(card):
        notes = _unless_ours(old["body"])
        earlier = f"## Earlier scores and notes\n\n{notes}\n\n" if notes else ""
        card = f"{card[: old.start()]}{scores}\n{earlier}{card[old.end() :]}"
    else:
        card = f"{card.rstrip()}\n\n{scores}"
    write_whole(folder / CARD_FILE, card)


def moved(card: str, place: str, old_model: str, model: str) -> str:
    """The card, pointing at other places."""
    card = _PLACE.sub(lambda _: f"ERASURE = {_as_python(place)}", card)
    return card.replace(_as_python(old_model), _as_python(model)).replace(old_model, model)


def _scores(erasure: Erasure, report: Scores | None) -> str:
    """The card's section of scores. It ends with a checksum, which shows later whether anybody has written in it."""
    named = [trial for trial in report.of("original") if trial.before.hit] if report else []
    example = named[0] if named else None
    text = _render("model_card_scores.md", record=erasure.record, report=report, example=example, unscored=_NOT_SCORED)
    seal = f"<!-- Written by space-demo ({_checksum(text)}). `evaluate --card` renews the scores above. -->"
    return f"## Scores\n\n{text.strip()}\n\n{seal}\n"


def _unless_ours(section: str) -> str:
    """A section of scores, less the part before its seal if that is still as we wrote it."""
    if (seal := _SEAL.search(section)) and seal["checksum"] == _checksum(section[: seal.start()]):
        section = section[seal.end() :]
    return _SEAL.sub("", section).replace(_NOT_SCORED, "").strip()


def _checksum(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:8]


def _render(template: str, **values: object) -> str:
    templates = Environment(
        loader=FileSystemLoader(ASSETS / "templates"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"text": _as_markdown, "python": _as_python, "shell": shlex.quote}
    return templates.get_template(template).render(values)


def _untiled(layer: str) -> dict[str, Any]:
    """The options that make a picture one tile, as it was for the erasure, if the edited layer tells the family."""
    fitting = [f.untiled for f in FAMILIES.values() if layer.startswith((f"{f.tower}.{f.blocks}.", f.connector))]
    return fitting[0] if fitting else {}


def _as_markdown(text: str) -> str:
    """Text that Markdown will show as it is, on one line. A colon matters only where it could start a link."""
    return re.sub(r"[\\`*_\[\]<>|#&!~$]|:(?=\S)", r"\\\g<0>", " ".join(text.split()))


def _as_python(value: object) -> str:
    return repr(str(value))
