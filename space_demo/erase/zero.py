"""LoRA's usual start, for the paper's method and the baselines: a random key, and a write of zero."""

import torch
from torch import Tensor

from space_demo.erase.nullspace import NullSpace
from space_demo.erase.recipe import RECIPE
from space_demo.erase.task import Task
from space_demo.vlm.edit import Edit, Lora


class ZeroLora:
    """Its key is P·θ. Adam moves θ as it likes, and the update still never leaves the null space."""

    def __init__(self, task: Task, path: str) -> None:
        self._path = path
        self._projected = path == task.vlm.tail.fc1  # the only layer whose Σ is known
        weight = task.vlm.tail.layers[path].weight
        outputs, inputs = weight.shape
        rank = min(RECIPE.rank * len(task.concepts.erase), outputs, inputs)
        dice = torch.Generator().manual_seed(task.settings.seed)
        self._free_key = (torch.randn(rank, inputs, generator=dice) / inputs**0.5).requires_grad_()
        self._write = torch.zeros(outputs, rank, requires_grad=True)
        self._gain = float(weight.norm(dim=1).mean())  # so that a rate means the same on every model

    def parameters(self, rate: float) -> list[tuple[Tensor, float]]:
        """Adam moves each coordinate by about its rate, so a rate of length/√size gives steps of that length."""
        key_rate = rate / self._free_key.shape[1] ** 0.5
        write_rate = rate * self._gain / len(self._write) ** 0.5
        return [(self._free_key, key_rate), (self._write, write_rate)]

    def edit(self, null_space: NullSpace) -> Edit:
        key = null_space.project(self._free_key) if self._projected else self._free_key
        return Edit({self._path: Lora(key, self._write)})
