"""L_task on an anchor: whatever is erased, the picture should keep its own answer."""

from dataclasses import dataclass

from torch import Tensor

from space_demo.erase.asks import BRIEFLY, naming
from space_demo.erase.losses import l_task
from space_demo.erase.task import Task
from space_demo.pictures import Picture
from space_demo.progress import Steps
from space_demo.vlm.decoding import Question, answer
from space_demo.vlm.likelihood import Ask, Reading, read
from space_demo.vlm.model import VLM


@dataclass(frozen=True)
class OwnAnswer:
    vlm: VLM
    features: Tensor
    ask: Ask
    original: Tensor  # the original model's log-probabilities at each token of the answer

    @classmethod
    def of(cls, vlm: VLM, picture: Picture, features: Tensor, question: str) -> "OwnAnswer":
        ask = naming(label_of(vlm, picture, features), question)
        return cls(vlm, features, ask, reading(vlm, vlm.tokens(features[None]), ask).log_probs)

    @classmethod
    def of_anchors(cls, task: Task, concept: str) -> Steps[list["OwnAnswer"]]:
        pictures = task.anchors(concept)
        pairs = zip(pictures, (yield from task.features(pictures)), strict=True)
        return [cls.of(task.vlm, picture, features, task.concepts.question) for picture, features in pairs]

    def loss(self, tokens: Tensor) -> Tensor:
        """`tokens` are the same picture's, edited."""
        return l_task(reading(self.vlm, tokens, self.ask).log_probs, self.original)


def label_of(vlm: VLM, picture: Picture, features: Tensor) -> str:
    """A picture with no label takes the original model's name for it."""
    if picture.label:
        return picture.label
    [[said]] = answer(vlm, vlm.tokens(features[None]), [[Question((BRIEFLY,), 5)]])
    return said.text.rstrip(".").lower().strip() or "something"


def reading(vlm: VLM, tokens: Tensor, ask: Ask) -> Reading:
    """One Ask about one picture."""
    return read(vlm, tokens, [[ask]])[0][0]
