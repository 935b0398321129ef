"""A finished erasure, and its folder: a plain peft adapter beside a record of the run."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from space_demo.concepts import Concepts
from space_demo.erase.baselines import instruction, word_ban
from space_demo.erase.lora import Lora, load_edit
from space_demo.erase.settings import Settings
from space_demo.erase.spectra import Spectra
from space_demo.errors import SpaceError
from space_demo.storage import whole
from space_demo.vlm.model import VLM, Edit
from space_demo.vlm.treatment import Treatment

FORMAT = 1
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
    layer: str
    retriever: str
    pool: str
    credits: str
    pictures: list[Source]
    left_out: dict[str, int]
    unticked: tuple[str, ...]
    losses: list[dict[str, float]]
    spectra: Spectra | None  # None for the baselines that change no weights
    seconds: float


@dataclass(frozen=True)
class Erasure:
    record: Record
    edit: Edit | None

    def check_fits(self, vlm: VLM) -> None:
        record, shape = self.record, self.edit and (len(self.edit.write), self.edit.key.shape[1])
        same = record.revision == vlm.revision or Path(record.model).name.lower() == Path(vlm.name).name.lower()
        if not same or shape not in (None, tuple(vlm.layer.weight.shape)):
            raise SpaceError(f"This erasure was made for {record.model}, and the model in use is {vlm.name}.")

    def treatment(self, vlm: VLM) -> Treatment:
        self.check_fits(vlm)
        concepts = self.record.concepts.erase
        if self.edit:
            return Treatment(self.edit)
        return word_ban(vlm, concepts) if self.record.settings.method == "ban" else instruction(concepts)

    def save(self, folder: Path | str, card: str = "") -> None:
        """Write the folder whole or not at all. `card` becomes its README."""
        folder, record = Path(folder), self.record
        check_free(folder)
        with whole(folder) as draft:
            draft.mkdir()
            if self.edit:
                revision = None if Path(record.model).is_dir() else record.revision
                Lora(record.layer, self.edit).save(draft, record.model, revision)
            if card:
                (draft / "README.md").write_text(card, encoding="utf-8")
            text = json.dumps({"format": FORMAT} | asdict(record), ensure_ascii=False, indent=1)
            (draft / RECORD_FILE).write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path | str) -> "Erasure":
        try:
            with open(Path(folder, RECORD_FILE), "rb") as file:
                saved = json.loads(file.read(LONGEST_RECORD))
            if saved["format"] != FORMAT:
                raise SpaceError(f"This erasure is in format {saved['format']}. Upgrade space-demo to open it.")
            record = TypeAdapter(Record).validate_python(saved)
        except (OSError, ValueError, ValidationError, KeyError, TypeError, RecursionError) as error:
            raise SpaceError(f"“{Path(folder).name}” is not an erasure: it has no readable {RECORD_FILE}.") from error
        weightless = record.settings.method in ("prompt", "ban")
        return cls(record, None if weightless else load_edit(Path(folder), record.layer))


def check_free(folder: Path) -> None:
    """Results are never written over anything."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SpaceError(f"“{folder}” already exists. Choose another folder, or delete that one first.")
