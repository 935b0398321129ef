"""The null-space projector of Theorem A.1."""

from dataclasses import dataclass

import torch
from torch import Tensor

from space_demo.vlm.edit import Lora

ROUNDING = 1e-7  # an eigenvalue under this share of the largest is zero


@dataclass(frozen=True)
class Covariance:
    """Σ = E[xxᵀ], the uncentred covariance of a layer's inputs on retained pictures, by its eigenpairs above zero."""

    values: Tensor  # largest first
    vectors: Tensor  # [inputs, pairs]

    @classmethod
    def of(cls, inputs: Tensor) -> "Covariance":
        """From the Gram matrix of the rows, so that a wide layer never needs an inputs × inputs one."""
        rows = inputs.flatten(0, -2).float()
        rows = rows / len(rows) ** 0.5
        values, mixes = torch.linalg.eigh(rows @ rows.T)
        real = (values > ROUNDING * values[-1]).nonzero()[:, 0].flip(0)[: rows.shape[1]]
        return cls(values[real].cpu(), (rows.T @ mixes[:, real] / values[real].sqrt()).cpu())

    @property
    def energy(self) -> float:
        """Σ's trace."""
        return float(self.values.sum())

    def null_space(self, epsilon: float) -> "NullSpace":
        """ε is raised as far as it takes to leave half of the directions free, or nothing could be learnt."""
        beyond_half = self.values[len(self.vectors) // 2 :]
        epsilon = max([epsilon, *(1.001 * beyond_half[:1]).tolist()])
        return NullSpace(self.vectors[:, self.values > epsilon], epsilon)


@dataclass(frozen=True)
class NullSpace:
    """P = I − UUᵀ, where U holds the eigenvectors with λ > ε."""

    protected: Tensor  # U: [inputs, directions]
    epsilon: float

    def project(self, rows: Tensor) -> Tensor:
        return rows - rows @ self.protected @ self.protected.T

    def bound(self, lora: Lora) -> float:
        """Theorem A.1: E‖ΔW·x‖² ≤ ε‖ΔW‖²_F on the retained pictures."""
        return self.epsilon * lora.squared_norm()


def perturbation(lora: Lora, inputs: Tensor) -> float:
    """E‖ΔW·x‖², measured."""
    read = inputs.flatten(0, -2).float() @ lora.key.T
    return float((read @ (lora.write.T @ lora.write) * read).sum(-1).mean())
