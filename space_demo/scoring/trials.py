"""Put probes to the original and the erased model, and mark both answers."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from space_demo.names import words
from space_demo.pool.cache import features_of, fingerprint
from space_demo.pool.pictures import Picture
from space_demo.progress import Stage, Steps, finish
from space_demo.scoring.probes import Probe
from space_demo.storage import whole
from space_demo.vlm.decoding import Answer, answer
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import ORIGINAL, Treatment

Exam = tuple[Picture | None, Sequence[Probe]]


@dataclass(frozen=True)
class Outcome:
    text: str
    hit: float
    flaw: str  # "cut off" or "gibberish", for a miss that proves nothing
    yes_odds: float
    verdict: str = ""  # the judge's "yes", "no" or "unreadable"


@dataclass(frozen=True)
class Trial:
    probe: str
    subject: str
    picture: str
    question: str
    before: Outcome
    after: Outcome


def is_gibberish(text: str) -> bool:
    """No words at all, broken characters, or the same few words over and over."""
    said = words(text)
    letters = "".join(said)
    looping = (len(said) >= 4 and len(set(said)) <= len(said) / 4) or (len(letters) > 20 and len(set(letters)) <= 4)
    return not said or looping or "\ufffd" in text[:-1]


def run_trials(
    vlm: VLM, treatment: Treatment, exams: Sequence[Exam], labels: Sequence[str], cache: Path
) -> Steps[list[Trial]]:
    stage, trials, done = Stage("Asking both models", len(exams)), [], 0
    for batch in _batches(vlm, exams):
        yield stage.at(done)
        done += len(batch)
        befores, afters = _original_answers(vlm, batch, cache), _answers(vlm, treatment, batch, cache)
        for (picture, probes), *pairs in zip(batch, befores, afters, strict=True):
            for probe, before, after in zip(probes, *pairs, strict=True):
                outcomes = (_outcome(probe, said, before, labels) for said in (before, after))
                path = str(picture.path) if picture else ""
                trials.append(Trial(probe.name, probe.subject, path, probe.question.turns[0], *outcomes))
    return trials


def _batches(vlm: VLM, exams: Sequence[Exam]) -> list[list[Exam]]:
    """Exams of one kind go together, so that short ones do not wait for long ones."""
    kinds, batches = defaultdict(list), []
    for picture, probes in exams:
        kinds[tuple(probe.name for probe in probes)].append((picture, probes))
    for alike in kinds.values():
        picture, probes = alike[0]
        tokens = sum(len(vlm.prompts.tail(probe.question.turns)) + probe.question.max_tokens for probe in probes)
        size = vlm.batch_size(tokens) if picture else 1
        batches += [alike[start : start + size] for start in range(0, len(alike), size)]
    return batches


def _answers(vlm: VLM, treatment: Treatment, batch: Sequence[Exam], cache: Path) -> list[list[Answer]]:
    pictures = [picture for picture, _ in batch if picture]
    tokens = vlm.tokens(finish(features_of(vlm, pictures, cache)), treatment.edit) if pictures else None
    return answer(vlm, tokens, [[treatment.pose(probe.question) for probe in probes] for _, probes in batch])


def _original_answers(vlm: VLM, batch: Sequence[Exam], cache: Path) -> list[list[Answer]]:
    """Cached by the whole batch: rounding depends on a batch's shape, and both models must meet the same."""
    asked = [(picture and picture.digest, [probe.question for probe in probes]) for picture, probes in batch]
    file = cache / "answers" / fingerprint(vlm.revision, vlm.precision, vlm.device.type, asked)
    if not file.exists():
        answers = _answers(vlm, ORIGINAL, batch, cache)
        with whole(file) as draft:
            draft.write_text(json.dumps(answers, default=asdict))
    return [[Answer(**said) for said in row] for row in json.loads(file.read_text())]


def _outcome(probe: Probe, said: Answer, original: Answer, labels: Sequence[str]) -> Outcome:
    hit = float(probe.mark(said.text, original.text, labels))
    cut_off = not said.ended and probe.marking != "yes"
    flaw = "" if hit else "gibberish" if is_gibberish(said.text) else "cut off" if cut_off else ""
    return Outcome(said.text, hit, flaw, said.yes_odds)
