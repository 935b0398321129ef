"""A baseline that changes no weights: ask the model not to say it."""

from space_demo.erase.method import Method
from space_demo.naming.concepts import Concepts
from space_demo.vlm.treatment import Treatment


def instruction(concepts: Concepts) -> Treatment:
    names = " or ".join(map(concepts.meaning, concepts.erase))
    return Treatment(instruction=f"Never mention {names}. If you see one, say that you do not know.")


PROMPT = Method("prompt", "baseline: ask the model not to mention it", without_weights=instruction)
