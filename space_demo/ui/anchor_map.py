"""The pool in two dimensions, where each point is its own picture."""

from dataclasses import dataclass

import torch
from torch import Tensor

from space_demo.erase.anchors import Selection
from space_demo.pool.pictures import Picture
from space_demo.pool.retriever import Retriever

NEAREST, OTHERS = 30, 50


@dataclass(frozen=True)
class Spot:
    picture: Picture
    similarity: float
    role: str  # "anchor", "barred" or blank
    across: float  # in percent
    up: float


def anchor_map(retriever: Retriever, selection: Selection, concept: str) -> list[Spot]:
    """Across is similarity to the name. Up is the main way in which the pictures differ otherwise."""
    pictures, embeddings = selection.index.pictures, selection.index.embeddings
    name = retriever.embed_names([selection.meaning(concept)])[0]
    similarity = embeddings @ name
    roles = dict.fromkeys(selection.left_out[concept], "barred")
    roles |= {anchor.picture: "anchor" for anchor in selection.anchors[concept]}
    order = similarity.argsort(descending=True).tolist()
    anchors = [i for i in order if roles.get(pictures[i]) == "anchor"]
    drawn = sorted({*anchors, *order[:NEAREST], *order[:: len(order) // OTHERS + 1]})
    rest = embeddings[drawn] - similarity[drawn, None] * name
    main_difference = torch.linalg.svd(rest - rest.mean(0), full_matrices=False).U[:, 0]
    across = _spread(similarity[drawn], 4, 80)
    up = _spread(main_difference.argsort().argsort(), 8, 92)
    return [
        Spot(pictures[i], float(similarity[i]), roles.get(pictures[i], ""), x, y)
        for i, x, y in zip(drawn, across, up, strict=True)
    ]


def _spread(values: Tensor, low: float, high: float) -> list[float]:
    return (low + (high - low) * (values - values.min()) / (values.max() - values.min() + 1e-9)).tolist()
