"""Work that can be done before anybody is waiting."""

from space_demo.erase.background import background_of
from space_demo.pool.cache import features_of
from space_demo.pool.retriever import Index, Retriever
from space_demo.progress import Steps
from space_demo.vlm.model import VLM

PREPARED = 400  # as many pictures as a class is likely to touch
AT_ONCE = 50  # features are large


def prepare_pool(vlm: VLM, retriever: Retriever, index: Index) -> Steps[None]:
    """Leave nothing for the vision tower to do when a concept is erased with this pool."""
    yield from background_of(vlm, retriever)
    pictures = index.pictures[:PREPARED]
    for start in range(0, len(pictures), AT_ONCE):
        yield from features_of(vlm, pictures[start : start + AT_ONCE], index.pool.cache)
