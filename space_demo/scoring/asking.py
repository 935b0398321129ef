"""Get both models' answers to the same questions, asking no more than is needed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from space_demo.pictures import Picture
from space_demo.pool.cache import features_of, fingerprint
from space_demo.progress import Meter, Steps, finish
from space_demo.storage import whole
from space_demo.vlm.decoding import Answer, Question, answer
from space_demo.vlm.edit import Edit
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import Treatment

Asked = tuple[Picture | None, Sequence[Question]]
Answers = list[Answer]  # about one picture
_BATCH = TypeAdapter(list[Answers])


def ask_both(
    vlm: VLM, treatment: Treatment, asked: Sequence[Asked], cache: Path
) -> Steps[list[tuple[Answers, Answers]]]:
    """The original's and the treated model's answers about each picture.

    They meet batches of the same shape, since rounding depends on that, and a difference should be the treatment's.
    """
    stage = Meter("Asking both models", len(asked))
    answers: dict[int, tuple[Answers, Answers]] = {}
    yield stage.at(0)
    for positions in _batches(vlm, asked):
        befores, afters = _ask_batch(vlm, treatment, [asked[position] for position in positions], cache)
        for position, before, after in zip(positions, befores, afters, strict=True):
            answers[position] = before, after
        yield stage.at(len(answers))
    return [answers[position] for position in range(len(asked))]


def _batches(vlm: VLM, asked: Sequence[Asked]) -> Iterator[list[int]]:
    """Positions in `asked`. Questions of one kind go together, so that short ones do not wait for long ones."""
    kinds = defaultdict(list)
    for position, (picture, questions) in enumerate(asked):
        kinds[bool(picture), tuple(question.max_tokens for question in questions)].append(position)
    for positions in kinds.values():
        picture, questions = asked[positions[0]]
        length = sum(len(vlm.prompts.tail(question.turns)) + question.max_tokens for question in questions)
        size = vlm.batch_size(length) if picture else 1
        for start in range(0, len(positions), size):
            yield positions[start : start + size]


def _ask_batch(
    vlm: VLM, treatment: Treatment, batch: Sequence[Asked], cache: Path
) -> tuple[list[Answers], list[Answers]]:
    """The original's answers are cached for this very batch."""
    pictures = [picture for picture, _ in batch if picture]
    features = finish(features_of(vlm, pictures, cache)) if pictures else None
    plain = [list(questions) for _, questions in batch]
    posed = [[treatment.pose(question) for question in questions] for questions in plain]

    def answers(edit: Edit | None, questions: list[list[Question]]) -> list[Answers]:
        return answer(vlm, None if features is None else vlm.tokens(features, edit), questions)

    digests = [picture.digest for picture in pictures]
    file = cache / "answers" / fingerprint(vlm.revision, vlm.precision, vlm.device.type, digests, plain)
    befores = _recall(file) or _remember(file, answers(None, plain))
    edit = treatment.edit if pictures else None  # it acts on pictures alone
    return befores, answers(edit, posed) if edit or posed != plain else befores


def _recall(file: Path) -> list[Answers]:
    """Nothing, if the file is missing or damaged."""
    try:
        return _BATCH.validate_json(file.read_bytes())
    except (OSError, ValueError):
        return []


def _remember(file: Path, answers: list[Answers]) -> list[Answers]:
    """Answers can repeat a name that a visitor typed, so their folder may be emptied at any moment, even this one."""
    with suppress(OSError), whole(file) as draft:
        draft.write_bytes(_BATCH.dump_json(answers))
    return answers
