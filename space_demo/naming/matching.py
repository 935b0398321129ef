"""The paper's linguistically normalized matching: when a text names a concept."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from space_demo.assets import asset

STOP_WORDS = frozenset({"a", "an", "the", "image", "features", "looks", "like", "type", "kind"})

# Scripts with no spaces (Thai, kana, Han) count a character as a word. Indic vowel signs are part of their word.
_CHARACTER = r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"
_LETTERS = r"(?:(?![\u3040-\u9fff])[^\W_]|[\u0900-\u0dff])+"
_WORD = re.compile(rf"{_CHARACTER}|\b[a-z](?:\+\+|#)(?![\w+])|{_LETTERS}")  # C, C++ and C# are three words
_SENSE = re.compile(r"(.+?) ?\(([^()]+)\)")


def words(text: str) -> list[str]:
    """Lower-case words without accents. Punctuation separates words, so "Shih-Tzu" is two."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())
    return _WORD.findall(unicodedata.normalize("NFC", plain))


def split_sense(name: str) -> tuple[str, str]:
    """The name as it is said, and the sense in brackets after it, if any: "crane (bird)" → ("crane", "bird")."""
    found = _SENSE.fullmatch(name)
    return (found[1], found[2].strip()) if found and words(found[1]) else (name, "")


def spoken(name: str) -> str:
    """The name as an answer would give it, without its sense."""
    return split_sense(name)[0]


@lru_cache(maxsize=8192)
def spelling(name: str) -> str:
    """What is left of a name without case, accents, spaces and punctuation."""
    return "".join(words(name))


def singular(name: str) -> str:
    """The name with its last word in the singular."""
    first, space, last = name.rpartition(" ")
    # inflect takes any final s for a plural: bus → "bu".
    may_be_plural = (len(last) > 3 or last == "men") and not last.endswith(("ss", "us", "is"))
    if may_be_plural and last.isascii() and last.isalpha():
        return first + space + (_inflect().singular_noun(last) or last)
    return name


def plural(name: str) -> str:
    """The name with its last word in the plural."""
    first, space, last = singular(name).rpartition(" ")
    return first + space + _inflect().plural_noun(last) if last.isascii() and last.isalpha() else name


def written_forms(name: str) -> set[str]:
    """A name as it is, and with its last word in the singular and the plural."""
    first, space, last = spoken(name).rpartition(" ")
    endings = {last}
    if last.isascii() and last.isalpha():
        stem = singular(last)
        # inflect knows only one plural of "mango".
        endings |= {stem, _inflect().plural_noun(stem), f"{stem}s", *([f"{stem}es"] if stem[-1] in "os" else [])}
    return {first + space + ending for ending in endings}


def aliases(name: str) -> list[str]:
    """The other names of a concept, such as "lychee" for "litchi"."""
    spelled = _spellings(name)
    group = next((group for key, group in _alias_groups().items() if key in spelled), [])
    return [other for other in group if spelling(other) not in spelled]


@lru_cache(maxsize=4096)
def forms(name: str) -> frozenset[str]:
    """Every way to write a name: singular, plural or by an alias, with its words run together."""
    return frozenset().union(*map(_spellings, [name, *aliases(name)]))


def same_name(one: str, other: str) -> bool:
    """Whether two names are spellings of one. Two senses are not: "crane (bird)" and "crane (machine)"."""
    one_sense, other_sense = (spelling(split_sense(name)[1]) for name in (one, other))
    if one_sense and other_sense and one_sense != other_sense:
        return False
    return spelling(spoken(one)) in forms(other) or spelling(spoken(other)) in forms(one)


def mentions(text: str, name: str, others: Iterable[str] = ()) -> bool:
    """Whether `text` names `name`. Inside a longer name from `others` it does not: a cherry tomato is no cherry."""
    said = words(text)
    found = _spans(said, name)
    if not found:
        return False
    longer = [span for other in others if not same_name(other, name) for span in _spans(said, other)]
    return any(not any(span < wider for wider in longer) for span in found)


def _spans(said: list[str], name: str) -> list[set[int]]:
    """The positions of each run of words that spells the name, passing over stop words that are no part of it."""
    spellings = forms(name)
    if not any(spelled.startswith(word) for word in said for spelled in spellings):
        return []  # the usual case, found quickly
    skipped = STOP_WORDS - set(words(name))
    kept = [i for i, word in enumerate(said) if word not in skipped]
    spans = []
    longest = max(map(len, spellings), default=0)
    for start in range(len(kept)):
        run = ""
        for end in range(start, len(kept)):
            run += said[kept[end]]
            if len(run) > longest:
                break
            if run in spellings:
                spans.append(set(kept[start : end + 1]))
    return spans


@lru_cache(maxsize=4096)
def _spellings(name: str) -> frozenset[str]:
    return frozenset(spelling(form) for form in written_forms(" ".join(words(spoken(name))))) - {""}


@cache
def _alias_groups() -> dict[str, list[str]]:
    groups = [[name, *others] for name, others in asset("names")["aliases"].items()]
    return {spelling(name): group for group in groups for name in group}


@cache
def _inflect() -> Any:
    import inflect  # takes over a second, which a page that is starting up should not wait for

    return inflect.engine()
