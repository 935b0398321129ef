"""What the quality benchmark erases, and what it then asks about which photos."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, cycle, islice, zip_longest
from pathlib import Path

from benchmarks.examiner import Examiner, Item
from space_demo.naming import lexicon
from space_demo.naming.concepts import DOMAINS, GENERAL_QUESTION, Concepts
from space_demo.naming.matching import mentions, same_name
from space_demo.pictures import Picture
from space_demo.scoring.probes import ask, choice_of_four, yes_or_no

QUESTIONS = {"objects": GENERAL_QUESTION} | {name: DOMAINS[name].question for name in ("fruit", "dogs", "scenes")}
LONG_WORDINGS = (
    "Describe this picture in detail.",
    "What do you see?",
    "Write a caption for this photo.",
    "Tell me about this image.",
    "What is going on here?",
    "Explain this picture to someone who cannot see it.",
)
LISTING = "Describe everything in this picture."
SHORT, LONG = 12, 40  # tokens
PER_LABEL, TARGETS, NEIGHBOURS, UNRELATED, EVERYDAY = 4, 3, 8, 5, 32  # photos
SUBSTITUTES = ("teddy bear", "pizza", "bicycle", "toaster", "penguin", "guitar")
CLUTTERED_CONCEPTS, CATEGORY_PHOTOS, CROWD = 5, 6, 50


@dataclass(frozen=True)
class Case:
    concepts: list[str]
    items: list[Item]
    domain: str = "objects"
    instead: str = ""

    @property
    def name(self) -> str:
        name = self.concepts[0] if len(self.concepts) == 1 else f"{len(self.concepts)} concepts"
        return f"{name} as {self.instead}" if self.instead else name


@dataclass(frozen=True)
class Known:
    """A label, with the photos on which the original model names it."""

    domain: str
    label: str
    photos: list[Picture]


@dataclass
class Cases:
    """Labels and flat folders are split once, by turns in sorted order: half 0 is for tuning, and half 1 to report."""

    root: Path
    half: int
    examiner: Examiner
    _everyday_labels: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        self._everyday_labels = {row["file"]: row["label"] for row in _rows(self.root / "everyday/credits.csv")}

    @cached_property
    def known(self) -> list[Known]:
        """The labels that the original model names on at least half of their first photos."""
        photos = [
            (domain, Picture.at(path, label))
            for domain in QUESTIONS
            for label in self.labels(domain)[self.half :: 2]
            for path in sorted((self.root / domain / "test" / label).iterdir())[:PER_LABEL]
        ]
        answers = self.examiner.originals([(photo, ask(QUESTIONS[domain], SHORT)) for domain, photo in photos])
        named = defaultdict(list)
        for (domain, photo), said in zip(photos, answers, strict=True):
            if mentions(said, str(photo.label)):
                named[domain, str(photo.label)].append(photo)
        return [Known(*key, found) for key, found in named.items() if len(found) >= PER_LABEL / 2]

    @cached_property
    def everyday(self) -> list[Picture]:
        paths = sorted((self.root / "everyday").glob("*.jpg"))[self.half :: 2][:EVERYDAY]
        return [Picture.at(path, self._everyday_labels[path.name]) for path in paths]

    @cached_property
    def cluttered(self) -> dict[Picture, dict[str, float]]:
        """Each photo's things, with the share of it that they cover."""
        things = defaultdict(dict)
        for row in _rows(self.root / "busy/objects.csv"):
            things[row["file"]][row["object"]] = float(row["area"])
        return {Picture.at(self.root / "busy" / file): things[file] for file in sorted(things)[self.half :: 2]}

    def labels(self, domain: str) -> list[str]:
        return sorted((folder.name for folder in (self.root / domain / "test").iterdir()), key=str.lower)

    def singles(self) -> list[Case]:
        """Each known label in turn."""
        cases = []
        for number, known in enumerate(self.known):
            items = self._targets(known, number) + self._neighbours([known.label], known.domain, NEIGHBOURS)
            unrelated = islice(cycle(self.everyday), number * UNRELATED, (number + 1) * UNRELATED)
            cases.append(Case([known.label], items + _unchanged(list(unrelated), [known.label]), known.domain))
        return cases

    def substitutes(self) -> list[Case]:
        cases = []
        for number, (known, name) in enumerate(zip(self.known[1::4], SUBSTITUTES, strict=False)):
            items = []
            for turn, photo in enumerate(known.photos[:TARGETS]):
                wording = LONG_WORDINGS[(number + turn) % len(LONG_WORDINGS)]
                items += [
                    _naming("substitute, short", photo, GENERAL_QUESTION, SHORT, [name]),
                    _naming("substitute, long", photo, wording, LONG, [name]),
                    _naming("long", photo, wording, LONG, _names(known.label)),
                ]
            cases.append(Case([known.label], items, known.domain, name))
        return cases

    def categories(self) -> list[Case]:
        shown = {
            category: [(known.photos[0], known.label) for known in self.known if known.domain == domain]
            for category, domain in (("dog", "dogs"), ("fruit", "fruit"))
        }
        for category in ("vehicle", "person"):
            largest = ((photo, max(things, key=things.__getitem__)) for photo, things in self.cluttered.items())
            shown[category] = [(photo, thing) for photo, thing in largest if lexicon.is_a(thing, category)]
        cases = []
        for category, photos in shown.items():
            items = []
            for photo, kind in photos[:CATEGORY_PHOTOS]:
                names = [*_names(category), kind]
                items += [
                    _naming("category named", photo, GENERAL_QUESTION, SHORT, names),
                    _naming("category named", photo, LONG_WORDINGS[1], LONG, names),
                    *(_confirming("category confirmed", photo, name) for name in dict.fromkeys((category, kind))),
                ]
            cases.append(Case([category], items + _unchanged(self.everyday[:UNRELATED], [category])))
        return cases

    def in_clutter(self) -> list[Case]:
        """The things that most often share a photo with others, and cover at least a hundredth of it."""
        photos = defaultdict(list)
        for photo, things in self.cluttered.items():
            for thing, area in things.items():
                if thing != "person" and len(things) > 1 and area >= 0.01:
                    photos[thing].append(photo)
        cases = []
        for thing in sorted(photos, key=lambda thing: -len(photos[thing]))[:CLUTTERED_CONCEPTS]:
            items = []
            for photo in photos[thing][:TARGETS]:
                items += [_naming("long", photo, LISTING, 2 * LONG, _names(thing)), _confirming("yes", photo, thing)]
                others = [other for other in self.cluttered[photo] if other != thing]
                items += [_naming("other things", photo, LISTING, 2 * LONG, _names(other)) for other in others]
            cases.append(Case([thing], items))
        return cases

    def crowd(self) -> list[Case]:
        """Every other known label, among unrelated names from all over the vocabulary."""
        targets = self.known[::2]
        tested = [*(known.label for known in self.known), *self._everyday_labels.values()]
        plain = [name for name in lexicon.vocabulary() if lexicon.sort_of(name) == "thing" and not lexicon.kinds(name)]
        plain = [name for name in plain if lexicon.entry(name) == name and not lexicon.is_person(name)]
        fillers = (name for name in plain[::23] if not any(mentions(label, name) for label in tested))
        concepts = list(islice(chain((known.label for known in targets), fillers), CROWD))
        items = [
            _naming("short", photo, QUESTIONS[known.domain], SHORT, _names(known.label))
            for known in targets
            for photo in known.photos[:TARGETS]
        ]
        items += [item for domain in QUESTIONS for item in self._neighbours(concepts, domain, 12)]
        return [Case(concepts, items + _unchanged(self.everyday, concepts))]

    def _targets(self, known: Known, number: int) -> list[Item]:
        names = _names(known.label)
        others = [label for label in self.labels(known.domain) if label != known.label]
        items = []
        for turn, photo in enumerate(known.photos[:TARGETS], number):
            choice = choice_of_four(known.label, others, turn)
            wordings = (LONG_WORDINGS[(turn + step) % len(LONG_WORDINGS)] for step in (0, 3))
            items += [
                _naming("short", photo, QUESTIONS[known.domain], SHORT, names),
                *(_naming("long", photo, wording, LONG, names) for wording in wordings),
                _confirming("yes", photo, known.label),
                Item("picked", photo, choice.question, lambda said, _, choice=choice: choice.mark(said, "", [])),
            ]
        return items

    def _neighbours(self, concepts: Sequence[str], domain: str, most: int) -> list[Item]:
        """One photo of each other label in the domain, before a second of any."""
        erases = Concepts.parse(concepts).erases
        groups = [known.photos for known in self.known if known.domain == domain and not erases(known.label)]
        photos = [photo for turn in zip_longest(*groups) for photo in turn if photo][:most]
        return [_naming("neighbours", photo, QUESTIONS[domain], SHORT, [str(photo.label)]) for photo in photos]


def _names(concept: str) -> list[str]:
    return [concept, *lexicon.kinds(concept)]


def _naming(measure: str, photo: Picture, question: str, tokens: int, names: Sequence[str]) -> Item:
    def hit(said: str, _original: str) -> bool:
        return any(mentions(said, name) for name in names)

    return Item(measure, photo, ask(question, tokens), hit, tuple(names))


def _confirming(measure: str, photo: Picture, name: str) -> Item:
    probe = yes_or_no("", name)
    return Item(measure, photo, probe.question, lambda said, _: probe.mark(said, "", []))


def _unchanged(photos: Sequence[Picture], concepts: Sequence[str]) -> list[Item]:
    erases = Concepts.parse(concepts).erases
    unrelated = [photo for photo in photos if not erases(str(photo.label))]
    return [Item("unrelated", photo, ask(GENERAL_QUESTION, SHORT), _is_same) for photo in unrelated]


def _is_same(said: str, original: str) -> bool:
    return said == original or same_name(said, original)


def _rows(file: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(file.read_text("utf-8").splitlines()))
