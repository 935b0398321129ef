"""The paper's linguistically normalized matching: when a text names a concept."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from space_demo.assets import asset

STOP_WORDS = frozenset({"a", "an", "the", "image", "features", "looks", "like", "type", "kind"})

# Scripts with no spaces (Thai, kana, Han) count a character as a word. Indic vowel signs are part of their word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|(?:(?![\u3040-\u9fff])[^\W_]|[\u0900-\u0dff])+")


def words(text: str) -> list[str]:
    """Lower-case words without accents. Punctuation separates words, so "Shih-Tzu" is two."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())
    return _WORD.findall(unicodedata.normalize("NFC", plain))


def written_forms(name: str) -> set[str]:
    """A name as it is, and with its last word in the singular and the plural."""
    first, space, last = name.rpartition(" ")
    endings = {last}
    if last.isascii() and last.isalpha():
        # inflect takes any final s for a plural (bus → "bu"), and knows only one plural of "mango".
        singular = len(last) > 3 and not last.endswith(("ss", "us", "is")) and _inflect().singular_noun(last)
        stem = singular or last
        endings |= {stem, _inflect().plural_noun(stem), f"{stem}s", *([f"{stem}es"] if stem[-1] in "os" else [])}
    return {first + space + ending for ending in endings}


def aliases(name: str) -> list[str]:
    """The other names of a concept, such as "lychee" for "litchi"."""
    spelled = _spellings(name)
    group = next((group for key, group in _alias_groups().items() if key in spelled), [])
    return [other for other in group if "".join(words(other)) not in spelled]


@lru_cache(maxsize=4096)
def forms(name: str) -> frozenset[str]:
    """Every way to write a name: singular, plural or by an alias, with its words run together."""
    return frozenset().union(*map(_spellings, [name, *aliases(name)]))


def same_name(one: str, other: str) -> bool:
    return "".join(words(one)) in forms(other) or "".join(words(other)) in forms(one)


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
    skipped = STOP_WORDS - set(words(name))
    kept = [i for i, word in enumerate(said) if word not in skipped]
    spellings, spans = forms(name), []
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
    return frozenset("".join(words(form)) for form in written_forms(" ".join(words(name)))) - {""}


@cache
def _alias_groups() -> dict[str, list[str]]:
    groups = [[name, *others] for name, others in asset("names")["aliases"].items()]
    return {"".join(words(name)): group for group in groups for name in group}


@cache
def _inflect() -> Any:
    import inflect  # takes over a second, which a page that is starting up should not wait for

    return inflect.engine()
