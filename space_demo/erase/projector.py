"""The null-space projector of Theorem A.1."""

from dataclasses import dataclass

import torch
from torch import Tensor

from space_demo.vlm.edit import Lora

LEADING = 64  # eigenpairs kept: only the largest are ever protected


@dataclass(frozen=True)
class Covariance:
    """The leading eigenpairs of Σ = E[xxᵀ], the uncentred covariance of a layer's inputs on retained pictures."""

    values: Tensor  # largest first
    vectors: Tensor  # [inputs, pairs]
    trace: float

    @classmethod
    def of(cls, inputs: Tensor) -> "Covariance":
        """By subspace iteration, which never forms Σ. It starts from evenly spaced rows, so it needs no seed."""
        rows = inputs.flatten(0, -2).float()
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

    protected: Tensor  # U: [inputs, directions]
    epsilon: float

    @classmethod
    def everything(cls, inputs: int) -> "NullSpace":
        """No projector at all."""
        return cls(torch.empty(inputs, 0), torch.inf)

    def project(self, rows: Tensor) -> Tensor:
        return rows - rows @ self.protected @ self.protected.T

    def bound(self, lora: Lora) -> float:
        """Theorem A.1: E‖ΔW·x‖² ≤ ε‖ΔW‖²_F on the retained pictures."""
        return self.epsilon * lora.squared_norm()


def perturbation(lora: Lora, inputs: Tensor) -> float:
    """E‖ΔW·x‖², measured."""
    read = inputs.flatten(0, -2) @ lora.key.T
    return float((read @ (lora.write.T @ lora.write) * read).sum(-1).mean())
