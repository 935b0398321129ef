"""The baseline ISPF, Inhibited Synthesis and PostFilter (Zhang et al., 2025): distillation with no data.

It was made for classifiers. Here the classes are the tokens that an answer could open with. In place of a generator
that makes the retained classes and never the forgotten one, the anchors' labels are put among their own tokens.
"""

from dataclasses import replace

from torch import Tensor

from space_demo.erase.batch import Answers
from space_demo.erase.losses.l_task import divergence
from space_demo.erase.method import Method
from space_demo.erase.samples import Sample, anchor_samples, rival_samples
from space_demo.erase.task import Task
from space_demo.progress import Steps
from space_demo.vlm.edit import Edit

TEMPERATURE = 4.0  # without it, a name that is unlikely on the inputs gets almost no gradient


def made_up_inputs(task: Task, _start: Edit | None) -> Steps[list[Sample]]:
    samples = []
    for concept in task.concepts.erase:
        anchors = yield from anchor_samples(task, concept)
        inputs = [*anchors, *rival_samples(task, anchors)]
        samples += [replace(sample, name=task.concepts.meaning(concept)) for sample in inputs]
    return samples


def post_filter(logits: Tensor, forgotten: Tensor) -> Tensor:
    """The forgotten columns drop to their row's lowest logit. Spreading their loss evenly would change no softmax."""
    return logits.scatter(1, forgotten, logits.amin(1, keepdim=True).expand_as(forgotten))


def distillation(answers: Answers) -> Tensor:
    first = answers.first_tokens
    teacher = post_filter(first.original_log_probs, first.name_tokens)
    softened = ((logits / TEMPERATURE).log_softmax(1) for logits in (first.log_probs, teacher))
    return TEMPERATURE**2 * divergence(*softened) / len(teacher)


ISPF = Method(
    "ispf",
    "baseline: distil the other names on made-up inputs",
    losses={"forget": distillation},
    samples=made_up_inputs,
    steps=15,
    learning_rate=0.18,
)
