"""LoRA's usual start, for the baselines: a random key, and a write of zero, on the connector's last layer."""

import torch
from torch import Tensor
from torch.optim import Optimizer

from space_demo.erase.projector import NullSpace
from space_demo.erase.recipe import RECIPE
from space_demo.erase.task import Task
from space_demo.erase.training import adam
from space_demo.vlm.edit import Edit, Lora


class ZeroLora:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._path = task.vlm.tail.projection
        weight = task.vlm.tail.layers[self._path].weight
        outputs, inputs = weight.shape
        rank = min(RECIPE.rank * len(task.concepts.erase), outputs, inputs)
        dice = torch.Generator().manual_seed(task.settings.seed)
        self._key = (torch.randn(rank, inputs, generator=dice) / inputs**0.5).requires_grad_()
        self._write = torch.zeros(outputs, rank, requires_grad=True)
        self._gain = float(weight.norm(dim=1).mean())  # so that a rate means the same on every model

    def optimizer(self, rate: float) -> Optimizer:
        """Adam moves each coordinate by about its rate, so a rate of length/√size gives steps of that length."""
        key_rate = rate / self._key.shape[1] ** 0.5
        write_rate = rate * self._gain / len(self._write) ** 0.5
        return adam([(self._key, key_rate), (self._write, write_rate)])

    def edit(self, null_space: NullSpace) -> Edit:
        return Edit({self._path: Lora(null_space.project(self._key), self._write)})

    def tokens(self, features: Tensor) -> Tensor:
        """One picture's, under the edit as it now is."""
        return self._task.vlm.tokens(features[None], self.edit(self._task.null_space))
