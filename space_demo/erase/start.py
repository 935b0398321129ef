"""The closed-form start: for each concept, a key that detects it and a write that cancels it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from space_demo.erase.directions import Neighbour
from space_demo.erase.nullspace import Covariance, NullSpace

# A real photo shows a concept in more ways than the key picks up, so cancelling exactly (1.0) falls short.
OVERSHOOT = 1.95
QUIETING, RIDGE, NAME_WEIGHT = 0.01, 0.3, 0.5
WHOLE_PICTURE_COST, KEYED_COST, TOKEN_COST = 10.0, 30.0, 0.7


@dataclass(frozen=True)
class Start:
    signal: Tensor  # [concepts, features]: the change of features that adds one unit of each text anchor
    key: Tensor  # [concepts, features], before projection
    write: Tensor  # [width, concepts]
    cost: Tensor  # [width, width]: writing w harms the neighbours by about wᵀ · cost · w


def closed_form(
    weight: Tensor,
    text_anchors: Tensor,
    retained: Tensor,
    neighbours: Sequence[Neighbour],
    covariance: Covariance,
    null_space: NullSpace,
) -> Start:
    raw = text_anchors @ weight
    signal = natural_signal(raw, retained, null_space)
    key = raw
    if null_space.protected.numel():
        key = quiet_key(raw, retained, _read_by(neighbours, weight), covariance, null_space)
    key = key / (key * signal).sum(1, keepdim=True)
    cost = write_cost(key, neighbours, len(weight))
    cheapest = torch.linalg.solve(cost, text_anchors.T)
    # Each write cancels its own text anchor. The ridge keeps two names for one thing from blowing up.
    overlap = text_anchors @ cheapest
    write = -OVERSHOOT * cheapest @ torch.linalg.inv(0.98 * overlap + 0.02 * overlap.diag().diag())
    return Start(signal, key + raw - null_space.project(raw), write, cost)


def natural_signal(raw: Tensor, retained: Tensor, null_space: NullSpace) -> Tensor:
    """How the retained tokens change, inside the null space, as they lean one unit more towards the concept.

    A key that had to turn away from close look-alikes sees less of this, and is scaled up to match.
    """
    tokens = retained.flatten(0, 1)
    lean = tokens @ null_space.project(raw).T
    change = null_space.project((lean - lean.mean(0)).T @ tokens)
    return change / (change * raw).sum(1, keepdim=True)


def quiet_key(raw: Tensor, retained: Tensor, names: Tensor, covariance: Covariance, null_space: NullSpace) -> Tensor:
    """Inside the null space, turn the key away from retained tokens, whole pictures and the neighbours' `names`."""
    values, vectors = covariance.values, covariance.vectors
    key = null_space.project(raw - (raw @ vectors) * (values / (values + QUIETING * covariance.trace)) @ vectors.T)
    means = null_space.project(retained.mean(1))
    means = means / means.norm(dim=1).median()
    avoided = torch.cat([means, NAME_WEIGHT * normalize(null_space.project(names), dim=1)])
    gram = avoided @ avoided.T + RIDGE * torch.eye(len(avoided), device=raw.device)
    return key - torch.linalg.solve(gram, avoided @ key.T).T @ avoided


def _read_by(neighbours: Sequence[Neighbour], weight: Tensor) -> Tensor:
    shifts = [neighbour.gradient.sum(0) for neighbour in neighbours]
    return torch.stack(shifts).to(weight) @ weight if shifts else weight[:0]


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
