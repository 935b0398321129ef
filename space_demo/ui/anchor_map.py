"""The pool in two dimensions, where each point is its own picture."""

from html import escape

import torch
from torch import Tensor

from space_demo.erase.anchors import Selection
from space_demo.pool.retriever import Retriever
from space_demo.ui.markup import data_uri, notice

NEAREST, OTHERS = 30, 50


def anchor_map(retriever: Retriever, selection: Selection, concept: str) -> str:
    """Across is similarity to the name. Up is the main way in which the pictures differ otherwise."""
    pictures, embeddings = selection.index.pictures, selection.index.embeddings
    name = retriever.embed_names([concept])[0]
    similarity = embeddings @ name
    roles = dict.fromkeys(selection.left_out[concept], "barred")
    roles |= {anchor.picture: "anchor" for anchor in selection.anchors[concept]}
    order = similarity.argsort(descending=True).tolist()
    anchors = [i for i in order if roles.get(pictures[i]) == "anchor"]
    drawn = sorted({*anchors, *order[:NEAREST], *order[:: len(order) // OTHERS + 1]})
    rest = embeddings[drawn] - similarity[drawn, None] * name
    across, up = (
        _spread(similarity[drawn], 4, 80),
        _spread(torch.linalg.svd(rest - rest.mean(0), False).U[:, 0].argsort().argsort(), 8, 92),
    )
    spots = []
    for i, x, y in zip(drawn, across, up, strict=True):
        caption = escape(f"{pictures[i].label or pictures[i].path.name} · {similarity[i]:.3f}")
        role = roles.get(pictures[i], "")
        spots.append(
            f'<div class="spot {role}" tabindex="{0 if role else -1}" style="left:{x:.1f}%;bottom:{y:.1f}%">'
            f'<img alt="{caption}" src="{data_uri(pictures[i], 112)}"><span>{caption}</span></div>'
        )
    labels = f'<div class="name">★ “{escape(concept)}”</div><div class="up quiet">Main other difference, by rank</div>'
    legend = (
        f"Right: more like the name. Solid frame: anchor. Dashed: left out. {len(drawn)} of {len(pictures):,} shown."
    )
    return f'<div class="map">{"".join(spots)}{labels}</div>' + notice(
        legend, "Point at a picture to enlarge it.", kind="quiet"
    )


def _spread(values: Tensor, low: float, high: float) -> list[float]:
    return (low + (high - low) * (values - values.min()) / (values.max() - values.min() + 1e-9)).tolist()
