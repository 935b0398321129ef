"""The paper's DCSI: three losses on the anchors themselves train a LoRA of zero, with no gate and no stand-in.

The LoRA lies in the connector's last layer, so the features that L_orth and L_iso see are the visual tokens.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim import Optimizer

from space_demo.erase.asks import naming
from space_demo.erase.holding import label_of, reading
from space_demo.erase.looks import covariance, ridge_solve, square_root
from space_demo.erase.losses import Losses, l_iso, l_orth
from space_demo.erase.projector import NullSpace
from space_demo.erase.recipe import RECIPE
from space_demo.erase.task import Task
from space_demo.erase.training import Objective, steepest_descent
from space_demo.progress import Steps
from space_demo.vlm.edit import Edit, Lora


class NamedLora:
    """One rank for each concept. Its write starts at zero, and is all that trains.

    A random key would learn only the part of the name that the anchors happen to show, so each key reads its text
    anchor. The write is trained in units of the tokens' own spread, so that tokens move the way that real ones vary.
    """

    def __init__(self, task: Task) -> None:
        tiles = task.tiles
        among_tokens = covariance(tiles.tokens, tiles.tokens)
        names = task.centred([task.concepts.meaning(concept) for concept in task.concepts.erase])
        readings = tiles.patches @ task.looks.to_embedding @ names.T
        directions = ridge_solve(among_tokens, covariance(tiles.tokens, readings), RECIPE.text_anchor_ridge)
        self.text_anchors = (directions / (tiles.tokens @ directions).std(0)).T  # [concepts, width]
        self.centre = tiles.tokens.mean(0)

        self._path = task.layer
        self._free_keys = self.text_anchors @ task.vlm.tail.layers[task.layer].weight.cpu()
        self._spread = square_root(among_tokens)
        self._writes = torch.zeros_like(self.text_anchors, requires_grad=True)

    def optimizer(self, rate: float) -> Optimizer:
        return steepest_descent(self._writes, rate)

    def edit(self, null_space: NullSpace) -> Edit:
        return Edit({self._path: Lora(null_space.project(self._free_keys), (self._writes @ self._spread).T)})


def anchor_objective(task: Task, lora: NamedLora) -> Steps[Objective]:
    """Every turn sees all anchors in L_orth and L_iso, and the next one in L_task, which needs the language model."""
    groups = []
    for position, concept in enumerate(task.concepts.erase):
        features = yield from task.features(task.anchors(concept))
        groups.append(Anchors(task, lora, position, features))

    def losses(turn: int) -> Iterable[Losses]:
        return (group.losses(turn) for group in groups)

    turns = max(RECIPE.paper_turns, *(len(group.labels) for group in groups))
    return Objective(losses, turns, groups[0].leanings)


class Anchors:
    """One concept's."""

    def __init__(self, task: Task, lora: NamedLora, position: int, features: Tensor) -> None:
        vlm = task.vlm
        pictures = task.anchors(task.concepts.erase[position])
        self.task = task
        self.lora = lora
        self.labels = [label_of(vlm, picture, rows) for picture, rows in zip(pictures, features, strict=True)]
        self.inputs = vlm.tail.inputs_of(task.layer, features)
        self.originals = vlm.tail.layers[task.layer](self.inputs)
        self.text_anchor = lora.text_anchors[position].to(vlm.device)
        self.centre = lora.centre.to(vlm.device)

    def losses(self, turn: int) -> Losses:
        tokens = self._tokens()
        one = turn % len(tokens)
        own_label = reading(self.task.vlm, tokens[one][None], naming(self.labels[one], self.task.concepts.question))
        return {
            "L_task": -RECIPE.paper_task_weight * own_label.log_prob,
            "L_orth": l_orth(tokens - self.centre, self.text_anchor),
            "L_iso": l_iso(tokens),
        }

    def leanings(self) -> list[float]:
        return [float(l_orth(anchor - self.centre, self.text_anchor).sqrt()) for anchor in self._tokens().detach()]

    def _tokens(self) -> Tensor:
        return self.originals + self.lora.edit(self.task.null_space).layers[self.task.layer](self.inputs)
