"""One training loop for every method that trains."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from space_demo.erase.losses import Losses, total
from space_demo.erase.nullspace import NullSpace
from space_demo.erase.settings import Settings
from space_demo.errors import SpaceError
from space_demo.progress import Stage, Steps
from space_demo.vlm.edit import Edit

Objective = Callable[[int], Iterable[Losses]]  # a step's losses, in parts that each fit in memory
History = list[dict[str, float]]
DIVERGED = "Training diverged, so nothing was kept. Try a smaller learning rate or the default settings."
LOSS_SCALE = 128  # keeps small gradients from vanishing in float16. Adam's steps do not depend on it.


class Start(Protocol):
    """An edit that is a function of some parameters."""

    def parameters(self, rate: float) -> list[tuple[Tensor, float]]:
        """Each tensor to train, with its own learning rate."""

    def edit(self, null_space: NullSpace) -> Edit: ...


def train(
    parameters: Sequence[tuple[Tensor, float]], objective: Objective, steps: int, settings: Settings
) -> Steps[History]:
    """Return each step's losses, as they were before its update."""
    optimizer = torch.optim.Adam([{"params": [tensor], "lr": rate} for tensor, rate in parameters], betas=(0.5, 0.99))
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.2, steps)
    stage = Stage("Training", steps)
    history: History = []
    for step in range(steps):
        sums = defaultdict[str, float](float)
        yield stage.at(step, history)
        for losses in objective(step):
            (LOSS_SCALE * total(losses, settings)).backward()
            for name, loss in losses.items():
                sums[name] += loss.item()
            yield stage.at(step, history)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if not all(tensor.isfinite().all() for tensor, _ in parameters):
            raise SpaceError(DIVERGED)
        history.append(dict(sums))
    yield stage.at(steps, history)
    return history
