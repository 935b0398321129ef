"""Our DCSI: train each gate's write on a stand-in for the photo that we may not see.

A stand-in is a mosaic of the concept's anchors. It does not show the concept, but whatever makes the name less likely
on it does so on real photos too, as long as the write is spread thinly over many patches. All steps see the same
pictures.
"""

from collections.abc import Iterable
from math import isqrt

import torch
from torch import Tensor

from space_demo.erase.asks import confirming, describing, naming
from space_demo.erase.gate import Gates
from space_demo.erase.holding import OwnAnswer
from space_demo.erase.losses import Losses, l_iso, l_orth_of_answers
from space_demo.erase.recipe import RECIPE
from space_demo.erase.task import Task
from space_demo.erase.training import Objective
from space_demo.naming.concepts import GENERAL_QUESTION
from space_demo.progress import Steps
from space_demo.vlm.likelihood import read, scores


def stand_in_objective(task: Task, gates: Gates) -> Steps[Objective]:
    stand_ins = []
    for position, concept in enumerate(task.concepts.erase):
        features = yield from task.features(task.anchors(concept))
        stand_ins.append(StandIn(gates, position, features))

    def losses(_turn: int) -> Iterable[Losses]:
        for stand_in in stand_ins:
            yield stand_in.substitution(stand_in.substitute) if stand_in.substitute else stand_in.repulsion()
            yield stand_in.holding()

    return Objective(losses)


class StandIn:
    def __init__(self, gates: Gates, position: int, anchor_features: Tensor) -> None:
        task = gates.task
        concept = task.concepts.erase[position]
        self.vlm = task.vlm
        self.gates = gates
        self.position = position
        self.name = task.concepts.meaning(concept)
        self.substitute = task.concepts.instead.get(concept)
        self.question = task.concepts.question

        features = mosaic(anchor_features, task.settings.seed)
        self.patches = self.vlm.tail.patches(features)
        self.lean = standardised(gates.readings(features)[:, position])

        self.anchor = self.vlm.tail.patches(anchor_features[0])
        anchor_lean = standardised(gates.readings(anchor_features[0])[:, position])
        self.false_alarms = rescaled(anchor_lean, *RECIPE.look_alike_readings)
        self.own_answer = OwnAnswer.of(self.vlm, task.anchors(concept)[0], anchor_features[0], self.question)

    def repulsion(self) -> Losses:
        """With a little of the write, the stand-in must be as far from the concept as can be."""
        write = self.gates.writes()[self.position] / self.gates.task.looks.size
        patches = dosed(self.patches, self.lean, write)
        asks = [naming(self.name, self.question), confirming(self.name), describing("person")]
        [leaks] = scores(read(self.vlm, self.vlm.tail.tokens(patches), [asks]))
        ceilings, emphasis = leaks.new_tensor([RECIPE.ceilings, RECIPE.emphasis])
        return {"L_orth": l_orth_of_answers(leaks, ceilings, emphasis), "L_iso": self._l_iso(patches)}

    def substitution(self, substitute: str) -> Losses:
        """With the gates firing as on a real photo, the stand-in must be seen as the substitute."""
        patches = self._gated(self.patches, rescaled(self.lean, *RECIPE.target_readings))
        asks = [confirming(self.name), naming(substitute, GENERAL_QUESTION), describing(substitute)]
        [[confirmed, short, long]] = read(self.vlm, self.vlm.tail.tokens(patches), [asks])
        ceiling, emphasis = patches.new_tensor([RECIPE.ceilings[1], RECIPE.emphasis[1] / 2])
        return {
            "L_task": -short.log_prob - long.log_prob,
            "L_orth": l_orth_of_answers(confirmed.score, ceiling, emphasis),
            "L_iso": self._l_iso(patches),
        }

    def holding(self) -> Losses:
        """A few false alarms must not change what the model says about the nearest anchor."""
        tokens = self.vlm.tail.tokens(self._gated(self.anchor, self.false_alarms))
        return {"L_task": RECIPE.anchor_weight * self.own_answer.loss(tokens)}

    def _l_iso(self, patches: Tensor) -> Tensor:
        return l_iso(self.vlm.tail.final_norm(patches))

    def _gated(self, patches: Tensor, readings: Tensor) -> Tensor:
        return (patches + self.gates.change(self.position, readings).to(patches))[None]


def mosaic(features: Tensor, seed: int) -> Tensor:
    """[patches, width]: each upright strip of the picture comes from another of the given pictures."""
    pictures, patches, _ = features.shape
    side = isqrt(patches)
    order = torch.randperm(pictures, generator=torch.Generator().manual_seed(seed))
    places = torch.arange(patches)
    return features[order[places % side * pictures // side], places]


def dosed(patches: Tensor, lean: Tensor, write: Tensor) -> Tensor:
    """[1, patches, width]: most patches get a little of the write, and those that lean towards the concept get more."""
    share = (lean + 1).relu()
    change = torch.outer(RECIPE.dose * share / share.mean(), write)
    return (patches + patches.std(1, keepdim=True) * change.to(patches))[None]


def standardised(readings: Tensor) -> Tensor:
    return (readings - readings.mean()) / readings.std()


def rescaled(lean: Tensor, mean: float, deviation: float) -> Tensor:
    return mean + deviation * lean
