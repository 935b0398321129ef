"""The gate: an idle neuron of the vision tower's last MLP becomes a detector, and overwrites the patches it finds.

Its key, a row of fc1, reads how much a patch shows the concept. Its bias is a threshold. Its write, a column of fc2,
is what the model sees there instead. All three come from names, in closed form.
"""

from dataclasses import dataclass
from math import log

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from space_demo import lexicon
from space_demo.concepts import Concepts
from space_demo.erase.looks import away_from
from space_demo.erase.nullspace import NullSpace
from space_demo.erase.recipe import RECIPE
from space_demo.erase.rivals import rivals_of
from space_demo.erase.task import Task
from space_demo.errors import SpaceError
from space_demo.vlm.edit import Edit, Lora

PEOPLE = ("a person", "a man", "a woman", "a person's face")
SPARE_NEURONS = 1 / 8  # the share of the MLP that kinds may take


@dataclass(frozen=True)
class Gate:
    name: str
    concept: int  # the position of the concept that it serves
    threshold: float
    gain: float


class Gates:
    """The start of `instant` and `space`. Training adds a correction to the writes, one for each concept."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.gates = plan(task)
        self.thresholds = torch.tensor([gate.threshold for gate in self.gates])
        self._free_keys = torch.stack(_free_keys(task, self.gates))
        self._looks = torch.stack([_look_instead(task, gate) for gate in self.gates])
        self._corrections = torch.zeros(len(task.concepts.erase), self._looks.shape[1], requires_grad=True)

    def parameters(self, rate: float) -> list[tuple[Tensor, float]]:
        return [(self._corrections, rate * self.task.looks.spread / self._looks.shape[1] ** 0.5)]

    def keys(self, null_space: NullSpace) -> Tensor:
        """[gates, width], inside the null space."""
        return self.task.looks.standardised(null_space.project(self._free_keys))

    def readings(self, features: Tensor) -> Tensor:
        """[..., patches, gates], in standard deviations of the background."""
        inputs = self.task.vlm.tail.mlp_inputs(features).cpu()
        return (inputs - self.task.looks.input_mean) @ self.keys(self.task.null_space).T

    def writes(self) -> Tensor:
        """[gates, width]: what each adds to a patch, for each standard deviation over its threshold."""
        looks = self.task.looks
        corrections = (self._corrections @ looks.leash)[[gate.concept for gate in self.gates]]
        gains = torch.tensor([[gate.gain] for gate in self.gates])
        if not self.task.vlm.family.normalises:  # nothing shrinks the sum afterwards, so only add the difference
            return gains * looks.size * (self._looks + corrections)
        patch = normalize(looks.ordinary + self._looks + corrections, dim=1) * len(looks.ordinary) ** 0.5
        return RECIPE.gain * gains * looks.size * patch

    def edit(self, null_space: NullSpace) -> Edit:
        tail = self.task.vlm.tail
        fc1, fc2 = tail.layers[tail.fc1], tail.layers[tail.fc2]
        neurons = self.task.statistics.idle_neurons[: len(self.gates)]
        chosen = one_hot(neurons, fc1.out_features).float()  # [gates, neurons]

        keys = self.keys(null_space)
        mean = self.task.looks.input_mean
        old_levels = fc1(mean.to(tail.device)).cpu()[neurons]
        biases = -RECIPE.sharpness * (keys @ mean + self.thresholds) - old_levels
        detect = Lora(RECIPE.sharpness * keys, chosen.T, biases @ chosen)

        columns = (self.writes() / tail.layer_scale.cpu()).T / RECIPE.sharpness
        overwrite = Lora(chosen, columns - fc2.weight.cpu()[:, neurons])
        return Edit({tail.fc1: detect, tail.fc2: overwrite})


def plan(task: Task) -> list[Gate]:
    """A gate for each concept, in order, and then for the most familiar kinds of each, while neurons last."""
    concepts = task.concepts
    neurons = len(task.statistics.idle_neurons)
    if len(concepts.erase) > neurons // 2:
        raise SpaceError(f"This model has room for {neurons // 2} concepts in one erasure.")
    threshold = RECIPE.threshold + RECIPE.crowd_margin * log(len(concepts.erase))
    own = [Gate(concepts.meaning(concept), j, threshold, 1.0) for j, concept in enumerate(concepts.erase)]
    kinds = [
        Gate(found[place], j, threshold + RECIPE.kind_margin, RECIPE.kind_gain)
        for place in range(RECIPE.kinds)
        for j, concept in enumerate(concepts.erase)
        if place < len(found := concepts.kinds.get(concept, ()))
    ]
    return own + kinds[: max(0, int(SPARE_NEURONS * neurons) - len(own))]


def _free_keys(task: Task, gates: list[Gate]) -> list[Tensor]:
    """Before projection: each name, less what its concept's rivals explain of it."""
    embed = task.retriever.embed_names
    rivals = [embed(rivals_of(task.retriever, task.selection, concept)) for concept in task.concepts.erase]
    names = embed([gate.name for gate in gates])
    return [
        away_from(name[None], rivals[gate.concept])[0] @ task.looks.to_key
        for name, gate in zip(names, gates, strict=True)
    ]


def _look_instead(task: Task, gate: Gate) -> Tensor:
    """How an overwritten patch differs from an ordinary one: less like the concept, and more like something else."""
    concept = task.concepts.erase[gate.concept]
    substitute = task.concepts.instead.get(concept)

    def look(*names: str) -> Tensor:
        return task.looks.of(task.centred(names).mean(0))

    erased = look(gate.name, task.concepts.meaning(concept))
    nobody = -RECIPE.away_from_people * look(*PEOPLE)
    if substitute:
        seen = RECIPE.towards_substitute * look(substitute) - RECIPE.away_with_substitute * erased
        return seen if lexicon.is_person(substitute) else seen + nobody
    return RECIPE.towards_neutral * look(neutral(task.concepts)) - RECIPE.away_from_concept * erased + nobody


def neutral(concepts: Concepts) -> str:
    """What an erased thing is seen as when nobody has chosen: something that says as little as possible."""
    free = (name for name in RECIPE.neutrals if not concepts.erases(name))
    return next(free, "something")
