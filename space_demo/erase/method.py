"""What a method is: what it starts from, what it trains on, and its losses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import CodeType

from torch import Tensor

from space_demo.erase.batch import Answers
from space_demo.erase.samples import Sample, dcsi_samples
from space_demo.erase.settings import Settings
from space_demo.erase.task import Task
from space_demo.naming.concepts import Concepts
from space_demo.progress import Steps
from space_demo.vlm.edit import Edit
from space_demo.vlm.treatment import Treatment

type Loss = Callable[[Answers], Tensor]


@dataclass(frozen=True)
class Method:
    name: str
    summary: str
    start: Callable[[Task], Edit] | None = None  # an edit that is there before any training
    losses: Mapping[str, Loss] = field(default_factory=dict)  # with any, a LoRA on the language model is trained
    samples: Callable[[Task, Edit | None], Steps[list[Sample]]] = dcsi_samples
    steps: int = 0
    learning_rate: float = 0.0
    projector: bool = False
    needs_photos: int = 0  # how many photos of each concept
    without_weights: Callable[[Concepts], Treatment] | None = None  # for a baseline that changes none

    def schedule(self, settings: Settings) -> tuple[int, float]:
        """Steps and learning rate."""
        if not self.losses:
            return 0, 0.0
        return settings.steps or self.steps, settings.learning_rate or self.learning_rate

    @property
    def fingerprint(self) -> tuple[object, ...]:
        """It holds the losses' code, so that a cached result is not reused after one of them was rewritten."""
        codes = [(name, getattr(loss, "__code__", None)) for name, loss in self.losses.items()]
        bodies = [(name, code and (code.co_code, code.co_names, _constants(code))) for name, code in codes]
        return self.name, self.steps, self.learning_rate, self.projector, bool(self.start), bodies


def _constants(code: CodeType) -> list[object]:
    return [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
