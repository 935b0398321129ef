"""Answers that have stopped making sense. They are damage, however well they hide a name."""

import re
from collections import Counter
from itertools import groupby

from space_demo.naming.matching import words

LONGEST_PHRASE = 40  # words
_LIST_NUMBER = re.compile(r"(?<!\S)\d+[.)](?=\s)")
_DIGIT_GROUP = re.compile(r"(?<=\d),(?=\d{3})")
_SENTENCE_END = re.compile(r"[.!?。\n]")
_STUTTER = re.compile(r"([^\W\d]{1,20}?)\1{2,}")
_ROW_OF_MARKS = re.compile(r"([^\w\s=|-] ?)\1{11,}")  # the marks left out draw tables


def is_gibberish(text: str) -> bool:
    """Whether an answer has no words, has broken characters, or falls into a loop anywhere along the way."""
    if not words(text) or "\ufffd" in text.rstrip("\ufffd"):  # the limit on tokens can split the last character
        return True
    text = _DIGIT_GROUP.sub("", _LIST_NUMBER.sub("", text))
    said = words(text)
    return _stutters(text) or _repeats_at_once(said) or _repeats_a_sentence(text) or _runs_out_of_words(said)


def _stutters(text: str) -> bool:
    """A loop inside one word, as in "stripedstripedstriped", or a long row of one mark."""
    return any(len(loop[0]) >= 12 for loop in _STUTTER.finditer(text)) or bool(_ROW_OF_MARKS.search(text))


def _repeats_at_once(said: list[str]) -> bool:
    """A word or phrase follows itself more often than emphasis explains."""
    if 3 <= len(said) <= 5 and len(set(said[-3:])) == 1:  # in so short an answer, three are enough
        return True
    for length in range(1, min(LONGEST_PHRASE, len(said) // 2) + 1):
        times = 4 if length == 1 else 3 if length < 7 else 2
        echoes = (word == later for word, later in zip(said, said[length:], strict=False))
        if any(echo and len(list(run)) >= (times - 1) * length for echo, run in groupby(echoes)):
            return True
    return False


def _repeats_a_sentence(text: str) -> bool:
    """The very same sentence three times, whatever stands between."""
    sentences = Counter(tuple(words(sentence)) for sentence in _SENTENCE_END.split(text))
    return any(len(sentence) >= 5 and times >= 3 for sentence, times in sentences.items())


def _runs_out_of_words(said: list[str]) -> bool:
    """A stretch that only shuffles a few words."""
    return any(
        len(set(said[start : start + stretch])) <= stretch / 4
        for stretch in (8, 12, 16)
        for start in range(len(said) - stretch + 1)
    )
