"""Work that can be done before anybody is waiting."""

from itertools import batched

from space_demo.erase.calibration.making import calibration_of
from space_demo.pool.cache import features_of
from space_demo.pool.retriever import Index, Retriever
from space_demo.progress import Steps
from space_demo.vlm.model import VLM

PREPARED = 400  # as many pictures as a class is likely to touch
AT_ONCE = 50  # features are large


def prepare_model(vlm: VLM, retriever: Retriever) -> Steps[None]:
    """Calibrate the model, unless that is shipped or done. The result serves every device and precision."""
    yield from calibration_of(vlm, retriever)


def prepare_pool(vlm: VLM, retriever: Retriever, index: Index) -> Steps[None]:
    """Leave nothing for the vision tower to do when a concept is erased with this pool."""
    yield from prepare_model(vlm, retriever)
    for pictures in batched(index.pictures[:PREPARED], AT_ONCE):
        yield from features_of(vlm, pictures, index.pool.cache)
