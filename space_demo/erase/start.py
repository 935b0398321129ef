"""The closed-form start: for each concept, a key that detects it and a write that cancels it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from space_demo.erase.directions import Neighbour
from space_demo.erase.looks import away_from
from space_demo.erase.material import Material
from space_demo.erase.nullspace import NullSpace

# A real photo shows a concept in more ways than the key picks up, so cancelling exactly (1.0) falls short.
OVERSHOOT = 1.9
ANCHOR_SHARE = 0.4  # of a key that also has the concept's looks
LENGTH_WITH_LOOKS, LENGTH_WITHOUT = 0.42, 1.35  # a key that knows the looks fires much more on a real photo
PICTURE_RIDGE = 2.0
WHOLE_PICTURE_COST, KEYED_COST, TOKEN_COST = 10.0, 30.0, 0.7


@dataclass(frozen=True)
class Start:
    key: Tensor  # [concepts, features], before projection. Projected, it reads in units of the text anchor.
    write: Tensor  # [width, concepts]
    cost: Tensor  # [width, width]: writing w harms the neighbours by about wᵀ · cost · w


def closed_form(weight: Tensor, text_anchors: Tensor, looks: Tensor | None, material: Material) -> Start:
    raw, null_space = text_anchors @ weight, material.null_space
    length = raw.norm(dim=1, keepdim=True) * (LENGTH_WITHOUT if looks is None else LENGTH_WITH_LOOKS)
    if looks is not None:
        raw = looks + ANCHOR_SHARE * normalize(raw, dim=1)
    key = quiet_key(raw, material.retained, null_space) if null_space.protected.numel() else raw
    scale = length / key.norm(dim=1, keepdim=True)
    cost = write_cost(key, material.neighbours, len(weight))
    cheapest = torch.linalg.solve(cost, text_anchors.T)
    # Each write cancels its own text anchor. The ridge keeps two names for one thing from blowing up.
    overlap = text_anchors @ cheapest
    write = -OVERSHOOT * cheapest @ torch.linalg.inv(0.98 * overlap + 0.02 * overlap.diag().diag())
    return Start(scale * (key + raw - null_space.project(raw)), write, cost)


def quiet_key(raw: Tensor, retained: Tensor, null_space: NullSpace) -> Tensor:
    """Inside the null space, turn the key away from each retained picture as a whole."""
    means = null_space.project(retained.mean(1))
    return away_from(null_space.project(raw), means / means.norm(dim=1).median(), PICTURE_RIDGE)


def write_cost(key: Tensor, neighbours: Sequence[Neighbour], width: int) -> Tensor:
    """How much a write would move the neighbours' answers: on all tokens, where the key fires, and token by token."""
    cost = torch.eye(width, device=key.device)
    if not neighbours:
        return cost
    gradients = torch.stack([neighbour.gradient for neighbour in neighbours]).to(key)
    gradients = gradients / gradients.sum(1).norm(dim=-1)[:, None, None]
    fired = torch.stack([neighbour.features for neighbour in neighbours]).to(key) @ key.T
    keyed = torch.einsum("ntw,ntc->cnw", gradients, fired)
    keyed = (keyed / keyed.norm(dim=-1).mean(1)[:, None, None]).flatten(0, 1) / len(key) ** 0.5
    whole, tokens = gradients.sum(1), gradients.flatten(0, 1)
    fisher = tokens.T @ tokens
    cost += WHOLE_PICTURE_COST * whole.T @ whole + KEYED_COST * keyed.T @ keyed
    return cost + TOKEN_COST * fisher / fisher.diag().mean()
