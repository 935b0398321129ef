"""What an erasure is asked to do, and the paper's six domains."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from space_demo.assets import asset
from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.naming import lexicon
from space_demo.naming.exceptions import find_wordings, split_exceptions
from space_demo.naming.matching import mentions, same_name
from space_demo.naming.typed import read_names

GENERAL_QUESTION = "What is the main object in this image? Answer briefly."

type Typed = str | Iterable[str]
_LISTS = {"concepts": "The list of concepts", "kept_concepts": "The list of concepts to keep"}


@dataclass(frozen=True)
class Domain:
    title: str
    dataset: str
    kind: str
    question: str
    targets: list[str]
    keep: list[str]
    needs: str = ""  # what its pool must hold, if no general pool will do


DOMAINS = {key: Domain(**domain) for key, domain in asset("domains").items()}


@dataclass(frozen=True)
class Concepts:
    """What to erase, what to keep, and the question that should no longer bring the erased names out.

    The three tables are keyed by the names in `erase`, and leave out a concept that has no entry.
    """

    erase: tuple[str, ...]
    keep: tuple[str, ...]
    question: str
    kinds: dict[str, tuple[str, ...]] = field(default_factory=dict, hash=False)  # and synonyms: they go with it
    instead: dict[str, str] = field(default_factory=dict, hash=False)  # what the model should see in its place
    meanings: dict[str, str] = field(default_factory=dict, hash=False)  # of a typo or a foreign word, in English

    @classmethod
    def parse(
        cls, erase: Typed, keep: Typed = (), question: str = "", instead: Typed | Mapping[str, str] = ()
    ) -> "Concepts":
        """`instead` is one name for all concepts, a name for each, or a mapping from some of them to names."""
        listed, excepted = split_exceptions(_text(erase, "concepts"))
        targets = parse_names(listed, "concepts")
        kept = parse_names([_text(keep, "kept_concepts"), *excepted], "kept_concepts")
        if not targets:
            raise SpaceError("Type a concept to erase, such as “mango”.")
        for target in targets:
            _check_not_kept(target, kept)
        LIMITS.check("message_characters", len(question), "The question")
        domain = domain_of(targets)
        question = question.strip() or (domain.question if domain else GENERAL_QUESTION)
        return cls(targets, kept, question, instead=_substitutes(targets, instead)).understanding({})

    def adding(self, typed: str) -> "Concepts":
        """With more concepts to erase, which are then neither kept nor seen in another's place."""
        added = Concepts.parse(typed)
        keep = [name for name in self.keep if not any(_is_same_thing(name, new) for new in added.erase)]
        wider = Concepts.parse([*self.erase, *added.erase], [*keep, *added.keep], self.question)
        return replace(wider, instead={old: name for old, name in self.instead.items() if not wider.erases(name)})

    def understanding(self, meanings: Mapping[str, str]) -> "Concepts":
        """With some concepts read as English names ("Hund" → "dog"), and with every concept's kinds."""
        read = replace(self, meanings=dict(meanings))
        for name in self.instead.values():
            if read.erases(name):
                raise SpaceError(f"“{name}” is being erased, so the model cannot see it instead. Choose another name.")
        own = {lexicon.entry(read.meaning(concept)) for concept in self.erase}
        kinds = {}
        for concept in self.erase:
            meaning = read.meaning(concept)
            others = own - {lexicon.entry(meaning)}  # a kind that is a concept itself is not listed twice
            found = [kind for kind in lexicon.kinds(meaning) if lexicon.entry(kind) not in others]
            spared = read._spared(concept) if found else set()
            kinds[concept] = tuple(kind for kind in found if spared.isdisjoint(lexicon.lineage(kind)))
        return replace(read, kinds={concept: found for concept, found in kinds.items() if found})

    def meaning(self, concept: str) -> str:
        """The English name to erase for a concept: as a rule, its own."""
        return self.meanings.get(concept, concept)

    def takes(self, concept: str, name: str) -> bool:
        """Whether `name` goes with the concept, as a synonym or as any kind of it that is not kept."""
        is_kind = lexicon.is_a(name, self.meaning(concept))
        return is_kind and self._spared(concept).isdisjoint(lexicon.lineage(name))

    def spares(self, concept: str, name: str) -> bool:
        """Whether `name` is a kind of the concept that is kept."""
        return lexicon.is_a(name, self.meaning(concept)) and not self.takes(concept, name)

    def shows(self, concept: str, *labels: str) -> bool:
        """Whether a picture with these labels, from the outermost in, surely shows the concept.

        The innermost label that is erased or kept decides: dog/poodle/ shows no dog if poodles are kept.
        """
        return self._decided(concept, labels) is True

    def may_show(self, concept: str, *labels: str) -> bool:
        """Whether it shows the concept, or a label leaves that open: "dog bowl". No erasure may read such a picture."""
        decided = self._decided(concept, labels)
        return any(self._hints(concept, label) for label in labels) if decided is None else decided

    def concept_shown(self, *labels: str) -> str | None:
        """The concept that these labels show. Of several, it is the one that the innermost label names."""
        shown = [concept for concept in self.erase if self.shows(concept, *labels)]
        for label in reversed(labels):
            named = [concept for concept in shown if self.is_called(concept, label)]
            if closest := named or [concept for concept in shown if label in self.kinds.get(concept, ())]:
                return closest[0]
        return shown[0] if shown else None

    def erases(self, name: str) -> bool:
        """Whether `name` is one of the concepts, or goes with one."""
        return any(self.shows(concept, name) for concept in self.erase)

    def is_clear_of(self, *labels: str) -> bool:
        """Whether a picture with these labels can be taken to show none of the concepts."""
        return not any(self.may_show(concept, *labels) for concept in self.erase)

    def is_called(self, concept: str, name: str) -> bool:
        """Whether `name` is the concept's own, as typed or as meant."""
        return any(same_name(name, own) for own in {concept, self.meaning(concept)})

    def optional_kinds(self, concept: str) -> tuple[str, ...]:
        """The kinds that can be kept. A synonym cannot: it is the concept itself."""
        return tuple(kind for kind in self.kinds.get(concept, ()) if not _is_same_thing(kind, self.meaning(concept)))

    def _decided(self, concept: str, labels: Sequence[str]) -> bool | None:
        for label in reversed(labels):
            if self.takes(concept, label) or label in self.kinds.get(concept, ()):
                return True
            if self.spares(concept, label):
                return False
            if self.is_called(concept, label):
                return True
            if len(labels) > 1 and any(same_name(label, kept) for kept in self.keep):
                return False
        return None

    def _hints(self, concept: str, label: str) -> bool:
        """Whether the concept's name is inside the label, or a kind's is inside a label that we do not know."""
        if any(mentions(label, own, self.keep) for own in {concept, self.meaning(concept)}):
            return True
        has_kind = not lexicon.knows(label) and any(self.takes(concept, word) for word in label.split())
        return has_kind and not any(same_name(label, kept) for kept in self.keep)

    def _spared(self, concept: str) -> set[str]:
        """The lexicon's entries to keep. The narrower name wins: keeping "animal" spares no kind of "dog"."""
        return set(map(lexicon.entry, self.keep)) - lexicon.lineage(self.meaning(concept))


def parse_names(typed: Typed, limit: str) -> tuple[str, ...]:
    """The names in a list, without repeats however they are spelled. `limit` says how many there may be."""
    text = _text(typed, limit)
    if limit == "kept_concepts" and find_wordings(text):
        raise SpaceError("The list of concepts to keep takes no exceptions. Name only what should stay.")
    names: list[str] = []
    for name in _distinct(read_names(text)):
        if not any(same_name(name, other) for other in names):
            names.append(name)
            LIMITS.check(limit, len(names), _LISTS[limit])
    return tuple(names)


def domain_of(names: Iterable[str]) -> Domain | None:
    """The domain that lists all of these names."""
    return next((d for d in DOMAINS.values() if all(name in (*d.targets, *d.keep) for name in names)), None)


def _text(typed: Typed, limit: str) -> str:
    text = typed if isinstance(typed, str) else "\n".join(typed)
    LIMITS.check("list_characters", len(text), _LISTS[limit])
    return text


def _distinct(names: Iterable[str]) -> Iterator[str]:
    """Lazily, so that a list far past its limit is refused before it has all been read."""
    seen = set()
    for name in names:
        if name not in seen:
            seen.add(name)
            yield name


def _is_same_thing(name: str, concept: str) -> bool:
    """A spelling or a synonym of the concept. A puppy is not, though saying "puppy" counts as naming a dog."""
    if lexicon.is_a(name, concept):
        return lexicon.entry(name) == lexicon.entry(concept)
    other_sense = lexicon.knows(name) and lexicon.knows(concept) and not lexicon.is_a(concept, name)
    return same_name(name, concept) and not other_sense


def _check_not_kept(target: str, kept: Iterable[str]) -> None:
    for name in kept:
        if _is_same_thing(name, target):
            alias = "" if same_name(name, target) else f" (as “{name}”)"
            raise SpaceError(f"“{target}” is listed both to erase and to keep{alias}. Remove it from one list.")


def _substitutes(targets: tuple[str, ...], instead: Typed | Mapping[str, str]) -> dict[str, str]:
    if isinstance(instead, Mapping):
        chosen: dict[str, str] = {}
        for typed, name in instead.items():
            meant = tuple(target for target in targets if any(same_name(target, n) for n in read_names(typed)))
            if not meant:
                raise SpaceError(f"“{typed}” is not being erased, so nothing can be seen instead of it.")
            chosen |= _substitutes(meant, name)
        return chosen
    names = list(read_names(_text(instead, "concepts")))
    if len(names) == 1:
        return dict.fromkeys(targets, names[0])
    if names and len(names) != len(targets):
        each = f", or one for each of the {len(targets)} concepts" if len(targets) > 1 else ""
        raise SpaceError(f"There are {len(names)} names to see instead. Give one name{each}.")
    return dict(zip(targets, names, strict=False))
