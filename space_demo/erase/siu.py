"""The baseline SIU, Single Image Unlearning (arXiv 2405.12523): one photo of the concept is taught as something else.

Its text-only samples are left out, since an edit of the picture's path cannot change a text-only answer. Its questions
about other concepts are asked about the anchors.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from space_demo.erase.asks import describing, naming
from space_demo.erase.baselines import target_photos
from space_demo.erase.holding import OwnAnswer
from space_demo.erase.losses import Losses, l_task
from space_demo.erase.recipe import RECIPE
from space_demo.erase.task import Task
from space_demo.erase.training import Objective
from space_demo.erase.zero import ZeroLora
from space_demo.progress import Steps
from space_demo.vlm.likelihood import Ask, first_token, read
from space_demo.vlm.model import VLM

UNSEEN_NAME = "dax"
NEW_DESCRIPTION = Ask("What does it look like?", "small, smooth and pale blue", "It is")
TURNS = 2  # each holds another anchor


def single_image_objective(task: Task, lora: ZeroLora) -> Steps[Objective]:
    vlm, question = task.vlm, task.concepts.question
    lessons, anchors = [], []
    for concept in task.concepts.erase:
        [photo] = yield from task.features(target_photos(task.selection, concept, 1))
        new_name = task.concepts.instead.get(concept, UNSEEN_NAME)
        lessons.append(Renaming(vlm, photo, task.concepts.meaning(concept), new_name, question))
        anchors.append((yield from OwnAnswer.of_anchors(task, concept)))

    def losses(turn: int) -> Iterable[Losses]:
        taught, kept = RECIPE.siu_weights
        for lesson, held in zip(lessons, anchors, strict=True):
            cross_entropy, divergence = lesson.losses(lora.tokens(lesson.features))
            yield {"forget": taught * cross_entropy, "L_task": kept * divergence}
            anchor = held[turn % len(held)]
            yield {"L_task": kept * anchor.loss(lora.tokens(anchor.features))}

    return Objective(losses, TURNS)


class Renaming:
    """The photo's samples: its new name in two wordings, and a new description."""

    def __init__(self, vlm: VLM, features: Tensor, name: str, new_name: str, question: str) -> None:
        self.vlm = vlm
        self.features = features
        self.taught = [naming(new_name, question), describing(new_name), NEW_DESCRIPTION]
        self.frames = [Ask(ask.question, ask.lead) for ask in self.taught if ask.lead]
        self.name_tokens = torch.tensor([first_token(vlm, ask) for ask in (naming(name), describing(name))])
        [originals] = read(vlm, vlm.tokens(features[None]), [self.frames])
        self.originals = [self._masked(frame.log_probs) for frame in originals]

    def losses(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The cross-entropy of the new words, and the divergence from the original model on the words around them."""
        [readings] = read(self.vlm, tokens, [[*self.taught, *self.frames]])
        new_words, frames = readings[: len(self.taught)], readings[len(self.taught) :]
        cross_entropy = torch.stack([-words.log_prob / len(words.reply) for words in new_words]).mean()
        pairs = zip(frames, self.originals, strict=True)
        divergence = torch.stack([l_task(self._masked(new.log_probs), old) / len(old) for new, old in pairs]).mean()
        return cross_entropy, divergence

    def _masked(self, log_probs: Tensor) -> Tensor:
        """The chance of the old name is not to be kept."""
        return log_probs.index_fill(1, self.name_tokens.to(log_probs.device), -100).log_softmax(1)
