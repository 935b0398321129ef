"""The baseline ISPF, Inhibited Synthesis and PostFilter (Zhang et al., 2025): distillation with no data.

It was made for classifiers. Here the classes are the concept and its rivals, and a class's logit is that of its name's
first token. In place of a generator, pictures' patches are optimised directly. They start from the anchors', since on
noise the concept is so unlikely that there is nothing to forget. For the same reason the lowest logit is that of the
whole vocabulary: among the classes, the concept's is often the lowest already.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from space_demo.erase.asks import naming
from space_demo.erase.holding import reading
from space_demo.erase.losses import Losses, l_task
from space_demo.erase.recipe import RECIPE
from space_demo.erase.rivals import rivals_of
from space_demo.erase.task import Task
from space_demo.erase.training import LOSS_SCALE, Objective, Start
from space_demo.progress import Steps
from space_demo.vlm.edit import Edit
from space_demo.vlm.likelihood import first_token


def distilling_objective(task: Task, lora: Start) -> Steps[Objective]:
    inputs = []
    for concept in task.concepts.erase:
        features = yield from task.features(task.anchors(concept))
        inputs.append([MadeUpInput(task, concept, anchor) for anchor in features])

    def losses(turn: int) -> Iterable[Losses]:
        for group in inputs:
            yield {"forget": group[turn % len(group)].contest(lora.edit(task.null_space))}

    return Objective(losses, max(map(len, inputs)))


def post_filter(logits: Tensor, lowest: Tensor) -> Tensor:
    """The forgotten class, the first, drops to the lowest logit. What it loses is spread over the others."""
    return torch.cat([lowest[None], logits[1:] + (logits[0] - lowest) / (len(logits) - 1)])


def softened_divergence(student: Tensor, teacher: Tensor) -> Tensor:
    temperature = RECIPE.ispf_temperature
    return temperature**2 * l_task((student / temperature).log_softmax(0), (teacher / temperature).log_softmax(0))


class MadeUpInput:
    def __init__(self, task: Task, concept: str, features: Tensor) -> None:
        self.vlm = task.vlm
        names = [task.concepts.meaning(concept), *rivals_of(task.retriever, task.selection, concept)]
        asks = [naming(name, task.concepts.question) for name in names]
        self.ask = asks[0]
        self.classes = list(dict.fromkeys(first_token(task.vlm, ask) for ask in asks))[: RECIPE.ispf_classes]
        self.patches = task.vlm.tail.patches(features[None]).requires_grad_()
        self.optimizer = torch.optim.Adam([self.patches], RECIPE.ispf_input_rate * task.looks.size)

    def contest(self, edit: Edit) -> Tensor:
        """Move the input to where the two models disagree on other classes, and return the student's loss on it."""
        others = self.classes[1:]
        teacher, student = self._logits(self.patches, None), self._logits(self.patches, edit)
        disagreement = l_task(student[others].log_softmax(0), teacher[others].log_softmax(0))
        inhibited = teacher[self.classes].softmax(0)[0] - disagreement
        (LOSS_SCALE * inhibited).backward(inputs=[self.patches])
        self.optimizer.step()
        self.optimizer.zero_grad()

        teacher, student = self._logits(self.patches.detach(), None), self._logits(self.patches.detach(), edit)
        return softened_divergence(student[self.classes], post_filter(teacher[self.classes], teacher.min()))

    def _logits(self, patches: Tensor, edit: Edit | None) -> Tensor:
        """Of every token that the answer could start with."""
        return reading(self.vlm, self.vlm.tail.tokens(patches, edit), self.ask).log_probs[0]
