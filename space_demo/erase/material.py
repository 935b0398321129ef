"""What every method starts from: the chosen pictures' features, the neighbours, and the null space."""

from dataclasses import dataclass

import torch
from torch import Tensor

from space_demo.erase.anchors import Selection
from space_demo.erase.directions import Neighbour, study_neighbours
from space_demo.erase.nullspace import Covariance, NullSpace
from space_demo.erase.settings import METHODS, Settings
from space_demo.pool.cache import features_of
from space_demo.pool.pictures import Picture
from space_demo.pool.retriever import Index
from space_demo.progress import Progress, Steps
from space_demo.vlm.model import VLM

UNSEEN, PREPARED = 4, 400
STUDIED = 24  # neighbours, beside the concepts to keep


@dataclass(frozen=True)
class Material:
    selection: Selection
    anchors: dict[str, Tensor]
    retained: Tensor  # the features that make Σ: those of every picture read, anchors included
    unseen: Tensor
    neighbours: list[Neighbour]
    covariance: Covariance
    null_space: NullSpace


def gather(vlm: VLM, selection: Selection, settings: Settings) -> Steps[Material]:
    pictures, cache, concepts = selection.pictures, selection.index.pool.cache, selection.concepts
    features = yield from features_of(vlm, [*pictures, *selection.spare[:UNSEEN]], cache)
    of = dict(zip(pictures, features, strict=False))
    named = [(name, picture, of[picture]) for name, picture in _to_study(selection)]
    neighbours = yield from study_neighbours(vlm, named, concepts.question, concepts.erase, cache)

    yield Progress("Finding the null space")
    retained, unseen = features.to(vlm.math_device, torch.float32).tensor_split([len(pictures)])
    covariance = Covariance.of(retained)
    projected = settings.projector and not METHODS[settings.method].needs_photos
    null_space = covariance.null_space(settings.epsilon * covariance.trace if projected else covariance.trace)
    anchors = {c: torch.stack([of[anchor.picture] for anchor in found]) for c, found in selection.anchors.items()}
    return Material(selection, anchors, retained, unseen, neighbours, covariance, null_space)


def prepare_pool(vlm: VLM, index: Index, question: str) -> Steps[None]:
    """Fill the caches ahead of time, for as many pictures as a class is likely to touch."""
    pictures, cache = index.pictures[:PREPARED], index.pool.cache
    for start in range(0, len(pictures), 100):  # features and studies are large, so only some are held at a time
        part = pictures[start : start + 100]
        named = [(p.label, p, row) for p, row in zip(part, (yield from features_of(vlm, part, cache)), strict=True)]
        yield from study_neighbours(vlm, named, question, (), cache)


def _to_study(selection: Selection) -> list[tuple[str | None, Picture]]:
    """The nearest pictures, one of each label before any second one, and then the concepts to keep."""
    pictures = selection.retained or selection.pictures
    firsts = {picture.label or picture: picture for picture in reversed(pictures)}.values()
    nearest = [(p.label, p) for p in sorted(pictures, key=lambda picture: picture not in firsts)[:STUDIED]]
    studied = {name for name, _ in nearest}
    return nearest + [(name, picture) for name, picture in selection.kept.items() if name not in studied]
