"""Everyday names and how they are related: a husky is a dog, and a dog is an animal.

The table is assets/lexicon.json, which scripts/make_lexicon.py makes with WordNet.
A name that it lacks has no relatives.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Literal

from space_demo.assets import asset
from space_demo.naming.matching import aliases, forms, spelling, split_sense, spoken, written_forms

type Sort = Literal["thing", "colour", "style", "action", "unknown"]

MOST_KINDS = 60
FEWEST_SIBLINGS, MOST_SIBLINGS = 20, 120
_DEEPER = 8  # in the order of familiarity, one step along a sublist counts as this many along the main list
_SORTS: tuple[Sort, ...] = ("colour", "style", "action")


def kinds(name: str) -> tuple[str, ...]:
    """Its most familiar kinds and its synonyms: "dog" → puppy, husky, beagle…"""
    listed = entry(name)
    if not listed:
        return ()
    others = synonyms(name)
    return (*_everyday(_below(listed))[: MOST_KINDS - len(others)], *others)


def synonyms(name: str) -> tuple[str, ...]:
    """Its other names: "sofa" → couch."""
    listed = entry(name)
    return tuple(other for other in _names_of(listed) if spelling(spoken(other)) not in _own(name)) if listed else ()


def siblings(name: str) -> tuple[str, ...]:
    """The things that it could be taken for, nearest first: "mango" → apple, banana, orange…"""
    listed = entry(name)
    if not listed:
        return ()
    same = set[str]().union(*map(forms, lineage(name)))  # "puppy" is no sibling of "beagle": it counts as saying "dog"
    barred = {*lineage(name), *_below(listed), *_table()["technical"]}
    found: list[str] = []
    for category in [*_above(listed), ""]:
        if len(found) >= FEWEST_SIBLINGS:
            break
        cousins = _everyday(_below(category) if category else _commonest_things())
        found += [other for other in cousins if other not in barred and spelling(other) not in same]
        barred.update(found)
    return tuple(found[:MOST_SIBLINGS])


def ancestors(name: str) -> tuple[str, ...]:
    """Plain words for what it is, nearest first: "Doberman" → dog, animal."""
    return tuple(category for category in _above(entry(name)) if category not in _table()["technical"])


def is_a(name: str, category: str) -> bool:
    """Whether `name` is `category`, a synonym of it or any of its kinds, however unfamiliar."""
    return entry(category) in lineage(name)


@lru_cache(maxsize=8192)
def lineage(name: str) -> frozenset[str]:
    """Its entry, and that of every category above it."""
    return frozenset({entry(name), *_above(entry(name))} - {""})


def is_a_list(name: str) -> bool:
    """Whether it reads like "cat dog": no name of its own, but several of one sort with no commas between."""
    parts = name.split()
    categories = ("animal", "fruit", "vehicle")  # elsewhere such pairs are mostly one thing: "egg salad", "baby boy"
    return not knows(name) and len(parts) > 1 and any(all(is_a(p, category) for p in parts) for category in categories)


def is_person(name: str) -> bool:
    """True of words for people, and of the people that the Celebrities domain lists."""
    celebrities = asset("domains")["celebrities"]
    famous = (spelling(person) in forms(name) for person in (*celebrities["targets"], *celebrities["keep"]))
    return is_a(name, "person") or any(famous)


def sort_of(name: str) -> Sort:
    if not entry(name):
        return "unknown"
    return next((sort for sort in _SORTS if is_a(name, sort)), "thing")


def knows(name: str) -> bool:
    return bool(entry(name))


@cache
def vocabulary() -> tuple[str, ...]:
    """Every name and synonym, each in its everyday sense."""
    return tuple(_everyday(name for listed in _entries() for name in _names_of(listed)))


@lru_cache(maxsize=8192)
def entry(name: str) -> str:
    """The table's name for it, in the sense asked for or else the everyday one. Empty if there is none."""
    said, sense = split_sense(name)
    senses = _senses().get(spelling(said)) or _senses_of_other_forms(said)
    if sense:
        senses = [listed for listed in senses if _fits(listed, sense)]
    return senses[0] if senses else ""


def _senses_of_other_forms(name: str) -> list[str]:
    spellings = [*sorted(_own(name)), *map(spelling, aliases(name))]
    return next((_senses()[spelled] for spelled in spellings if spelled in _senses()), [])


def _fits(listed: str, sense: str) -> bool:
    """Whether "bird" or "animal" says which crane this is, or "computer", a sibling, says which mouse."""
    hint = entry(sense)
    return bool(hint) and (hint in _above(listed) or any(hint in _table()["kinds"][p] for p in _parents()[listed]))


def _own(name: str) -> set[str]:
    """The spellings of this very name, without those of its aliases."""
    return set(map(spelling, written_forms(name.lower())))


@cache
def _above(listed: str) -> tuple[str, ...]:
    """Every category that holds it, the narrowest first."""
    parents = _parents().get(listed, [])
    categories = dict.fromkeys([*parents, *(higher for parent in parents for higher in _above(parent))])
    return tuple(sorted(categories, key=lambda category: len(_below(category))))


@cache
def _below(listed: str) -> tuple[str, ...]:
    """Every kind of it, the most familiar first."""
    ranks: dict[str, int] = {}

    def visit(category: str, start: int, step: int) -> None:
        for place, kind in enumerate(_table()["kinds"].get(category, []), 1):
            rank = start + place * step
            ranks[kind] = min(rank, ranks.get(kind, rank))
            visit(kind, rank, _DEEPER)

    visit(listed, 0, 1)
    return tuple(sorted(ranks, key=ranks.__getitem__))


def _commonest_things() -> list[str]:
    """The siblings of last resort: the top categories of things, each with its first few kinds."""
    tops = [category for category in _table()["kinds"] if not _parents().get(category) and category not in _SORTS]
    return [name for top in tops for name in (top, *_below(top)[:5])]


def _everyday(entries: Iterable[str]) -> list[str]:
    """Without the second senses: an answer that says "kiwi" means the fruit."""
    return [listed for listed in entries if listed == spoken(listed)]


def _names_of(listed: str) -> list[str]:
    return [listed, *_table()["synonyms"].get(listed, [])]


def _table() -> dict:
    return asset("lexicon")


@cache
def _entries() -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for category, found in _table()["kinds"].items() for name in (category, *found)))


@cache
def _parents() -> dict[str, list[str]]:
    parents: dict[str, list[str]] = {listed: [] for listed in _entries()}
    for category, found in _table()["kinds"].items():
        for kind in found:
            parents[kind].append(category)
    return parents


@cache
def _senses() -> dict[str, list[str]]:
    """The entries that each spelling can mean, the everyday one first."""
    senses = defaultdict(list)
    for listed in sorted(_entries(), key=lambda listed: listed != spoken(listed)):
        for name in _names_of(listed):
            senses[spelling(spoken(name))].append(listed)
    return dict(senses)
