"""Get both models' answers to the same questions, asking no more than is needed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import TypeAdapter
from torch import Tensor

from space_demo.pool.cache import features_of, fingerprint
from space_demo.pool.pictures import Picture
from space_demo.progress import Stage, Steps, finish
from space_demo.storage import whole
from space_demo.vlm.decoding import Answer, Question, answer
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import Treatment

Asked = tuple[Picture | None, Sequence[Question]]
Answers = list[Answer]
_ANSWERS = TypeAdapter(Answers)


@dataclass(frozen=True)
class Input:
    """All that a model reads about one picture."""

    tokens: Tensor | None
    questions: Sequence[Question]


@dataclass(frozen=True)
class Pair:
    """What each of the two models reads."""

    position: int
    key: str  # stands for the original's input
    original: Input
    treated: Input

    @property
    def untouched(self) -> bool:
        before, after = self.original.tokens, self.treated.tokens
        same_picture = before is None or after is None or torch.equal(before, after)
        return same_picture and self.original.questions == self.treated.questions


def ask_both(
    vlm: VLM, treatment: Treatment, asked: Sequence[Asked], cache: Path
) -> Steps[list[tuple[Answers, Answers]]]:
    """The original's and the treated model's answers about each picture.

    Where both would read the very same input, one answer serves both. Elsewhere they meet batches of the same shape,
    since rounding depends on that, and a difference should be the treatment's doing.
    """
    stage = Stage("Asking both models", len(asked))
    answers: dict[int, tuple[Answers, Answers]] = {}
    yield stage.at(0)
    for batch in _batches(vlm, treatment, asked, cache):
        if batch[0].untouched:
            befores = afters = _original_answers(vlm, batch, cache)
        else:
            befores = _original_answers_as_one_batch(vlm, batch, cache)
            afters = _answers(vlm, [pair.treated for pair in batch])
        for pair, before, after in zip(batch, befores, afters, strict=True):
            answers[pair.position] = before, after
        yield stage.at(len(answers))
    return [answers[position] for position in range(len(asked))]


def _batches(vlm: VLM, treatment: Treatment, asked: Sequence[Asked], cache: Path) -> Iterator[list[Pair]]:
    """Questions of one kind go together, so that short ones do not wait for long ones. So do untouched pairs."""
    kinds = defaultdict(list)
    for position, (picture, questions) in enumerate(asked):
        kinds[bool(picture), tuple(question.max_tokens for question in questions)].append(position)
    for positions in kinds.values():
        picture, questions = asked[positions[0]]
        length = sum(len(vlm.prompts.tail(question.turns)) + question.max_tokens for question in questions)
        size = vlm.batch_size(length) if picture else 1
        waiting: dict[bool, list[Pair]] = defaultdict(list)
        for start in range(0, len(positions), size):
            for pair in _pairs(vlm, treatment, {i: asked[i] for i in positions[start : start + size]}, cache):
                waiting[pair.untouched].append(pair)
                if len(waiting[pair.untouched]) == size:
                    yield waiting.pop(pair.untouched)
        yield from waiting.values()


def _pairs(vlm: VLM, treatment: Treatment, asked: dict[int, Asked], cache: Path) -> Iterator[Pair]:
    pictures = [picture for picture, _ in asked.values() if picture]
    if pictures:
        features = finish(features_of(vlm, pictures, cache))
        original = vlm.tokens(features)
        treated = vlm.tokens(features, treatment.edit) if treatment.edit else original
    for row, (position, (picture, questions)) in enumerate(asked.items()):
        key = fingerprint(vlm.revision, vlm.precision, vlm.device.type, picture and picture.digest, questions)
        before = Input(original[row] if picture else None, list(questions))
        after = Input(treated[row] if picture else None, [treatment.pose(question) for question in questions])
        yield Pair(position, key, before, after)


def _answers(vlm: VLM, inputs: Sequence[Input]) -> list[Answers]:
    tokens = [one.tokens for one in inputs if one.tokens is not None]
    return answer(vlm, torch.stack(tokens) if tokens else None, [one.questions for one in inputs])


def _original_answers(vlm: VLM, batch: Sequence[Pair], cache: Path) -> list[Answers]:
    """Cached for each picture, whatever batch it came in."""
    rows = [_recall(cache, pair.key) for pair in batch]
    if missing := [i for i, row in enumerate(rows) if not row]:
        for i, answers in zip(missing, _answers(vlm, [batch[i].original for i in missing]), strict=True):
            rows[i] = _remember(cache, batch[i].key, answers)
    return rows


def _original_answers_as_one_batch(vlm: VLM, batch: Sequence[Pair], cache: Path) -> list[Answers]:
    """Cached for this very batch. They also serve a later erasure that leaves these pictures untouched."""
    company = [pair.key for pair in batch]
    keys = [fingerprint(key, company) for key in company]
    rows = [_recall(cache, key) for key in keys]
    if not all(rows):
        rows = _answers(vlm, [pair.original for pair in batch])
        for pair, key, answers in zip(batch, keys, rows, strict=True):
            _remember(cache, key, answers)
            _remember(cache, pair.key, answers)
    return rows


def _recall(cache: Path, key: str) -> Answers:
    """Nothing, if the file is missing or damaged."""
    try:
        return _ANSWERS.validate_json((cache / "answers" / key).read_bytes())
    except (OSError, ValueError):
        return []


def _remember(cache: Path, key: str, answers: Answers) -> Answers:
    """Answers can repeat a name that a visitor typed, so their folder may be emptied at any moment, even this one."""
    with suppress(OSError), whole(cache / "answers" / key) as draft:
        draft.write_bytes(_ANSWERS.dump_json(answers))
    return answers
