"""All work with the big model, as jobs that take and yield plain CPU data, so that ZeroGPU can run them in a fork."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import spaces
from torch import Tensor

from space_demo.api import Space
from space_demo.erase.baselines import word_ban
from space_demo.erase.preview import firing
from space_demo.erase.settings import METHODS, Settings
from space_demo.erase.tpas import Selection
from space_demo.errors import SpaceError
from space_demo.pictures import Picture
from space_demo.pool.folders import Pool
from space_demo.progress import Steps
from space_demo.saved.erasure import Erasure
from space_demo.scoring.check import Check, quick_check
from space_demo.scoring.evaluation import Scope, evaluate
from space_demo.scoring.inspection import attack, touched
from space_demo.scoring.report import Report
from space_demo.scoring.trials import Trial
from space_demo.vlm.chat import Turn
from space_demo.vlm.edit import Edit
from space_demo.vlm.hardware import within_memory
from space_demo.vlm.treatment import ORIGINAL

# Seconds asked of ZeroGPU. An anonymous visitor has 120 a day, and 1.5 times a request must be left.
SHORT = 15
LONGEST = 75
ANSWER_TOKENS = 64


@dataclass(frozen=True)
class Returned:
    value: object


class Worker:
    def __init__(self, space: Space) -> None:
        def work(job: Callable[..., Any], seconds: int, *args: object) -> Iterator[object]:
            try:
                with within_memory():
                    result = job(space, *args)
                    yield Returned((yield from result) if isinstance(result, Generator) else result)
            except SpaceError as error:
                yield error  # raised across the fork, it would lose its message

        self._work = spaces.GPU(duration=lambda _job, seconds, *_args: seconds)(work)

    def run(self, job: Callable[..., Any], seconds: int, *args: object) -> Any:
        """Yield what `job(space, *args)` yields, and return what it returns."""
        result = None
        for item in self._work(job, seconds, *args):
            if isinstance(item, SpaceError):
                raise item
            if isinstance(item, Returned):
                result = item.value
            else:
                yield item
        return result


def erase_seconds(selection: Selection, settings: Settings) -> int:
    steps, _ = settings.schedule
    updates = steps if METHODS[settings.method].start == "gate" else steps * settings.anchor_count
    return min(LONGEST, 25 + len(selection.concepts.erase) * updates // 3)


def evaluate_seconds(erasure: Erasure) -> int:
    return min(LONGEST, 25 + 5 * len(erasure.record.concepts.erase))


def erase_job(space: Space, selection: Selection, settings: Settings, check: bool) -> Steps[Erasure]:
    return space.erasing(selection, settings, check=check)


def check_job(space: Space, erasure: Erasure, selection: Selection) -> Steps[dict[str, Check]]:
    return quick_check(space.vlm, selection, erasure.treatment(space.vlm), selection.pictures)


def evaluate_job(space: Space, erasure: Erasure, photos: Pool, scope: Scope) -> Steps[Report]:
    return evaluate(space.vlm, erasure, photos, scope)


def chat_job(
    space: Space, erasure: Erasure | None, photo: Picture, history: Sequence[Turn], message: str, strength: float
) -> Iterator[tuple[str, str]]:
    treatment = erasure.treatment(space.vlm) if erasure else ORIGINAL
    return space.chats.reply(treatment, photo, history, message, ANSWER_TOKENS, strength)


def touched_job(space: Space, erasure: Erasure, photo: Picture, strength: float) -> Tensor:
    return touched(space.vlm, space.chats.features(photo), edit_of(space, erasure).scaled(strength))


def firing_job(space: Space, selection: Selection, photo: Picture) -> Tensor:
    return firing(space.vlm, space.retriever, selection, space.chats.features(photo))


def attack_job(space: Space, erasure: Erasure, photo: Picture, cache: Path) -> Steps[list[list[Trial]]]:
    vlm, concepts = space.vlm, erasure.record.concepts
    others = list(dict.fromkeys(s.label for s in erasure.record.pictures if s.label and s.anchor_of))
    treatments = [erasure.treatment(vlm), word_ban(concepts)]
    return attack(vlm, treatments, concepts, others, photo, space.chats.features(photo), cache)


def edit_of(space: Space, erasure: Erasure) -> Edit:
    if not (edit := erasure.treatment(space.vlm).edit):
        raise SpaceError("This baseline changes no weights, so there is no edit to look at.")
    return edit
