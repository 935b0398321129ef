"""What a trained LoRA does to its layer, in the terms of the two theorems."""

from dataclasses import dataclass

import torch
from torch import Tensor

from space_demo.erase.lora import TrainedLora
from space_demo.erase.losses.l_iso import spectrum
from space_demo.erase.projector import Covariance, NullSpace, perturbation

LADDER = (0, 2, 8, 16, 32, 64, 128, 256, 512)  # numbers of protected directions to show


@dataclass(frozen=True)
class Cut:
    """The edit as one choice of ε would project it."""

    epsilon: float
    protected: int
    bound: float
    seen: float  # E‖ΔW·x‖² on the pictures that made Σ
    unseen: float | None  # and on the anchors, which the theorem does not cover

    def at_unit_size(self, change: float) -> float:
        """What a change would be if ‖ΔW‖_F were 1. Then the bound is ε itself, and an edit's scale hides nothing."""
        return change * self.epsilon / self.bound if self.bound else 0.0


@dataclass(frozen=True)
class Spectra:
    dimensions: int
    retained: list[float]  # Σ's leading eigenvalues
    chosen: Cut
    cuts: list[Cut]  # from large ε to small
    before: list[float]  # eigenvalues of C, over the layer's outputs on the anchors' replies
    after: list[float]


def iso_loss(eigenvalues: list[float]) -> float:
    """L_iso, from the spectrum of C."""
    return sum((value - 1 / len(eigenvalues)) ** 2 for value in eigenvalues)


def spectral_entropy(eigenvalues: list[float]) -> float:
    """In nats. A flat spectrum of D values has the most: ln D."""
    shares = torch.tensor(eigenvalues)
    return float(torch.special.entr(shares / shares.sum()).sum())


@torch.no_grad()
def measure(
    trained: TrainedLora, strength: float, covariance: Covariance, retained: Tensor, anchors: Tensor, outputs: Tensor
) -> Spectra:
    """`retained` are the layer's inputs that made Σ, and `anchors` its inputs on the samples that did not.

    `outputs` are what the original layer makes of `anchors`.
    """

    def cut(space: NullSpace) -> Cut:
        lora = trained.lora(space).scaled(strength)
        seen, unseen = (perturbation(lora, inputs) for inputs in (retained, anchors))
        return Cut(space.epsilon, space.protected.shape[1], space.bound(lora), seen, unseen)

    assert trained.null_space
    chosen = cut(trained.null_space)
    values = covariance.values.tolist()
    most = min(len(values) - 1, len(covariance.vectors) // 2)
    counts = [count for count in LADDER if count < most and count != chosen.protected]
    # Just above each eigenvalue, so that rounding cannot put the eigenvalue on the wrong side.
    cuts = [chosen, *(cut(covariance.null_space(1.001 * values[count])) for count in counts)]
    return Spectra(
        dimensions=len(covariance.vectors),
        retained=values,
        chosen=chosen,
        cuts=sorted(cuts, key=lambda cut: -cut.epsilon),
        before=spectrum(outputs),
        after=spectrum(outputs + strength * trained.lora()(anchors.float())),
    )
