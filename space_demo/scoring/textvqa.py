"""TextVQA's files, and the standard VQA accuracy."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from space_demo.errors import SpaceError
from space_demo.pictures import Picture

_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_DIGITS = {word: str(value) for value, word in enumerate(_NUMBERS)} | {"none": "0"}


def normal_answer(text: str) -> str:
    """Lower case, digits for small numbers, and no articles or punctuation except a decimal point or a colon."""
    text = re.sub(r"[,?']|\.(?!\d)", "", text.lower().replace("'s", " s"))
    spaced = re.sub(r'[;/\[\]"{}()=+\\_\-><@`!]', " ", text)
    return " ".join(_DIGITS.get(word, word) for word in spaced.split() if word not in ("a", "an", "the"))


def vqa_accuracy(text: str, references: Sequence[str]) -> float:
    """min(matches / 3, 1), averaged over each way of leaving one reference answer out."""
    matches = [normal_answer(reference) == normal_answer(text) for reference in references]
    return sum(min((sum(matches) - left_out) / 3, 1) for left_out in matches) / len(matches)


def read_textvqa(file: Path, limit: int | None = None) -> list[tuple[Picture, str, tuple[str, ...]]]:
    """Pictures, questions and answers from TextVQA_0.5.1_val.json, with train_images/ beside it."""
    try:
        rows = json.loads(file.read_bytes())["data"][:limit]
        entries = [(row["image_id"], row["question"], tuple(row["answers"])) for row in rows]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SpaceError(f"“{file.name}” is not a TextVQA file with answers, like TextVQA_0.5.1_val.json.") from error
    folder = file.parent / "train_images"
    return [(Picture.at(folder / f"{image}.jpg"), question, answers) for image, question, answers in entries]
