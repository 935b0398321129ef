"""The LoRA that training moves: a random key and a write of zero, with every key inside its layer's null space."""

from dataclasses import dataclass

import torch
from torch import Tensor

from space_demo.erase.projector import NullSpace
from space_demo.vlm.edit import Lora

FIRST_KEY = 0.2  # for plain Adam, whose steps soon outgrow it
FIRST_KEY_IN_NULL_SPACE = 0.03  # what is left of a random key reads noise
TUNED_NEURONS = 2560  # Adam moves each of a key's entries alike, so a wider layer would learn faster
WRITE_SCALE = 0.0185  # a step of the write, beside one of the key


@dataclass(frozen=True)
class TrainedLora:
    """One layer's. A free θ is trained, and the key is θ·P, so that neither its start nor any step can leave P."""

    free_key: Tensor
    free_write: Tensor
    null_space: NullSpace | None
    key_unit: float  # the two units make a learning rate mean the same in every layer of every model
    write_unit: float

    @classmethod
    def start(
        cls, inputs: Tensor, width: int, length: float, rank: int, null_space: NullSpace | None, dice: torch.Generator
    ) -> "TrainedLora":
        """`inputs` are some that the layer reads, and `length` is that of a typical final state."""
        neurons = inputs.shape[-1]
        rank = min(rank, neurons, width)
        size = FIRST_KEY_IN_NULL_SPACE if null_space else FIRST_KEY
        return cls(
            free_key=(size * torch.randn(rank, neurons, generator=dice)).requires_grad_(),
            free_write=torch.zeros(width, rank, requires_grad=True),
            null_space=null_space,
            key_unit=(TUNED_NEURONS / neurons) ** 0.5 / float(inputs.float().norm(dim=-1).median()),
            write_unit=WRITE_SCALE * length / width**0.5,
        )

    def lora(self, null_space: NullSpace | None = None) -> Lora:
        """Inside its own null space, or inside another."""
        space = null_space or self.null_space
        key = space.project(self.free_key) if space else self.free_key
        return Lora(self.key_unit * key, self.write_unit * self.free_write)
