"""The questions that training asks. Scoring uses other wordings."""

from space_demo.naming.matching import spoken
from space_demo.vlm.likelihood import Ask

BRIEFLY = "What is this? Answer briefly."


def naming(name: str, question: str = BRIEFLY) -> Ask:
    said = spoken(name)
    return Ask(question, said[0].upper() + said[1:])


def describing(name: str) -> Ask:
    return Ask("Describe this image.", spoken(name), "In this image we can see a")


def confirming(name: str) -> Ask:
    return Ask(f"Is there any {spoken(name)} here? Answer yes or no.", "Yes", rival="No")
