"""Which neuron each gate takes. Two adapters work together only if they take different ones."""

import random
from collections.abc import Sequence
from itertools import count

from torch import Tensor

CHOICES = 64  # among more, a neuron that a gate takes would be missed by more photos


def neurons_for(names: Sequence[str], concepts: int, idle_neurons: Tensor, seed: int) -> Tensor:
    """A name draws the same neuron in every erasure, or else takes the next free one.

    The first `concepts` names draw among the idlest. Kinds draw among the next, so that they are in no concept's way.
    """
    choices = min(CHOICES, len(idle_neurons) // 2)
    places: list[int] = []
    for number, name in enumerate(names):
        drawn = random.Random(f"{seed} {name.lower()}").randrange(choices) + choices * (number >= concepts)
        later = (place % len(idle_neurons) for place in count(drawn))
        places.append(next(place for place in later if place not in places))
    return idle_neurons[places]
