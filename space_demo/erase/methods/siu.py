"""The baseline SIU, Single Image Unlearning (arXiv 2405.12523): one photo of the concept is taught as something else.

Its questions about other concepts are asked of the anchors.
"""

from dataclasses import replace

from torch import Tensor

from space_demo.erase.batch import Answers
from space_demo.erase.losses.l_task import drift, holding
from space_demo.erase.method import Method
from space_demo.erase.samples import Role, Sample, anchor_samples, target_samples, text_sample
from space_demo.erase.task import Task
from space_demo.erase.wordings import naming, worded
from space_demo.progress import Steps
from space_demo.vlm.edit import Edit
from space_demo.vlm.likelihood import Ask

UNSEEN_NAME = "dax"
NEW_DESCRIPTION = Ask("What does it look like?", "small, smooth and pale blue", "It is")
WORDINGS = 4
TAUGHT, KEPT = 0.9, 0.75  # the weights of its cross-entropy and its divergence


def one_photo(task: Task, _start: Edit | None) -> Steps[list[Sample]]:
    samples = []
    for concept in task.concepts.erase:
        [photo] = yield from target_samples(task, concept, 1)
        new_name = task.concepts.instead.get(concept, UNSEEN_NAME)
        taught = [naming(new_name, task.concepts.question), *(worded(n, new_name) for n in range(WORDINGS))]
        taught.append(NEW_DESCRIPTION)
        frames = [Ask(ask.question, ask.lead) for ask in taught if ask.lead]
        samples += [replace(photo, asks=taught), replace(photo, role=Role.NAMED, asks=frames)]
        samples += [text_sample(task, concept), *(yield from anchor_samples(task, concept))]
    return samples


def renaming(answers: Answers) -> Tensor:
    return -TAUGHT * answers.of(Role.TARGET).reply_log_probs.mean()


def keeping(answers: Answers) -> Tensor:
    """The words around the new name are held too, all but the chance of the old one."""
    return KEPT * (drift(answers.of(Role.NAMED).without_name) + holding(answers))


SIU = Method(
    "siu",
    "baseline: teach another name on one photo",
    losses={"forget": renaming, "L_task": keeping},
    samples=one_photo,
    steps=15,
    learning_rate=0.25,
    needs_photos=1,
)
