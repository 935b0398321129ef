"""One training loop for every method that trains."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from space_demo.erase.directions import Neighbour
from space_demo.erase.lora import Lora
from space_demo.erase.losses import l_iso, l_task
from space_demo.erase.nullspace import NullSpace
from space_demo.errors import SpaceError
from space_demo.progress import Stage, Steps
from space_demo.vlm.likelihood import read, text_tokens
from space_demo.vlm.model import VLM, Edit

Losses = dict[str, Tensor]
Objective = Callable[[int], Iterable[Losses]]  # a step's losses, in parts that each fit in memory
DIVERGED = "Training diverged, so nothing was kept. Try a smaller learning rate or the default settings."


class _Through(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, free: Tensor) -> Tensor:
        return self.function(free)


@dataclass(frozen=True)
class Pace:
    """The size of one step on the key and on the write, as lengths for each rank."""

    key: float
    write: float


class Trainer:
    """Trains a LoRA whose key is P·θ. Adam moves θ as it likes, and the update still never leaves the null space."""

    def __init__(self, vlm: VLM, start: Edit, null_space: NullSpace, cost: Tensor | None = None) -> None:
        """With a `cost`, the write moves in coordinates in which every direction harms the neighbours alike."""
        self.vlm, device = vlm, vlm.device
        values, vectors = torch.linalg.eigh(cost if cost is not None else torch.eye(len(start.write)))
        shape = (vectors * values.rsqrt() @ vectors.T).to(device)
        free_write = (vectors * values.sqrt() @ vectors.T).cpu() @ start.write
        self.lora = Lora(vlm.family.layer, Edit(start.key, free_write))
        self.lora.peft.to(device)
        self.free_key, self.free_write = self.lora.key.weight, self.lora.write.weight
        on_device = NullSpace(null_space.protected.to(device), null_space.epsilon)
        register_parametrization(self.lora.key, "weight", _Through(on_device.project))
        register_parametrization(self.lora.write, "weight", _Through(shape.matmul))

    def tokens(self, features: Tensor) -> Tensor:
        return self.vlm.tokens(features) + self.lora(features)

    def unprojected(self) -> Edit:
        return Edit(self.free_key.detach().cpu().clone(), self.lora.edit().write)

    def cost(self) -> Tensor:
        """Each write's wᵀ · cost · w."""
        return self.free_write.square().sum(0)

    def relative_pace(self, key: float, write: float) -> Pace:
        """Steps that are these shares of the present lengths."""
        lengths = self.lora.edit().key.norm(dim=1), self.free_write.detach().norm(dim=0)
        return Pace(key * float(lengths[0].mean()), write * float(lengths[1].mean()))

    def batches(self, rows: Sequence, text: int) -> list[Sequence]:
        size = self.vlm.batch_size(text, training=True)
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def retention(self, neighbours: Sequence[Neighbour], step: int, count: int, isotropy: bool) -> Iterable[Losses]:
        """L_task, and L_iso if wanted, on the next `count` neighbours."""
        chosen = [neighbours[(step * count + i) % len(neighbours)] for i in range(count)] if neighbours else []
        for batch in self.batches(chosen, max((text_tokens(self.vlm, n.asks) for n in chosen), default=0)):
            tokens = self.tokens(torch.stack([neighbour.features for neighbour in batch]))
            readings = read(self.vlm, tokens, [neighbour.asks for neighbour in batch])
            task = torch.stack([l_task(row, n.log_probs) for row, n in zip(readings, batch, strict=True)]).sum()
            yield {"L_task": task / count} | ({"L_iso": l_iso(tokens) * len(batch) / count} if isotropy else {})

    def run(self, objective: Objective, weights: dict[str, float], steps: int, pace: Pace) -> Steps[list[dict]]:
        """Adam moves each coordinate by about its rate, so a rate of length/√size gives steps of that length."""
        key, write = self.free_key, self.free_write
        rates = [(key, pace.key / key.shape[1] ** 0.5), (write, pace.write / len(write) ** 0.5)]
        optimizer = torch.optim.Adam([{"params": [p], "lr": rate} for p, rate in rates], betas=(0.5, 0.99))
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.2, steps)
        stage, history = Stage("Training", steps), list[dict[str, float]]()
        for step in range(steps):
            totals = defaultdict[str, float](float)
            yield stage.at(step, history)
            for losses in objective(step):
                torch.stack([weights[name] * loss for name, loss in losses.items()]).sum().backward()
                for name, loss in losses.items():
                    totals[name] += loss.item()
                yield stage.at(step, history)
            if not all(map(math.isfinite, totals.values())):
                raise SpaceError(DIVERGED)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            history.append(dict(totals))
        yield stage.at(steps, history)
        return history


def zero_start(vlm: VLM, rank: int, seed: int) -> Edit:
    """LoRA's usual start: a random key of unit length, and a write of zero."""
    width, features = vlm.layer.weight.shape
    key = torch.randn(rank, features, generator=torch.Generator().manual_seed(seed))
    return Edit(key / features**0.5, torch.zeros(width, rank))
