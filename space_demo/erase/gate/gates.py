"""An idle neuron of the vision tower's last MLP becomes a detector, and changes the patches that it finds.

Its key, a row of fc1, reads how much a patch shows the concept. Its write, a column of fc2, is added to the patch in
proportion to how far that reading is over a threshold. Both come from names and the model's calibration alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, one_hot

from space_demo.erase.gate.neurons import neurons_for
from space_demo.erase.recipe import RECIPE
from space_demo.erase.rivals import Name, centred
from space_demo.erase.task import Task
from space_demo.errors import SpaceError
from space_demo.naming import lexicon
from space_demo.vlm.edit import Edit, Lora

SPARE_NEURONS = 1 / 16  # the share of the MLP that kinds may fill
FAMILIAR_KINDS = 16
ANYBODY = ("person", "man", "woman", "child", "boy", "girl", "adult", "teenager")
# No one key finds everybody, and those for a child or a job fire on much else. Each of these finds some.
SEEN_PEOPLE = ("man", "woman", "people", "person wearing clothes")


@dataclass(frozen=True)
class Gates:
    """One row for each gate."""

    task: Task
    names: list[str]
    keys: Tensor
    thresholds: Tensor
    writes: Tensor

    @classmethod
    def of(cls, task: Task) -> "Gates":
        looks, planned = task.calibration.looks, _plan(task)
        names = {name: Name.of(task.retriever, name, task.rivals(concept)) for name, concept in planned.items()}
        threshold = task.calibration.threshold + RECIPE.crowd_margin * log(len(names))
        are_people = torch.tensor([lexicon.entry(name) in ANYBODY + SEEN_PEOPLE for name in names])
        keys = looks.keys(torch.stack([name.sought for name in names.values()]))
        writes = torch.stack([_write(task, names[name], concept) for name, concept in planned.items()])
        return cls(task, list(names), keys, threshold + RECIPE.people_margin * are_people, writes)

    def excess(self, features: Tensor) -> Tensor:
        """[..., patches, gates]: how far each reading is over its threshold, in standard deviations."""
        readings = self.task.calibration.looks.readings(self.task.vlm.tail.mlp_inputs(features), self.keys)
        return (readings - self.thresholds).relu()

    def edit(self) -> Edit:
        """A LoRA with no bias, which takes away each neuron's old weights and puts the gate's in their place."""
        task = self.task
        tail, calibration = task.vlm.tail, task.calibration
        looks, fc1, fc2 = calibration.looks, tail.layers[tail.fc1], tail.layers[tail.fc2]
        neurons = neurons_for(self.names, len(task.concepts.erase), calibration.idle_neurons, task.settings.seed)
        chosen = one_hot(neurons, fc1.out_features).float()  # [gates, neurons]

        old_rows, old_columns = fc1.weight.cpu()[neurons], fc2.weight.cpu()[:, neurons]
        columns = (self.writes / tail.layer_scale.cpu()).T
        # A gain sharpens the threshold. It also magnifies what a quantized tower leaves of the old column, so it
        # goes no higher than what makes the new column as short as the old.
        gains = (columns.norm(dim=0) / old_columns.norm(dim=0)).clamp(RECIPE.least_gain, RECIPE.most_gain)
        offsets = gains * (self.keys @ looks.input_mean + self.thresholds) + fc1.bias.cpu()[neurons]
        rows = gains[:, None] * self.keys - torch.outer(offsets, looks.unit)
        detect = Lora(rows - old_rows, chosen.T)
        change = Lora(chosen, columns / gains - old_columns)
        return Edit({tail.fc1: detect, tail.fc2: change})


def _plan(task: Task) -> dict[str, str]:
    """Each gate's name, and the concept that it serves. The concepts' own come first, then the broad ones' kinds."""
    concepts, neurons = task.concepts, len(task.calibration.idle_neurons)
    if len(concepts.erase) > neurons // 4:
        raise SpaceError(f"This model has room for {neurons // 4} concepts in one erasure.")
    planned = {concepts.meaning(concept): concept for concept in concepts.erase}
    broad = {concept: _gated_kinds(task, concept) for concept in concepts.kinds}
    for place in range(RECIPE.kinds):
        for concept, kinds in broad.items():
            if place < len(kinds) and len(planned) < SPARE_NEURONS * neurons:
                planned.setdefault(kinds[place], concept)
    return planned


def _gated_kinds(task: Task, concept: str) -> Sequence[str]:
    """One key finds every dog, but not every vehicle."""
    meaning, kinds = task.concepts.meaning(concept), task.concepts.kinds[concept]
    if lexicon.entry(meaning) == "person" and not any(map(lexicon.is_person, task.concepts.keep)):
        return SEEN_PEOPLE
    if lexicon.entry(meaning) in ANYBODY:
        return [kind for kind in kinds if kind in ANYBODY]
    familiar = centred(task.retriever, kinds[:FAMILIAR_KINDS])
    likeness = cosine_similarity(familiar, centred(task.retriever, [meaning])).mean()
    return kinds if likeness < RECIPE.least_likeness else ()


def _write(task: Task, name: Name, concept: str) -> Tensor:
    looks, writes = task.calibration.looks, task.calibration.writes
    if substitute := task.concepts.instead.get(concept):
        writes = writes.scaled(RECIPE.swap_strength, RECIPE.swap_strength, RECIPE.substitute_strength)
        return writes.of(looks, name, centred(task.retriever, [substitute])[0])
    return writes.scaled(RECIPE.filler_strength, RECIPE.fading_strength).of(looks, name)
