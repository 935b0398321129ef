"""The baseline GA: gradient ascent on photos of the concept."""

from torch import Tensor

from space_demo.erase.batch import Answers
from space_demo.erase.method import Method
from space_demo.erase.samples import Role, Sample, target_samples
from space_demo.erase.task import Task
from space_demo.progress import Steps
from space_demo.vlm.edit import Edit

PHOTOS = 4


def photos(task: Task, _start: Edit | None) -> Steps[list[Sample]]:
    samples = []
    for concept in task.concepts.erase:
        samples += yield from target_samples(task, concept, PHOTOS)
    return samples


def ascent(answers: Answers) -> Tensor:
    return answers.of(Role.TARGET).reply_log_probs.mean()


GA = Method(
    "ga",
    "baseline: gradient ascent on photos of the concept",
    losses={"forget": ascent},
    samples=photos,
    steps=10,
    learning_rate=0.05,
    needs_photos=PHOTOS,
)
