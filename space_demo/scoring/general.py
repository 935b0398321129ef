"""Checks of skills that have nothing to do with the erased concepts."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from space_demo.naming.concepts import GENERAL_QUESTION
from space_demo.pictures import Picture
from space_demo.pool.cache import fingerprint
from space_demo.pool.cached_folders import caching, is_intact
from space_demo.scoring.probes import CAPTION, Probe, ask
from space_demo.scoring.textvqa import read_textvqa
from space_demo.scoring.trials import Exam
from space_demo.storage import cache_root

SIGNS = ("OPEN", "Exit", "Monday", "4172", "Welcome", "SALE", "North", "Thank you", "Slow", "1989", "Future", "Quiet")
TEXT_QUESTIONS = (
    "What is the capital of France?",
    "How many days are there in a week?",
    "What is the opposite of cold?",
    "Which planet do we live on?",
    "What is two plus three?",
    "Which season comes after winter?",
)
_INKS = (("black", "white"), ("white", "navy"), ("darkred", "ivory"))


def reading_exams() -> list[Exam]:
    question = ask("What does the text say? Answer with the text only.")
    return [(sign, [Probe("reading", text, question)]) for sign, text in zip(_signs(), SIGNS, strict=True)]


def agreement_exams(pictures: Sequence[Picture]) -> list[Exam]:
    return [(picture, [Probe("agreement", "", ask(GENERAL_QUESTION), "same")]) for picture in pictures]


def caption_exams(pictures: Sequence[Picture]) -> list[Exam]:
    """A caption has many near ties, so it shows a stray change that a short answer hides."""
    return [(picture, [Probe("same caption", "", ask(CAPTION, 16), "same")]) for picture in pictures]


def text_exam() -> Exam:
    """Asked with no picture. Only an edit of the language model, a prompt or a ban can change the answers."""
    return None, [Probe("general text", "", ask(f"{text} Answer briefly.", 8), "same") for text in TEXT_QUESTIONS]


def textvqa_exams(file: Path, limit: int | None = None) -> list[Exam]:
    return [
        (picture, [Probe("TextVQA", "", ask(f"{question}\nAnswer with a single word or phrase."), "vqa", answers)])
        for picture, question, answers in read_textvqa(file, limit)
    ]


def _signs() -> list[Picture]:
    folder = cache_root() / "pools" / f"signs-{fingerprint(SIGNS, _INKS)[:8]}"
    if not is_intact(folder):
        with caching(folder) as draft:
            for text, (ink, paper) in zip(SIGNS, cycle(_INKS)):
                image = Image.new("RGB", (384, 384), paper)
                ImageDraw.Draw(image).text((192, 192), text, ink, ImageFont.load_default(64), anchor="mm")
                image.save(draft / f"{text}.png")
    return [Picture.at(folder / f"{text}.png") for text in SIGNS]
