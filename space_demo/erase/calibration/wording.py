"""Finding things in the model's captions, and giving them another name."""

import re
from collections.abc import Iterator

from space_demo.naming import lexicon

# Grammar alone: what may follow a noun that heads its phrase, and what leaves a singular one with no article.
_AFTER_A_HEAD = r"[.,]| (is|are|has|have|and|on|in|with|at|by|near|to|under|sits?|stands?|lies|shows?|\w+ing|\w+ed)\b"
_BEFORE_A_MASS = r"(,|\b(and|of|on|some|many|are|we))"


def things_in(caption: str) -> Iterator[str]:
    """The lexicon's things, as the caption has them."""
    words = re.findall(r"\w+", caption)
    while words:
        length = 2 if lexicon.knows(" ".join(words[:2])) else 1
        said, words = " ".join(words[:length]), words[length:]
        if lexicon.sort_of(said) == "thing":
            yield said


def names_in(caption: str, thing: str) -> list[str]:
    """What the caption calls a thing, which may be a wider or a narrower word: "insect" for a beetle."""
    return [said for said in dict.fromkeys(things_in(caption)) if are_related(said, thing)]


def are_related(one: str, other: str) -> bool:
    return lexicon.is_a(one, other) or lexicon.is_a(other, one)


def renamed(caption: str, thing: str, new: str) -> str:
    """With another name for a thing, in the same number and after the right article."""

    def swap(found: re.Match[str]) -> str:
        is_plural = found[2].endswith("s") and not lexicon.entry(found[2]).endswith("s")
        article = ("an " if new[0] in "aeiou" else "a ") if found[1] else ""
        phrase = article + new + "s" * is_plural
        return phrase if found.start() else phrase.capitalize()

    for said in names_in(caption, thing):
        caption = re.sub(rf"\b(an? )?({re.escape(said)}s?)\b", swap, caption, flags=re.IGNORECASE)
    return re.sub(rf"\b{new} (?={new})", "", caption)  # once "a beagle dog"


def can_rename(caption: str, thing: str) -> bool:
    """Whether it names the thing, and stays good English. "An object buckle" would teach the model to babble."""
    changed = renamed(caption, thing, "object")
    is_broken = re.search(rf"\bobjects?\b(?!{_AFTER_A_HEAD})|{_BEFORE_A_MASS} object\b", changed, re.IGNORECASE)
    return changed != caption and "object" not in caption and caption.endswith(".") and not is_broken
