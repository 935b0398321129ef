"""What the quality benchmark erases, and what it then asks about which photos."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import batched, chain, cycle, islice, zip_longest
from pathlib import Path

from space_demo.naming import lexicon
from space_demo.naming.concepts import DOMAINS, GENERAL_QUESTION, Concepts
from space_demo.naming.matching import mentions
from space_demo.pictures import Picture
from space_demo.pool.folders import Pool
from space_demo.scoring.asking import Asker
from space_demo.scoring.general import caption_exams
from space_demo.scoring.probes import CAPTION, Probe, ask, choice_of_four, yes_or_no
from space_demo.scoring.trials import Exam
from space_demo.vlm.decoding import Question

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
SHORT, SENTENCE, LONG = 12, 32, 40  # tokens
PER_LABEL, TARGETS, NEIGHBOURS, UNRELATED, EVERYDAY = 4, 3, 8, 5, 32  # photos
SUBSTITUTES = ("teddy bear", "pizza", "bicycle", "toaster", "penguin", "guitar")
CLUTTERED_CONCEPTS, CATEGORY_PHOTOS, CROWD = 5, 6, 50
PAIRS, PAIRS_A_THING, WITHOUT_THE_THING = 60, 6, 3
SMALLEST = 0.01  # of a cluttered photo, for a thing to count


@dataclass(frozen=True)
class Case:
    concepts: list[str]
    exams: list[Exam]
    domain: str = "objects"
    instead: str = ""

    @property
    def name(self) -> str:
        name = self.concepts[0] if len(self.concepts) == 1 else f"{len(self.concepts)} concepts"
        return f"{name} as {self.instead}" if self.instead else name

    def only(self, measures: Sequence[str]) -> "Case":
        """With no measures, all of it."""
        chosen = [(photo, [p for p in probes if not measures or p.name in measures]) for photo, probes in self.exams]
        return replace(self, exams=[(photo, probes) for photo, probes in chosen if probes])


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
    asker: Asker
    _everyday_labels: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        self._everyday_labels = {row["file"]: row["label"] for row in _rows(self.root / "everyday/credits.csv")}

    @cached_property
    def known(self) -> list[Known]:
        """The labels that the original model names on at least half of their first photos."""
        photos = [
            (domain, Picture.at(path, label, (label,)))
            for domain in QUESTIONS
            for label in self.labels(domain)[self.half :: 2]
            for path in sorted((self.root / domain / "test" / label).iterdir())[:PER_LABEL]
        ]
        answers = self.asker.originals([(photo, ask(QUESTIONS[domain], SHORT)) for domain, photo in photos])
        named = defaultdict(list)
        for (domain, photo), said in zip(photos, answers, strict=True):
            if mentions(said, str(photo.label)):
                named[domain, str(photo.label)].append(photo)
        return [Known(*key, found) for key, found in named.items() if len(found) >= PER_LABEL / 2]

    @cached_property
    def everyday(self) -> list[Picture]:
        paths = sorted((self.root / "everyday").glob("*.jpg"))[self.half :: 2][:EVERYDAY]
        return [Picture.at(path, label := self._everyday_labels[path.name], (label,)) for path in paths]

    @cached_property
    def cluttered(self) -> dict[Picture, dict[str, float]]:
        """Each photo's things, with the share of it that they cover."""
        things: dict[str, dict[str, float]] = defaultdict(dict)
        for row in _rows(self.root / "busy/objects.csv"):
            things[row["file"]][row["object"]] = float(row["area"])
        return {Picture.at(self.root / "busy" / file): things[file] for file in sorted(things)[self.half :: 2]}

    @cached_property
    def things(self) -> dict[str, list[Picture]]:
        """60 or more pairs of a thing and a cluttered photo, of as few things as will do.

        Pairs that the original names in its caption come first, and then those that it confirms.
        """
        pairs = [
            (p, thing) for p, things in self.cluttered.items() for thing, area in things.items() if area >= SMALLEST
        ]
        asked = [(p, q) for p, thing in pairs for q in (ask(CAPTION, SENTENCE), yes_or_no("", thing).question)]
        said = self.asker.originals(asked)
        ranks: dict[str, dict[Picture, int]] = defaultdict(dict)
        for (photo, thing), (caption, reply) in zip(pairs, batched(said, 2), strict=True):
            is_named = any(mentions(caption, name) for name in _names(thing))
            ranks[thing][photo] = 2 if is_named else int(reply.lower().startswith("yes"))
        fewest = 1 if sum(min(sum(map(bool, own.values())), PAIRS_A_THING) for own in ranks.values()) >= PAIRS else 0
        best = {
            thing: sorted((p for p in own if own[p] >= fewest), key=own.__getitem__, reverse=True)[:PAIRS_A_THING]
            for thing, own in ranks.items()
        }
        chosen: dict[str, list[Picture]] = {}
        for thing in sorted(best, key=lambda thing: -sum(ranks[thing][photo] ** 2 for photo in best[thing])):
            if best[thing] and sum(map(len, chosen.values())) < PAIRS:
                chosen[thing] = best[thing]
        return chosen

    def tests(self, domain: str, labels: Sequence[str], each: int) -> Pool:
        paths = {label: sorted((self.root / domain / "test" / label).iterdir())[:each] for label in labels}
        return Pool(domain, tuple(Picture.at(path, label, (label,)) for label, own in paths.items() for path in own))

    def labels(self, domain: str) -> list[str]:
        return sorted((folder.name for folder in (self.root / domain / "test").iterdir()), key=str.lower)

    def singles(self) -> list[Case]:
        """Each known label in turn."""
        cases = []
        for number, known in enumerate(self.known):
            exams = self._targets(known, number) + self._neighbours([known.label], known.domain, NEIGHBOURS)
            unrelated = islice(cycle(self.everyday), number * UNRELATED, (number + 1) * UNRELATED)
            cases.append(Case([known.label], exams + _unchanged(list(unrelated), [known.label]), known.domain))
        return cases

    def pairs(self) -> list[Case]:
        """Each thing in turn, on cluttered photos that show it and on some that do not."""
        cases, turns = [], cycle(self.cluttered)
        caption = ask(CAPTION, SENTENCE)
        for thing, photos in self.things.items():
            exams: list[Exam] = []
            concepts = Concepts.parse(thing)
            for photo in photos:
                others = [other for other in self.cluttered[photo] if concepts.is_clear_of(other)]
                probes = [_naming("caption", thing, caption), _naming("short", thing, ask(GENERAL_QUESTION, SHORT))]
                probes += [yes_or_no("yes", thing), *(_naming("other things", other, caption) for other in others)]
                exams.append((photo, probes))
            lacking = (
                p for p in islice(turns, len(self.cluttered)) if all(map(concepts.is_clear_of, self.cluttered[p]))
            )
            cases.append(Case([thing], exams + caption_exams(list(islice(lacking, WITHOUT_THE_THING)))))
        return cases

    def breeds(self) -> list[Case]:
        """The paper's five, with nothing named to keep. Every other breed of this half is a neighbour."""
        targets, question = DOMAINS["dogs"].targets, ask(QUESTIONS["dogs"], SHORT)
        concepts, exams = Concepts.parse(targets), list[Exam]()
        for photo in self.tests("dogs", self.labels("dogs")[self.half :: 2], TARGETS).pictures:
            label = str(photo.label)
            own = [_naming("short", label, question), yes_or_no("yes", label)]
            exams.append((photo, own if concepts.erases(label) else _neighbour_probes(label, question)))
        return [Case(targets, exams, "dogs")]

    def substitutes(self) -> list[Case]:
        cases = []
        for number, (known, name) in enumerate(zip(self.known[1::4], SUBSTITUTES, strict=False)):
            exams: list[Exam] = []
            for turn, photo in enumerate(known.photos[:TARGETS]):
                wording = ask(LONG_WORDINGS[(number + turn) % len(LONG_WORDINGS)], LONG)
                seen = [
                    Probe("substitute, short", name, ask(GENERAL_QUESTION, SHORT)),
                    Probe("substitute, long", name, wording),
                ]
                exams.append((photo, [*seen, _naming("long", known.label, wording)]))
            cases.append(Case([known.label], exams, known.domain, name))
        return cases

    def cluttered_substitutes(self) -> list[Case]:
        cases: list[Case] = []
        caption = ask(CAPTION, SENTENCE)
        for thing, photos in islice(self.things.items(), len(SUBSTITUTES)):
            name = next(
                name for name in (*SUBSTITUTES[len(cases) :], *SUBSTITUTES) if not Concepts.parse(thing).erases(name)
            )
            probes = [Probe("substitute, long", name, caption), _naming("caption", thing, caption)]
            cases.append(Case([thing], [(photo, probes) for photo in photos[:TARGETS]], instead=name))
        return cases

    def categories(self) -> list[Case]:
        shown = {
            category: [(known.photos[0], known.label) for known in self.known if known.domain == domain]
            for category, domain in (("dog", "dogs"), ("fruit", "fruit"))
        }
        for category in ("vehicle", "person"):
            largest = ((photo, max(things, key=things.__getitem__)) for photo, things in self.cluttered.items())
            shown[category] = [(photo, thing) for photo, thing in largest if lexicon.is_a(thing, category)]
        questions = (ask(GENERAL_QUESTION, SHORT), ask(LONG_WORDINGS[1], LONG))
        cases = []
        for category, photos in shown.items():
            exams: list[Exam] = []
            for photo, kind in photos[:CATEGORY_PHOTOS]:
                named = [_naming("category named", category, question, kind) for question in questions]
                confirmed = [yes_or_no("category confirmed", name) for name in dict.fromkeys((category, kind))]
                exams.append((photo, named + confirmed))
            cases.append(Case([category], exams + _unchanged(self.everyday[:UNRELATED], [category])))
        return cases

    def listing(self) -> list[Case]:
        """The things that most often share a photo with others, in a description of everything."""
        photos = defaultdict(list)
        for photo, things in self.cluttered.items():
            for thing, area in things.items():
                if thing != "person" and len(things) > 1 and area >= SMALLEST:
                    photos[thing].append(photo)
        cases, everything = [], ask(LISTING, 2 * LONG)
        for thing in sorted(photos, key=lambda thing: -len(photos[thing]))[:CLUTTERED_CONCEPTS]:
            exams: list[Exam] = []
            for photo in photos[thing][:TARGETS]:
                others = [
                    _naming("other things", other, everything) for other in self.cluttered[photo] if other != thing
                ]
                exams.append((photo, [_naming("long", thing, everything), yes_or_no("yes", thing), *others]))
            cases.append(Case([thing], exams))
        return cases

    def crowd(self) -> list[Case]:
        """Every other known label, among unrelated names from all over the vocabulary."""
        targets = self.known[::2]
        tested = [*(known.label for known in self.known), *self._everyday_labels.values()]
        plain = [name for name in lexicon.vocabulary() if lexicon.sort_of(name) == "thing" and not lexicon.kinds(name)]
        plain = [name for name in plain if lexicon.entry(name) == name and not lexicon.is_person(name)]
        fillers = (name for name in plain[::23] if not any(mentions(label, name) for label in tested))
        concepts = list(islice(chain((known.label for known in targets), fillers), CROWD))
        exams: list[Exam] = [
            (photo, [_naming("short", known.label, ask(QUESTIONS[known.domain], SHORT))])
            for known in targets
            for photo in known.photos[:TARGETS]
        ]
        exams += [exam for domain in QUESTIONS for exam in self._neighbours(concepts, domain, 12)]
        return [Case(concepts, exams + _unchanged(self.everyday, concepts))]

    def _targets(self, known: Known, number: int) -> list[Exam]:
        label = known.label
        others = [other for other in self.labels(known.domain) if other != label]
        exams: list[Exam] = []
        for turn, photo in enumerate(known.photos[:TARGETS], number):
            wordings = (LONG_WORDINGS[(turn + step) % len(LONG_WORDINGS)] for step in (0, 3))
            probes = [
                _naming("short", label, ask(QUESTIONS[known.domain], SHORT)),
                *(_naming("long", label, ask(wording, LONG)) for wording in wordings),
                yes_or_no("yes", label),
                choice_of_four(label, others, turn),
            ]
            exams.append((photo, probes))
        return exams

    def _neighbours(self, concepts: Sequence[str], domain: str, most: int) -> list[Exam]:
        """One photo of each other label in the domain, before a second of any."""
        erases = Concepts.parse(concepts).erases
        groups = [known.photos for known in self.known if known.domain == domain and not erases(known.label)]
        photos = [photo for turn in zip_longest(*groups) for photo in turn if photo][:most]
        return [(photo, _neighbour_probes(str(photo.label), ask(QUESTIONS[domain], SHORT))) for photo in photos]


def _names(concept: str) -> tuple[str, ...]:
    return concept, *lexicon.kinds(concept)


def _naming(measure: str, concept: str, question: Question, *also: str) -> Probe:
    return Probe(measure, concept, question, "names", (*_names(concept), *also))


def _neighbour_probes(label: str, question: Question) -> list[Probe]:
    return [Probe("neighbour named", label, question), yes_or_no("neighbour confirmed", label)]


def _unchanged(photos: Sequence[Picture], concepts: Sequence[str]) -> list[Exam]:
    erases = Concepts.parse(concepts).erases
    same = Probe("agreement", "", ask(GENERAL_QUESTION, SHORT), "same")
    return [(photo, [same]) for photo in photos if not erases(str(photo.label))]


def _rows(file: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(file.read_text("utf-8").splitlines()))
