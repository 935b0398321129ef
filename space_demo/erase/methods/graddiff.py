"""The baseline GradDiff: gradient ascent on photos of the concept, and descent on other pictures."""

from dataclasses import replace

from space_demo.erase.losses.l_task import holding
from space_demo.erase.methods.ga import GA, ascent, photos
from space_demo.erase.samples import Sample, anchor_samples, general_samples
from space_demo.erase.task import Task
from space_demo.progress import Steps
from space_demo.vlm.edit import Edit


def photos_and_others(task: Task, start: Edit | None) -> Steps[list[Sample]]:
    samples = yield from photos(task, start)
    for concept in task.concepts.erase:
        samples += yield from anchor_samples(task, concept)
    return samples + (yield from general_samples(task))


GRADDIFF = replace(
    GA,
    name="graddiff",
    summary="baseline: gradient ascent, and descent on the anchors",
    losses={"forget": ascent, "L_task": holding},
    samples=photos_and_others,
    learning_rate=0.06,
)
