"""Something to try an erasure on."""

from space_demo.erase.tpas import Selection
from space_demo.naming.matching import mentions
from space_demo.naming.typed import tidy
from space_demo.pictures import Picture
from space_demo.pool.packs import PACKS, pack_folder
from space_demo.pool.starter import example_photos

OFFERED = 4


def photos_of(concept: str, selection: Selection) -> list[Picture]:
    """Pictures of a concept that its erasure never reads: examples, a fetched pack's, and what the pool left out."""
    concepts = selection.concepts

    def shows(label: str | None) -> bool:
        return bool(label and (mentions(label, concepts.meaning(concept)) or concepts.takes(concept, label)))

    examples = [photo for photo in example_photos() if shows(photo.label)]
    folders = [folder for pack in PACKS for folder in sorted(pack_folder(pack, "test").glob("*/"))]
    matching = [folder for folder in folders if shows(tidy(folder.name))][:OFFERED]
    from_packs = [Picture.at(path, tidy(folder.name)) for folder in matching for path in sorted(folder.iterdir())[:2]]
    left_out = selection.left_out.get(concept, [])
    labelled_first = sorted(left_out, key=lambda picture: not shows(picture.label))
    return [*examples, *from_packs, *labelled_first][:OFFERED]
