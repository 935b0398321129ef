"""What TPAS chose for an erasure to read, and what a visitor is told about that before the run."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from space_demo.erase.settings import Settings
from space_demo.errors import SpaceError
from space_demo.naming import lexicon
from space_demo.naming.concepts import Concepts, Domain, domain_of
from space_demo.pictures import Picture
from space_demo.pool.retriever import Index

# The sorts of concept that the method may not reach, since it looks for a thing in each small patch of a picture.
BEYOND_THE_METHOD: dict[lexicon.Sort, str] = {
    "colour": "“{}” is a colour, and the method erases things. It may do nothing, or hide whatever has that colour.",
    "style": "“{}” is a style, and the method erases things. The model may still recognise it.",
    "action": "“{}” is an action, and the method erases things. It may do nothing, or hide whoever is doing it.",
}
MOST_KINDS_NAMED, MOST_SKIPPED_NAMED = 5, 10


@dataclass(frozen=True)
class Anchor:
    picture: Picture
    similarity: float


@dataclass(frozen=True)
class Selection:
    """Every picture that an erasure may read, and those that it may not."""

    concepts: Concepts
    index: Index
    settings: Settings  # those that it was made with
    anchors: dict[str, list[Anchor]]
    retained: list[Picture]  # further neighbours, nearest first
    spare: list[Picture]  # the nearest that are never read, to check the erasure on
    left_out: dict[str, list[Picture]]
    far: list[str]  # concepts that have nothing near them in the pool
    drawn: bool  # whether the pictures are largely drawings
    unticked: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()  # concepts that seem to be no word at all

    def without(self, digests: Collection[str]) -> "Selection":
        """The same selection with some pictures unticked. They take no part at all."""
        anchors = {c: [a for a in found if a.picture.digest not in digests] for c, found in self.anchors.items()}
        if bare := [concept for concept, found in anchors.items() if not found]:
            raise SpaceError(f"Leave at least one anchor ticked for “{bare[0]}”.")
        return replace(
            self,
            anchors=anchors,
            unticked=tuple(sorted(digests)),
            retained=[picture for picture in self.retained if picture.digest not in digests],
        )

    @property
    def pictures(self) -> list[Picture]:
        """All that the erasure reads."""
        anchors = [anchor.picture for found in self.anchors.values() for anchor in found]
        return list(dict.fromkeys([*anchors, *self.retained]))

    @property
    def understood(self) -> dict[str, str]:
        """The concepts that were typed with a slip or in another language, each with the English name meant."""
        return self.concepts.meanings

    def meaning(self, concept: str) -> str:
        """The English name to erase for a concept, and to look up its relatives by."""
        return self.concepts.meaning(concept)

    @property
    def unserved(self) -> Domain | None:
        """The domain of a concept, such as Artists, if it needs a special pool and this is not one."""
        labels = {picture.label for picture in self.index.pictures}
        for concept in self.concepts.erase:
            domain = domain_of([self.meaning(concept)])
            remote = self.drawn or concept in self.far
            if domain and domain.needs and remote and labels.isdisjoint([*domain.targets, *domain.keep]):
                return domain
        return None

    @property
    def warnings(self) -> list[str]:
        """The notes that deserve attention before the run."""
        return [*_warnings(self)]

    @property
    def notes(self) -> list[str]:
        """All there is to say, the warnings first."""
        return [*_warnings(self), *_remarks(self)]


def _warnings(selection: Selection) -> Iterator[str]:
    """What may make the erasure differ from the one that was wanted."""
    for typed, meant in selection.understood.items():
        yield f"Understood “{typed}” as “{meant}”."
    for concept in selection.unknown:
        yield f"“{concept}” was not recognised, so erasing it may do nothing. Check its spelling, or try English."
    for concept in selection.concepts.erase:
        if wording := BEYOND_THE_METHOD.get(lexicon.sort_of(selection.meaning(concept))):
            yield wording.format(concept)
        if concept not in selection.unknown and _is_proper_name(selection.meaning(concept)):
            yield f"“{concept}” looks like a brand or a name. Where a photo spells it out, the model can still read it."
        if lexicon.is_a_list(concept):
            yield f"“{concept}” is read as one concept. If it is several, put commas between them."
    if domain := selection.unserved:
        yield (
            f"“{selection.index.pool.name}” has no look-alikes for {domain.title}. Choose a pool of {domain.needs}, "
            f"such as {domain.dataset}: a folder or zip with one folder for each {domain.kind}."
        )


def _remarks(selection: Selection) -> Iterator[str]:
    """What else there is to know about the concepts and the pool."""
    for concept, kinds in selection.concepts.kinds.items():
        more = f" and {len(kinds) - MOST_KINDS_NAMED} more" if len(kinds) > MOST_KINDS_NAMED else ""
        yield f"Erased with “{concept}”: {', '.join(kinds[:MOST_KINDS_NAMED])}{more}."
    for concept, pictures in selection.left_out.items():
        yield f"Left out as showing “{concept}”: {len(pictures)}."
    yield "Only the look of a thing is erased. Its written name, as on a sign or a brand's logo, can still be read."
    for concept in selection.far:
        yield f"This pool has nothing near “{concept}”, so its look-alikes are less protected."
    yield from selection.index.pool.notes
    skipped = selection.index.skipped
    yield from (f"Skipped: {message}" for message in skipped[:MOST_SKIPPED_NAMED])
    if len(skipped) > MOST_SKIPPED_NAMED:
        yield f"Skipped {len(skipped) - MOST_SKIPPED_NAMED} more unreadable files."


def _is_proper_name(name: str) -> bool:
    return name[0].isupper() and not lexicon.knows(name) and not domain_of([name])
