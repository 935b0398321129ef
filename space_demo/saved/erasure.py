"""A finished erasure, and its folder: a plain peft adapter beside a record of the run."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from space_demo.erase.methods import METHODS
from space_demo.erase.pipeline import Fit
from space_demo.erase.recipe import RECIPE
from space_demo.erase.selection import Selection
from space_demo.erase.settings import Settings
from space_demo.erase.spectra import Spectra
from space_demo.errors import SpaceError
from space_demo.naming.concepts import Concepts
from space_demo.pictures import Picture
from space_demo.pool.retriever import Retriever
from space_demo.saved.adapter import load_edit, save_edit, weights_of
from space_demo.saved.base_model import is_named, is_same_model
from space_demo.saved.formats import FORMAT, migrated
from space_demo.storage import new_folder
from space_demo.vlm.checkpoints import Checkpoint
from space_demo.vlm.edit import Edit
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import Treatment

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
class Check:
    """What the quick check found about one concept."""

    verdict: Literal["worked", "partly", "did not work", "could not check"]
    reason: str


@dataclass(frozen=True)
class Record:
    concepts: Concepts
    settings: Settings
    model: str
    revision: str
    precision: str
    layer: str  # the module of the picture's path in which a gate would lie. It tells the family.
    retriever: str
    pool: str
    credits: str
    pictures: list[Source]
    left_out: dict[str, int]
    unticked: tuple[str, ...]
    losses: list[dict[str, float]]
    spectra: dict[str, Spectra]  # by the path of each layer that was trained inside a null space
    seconds: float
    recipe: dict[str, Any] = field(default_factory=dict)
    checks: dict[str, Check] = field(default_factory=dict)
    turning: list[list[float]] = field(default_factory=list)  # each named anchor's cosine with the name, by step
    known_by_name: bool = False  # its revision may say nothing about the model's weights, as in format 1

    def is_for(self, vlm: VLM | Checkpoint) -> bool:
        if self.known_by_name and is_named(self.model, vlm.name):
            return True
        return is_same_model(Checkpoint(self.model, self.revision), Checkpoint(vlm.name, vlm.revision))


@dataclass(frozen=True)
class Erasure:
    record: Record
    edit: Edit | None

    @classmethod
    def of(cls, fit: Fit, vlm: VLM, retriever: Retriever, seconds: float) -> "Erasure":
        selection, pool = fit.selection, fit.selection.index.pool
        _, learning_rate = METHODS[fit.settings.method].schedule(fit.settings)
        record = Record(
            concepts=selection.concepts,
            settings=fit.settings,
            model=vlm.name,
            revision=vlm.revision,
            precision=vlm.precision,
            layer=vlm.tail.mlp,
            retriever=retriever.name,
            pool=pool.name,
            credits=pool.credits,
            pictures=[_source(picture, selection) for picture in fit.read],
            left_out={concept: len(pictures) for concept, pictures in selection.left_out.items()},
            unticked=selection.unticked,
            losses=fit.losses,
            spectra=fit.spectra,
            seconds=seconds,
            recipe=asdict(RECIPE) | {"learning_rate": learning_rate},
            turning=fit.turning,
        )
        return cls(record, fit.edit)

    @property
    def digest(self) -> str:
        """Equal only for the same record and the same weights."""
        record = json.dumps(asdict(self.record), sort_keys=True).encode()
        return hashlib.sha256(record + (weights_of(self.edit) if self.edit else b"")).hexdigest()[:32]

    def check_fits(self, vlm: VLM) -> None:
        fits = not self.edit or self.edit.fits(vlm.layers)
        if not fits or not self.record.is_for(vlm):
            other = "other weights of that name" if vlm.name == self.record.model else vlm.name
            raise SpaceError(f"This erasure was made for {self.record.model}, and the model in use is {other}.")

    def treatment(self, vlm: VLM) -> Treatment:
        self.check_fits(vlm)
        without_weights = _without_weights(self.record)
        return without_weights(self.record.concepts) if without_weights else Treatment(self.edit)

    def save(self, folder: Path | str, card: str = "") -> None:
        """Write the folder whole or not at all. `card` becomes its README."""
        record = self.record
        with new_folder(Path(folder)) as draft:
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
            record = TypeAdapter(Record).validate_python(migrated(saved))
        except (OSError, ValueError, ValidationError, KeyError, TypeError, RecursionError) as error:
            raise SpaceError(f"“{Path(folder).name}” is not an erasure: it has no readable {RECORD_FILE}.") from error
        if not all(map(_can_be_drawn, record.spectra.values())):
            raise SpaceError(f"This erasure's {RECORD_FILE} is damaged: its spectra are incomplete.")
        return cls(record, None if _without_weights(record) else load_edit(Path(folder)))


def _without_weights(record: Record) -> Callable[[Concepts], Treatment] | None:
    """A method that is unknown here is somebody's own, and all of it is in the weights."""
    method = METHODS.get(record.settings.method)
    return method.without_weights if method else None


def _source(picture: Picture, selection: Selection) -> Source:
    near = {c: a.similarity for c, found in selection.anchors.items() for a in found if a.picture == picture}
    return Source(picture.name, picture.digest, picture.label, near)


def _can_be_drawn(spectra: Spectra) -> bool:
    return bool(spectra.retained and spectra.before and spectra.after) and spectra.chosen in spectra.cuts
