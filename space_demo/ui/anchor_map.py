"""The pool, laid out by similarity to a name, where each point is its own picture."""

from dataclasses import dataclass

import torch

from space_demo.erase.selection import Selection
from space_demo.erase.tpas import FAR
from space_demo.pictures import Picture
from space_demo.pool.retriever import Retriever

NEAREST, OTHERS = 30, 50
LOWEST, HIGHEST = -0.08, 0.16  # the similarities that every map spans, so that concepts can be compared
TICKS = (-0.05, 0, 0.05, 0.1, 0.15)


@dataclass(frozen=True)
class Spot:
    picture: Picture
    similarity: float
    role: str  # "anchor", "barred" or blank
    up: float  # in percent


def anchor_map(retriever: Retriever, selection: Selection, concept: str) -> list[Spot]:
    """Across is similarity to the name. Heights only keep the pictures, and above all the anchors, apart."""
    pictures, embeddings = selection.index.pictures, selection.index.embeddings
    name = retriever.embed_names([selection.meaning(concept)])[0]
    similarity = embeddings @ name
    roles = dict.fromkeys(selection.left_out[concept], "barred")
    roles |= {anchor.picture: "anchor" for anchor in selection.anchors[concept]}
    order = similarity.argsort(descending=True).tolist()
    anchors = [i for i in order if roles.get(pictures[i]) == "anchor"]
    others = sorted({*order[:NEAREST], *order[:: len(order) // OTHERS + 1]} - set(anchors))
    return [
        Spot(pictures[i], float(similarity[i]), roles.get(pictures[i], ""), up)
        for group in (others, anchors)
        for i, up in zip(group, torch.linspace(82, 10, len(group)).tolist(), strict=True)
    ]


def across(similarity: float) -> float:
    """Its place on the map, in percent."""
    share = (similarity - LOWEST) / (HIGHEST - LOWEST)
    return round(100 * min(max(share, 0.02), 0.98), 1)


def far_similarity(retriever: Retriever) -> float:
    """Below it, TPAS warns that the pool has nothing near the concept."""
    at_zero, at_one = retriever.logits(torch.tensor([0.0, 1.0])).tolist()
    return (FAR - at_zero) / (at_one - at_zero)
