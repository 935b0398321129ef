"""Get the original's and a treated model's answers to the same questions, asking no more than is needed.

An answer is kept on disk by its model, treatment, picture and question, so nothing is asked twice. Where a treatment
leaves all that the language model reads as it was, the original's answer is the treated model's too.
"""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import torch
from pydantic import TypeAdapter
from torch import Tensor

from space_demo.pictures import Picture
from space_demo.pool.cache import features_of, fingerprint
from space_demo.progress import Meter, Steps, finish
from space_demo.storage import whole
from space_demo.vlm.decoding import Question, answer
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import ORIGINAL, Treatment

RECENT_PICTURES = 64  # whose original tokens stay in memory

type Asked = tuple[Treatment, Picture | None, Question]


@dataclass(frozen=True)
class Said:
    text: str
    ended: bool  # by the model itself, and not by the limit on tokens
    yes_odds: float
    same_tokens: bool  # whether the picture's visual tokens are exactly the original's


_SAID = TypeAdapter(Said)


@dataclass
class _Row:
    """The open questions about one picture under one treatment, by their keys. They share one reading of it."""

    treatment: Treatment
    picture: Picture | None
    questions: dict[str, Question] = field(default_factory=dict)
    tokens: Tensor | None = None
    same_tokens: bool = True

    @property
    def shape(self) -> tuple[bool, int, int]:
        """Rows of one shape go together, so that short answers do not wait for long ones."""
        limits = [question.max_tokens for question in self.questions.values()]
        return bool(self.picture), max(limits), sum(limits)


class Asker:
    def __init__(self, vlm: VLM, cache: Path, private: Mapping[str, Tensor] | None = None, batch: int = 0) -> None:
        """`private` holds features by digest, of pictures that must leave no trace on disk.

        `batch` is the number of pictures to ask about at once. By default it is as many as surely fit in memory.
        """
        self.vlm = vlm
        self._cache = cache
        self._private = private or {}
        self._batch = batch
        self._recent = lru_cache(RECENT_PICTURES)(self._original_tokens)
        self._prompt_length = lru_cache(maxsize=None)(lambda turns: len(vlm.prompts.tail(turns)))

    def originals(self, asked: Sequence[tuple[Picture | None, Question]]) -> list[str]:
        return [said.text for said, _ in finish(self.both([(ORIGINAL, *pair) for pair in asked]))]

    def both(self, asked: Sequence[Asked]) -> Steps[list[tuple[Said, Said]]]:
        """The original's and the treated model's answer to each question."""
        treatments = {id(treatment): treatment for treatment, _, _ in asked} | {id(ORIGINAL): ORIGINAL}
        marks = {number: _mark_of(treatment) for number, treatment in treatments.items()}
        model = (self.vlm.revision, self.vlm.precision, self.vlm.device.type)
        known: dict[str, Said] = {}
        rows: dict[tuple[str, str], _Row] = {}

        def key_of(treatment: Treatment, picture: Picture | None, question: Question) -> str:
            """The question joins its row, unless the answer is on disk."""
            about = (marks[id(treatment)], picture.digest if picture else "")
            key = fingerprint(model, about, question)
            if recalled := known.get(key) or self._recall(key):
                known[key] = recalled
            else:
                rows.setdefault(about, _Row(treatment, picture)).questions[key] = question
            return key

        pairs = [(key_of(ORIGINAL, picture, q), key_of(treatment, picture, q)) for treatment, picture, q in asked]
        yield from self._answer(sorted(rows.values(), key=lambda row: row.shape), known)
        for (_, picture, _), (original, treated) in zip(asked, pairs, strict=True):
            if treated not in known:  # its row was not worth asking
                known[treated] = self._remember(treated, picture, known[original])
        return [(known[original], known[treated]) for original, treated in pairs]

    def _answer(self, rows: Sequence[_Row], known: dict[str, Said]) -> Steps[None]:
        meter = Meter("Asking both models", len(rows))
        batch: list[_Row] = []
        for number, row in enumerate(rows):
            yield meter.at(number)
            row = self._with_tokens(row)
            if self._changes_nothing(row):
                continue
            if batch and not self._fits([*batch, row]):
                known |= self._ask(batch)
                batch = []
            batch.append(row)
        if batch:
            known |= self._ask(batch)

    def _with_tokens(self, row: _Row) -> _Row:
        if not row.picture:
            return row
        original, edit = self._recent(row.picture), row.treatment.edit
        acts_on_pictures = edit and not edit.layers.keys().isdisjoint(self.vlm.tail.layers)
        tokens = self.vlm.tokens(self._features(row.picture), edit).to(original) if acts_on_pictures else original
        return replace(row, tokens=tokens, same_tokens=tokens.equal(original))

    def _changes_nothing(self, row: _Row) -> bool:
        """Whether it is a treated row that the language model cannot tell from the original's."""
        edit = row.treatment.edit
        if edit is None or replace(row.treatment, edit=None) != ORIGINAL:
            return False
        return row.same_tokens and edit.layers.keys() <= self.vlm.tail.layers.keys()

    def _fits(self, batch: Sequence[_Row]) -> bool:
        """Rounding depends on a batch's shape. With no picture a row goes alone, so that both models round alike."""
        if not all(row.picture for row in batch):
            return False
        return len(batch) <= (self._batch or self.vlm.batch_size(max(map(self._length, batch))))

    def _length(self, row: _Row) -> int:
        return sum(self._prompt_length(question.turns) + question.max_tokens for question in row.questions.values())

    def _ask(self, batch: Sequence[_Row]) -> dict[str, Said]:
        tokens = [row.tokens for row in batch if row.tokens is not None]
        posed = [[row.treatment.pose(question) for question in row.questions.values()] for row in batch]
        answers = answer(self.vlm, torch.cat(tokens) if tokens else None, posed, [row.treatment.edit for row in batch])
        return {
            key: self._remember(key, row.picture, Said(one.text, one.ended, one.yes_odds, row.same_tokens))
            for row, found in zip(batch, answers, strict=True)
            for key, one in zip(row.questions, found, strict=True)
        }

    def _original_tokens(self, picture: Picture) -> Tensor:
        """At the precision in which the language model reads them."""
        return self.vlm.tokens(self._features(picture)).to(self.vlm.dtype)

    def _features(self, picture: Picture) -> Tensor:
        if picture.digest in self._private:
            return self._private[picture.digest]
        return finish(features_of(self.vlm, [picture], self._cache))

    def _recall(self, key: str) -> Said | None:
        """Nothing, if the file is missing or damaged."""
        try:
            return _SAID.validate_json((self._cache / "answers" / key).read_bytes())
        except (OSError, ValueError):
            return None

    def _remember(self, key: str, picture: Picture | None, said: Said) -> Said:
        """Answers can repeat a name that a visitor typed, so their folder may be emptied at any moment, even now."""
        if not picture or picture.digest not in self._private:
            with suppress(OSError), whole(self._cache / "answers" / key) as draft:
                draft.write_bytes(_SAID.dump_json(said))
        return said


def _mark_of(treatment: Treatment) -> str:
    """Equal for treatments with the same weights and words, however they were made."""
    weights = hashlib.sha256()
    for path, lora in sorted(treatment.edit.layers.items() if treatment.edit else ()):
        weights.update(path.encode())
        for tensor in vars(lora).values():
            if tensor is not None:
                weights.update(tensor.detach().float().cpu().numpy().tobytes())
    return fingerprint(weights.hexdigest(), treatment.instruction, treatment.banned)
