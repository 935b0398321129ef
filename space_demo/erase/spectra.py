"""What an edit does, in the terms of the two theorems."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from space_demo.erase.losses import unit_covariance
from space_demo.erase.nullspace import NullSpace, perturbation
from space_demo.erase.task import Task
from space_demo.vlm.edit import Edit

LADDER = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)  # numbers of protected directions to show
SPECTRUM_PATCHES = 1500


@dataclass(frozen=True)
class Cut:
    """The update as one choice of ε would project it."""

    epsilon: float
    protected: int
    bound: float
    seen: float  # E‖ΔW·x‖² on the pictures that made Σ
    unseen: float | None  # and on the anchors, which the theorem does not cover


@dataclass(frozen=True)
class Spectra:
    dimensions: int
    retained: list[float]  # Σ's leading eigenvalues
    chosen: Cut
    cuts: list[Cut]  # from large ε to small
    before: list[float]  # eigenvalues of C, over the patches that leave the tower
    after: list[float]


def spectral_entropy(eigenvalues: list[float]) -> float:
    """In nats. A flat spectrum of D values has the most: ln D."""
    shares = torch.tensor(eigenvalues)
    return float(torch.special.entr(shares / shares.sum()).sum())


def measure(task: Task, edit_within: Callable[[NullSpace], Edit], unseen: Tensor | None) -> Spectra:
    """`edit_within` gives the edit for any null space. `unseen` are features of pictures that did not make Σ."""
    tail = task.vlm.tail
    values = task.covariance.values.tolist()
    unseen_inputs = None if unseen is None else tail.mlp_inputs(unseen).cpu()

    def cut(space: NullSpace) -> Cut:
        lora = edit_within(space).layers[tail.fc1]
        return Cut(
            epsilon=space.epsilon,
            protected=space.protected.shape[1],
            bound=space.bound(lora),
            seen=perturbation(lora, task.retained),
            unseen=None if unseen_inputs is None else perturbation(lora, unseen_inputs),
        )

    chosen = cut(task.null_space)
    # Just above each eigenvalue, so that rounding cannot put the eigenvalue on the wrong side.
    steps = [count for count in LADDER if count < len(values) - 1 and count != chosen.protected]
    cuts = [chosen, *(cut(task.covariance.null_space(1.001 * values[count])) for count in steps)]

    features = task.statistics.features
    features = features[:: len(features) // SPECTRUM_PATCHES + 1]
    before, after = (tail.final_norm(tail.patches(features, edit)) for edit in (None, edit_within(task.null_space)))
    return Spectra(
        dimensions=len(task.covariance.vectors),
        retained=values,
        chosen=chosen,
        cuts=sorted(cuts, key=lambda cut: -cut.epsilon),
        before=_spectrum(before),
        after=_spectrum(after),
    )


def _spectrum(patches: Tensor) -> list[float]:
    return torch.linalg.eigvalsh(unit_covariance(patches.cpu())).flip(0).clamp_min(0).tolist()
