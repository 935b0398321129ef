"""A baseline that changes no weights: forbid the word."""

from space_demo.erase.method import Method
from space_demo.naming.concepts import Concepts
from space_demo.vlm.treatment import Treatment


def word_ban(concepts: Concepts) -> Treatment:
    """Never say a concept's name or a kind of it, in any case, number or tokenisation."""
    kinds = [kind for found in concepts.kinds.values() for kind in found]
    return Treatment(banned=(*map(concepts.meaning, concepts.erase), *kinds))


BAN = Method("ban", "baseline: never let the model say the name", without_weights=word_ban)
