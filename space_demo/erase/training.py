"""One training loop for every method that trains."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.optim import SGD, Adam, Optimizer

from space_demo.erase.losses import Losses, total
from space_demo.erase.projector import NullSpace
from space_demo.erase.settings import Settings
from space_demo.errors import SpaceError
from space_demo.progress import Meter, Steps
from space_demo.vlm.edit import Edit

History = list[dict[str, float]]
DIVERGED = "Training diverged, so nothing was kept. Try a smaller learning rate or the default settings."
LOSS_SCALE = 128  # keeps small gradients from vanishing in float16. Neither optimizer's steps depend on it.


class Start(Protocol):
    """An edit that is a function of some parameters."""

    def optimizer(self, rate: float) -> Optimizer: ...

    def edit(self, null_space: NullSpace) -> Edit: ...


@dataclass(frozen=True)
class Objective:
    """A step is a round of `turns` updates. Every step sees the same pictures, so that their losses can be compared."""

    losses: Callable[[int], Iterable[Losses]]  # of a turn, in parts that each fit in memory
    turns: int = 1
    leanings: Callable[[], list[float]] | None = None  # how far each anchor now lies along the name


@dataclass(frozen=True)
class Trace:
    losses: History = field(default_factory=list)  # of each step: the mean over its turns
    turning: list[list[float]] = field(default_factory=list)  # the leanings before each step, and after the last


def adam(parameters: Sequence[tuple[Tensor, float]]) -> Optimizer:
    """Each tensor has its own learning rate."""
    return Adam([{"params": [tensor], "lr": rate} for tensor, rate in parameters], betas=(0.5, 0.99))


def steepest_descent(rows: Tensor, length: float) -> Optimizer:
    """Each row moves by `length`, straight down its gradient. Adam rescales each coordinate, which bends the way."""

    def keep_directions(*_: object) -> None:
        rows.grad = None if rows.grad is None else normalize(rows.grad, dim=-1)

    optimizer = SGD([rows], length)
    optimizer.register_step_pre_hook(keep_directions)
    return optimizer


def train(optimizer: Optimizer, objective: Objective, steps: int, settings: Settings) -> Steps[Trace]:
    parameters = [tensor for group in optimizer.param_groups for tensor in group["params"]]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.2, steps * objective.turns)
    stage = Meter("Training", steps)
    history: History = []
    turning = [objective.leanings()] if objective.leanings else []
    for step in range(steps):
        sums = defaultdict[str, float](float)
        yield stage.at(step, history)
        for turn in range(objective.turns):
            for losses in objective.losses(turn):
                (LOSS_SCALE * total(losses, settings)).backward()
                for name, loss in losses.items():
                    sums[name] += loss.item() / objective.turns
                yield stage.at(step, history)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        if not all(tensor.isfinite().all() for tensor in parameters):
            raise SpaceError(DIVERGED)
        history.append(dict(sums))
        if objective.leanings:
            turning.append(objective.leanings())
    yield stage.at(steps, history)
    return Trace(history, turning)
