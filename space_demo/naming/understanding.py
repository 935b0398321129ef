"""What was meant by a concept that is not English: a typo, another language, or nothing at all.

A common English word is never corrected. For the rest, the retriever places the word among the lexicon's names.
"""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, lru_cache
from typing import Protocol

from spellchecker import SpellChecker
from torch import Tensor
from torch.nn.functional import normalize

from space_demo.assets import asset
from space_demo.naming import lexicon
from space_demo.naming.concepts import Concepts
from space_demo.naming.matching import spelling, split_sense, words
from space_demo.naming.typed import usual_spelling

# The retriever puts all the words that it does not know in one region, which these mark.
GIBBERISH = ("xkcdq", "qzx vbn", "sdjf", "wprt klmn", "blibber", "fnord glax", "ghjg", "zxcv", "ploofen", "kwxj")

# Cosines between the default retriever's text embeddings, less their mean. Likeness is to a name, haze to gibberish.
SLIP_LIKENESS = 0.5  # confirms a name that is one keystroke away
RESPELLING_LIKENESS = 0.7  # confirms a name that is spelled much alike: "chiwawa"
TIE, VAGUE = 0.03, 0.08  # how far behind the nearest name a slip, and a broader name, may be
SLIP_HAZE = 0.15  # from here on, the retriever does not vouch for a long word that looks like a slip
UNKNOWN_HAZE = 0.18  # from here on, the retriever does not know the word
# A foreign word is its English name, faded towards gibberish. A brand is as like its kind, but not faded at all.
FOREIGN_LIKENESS, FOREIGN_TOGETHER = 0.4, 0.68
LEAST_FOREIGN_HAZE, MOST_FOREIGN_HAZE = 0.035, 0.35

OBSCURE = 50  # the dictionary's count for a word that it lists but never met, such as "voiture"
SPELLED_ALIKE = 0.6  # difflib's ratio
SURE_SLIP_LETTERS = 6  # with no retriever to confirm it, only a word this long is corrected


class NameEmbedder(Hashable, Protocol):
    """What is needed of a retriever."""

    @property
    def has_vocabulary(self) -> bool: ...

    def embed_names(self, names: Sequence[str]) -> Tensor: ...


@dataclass(frozen=True)
class Guess:
    meant: str = ""  # the English name, if it is another than the one typed
    unknown: bool = False


def understand(retriever: NameEmbedder, concepts: Concepts) -> tuple[Concepts, tuple[str, ...]]:
    """The concepts with their meanings, and those that seem to mean nothing. A guess that is kept is overruled."""
    doubtful = [concept for concept in concepts.erase if not is_english(concept)]
    retriever.embed_names(doubtful)  # in one pass
    guesses = {concept: _guess(retriever, concept) for concept in doubtful}
    kept = set(map(lexicon.entry, concepts.keep))
    meanings = {c: g.meant for c, g in guesses.items() if g.meant and lexicon.entry(g.meant) not in kept}
    return concepts.understanding(meanings), tuple(c for c, guess in guesses.items() if guess.unknown)


def is_english(concept: str) -> bool:
    """Whether it is a known name, or all words in common use. Whoever gives a sense has chosen with care."""
    if usual_spelling(concept) or lexicon.knows(concept) or split_sense(concept)[1]:
        return True
    return _rarest_count(concept) > OBSCURE


def _guess(retriever: NameEmbedder, concept: str) -> Guess:
    if translation := _spanish().get(spelling(concept)):
        return Guess(translation)
    slips = _one_keystroke_away(concept)
    listed = _rarest_count(concept) > 0  # an obscure English word: only the retriever may say that it is not
    sure_slip = slips[0] if len(slips) == 1 and len(concept) >= SURE_SLIP_LETTERS and not listed else ""
    if not retriever.has_vocabulary:  # the thresholds are not this retriever's, and the lexicon would take minutes
        return Guess(sure_slip)

    likeness, haze = _place(retriever, concept)
    nearest = max(likeness, key=likeness.__getitem__)
    as_near = [name for name in likeness if likeness[name] >= likeness[nearest] - TIE]
    if likeness[nearest] >= SLIP_LIKENESS and (confirmed := [name for name in slips if name in as_near]):
        return Guess(confirmed[0])
    if sure_slip and haze >= SLIP_HAZE:
        return Guess(sure_slip)
    if not set(words(nearest)) & set(words(concept)):  # a "Honeycrisp apple" is an apple, and no slip for one
        if likeness[nearest] >= RESPELLING_LIKENESS and _spelled_alike(concept, nearest):
            return Guess(nearest)
        if _is_translation(concept, likeness[nearest], haze):
            return Guess(_plainest(nearest, likeness))
    if listed or (haze < UNKNOWN_HAZE and _is_latin(concept)):
        return Guess()
    swaps = [name for name in slips if sorted(spelling(name)) == sorted(spelling(concept))]  # "dgo"
    return Guess(swaps[0]) if swaps else Guess(unknown=True)


def _plainest(nearest: str, likeness: dict[str, float]) -> str:
    """The retriever is vague about foreign words: "caballo" is as like a stallion as a horse, and means the horse."""
    broader = [name for name in lexicon.ancestors(nearest)[:1] if likeness[name] >= likeness[nearest] - VAGUE]
    return broader[0] if broader else lexicon.entry(nearest)


def _is_translation(concept: str, likeness: float, haze: float) -> bool:
    faded = haze >= LEAST_FOREIGN_HAZE or not _is_latin(concept)
    return faded and haze <= MOST_FOREIGN_HAZE and likeness >= FOREIGN_LIKENESS and likeness + haze >= FOREIGN_TOGETHER


def _place(retriever: NameEmbedder, concept: str) -> tuple[dict[str, float], float]:
    """Its likeness to each name, and its haze."""
    mean, names, gibberish = _landmarks(retriever)
    direction = normalize(retriever.embed_names([concept])[0] - mean, dim=0)
    return dict(zip(lexicon.vocabulary(), (names @ direction).tolist(), strict=True)), float(gibberish @ direction)


@lru_cache(maxsize=1)
def _landmarks(retriever: NameEmbedder) -> tuple[Tensor, Tensor, Tensor]:
    """The mean name, and the directions from it to each name and to gibberish."""
    names = retriever.embed_names(lexicon.vocabulary())
    mean = names.mean(0)
    gibberish = retriever.embed_names(GIBBERISH).mean(0)
    return mean, normalize(names - mean, dim=1), normalize(gibberish - mean, dim=0)


def _one_keystroke_away(concept: str) -> list[str]:
    """The names that a letter more, less, changed or swapped would give."""
    spelled = spelling(concept)
    if len(spelled) < 3 or not _is_latin(concept):
        return []
    return [_names()[edit] for edit in sorted(_names().keys() & _dictionary().edit_distance_1(spelled))]


def _rarest_count(concept: str) -> float:
    """How often the dictionary met the rarest of its words."""
    return min((_dictionary()[word] for word in re.findall(r"[^\W\d_]+", concept.lower())), default=math.inf)


def _is_latin(concept: str) -> bool:
    return spelling(concept).isascii()


def _spelled_alike(one: str, other: str) -> bool:
    return SequenceMatcher(None, spelling(one), spelling(other)).ratio() >= SPELLED_ALIKE


@cache
def _dictionary() -> SpellChecker:
    dictionary = SpellChecker(language="en")
    dictionary.word_frequency.load_json(dict.fromkeys(asset("names")["newer_words"], OBSCURE + 1))
    return dictionary


@cache
def _names() -> dict[str, str]:
    return {spelling(name): name for name in lexicon.vocabulary()}


@cache
def _spanish() -> dict[str, str]:
    return {spelling(word): name for name, found in asset("names")["spanish"].items() for word in found}
