"""The null-space projector of Theorem A.1."""

from dataclasses import dataclass

import torch
from torch import Tensor

from space_demo.vlm.model import Edit

LEADING = 64  # eigenpairs kept. A wide layer has too many to hold, and only the largest are ever protected.


@dataclass(frozen=True)
class Covariance:
    """The leading eigenpairs of Σ = E[xxᵀ], the uncentred covariance of a layer's inputs on retained pictures."""

    values: Tensor  # largest first
    vectors: Tensor  # [features, pairs]
    trace: float

    @classmethod
    def of(cls, features: Tensor) -> "Covariance":
        """By subspace iteration, which never forms Σ. It starts from evenly spaced tokens, so it needs no seed."""
        rows = features.flatten(0, -2).float()
        rows = rows / len(rows) ** 0.5
        width = min(LEADING + 32, *rows.shape)
        basis = rows[torch.linspace(0, len(rows) - 1, width).long()].T
        for _ in range(2):
            basis = torch.linalg.qr(rows.T @ (rows @ basis)).Q
        _, singular, turn = torch.linalg.svd(rows @ basis, full_matrices=False)
        return cls(singular[:LEADING] ** 2, (basis @ turn.T)[:, :LEADING], float(rows.norm() ** 2))

    def null_space(self, epsilon: float) -> "NullSpace":
        """ε is raised to the smallest eigenvalue that is known, since the bound could not be promised below it."""
        epsilon = max(epsilon, float(self.values[-1]))
        return NullSpace(self.vectors[:, self.values > epsilon], epsilon)


@dataclass(frozen=True)
class NullSpace:
    """P = I − UUᵀ, where U holds the eigenvectors with λ > ε."""

    protected: Tensor  # U: [features, directions]
    epsilon: float

    def project(self, rows: Tensor) -> Tensor:
        return rows - rows @ self.protected @ self.protected.T

    def bound(self, edit: Edit) -> float:
        """Theorem A.1: E‖Δy‖² ≤ ε‖ΔW‖²_F on the retained pictures."""
        return self.epsilon * edit.squared_norm()


def perturbation(edit: Edit, features: Tensor) -> float:
    """E‖Δy‖², measured."""
    fired, write = features.flatten(0, -2) @ edit.key.T.to(features), edit.write.to(features)
    return float((fired @ (write.T @ write) * fired).sum(-1).mean())
