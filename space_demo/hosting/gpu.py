"""All work with the big model, as jobs that take and yield plain CPU data, so that ZeroGPU can run them in a fork."""

from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from space_demo.api import Space
from space_demo.erase.gate.preview import firing
from space_demo.erase.methods.ban import word_ban
from space_demo.erase.selection import Selection
from space_demo.erase.settings import Settings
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

ANSWER_TOKENS = 64


def perform(space: Space, job: Callable[..., Any], *args: object) -> Steps[Any]:
    """Run `job(space, *args)`, whether or not it is a generator."""
    with within_memory():
        result = job(space, *args)
        return (yield from result) if isinstance(result, Generator) else result


def erase_job(space: Space, selection: Selection, settings: Settings, check: bool) -> Steps[Erasure]:
    return space.erasing(selection, settings, check=check)


def check_job(
    space: Space, erasure: Erasure, selection: Selection, photo: Picture | None = None
) -> Steps[dict[str, Check]]:
    features = space.chats.features(photo) if photo else None
    return quick_check(space.vlm, selection, erasure.treatment(space.vlm), selection.pictures, photo, features)


def evaluate_job(space: Space, erasure: Erasure, photos: Pool, scope: Scope) -> Steps[Report]:
    return evaluate(space.vlm, erasure, photos, scope)


def chat_job(
    space: Space, erasure: Erasure | None, photo: Picture, history: Sequence[Turn], message: str, strength: float
) -> Iterator[tuple[str, str]]:
    treatment = erasure.treatment(space.vlm) if erasure else ORIGINAL
    return space.chats.reply(treatment, photo, history, message, ANSWER_TOKENS, strength)


def touched_job(space: Space, erasure: Erasure, photo: Picture, strength: float) -> Tensor | None:
    """None for an edit that holds no gate, since it changes no patch."""
    edit = edit_of(space, erasure)
    if space.vlm.tail.fc1 not in edit.layers:
        return None
    return touched(space.vlm, space.chats.features(photo), edit.scaled(strength))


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
