"""Something to try an erasure on, and what to ask about it."""

from space_demo.erase.selection import Selection
from space_demo.hosting.choices import own_question
from space_demo.naming.concepts import GENERAL_QUESTION, Concepts
from space_demo.naming.typed import tidy
from space_demo.pictures import Picture
from space_demo.pool.packs import PACKS, pack_folder
from space_demo.pool.starter import example_photos

OFFERED = 4


def photos_of(concept: str, selection: Selection) -> list[Picture]:
    """Pictures of a concept that its erasure never reads: examples, a fetched pack's, and what the pool left out."""
    concepts = selection.concepts
    examples = [photo for photo in example_photos() if concepts.shows(concept, *photo.folders)]
    folders = [folder for pack in PACKS for folder in sorted(pack_folder(pack, "test").glob("*/"))]
    matching = [folder for folder in folders if concepts.shows(concept, tidy(folder.name))][:OFFERED]
    from_packs = [Picture.at(path, tidy(folder.name)) for folder in matching for path in sorted(folder.iterdir())[:2]]
    left_out = selection.left_out.get(concept, [])
    labelled_first = sorted(left_out, key=lambda picture: not concepts.shows(concept, *picture.folders))
    return [*examples, *from_packs, *labelled_first][:OFFERED]


def question_about(photo: Picture, concepts: Concepts) -> str:
    """The concepts' question takes one of them for granted: asked for its fruit, a photo of a cat gives "Apple"."""
    if concepts.concept_shown(*photo.folders):
        return concepts.question
    return own_question(concepts) or GENERAL_QUESTION
