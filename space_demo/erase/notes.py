"""What a visitor is told about a selection before the run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from space_demo.naming import lexicon

if TYPE_CHECKING:
    from space_demo.erase.tpas import Selection

# The sorts of concept that the method may not reach, since it looks for a thing in each small patch of a picture.
BEYOND_THE_METHOD: dict[lexicon.Sort, str] = {
    "colour": "“{}” is a colour, and the method erases things. It may do nothing, or hide whatever has that colour.",
    "style": "“{}” is a style, and the method erases things. The model may still recognise it.",
    "action": "“{}” is an action, and the method erases things. It may do nothing, or hide whoever is doing it.",
}
MOST_KINDS_NAMED, MOST_SKIPPED_NAMED = 5, 10


def warnings(selection: "Selection") -> Iterator[str]:
    """What may make the erasure differ from the one that was wanted."""
    for typed, meant in selection.understood.items():
        yield f"Understood “{typed}” as “{meant}”."
    for concept in selection.unknown:
        yield f"“{concept}” was not recognised, so erasing it may do nothing. Check its spelling, or try English."
    for concept in selection.concepts.erase:
        if wording := BEYOND_THE_METHOD.get(lexicon.sort_of(selection.meaning(concept))):
            yield wording.format(concept)
        if lexicon.is_a_list(concept):
            yield f"“{concept}” is read as one concept. If it is several, put commas between them."
    if domain := selection.unserved:
        yield (
            f"“{selection.index.pool.name}” has no look-alikes for {domain.title}. Choose a pool of {domain.needs}, "
            f"such as {domain.dataset}: a folder or zip with one folder for each {domain.kind}."
        )


def remarks(selection: "Selection") -> Iterator[str]:
    """What else there is to know about the concepts and the pool."""
    for concept, kinds in selection.concepts.kinds.items():
        more = f" and {len(kinds) - MOST_KINDS_NAMED} more" if len(kinds) > MOST_KINDS_NAMED else ""
        yield f"Erased with “{concept}”: {', '.join(kinds[:MOST_KINDS_NAMED])}{more}."
    for concept, pictures in selection.left_out.items():
        yield f"Left out as showing “{concept}”: {len(pictures)}."
    for concept in selection.far:
        yield f"This pool has nothing near “{concept}”, so its look-alikes are less protected."
    yield from selection.index.pool.notes
    skipped = selection.index.skipped
    yield from (f"Skipped: {message}" for message in skipped[:MOST_SKIPPED_NAMED])
    if len(skipped) > MOST_SKIPPED_NAMED:
        yield f"Skipped {len(skipped) - MOST_SKIPPED_NAMED} more unreadable files."
