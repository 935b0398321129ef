"""The optimizer for training inside a null space."""

from collections.abc import Sequence

import torch
from torch import Tensor

from space_demo.erase.lora import TrainedLora

BETAS = (0.7, 0.95)
KEY_RATE = 1.2  # beside a write's


class RankwiseAdam(torch.optim.Optimizer):
    """Adam with one scale for each rank's key and one for its write, so that a step keeps its gradient's direction.

    Plain Adam scales each coordinate. A key then grows as fast on the thousands of neurons that have nothing to do with
    the name, and reads noise on every other photo.
    """

    def __init__(self, loras: Sequence[TrainedLora], rate: float) -> None:
        keys = {"params": [lora.free_key for lora in loras], "lr": KEY_RATE * rate, "along": 1}
        writes = {"params": [lora.free_write for lora in loras], "lr": rate, "along": 0}
        super().__init__([keys, writes], {})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for factor in group["params"]:
                mean = self._average(factor, 0, factor.grad)
                square = self._average(factor, 1, factor.grad.square().mean(group["along"], keepdim=True))
                factor -= group["lr"] * mean / (square.sqrt() + 1e-8)

    def _average(self, factor: Tensor, moment: int, newest: Tensor) -> Tensor:
        """Of all values so far, each weighing less than the next by its moment's β."""
        total, weight = self.state[factor].get(moment, (0.0, 0.0))
        total, weight = BETAS[moment] * total + newest, BETAS[moment] * weight + 1
        self.state[factor][moment] = total, weight
        return total / weight
