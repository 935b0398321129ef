"""TPAS: the nearest pictures that do not show the concept, and the pictures whose meaning must not change."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from space_demo.erase.selection import Anchor, Selection
from space_demo.erase.settings import Settings
from space_demo.errors import SpaceError
from space_demo.naming.concepts import Concepts
from space_demo.naming.understanding import understand
from space_demo.pictures import Picture
from space_demo.pool.retriever import Index, Retriever
from space_demo.pool.starter import also_shown

# In the retriever's logits, which are calibrated across concepts as its raw similarities are not.
SURE, OVER_GENERIC, OVER_LABEL, FAR = -6.0, 1.0, 1.5, -10.5
GENERIC = ("something", "an object", "an animal", "a place", "food", "a person")
DRAWING = "a cartoon emoji icon"
PER_LABEL = 2
SAMPLED_FOR_DRAWINGS = 48


def tpas(retriever: Retriever, index: Index, concepts: Concepts, settings: Settings) -> Selection:
    pictures = index.pictures
    concepts, unknown = understand(retriever, concepts)
    meant = [concepts.meaning(concept) for concept in concepts.erase]
    similarity = index.embeddings @ retriever.embed_names(meant).T  # [pictures, concepts]
    shown = _shows(retriever, index, concepts)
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
        chosen = _varied(order, pictures, settings.anchors_each(len(concepts.erase)))
        anchors[concept] = [Anchor(pictures[i], float(similarity[i, j])) for i in chosen]
    nearest = ranked(similarity.max(1).values)
    retained = [pictures[i] for i in _varied(nearest, pictures, settings.retained)]
    left_out = {c: [pictures[i] for i in shown[:, j].nonzero()[:, 0].tolist()] for j, c in enumerate(concepts.erase)}
    best = retriever.logits(similarity[allowed].max(0).values)
    far = [concept for concept, logit in zip(concepts.erase, best, strict=True) if logit < FAR]
    looks = index.embeddings[nearest[:SAMPLED_FOR_DRAWINGS]] @ retriever.embed_names([*GENERIC, DRAWING]).T
    drawn = bool((looks.argmax(1) == len(GENERIC)).float().mean() > 1 / 3)
    selection = Selection(concepts, index, settings, anchors, retained, [], left_out, far, drawn, unknown=unknown)
    used = {picture.digest for picture in selection.pictures}
    unused = (i for i in nearest if pictures[i].digest not in used)
    return replace(selection, spare=[pictures[i] for i in _varied(unused, pictures, 12, per_label=1)])


def _shows(retriever: Retriever, index: Index, concepts: Concepts) -> Tensor:
    """[pictures, concepts]: which pictures seem to show which concept, or a kind of it."""
    labellings = [(*also_shown(picture), *picture.folders) for picture in index.pictures]
    named = {
        folders: [concepts.may_show(concept, *(folders or [index.pool.subject])) for concept in concepts.erase]
        for folders in set(labellings)
    }
    spared = {
        folders: [bool(concepts.keep and folders) and concepts.spares(c, folders[-1]) for c in concepts.erase]
        for folders in set(labellings)
    }
    by_label = torch.tensor([named[folders] for folders in labellings])
    kept_kind = torch.tensor([spared[folders] for folders in labellings])
    return (by_label | _looks_like(retriever, index, concepts, by_label)) & ~kept_kind


def _looks_like(retriever: Retriever, index: Index, concepts: Concepts, by_label: Tensor) -> Tensor:
    """[pictures, concepts]: the retriever's opinion. In doubt, an unlabelled picture shows the concept."""
    pictures = index.pictures

    def best_fit(names: Sequence[str]) -> Tensor:
        return retriever.logits(index.embeddings @ retriever.embed_names(names).T).amax(1)

    fits = [best_fit([concepts.meaning(c), *concepts.kinds.get(c, ())]) for c in concepts.erase]
    logits = torch.stack(fits, dim=1)
    by_look = (logits > SURE) | (logits > best_fit(GENERIC)[:, None] + OVER_GENERIC)
    for j, concept in enumerate(concepts.erase):
        if kept_kinds := [name for name in concepts.keep if concepts.spares(concept, name)]:
            by_look[:, j] &= logits[:, j] > best_fit(kept_kinds)

    # A label is believed unless the picture fits the concept clearly better, as under a synonym or a wrong label.
    doubted = [i for i in (by_look & ~by_label).any(1).nonzero()[:, 0].tolist() if pictures[i].label]
    own = (index.embeddings[doubted] * retriever.embed_names([str(pictures[i].label) for i in doubted])).sum(1)
    by_look[doubted] &= logits[doubted] > retriever.logits(own)[:, None] + OVER_LABEL
    return by_look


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
