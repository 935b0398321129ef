"""The baseline ISPF, Inhibited Synthesis and PostFilter (Zhang et al., 2025): distillation with no data.

It was made for classifiers. Here the classes are the concept and its rivals, and a class's logit is that of its name's
first token. In place of a generator, pictures' patches are optimised directly. They start from the anchors', since on
noise the concept is so unlikely that there is nothing to forget.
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


def post_filter(logits: Tensor) -> Tensor:
    """The forgotten class, the first, drops to the lowest logit. What it loses is spread over the others."""
    lowest = logits.min()
    return torch.cat([lowest[None], logits[1:] + (logits[0] - lowest) / (len(logits) - 1)])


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
        teacher, student = self._logits(self.patches, None), self._logits(self.patches, edit)
        disagreement = l_task(student[1:].log_softmax(0), teacher[1:].log_softmax(0))
        inhibited = teacher.softmax(0)[0] - disagreement
        (LOSS_SCALE * inhibited).backward(inputs=[self.patches])
        self.optimizer.step()
        self.optimizer.zero_grad()

        student = self._logits(self.patches.detach(), edit)
        teacher = self._logits(self.patches.detach(), None)
        return l_task(student.log_softmax(0), post_filter(teacher).log_softmax(0))

    def _logits(self, patches: Tensor, edit: Edit | None) -> Tensor:
        return reading(self.vlm, self.vlm.tail.tokens(patches, edit), self.ask).log_probs[0, self.classes]
