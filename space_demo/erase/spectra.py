"""What an edit does, in the terms of the two theorems."""

from dataclasses import dataclass

import torch
from torch import Tensor

from space_demo.erase.losses import unit_rows
from space_demo.erase.material import Material
from space_demo.erase.nullspace import perturbation
from space_demo.vlm.model import VLM, Edit


@dataclass(frozen=True)
class Cut:
    """The update as one choice of ε would project it."""

    epsilon: float
    protected: int
    bound: float
    seen: float  # E‖Δy‖² on the pictures that made Σ
    unseen: float | None  # and on others, which the theorem does not cover


@dataclass(frozen=True)
class Spectra:
    dimensions: int
    retained: list[float]  # Σ's leading eigenvalues
    chosen: Cut
    cuts: list[Cut]  # from large ε to small
    before: list[float]  # eigenvalues of the visual tokens' C
    after: list[float]


def spectral_entropy(eigenvalues: list[float]) -> float:
    """In nats. A flat spectrum of D values has the most: ln D."""
    shares = torch.tensor(eigenvalues)
    return float(torch.special.entr(shares / shares.sum()).sum())


def measure(vlm: VLM, material: Material, edit: Edit, unprojected: Edit) -> Spectra:
    covariance, values = material.covariance, material.covariance.values.tolist()

    def cut(epsilon: float, update: Edit | None = None) -> Cut:
        space = covariance.null_space(epsilon)
        update = update or Edit(
            space.project(unprojected.key.to(space.protected)), unprojected.write.to(space.protected)
        )
        unseen = perturbation(update, material.unseen) if len(material.unseen) else None
        seen = perturbation(update, material.retained)
        return Cut(space.epsilon, space.protected.shape[1], space.bound(update), seen, unseen)

    chosen = cut(material.null_space.epsilon, edit)
    # Just above each eigenvalue, so that rounding cannot put the eigenvalue on the wrong side.
    ladder = [cut(1.001 * values[i]) for i in (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48) if i < len(values)]
    cuts = sorted([chosen, *(c for c in ladder if c.protected != chosen.protected)], key=lambda c: -c.epsilon)
    tokens = vlm.tokens(material.retained).to(vlm.math_device)
    before, after = _spectrum(tokens), _spectrum(tokens + edit(material.retained))
    return Spectra(len(covariance.vectors), values, chosen, cuts, before, after)


def _spectrum(tokens: Tensor) -> list[float]:
    rows = unit_rows(tokens)
    return torch.linalg.eigvalsh(rows.T @ rows / len(rows)).flip(0).clamp_min(0).tolist()
