"""Whether an answer brings in a thing that is not there. The original model is the witness, so no word is excused."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from space_demo.naming import lexicon
from space_demo.naming.matching import mentions, words
from space_demo.pictures import Picture
from space_demo.scoring.asking import Asker
from space_demo.scoring.probes import yes_or_no
from space_demo.scoring.trials import Trial

INVENTED = {"short": "invented, short", "long": "invented, long", "caption": "invented, long"}  # by the probe

# Grammar alone. A noun ends a phrase that starts with a determiner, and stops at a full stop or at one of these words.
_DETERMINERS = "an?|the|some|two|three|several|many|his|her|its|their|of"
_AFTER_A_NOUN = (
    "is|are|was|were|has|have|sits?|stands?|lies|holds?|shows?|features|appears?|that|which|who|of|in|on|at|by|to"
    "|with|for|from|near|next|under|over|behind|beside|inside|against|down|through|across|around"
)
_NOUN = re.compile(
    rf"\b(?:{_DETERMINERS}) (?:(?!(?:{_AFTER_A_NOUN})\b)[a-z-]+,? )*?(?!(?:{_DETERMINERS})\b)([a-z]+)"
    rf"(?=[.!?]| (?:{_AFTER_A_NOUN}|[a-z]+ing)\b)"
)
_NO_THINGS = re.compile(  # the picture itself, places in it, amounts, and the forms of verbs
    "(image|picture|photo(graph)?|view|scene|close|up|background|foreground|front|back|top|bottom|middle|cent(er|re)"
    "|side|left|right|piece|group|pair|bunch|couple|lot|number|variety|kind|type|colou?r|shape|it|them|this|there|can)s?"
    "|[a-z]{4,}ed|found"
)


def nouns(text: str) -> list[str]:
    """The things that a text speaks of: the lexicon's names, and any other word that stands where a noun does."""
    said = words(text)
    pairs = [pair for pair in map(" ".join, pairwise(said)) if pair in lexicon.vocabulary()]
    sentence = f"a {' '.join(said)}." if len(said) <= 2 else text.lower()  # "Rope."
    singles = [word for word in said if lexicon.knows(word)] + _NOUN.findall(sentence)
    found = [*pairs, *(word for word in singles if not any(word in pair.split() for pair in pairs))]
    things = [name for name in found if lexicon.sort_of(name) in ("thing", "unknown")]
    return [name for name in dict.fromkeys(things) if not _NO_THINGS.fullmatch(name)]


def inventions(
    asker: Asker, cases: Mapping[str, Sequence[Trial]], photos: Mapping[str, Picture]
) -> dict[str, list[Trial]]:
    """A trial for each open answer. It is a hit if the original never said one of its nouns, and denies it when asked.

    The trial's subject lists those nouns. `photos` are by digest.
    """
    answers = [(case, trial) for case, trials in cases.items() for trial in trials if trial.probe in INVENTED]
    heard = defaultdict(list)
    for _, trial in answers:
        heard[trial.digest].append(trial.before.text)
    new = {
        trial: [
            noun for noun in nouns(trial.after.text) if not any(mentions(text, noun) for text in heard[trial.digest])
        ]
        for _, trial in answers
    }
    doubts = list(dict.fromkeys((trial.digest, noun) for trial, found in new.items() for noun in found))
    replies = asker.originals([(photos[digest], yes_or_no("", noun).question) for digest, noun in doubts])
    denied = {doubt for doubt, reply in zip(doubts, replies, strict=True) if words(reply)[:1] != ["yes"]}

    found: dict[str, list[Trial]] = {case: [] for case in cases}
    for case, trial in answers:
        invented = [noun for noun in new[trial] if (trial.digest, noun) in denied]
        before, after = replace(trial.before, hit=0.0), replace(trial.after, hit=float(bool(invented)))
        found[case].append(
            replace(trial, probe=INVENTED[trial.probe], subject=", ".join(invented), before=before, after=after)
        )
    return found
