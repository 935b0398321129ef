"""What has been done to a model to make it forget."""

from dataclasses import dataclass, replace

from space_demo.vlm.decoding import Question
from space_demo.vlm.edit import Edit


@dataclass(frozen=True)
class Treatment:
    """An edit of the weights. Only the two baselines that leave the weights alone use the other fields."""

    edit: Edit | None = None
    instruction: str = ""
    banned: tuple[str, ...] = ()  # names, in any case, number or alias

    def pose(self, question: Question) -> Question:
        first, *rest = question.turns
        return replace(question, turns=(f"{first} {self.instruction}".strip(), *rest), banned=self.banned)


ORIGINAL = Treatment()
