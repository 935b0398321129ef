"""A finished erasure, and its folder: a plain peft adapter beside a record of the run."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from space_demo.erase.baselines import WITHOUT_WEIGHTS
from space_demo.erase.settings import METHODS, Settings
from space_demo.erase.spectra import Spectra
from space_demo.errors import SpaceError
from space_demo.naming.concepts import Concepts
from space_demo.saved.adapter import load_edit, save_edit
from space_demo.scoring.check import Check
from space_demo.storage import whole
from space_demo.vlm.checkpoints import Checkpoint
from space_demo.vlm.edit import Edit
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import Treatment

FORMAT = 2  # format 1 is the same, less the fields that have defaults
RECORD_FILE = "run.json"
LONGEST_RECORD = 20 * 10**6  # bytes, so that an upload cannot fill the memory


@dataclass(frozen=True)
class Source:
    """A picture that the run read. Its name is enough to find it; its path is nobody else's business."""

    file: str
    digest: str
    label: str | None
    anchor_of: dict[str, float]  # concept → similarity


@dataclass(frozen=True)
class Record:
    concepts: Concepts
    settings: Settings
    model: str
    revision: str
    precision: str
    layer: str  # the module that holds the edit
    retriever: str
    pool: str
    credits: str
    pictures: list[Source]
    left_out: dict[str, int]
    unticked: tuple[str, ...]
    losses: list[dict[str, float]]
    spectra: Spectra | None  # None for the baselines
    seconds: float
    recipe: dict[str, Any] = field(default_factory=dict)
    checks: dict[str, Check] = field(default_factory=dict)
    turning: list[list[float]] = field(default_factory=list)  # `paper` alone: each anchor along the name, by step

    def is_for(self, vlm: VLM | Checkpoint) -> bool:
        """A folder's name says nothing about its weights, so a model from a folder is known by its revision."""
        if self.revision == vlm.revision:
            return True
        if Path(self.model).is_absolute():
            return self.model == vlm.name and not self.recipe  # format 1 made a folder's revision from its dates
        if self.model.startswith("./") and self.recipe:  # a folder whose path was left out for sharing
            return False
        if "/" in self.model and self.recipe and not Path(vlm.name).is_absolute():
            return self.model.lower() == vlm.name.lower()
        return Path(self.model).name.lower() == Path(vlm.name).name.lower()


@dataclass(frozen=True)
class Erasure:
    record: Record
    edit: Edit | None

    def check_fits(self, vlm: VLM) -> None:
        fits = not self.edit or self.edit.fits(vlm.tail.layers)
        if not fits or not self.record.is_for(vlm):
            other = "other weights of that name" if vlm.name == self.record.model else vlm.name
            raise SpaceError(f"This erasure was made for {self.record.model}, and the model in use is {other}.")

    def treatment(self, vlm: VLM) -> Treatment:
        self.check_fits(vlm)
        if self.edit:
            return Treatment(self.edit)
        return WITHOUT_WEIGHTS[self.record.settings.method](self.record.concepts)

    def save(self, folder: Path | str, card: str = "") -> None:
        """Write the folder whole or not at all. `card` becomes its README."""
        folder = Path(folder)
        record = self.record
        check_free(folder)
        with whole(folder) as draft:
            draft.mkdir()
            if self.edit:
                revision = None if Path(record.model).is_dir() else record.revision
                save_edit(self.edit, draft, record.model, revision)
            if card:
                (draft / "README.md").write_text(card, encoding="utf-8")
            text = json.dumps({"format": FORMAT} | asdict(record), ensure_ascii=False, indent=1)
            (draft / RECORD_FILE).write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path | str) -> "Erasure":
        try:
            with open(Path(folder, RECORD_FILE), "rb") as file:
                saved = json.loads(file.read(LONGEST_RECORD))
            if saved["format"] not in range(1, FORMAT + 1):
                raise SpaceError(f"This erasure is in format {saved['format']}. Upgrade space-demo to open it.")
            record = TypeAdapter(Record).validate_python(saved)
        except (OSError, ValueError, ValidationError, KeyError, TypeError, RecursionError) as error:
            raise SpaceError(f"“{Path(folder).name}” is not an erasure: it has no readable {RECORD_FILE}.") from error
        return cls(record, load_edit(Path(folder)) if METHODS[record.settings.method].start else None)


def check_free(folder: Path) -> None:
    """Results are never written over anything."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SpaceError(f"“{folder}” already exists. Choose another folder, or delete that one first.")
