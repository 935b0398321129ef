"""What an edit does, in the terms of the two theorems."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from space_demo.erase.losses import unit_covariance
from space_demo.erase.projector import Covariance, NullSpace, perturbation
from space_demo.erase.task import Task
from space_demo.vlm.edit import Edit, Lora
from space_demo.vlm.tail import Tail

LADDER = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)  # numbers of protected directions to show
WHOLE_LADDER = (0, 1 / 768, 1 / 48, 1 / 12, 1 / 6, 1 / 3, 1 / 2, 2 / 3, 5 / 6, 23 / 24)  # as shares of all directions
SPECTRUM_PATCHES = 1500
ROUNDING = 1e-6  # an eigenvalue under this share of the largest is zero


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
    before: list[float]  # eigenvalues of C, over the patches or tokens that the edit changes
    after: list[float]


@dataclass(frozen=True)
class Projection:
    """What one null space does to a key. Each change is E‖ΔW·x‖² with ‖ΔW‖_F = 1, so that the bound is ε itself."""

    epsilon: float
    protected: int
    survives: float  # the share of ‖ΔW‖²_F that lies in the null space
    retained: float
    photo: float  # on one photo, which the theorem does not cover
    careless: float  # on the retained patches, if the key were that photo's mean patch


def iso_loss(eigenvalues: list[float]) -> float:
    """L_iso, from the spectrum of C."""
    return sum((value - 1 / len(eigenvalues)) ** 2 for value in eigenvalues)


def spectral_entropy(eigenvalues: list[float]) -> float:
    """In nats. A flat spectrum of D values has the most: ln D."""
    shares = torch.tensor(eigenvalues)
    return float(torch.special.entr(shares / shares.sum()).sum())


def measure(task: Task, edit_within: Callable[[NullSpace], Edit], unseen: Tensor | None) -> Spectra:
    """`edit_within` gives the edit for any null space. `unseen` are features of pictures that did not make Σ."""
    tail = task.vlm.tail
    values = task.covariance.values.tolist()
    unseen_inputs = None if unseen is None else task.inputs(unseen)

    def cut(space: NullSpace) -> Cut:
        lora = edit_within(space).layers[task.layer]
        return Cut(
            epsilon=space.epsilon,
            protected=space.protected.shape[1],
            bound=space.bound(lora),
            seen=perturbation(lora, task.retained),
            unseen=None if unseen_inputs is None else perturbation(lora, unseen_inputs),
        )

    chosen = cut(task.null_space)
    rank = sum(value > ROUNDING * values[0] for value in values)
    steps = [count for count in LADDER if count < rank - 1 and count != chosen.protected]
    # Just above each eigenvalue, so that rounding cannot put the eigenvalue on the wrong side.
    cuts = [chosen, *(cut(task.covariance.null_space(1.001 * values[count])) for count in steps)]

    edit = edit_within(task.null_space)
    patches = task.statistics.features
    features = patches[:: len(patches) // SPECTRUM_PATCHES + 1] if task.layer == tail.fc1 else task.tiles.sample
    return Spectra(
        dimensions=len(task.covariance.vectors),
        retained=values,
        chosen=chosen,
        cuts=sorted(cuts, key=lambda cut: -cut.epsilon),
        before=spectrum_of(tail, features, edit.scaled(0)),
        after=spectrum_of(tail, features, edit),
    )


def spectrum_of(tail: Tail, features: Tensor, edit: Edit) -> list[float]:
    """The eigenvalues of C over what the edit changes, largest first."""
    return torch.linalg.eigvalsh(unit_covariance(tail.outputs(features, edit).cpu())).flip(0).clamp_min(0).tolist()


def whole_ladder(task: Task) -> list[NullSpace]:
    """From no protection to nearly all, the task's own among them. A key feels little of the first few directions."""
    values, vectors = torch.linalg.eigh(task.retained.T @ task.retained / len(task.retained))
    covariance = Covariance(values.flip(0), vectors.flip(1), float(values.sum()))
    counts = {round(share * len(values)) for share in WHOLE_LADDER} - {task.null_space.protected.shape[1]}
    spaces = [covariance.null_space(float(covariance.values[count])) for count in counts]
    return sorted([task.null_space, *spaces], key=lambda space: space.protected.shape[1])


def project(lora: Lora, space: NullSpace, retained: Tensor, photo: Tensor) -> Projection:
    """`retained` and `photo` are inputs of the LoRA's layer. A gradient step on the photo has a key like `careless`."""
    projected = Lora(space.project(lora.key), lora.write)
    careless = Lora(space.project(photo.flatten(0, -2).mean(0, keepdim=True)), torch.ones(1, 1))
    return Projection(
        epsilon=space.epsilon,
        protected=space.protected.shape[1],
        survives=projected.squared_norm() / lora.squared_norm(),
        retained=perturbation(projected, retained) / projected.squared_norm(),
        photo=perturbation(projected, photo) / projected.squared_norm(),
        careless=perturbation(careless, retained) / careless.squared_norm(),
    )
