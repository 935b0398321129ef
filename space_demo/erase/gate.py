"""The gate: an idle neuron of the vision tower's last MLP becomes a detector, and changes the patches that it finds.

Its key, a row of fc1, reads how much a patch shows the concept. Its bias is a threshold. Its write, a column of fc2,
is added to the patch in proportion to how far the reading is over the threshold. All three come from names.

A concept has two gates with one key. The first fades it. The second starts at a higher reading, and fills in something
else: a large thing that is only faded leaves the model with no noun, and it loops.
"""

from dataclasses import dataclass
from math import log

import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torch.optim import Optimizer

from space_demo.erase.looks import away_from
from space_demo.erase.projector import NullSpace
from space_demo.erase.recipe import RECIPE
from space_demo.erase.rivals import rivals_of
from space_demo.erase.settings import METHODS
from space_demo.erase.task import Task
from space_demo.erase.training import steepest_descent
from space_demo.errors import SpaceError
from space_demo.naming import lexicon
from space_demo.naming.concepts import Concepts
from space_demo.vlm.edit import Edit, Lora

PEOPLE = ("a person", "a man", "a woman", "a person's face")
SPARE_NEURONS = 1 / 8  # the share of the MLP that kinds may take


@dataclass(frozen=True)
class Gate:
    name: str
    concept: int  # the position of the concept that it serves
    threshold: float
    fades: float  # its write is so much of the fading
    fills: float  # and so much of the filler
    is_kind: bool = False


class Gates:
    """The start of `instant` and `space`. Training adds a correction to the fading, one for each concept."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.gates = plan(task)
        self.thresholds = torch.tensor([gate.threshold for gate in self.gates])
        self._free_keys = torch.stack(_free_keys(task, self.gates))
        self._fadings = torch.stack([_fading(task, gate) for gate in self.gates])
        self._fillers = torch.stack([_filler(task, gate) for gate in self.gates])
        self._corrections = torch.zeros(len(task.concepts.erase), self._fadings.shape[1], requires_grad=True)

    def optimizer(self, rate: float) -> Optimizer:
        """The rate is a step's length, as a share of the fading's."""
        return steepest_descent(self._corrections, rate)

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
        corrections = self._corrections[[gate.concept for gate in self.gates]]
        fadings = self._fadings + self._fadings.norm(dim=1, keepdim=True) * corrections
        fades = torch.tensor([[gate.fades] for gate in self.gates])
        fills = torch.tensor([[gate.fills] for gate in self.gates])
        return looks.size * (fades * fadings + fills * self._fillers)

    def change(self, concept: int, readings: Tensor) -> Tensor:
        """[patches, width]: what a concept's own two gates add to patches in which its key reads so much."""
        pair = [concept, concept + len(self.task.concepts.erase)]
        return (readings[:, None] - self.thresholds[pair]).relu() @ self.writes()[pair]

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
        change = Lora(chosen, columns - fc2.weight.cpu()[:, neurons])
        return Edit({tail.fc1: detect, tail.fc2: change})


def plan(task: Task) -> list[Gate]:
    """A fading gate for each concept, then a filling one, and then one for each familiar kind, while neurons last."""
    concepts = task.concepts
    neurons = len(task.statistics.idle_neurons)
    if len(concepts.erase) > neurons // 4:
        raise SpaceError(f"This model has room for {neurons // 4} concepts in one erasure.")
    threshold = task.statistics.threshold + RECIPE.crowd_margin * log(len(concepts.erase))
    names = list(enumerate(map(concepts.meaning, concepts.erase)))
    fading = [Gate(name, j, threshold, fades=1, fills=0) for j, name in names]
    filling = [Gate(name, j, threshold + RECIPE.fill_margin, fades=-RECIPE.easing, fills=1) for j, name in names]
    kinds = [
        Gate(found[place], j, threshold + RECIPE.fill_margin, fades=1, fills=RECIPE.kind_filler, is_kind=True)
        for place in range(RECIPE.kinds)
        for j, concept in enumerate(concepts.erase)
        if place < len(found := concepts.kinds.get(concept, ()))
    ]
    return fading + filling + kinds[: max(0, int(SPARE_NEURONS * neurons) - 2 * len(fading))]


def _free_keys(task: Task, gates: list[Gate]) -> list[Tensor]:
    """Before projection: each name, less what its rivals explain of it.

    A kind is also told from its concept and from the other kinds, or they would all fire on one photo and add up.
    """
    concepts, embed = task.concepts, task.retriever.embed_names
    rivals = [rivals_of(task.retriever, task.selection, concept) for concept in concepts.erase]
    keys = []
    for gate in gates:
        family = dict.fromkeys(other.name for other in gates if other.concept == gate.concept)
        relatives = [name for name in family if name != gate.name] if gate.is_kind else []
        distinct = away_from(embed([gate.name]), embed(rivals[gate.concept] + relatives))
        keys.append(distinct[0] @ task.looks.to_key)
    return keys


def _fading(task: Task, gate: Gate) -> Tensor:
    """Away from the concept, and towards its substitute if it has one."""
    concept = task.concepts.erase[gate.concept]
    substitute = task.concepts.instead.get(concept)
    write = -RECIPE.away_from_concept * task.look(gate.name, task.concepts.meaning(concept))
    if not (substitute and lexicon.is_person(substitute)):
        write -= RECIPE.away_from_people * task.look(*PEOPLE)
    if substitute:
        return write + RECIPE.towards_substitute * task.look(substitute)
    is_trained = METHODS[task.settings.method].objective and not gate.is_kind
    return RECIPE.fading_before_training * write if is_trained else write  # training never asks about a kind


def _filler(task: Task, gate: Gate) -> Tensor:
    substitute = task.concepts.instead.get(task.concepts.erase[gate.concept])
    return RECIPE.towards_filler * task.look(substitute or _neutral(task.concepts))


def _neutral(concepts: Concepts) -> str:
    """What an erased thing is seen as when nobody has chosen: something that says as little as possible."""
    free = (name for name in RECIPE.neutrals if not concepts.erases(name))
    return next(free, "something")
