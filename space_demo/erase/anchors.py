"""TPAS: the nearest pictures that do not show the concept, and the pictures whose meaning must not change."""

import random
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from space_demo.concepts import Concepts
from space_demo.erase.settings import Settings
from space_demo.errors import SpaceError
from space_demo.names import mentions, same_name
from space_demo.pool.pictures import Picture
from space_demo.pool.retriever import Index, Retriever

# In the retriever's logits, which are calibrated across concepts as its raw similarities are not.
SURE, OVER_GENERIC, OVER_LABEL, FAR = -6.0, 1.0, 1.5, -10.5
GENERIC = ("something", "an object", "an animal", "a place", "food", "a person")
DRAWING = "a cartoon emoji icon"
PER_LABEL = 2


@dataclass(frozen=True)
class Anchor:
    picture: Picture
    similarity: float


@dataclass(frozen=True)
class Selection:
    """Every picture that an erasure may read, and those that it may not."""

    concepts: Concepts
    index: Index
    anchors: dict[str, list[Anchor]]
    retained: list[Picture]  # further neighbours, nearest first
    kept: dict[str, Picture]  # the picture nearest to each concept to keep
    spare: list[Picture]  # the nearest that are never read, to check the erasure on
    left_out: dict[str, list[Picture]]
    far: list[str]  # concepts that have nothing near them in the pool
    drawn: bool  # whether the pictures are largely drawings
    unticked: tuple[str, ...] = ()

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
            kept={name: picture for name, picture in self.kept.items() if picture.digest not in digests},
        )

    @property
    def pictures(self) -> list[Picture]:
        """All that the erasure reads."""
        anchors = [anchor.picture for found in self.anchors.values() for anchor in found]
        return list(dict.fromkeys([*anchors, *self.retained, *self.kept.values()]))

    @property
    def embeddings(self) -> Tensor:
        """The retriever's embeddings of `pictures`."""
        rows = {picture: row for row, picture in enumerate(self.index.pictures)}
        return self.index.embeddings[[rows[picture] for picture in self.pictures]]

    @property
    def notes(self) -> list[str]:
        notes = [f"Left out as showing “{c}”: {len(found)}." for c, found in self.left_out.items()]
        notes += [f"This pool has nothing near “{c}”, so its look-alikes are less protected." for c in self.far]
        skipped = self.index.skipped
        notes += [f"Skipped: {message}" for message in skipped[:10]]
        return notes + [f"Skipped {len(skipped) - 10} more unreadable files."] * (len(skipped) > 10)


def tpas(retriever: Retriever, index: Index, concepts: Concepts, settings: Settings) -> Selection:
    pictures = index.pictures
    similarity = index.embeddings @ retriever.embed_names(concepts.erase).T  # [pictures, concepts]
    shown = _shows(retriever, index, concepts, similarity)
    barred = {pictures[i].digest for i in shown.any(1).nonzero()[:, 0].tolist()}  # copies under other labels too
    allowed = torch.tensor([picture.digest not in barred for picture in pictures])
    if not allowed.any():
        raise SpaceError(f"Every picture in “{index.pool.name}” shows the concept. The pool needs other things.")

    def ranked(scores: Tensor) -> list[int]:
        order = scores.argsort(descending=True, stable=True)
        return order[allowed[order]].tolist()

    anchors = {}
    for j, concept in enumerate(concepts.erase):
        order = ranked(similarity[:, j])
        if settings.random_anchors:
            random.Random(f"{settings.seed} {concept}").shuffle(order)
        chosen = _varied(order, pictures, settings.anchors)
        anchors[concept] = [Anchor(pictures[i], float(similarity[i, j])) for i in chosen]
    nearest = ranked(similarity.max(1).values)
    retained = [pictures[i] for i in _varied(nearest, pictures, settings.retained)]
    kept = {
        name: pictures[ranked(index.embeddings @ embedding)[0]]
        for name, embedding in zip(concepts.keep, retriever.embed_names(concepts.keep), strict=True)
    }
    left_out = {c: [pictures[i] for i in shown[:, j].nonzero()[:, 0].tolist()] for j, c in enumerate(concepts.erase)}
    best = retriever.logits(similarity[allowed].max(0).values)
    far = [concept for concept, logit in zip(concepts.erase, best, strict=True) if logit < FAR]
    looks = index.embeddings[nearest[: settings.retained]] @ retriever.embed_names([*GENERIC, DRAWING]).T
    drawn = bool((looks.argmax(1) == len(GENERIC)).float().mean() > 1 / 3)
    selection = Selection(concepts, index, anchors, retained, kept, [], left_out, far, drawn)
    used = {picture.digest for picture in selection.pictures}
    unused = (i for i in nearest if pictures[i].digest not in used)
    return replace(selection, spare=[pictures[i] for i in _varied(unused, pictures, 12, per_label=1)])


def _shows(retriever: Retriever, index: Index, concepts: Concepts, similarity: Tensor) -> Tensor:
    """[pictures, concepts]: which pictures seem to show which concept. In doubt, an unlabelled picture does."""
    pictures, logits = index.pictures, retriever.logits(similarity)
    named = {
        folders: [_names(folders, index.pool.subject, concept, concepts.keep) for concept in concepts.erase]
        for folders in {picture.folders for picture in pictures}
    }
    by_label = torch.tensor([named[picture.folders] for picture in pictures])
    generic = retriever.logits(index.embeddings @ retriever.embed_names(GENERIC).T).max(1, keepdim=True).values
    by_look = (logits > SURE) | (logits > generic + OVER_GENERIC)

    # A label is believed unless the picture fits the concept clearly better, as under a synonym or a wrong label.
    doubted = [i for i in (by_look & ~by_label).any(1).nonzero()[:, 0].tolist() if pictures[i].label]
    own = (index.embeddings[doubted] * retriever.embed_names([str(pictures[i].label) for i in doubted])).sum(1)
    by_look[doubted] &= logits[doubted] > retriever.logits(own)[:, None] + OVER_LABEL
    return by_label | by_look


def _names(folders: Sequence[str], subject: str, concept: str, keep: Sequence[str]) -> bool:
    return any(mentions(folder, concept, keep) for folder in folders) if folders else same_name(subject, concept)


def _varied(order: Iterable[int], pictures: Sequence[Picture], count: int, per_label: int = PER_LABEL) -> list[int]:
    """The first `count`, with only a few of any one label unless the pool has too few labels."""
    chosen, spare, taken = list[int](), list[int](), Counter[str | None]()
    for i in order:
        if len(chosen) == count:
            break
        label = pictures[i].label
        taken[label] += 1
        (spare if label and taken[label] > per_label else chosen).append(i)
    return (chosen + spare)[:count]
