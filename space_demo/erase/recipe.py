"""The tuned numbers that methods share. The recipe is saved with each erasure, and is part of every result's key."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    # A gate's key.
    rivals: int = 32
    rival_ridge: float = 0.7
    common_share: float = 0.2  # of the whole name, beside what sets it apart: more erases more, and spares less

    # Its threshold is the calibration's, in standard deviations of a general photo's patches, moved by these.
    crowd_margin: float = 0.2  # times the logarithm of the number of gates, since false alarms add up
    people_margin: float = -1.6  # people fill so many general photos that their keys read low
    least_gain: float = 4.0  # under it, the neuron's bend is too soft to be a threshold
    most_gain: float = 32.0

    # Its write is the calibration's, with a factor on each part.
    filler_strength: float = 0.6  # more turns a whole caption into the one word "Object."
    fading_strength: float = 1.4  # on the concept's look
    swap_strength: float = 1.75  # on both of those, where there is a substitute
    substitute_strength: float = 3.0  # and on its look

    # A category whose kinds are less like it than this needs a gate for each kind.
    least_likeness: float = 0.45
    kinds: int = 32

    # What DCSI trains on.
    anchors: int = 8  # of one concept
    all_anchors: int = 32  # several concepts share so many, with at least two each
    named_anchors: int = 6  # of each concept's anchors, how many are seen again with its name among their tokens
    named_rivals: int = 4  # and with their own label there
    general_photos: int = 12

    # Its losses.
    temperature: float = 2.0  # of L_task
    text_weight: float = 0.5  # in L_task. More keeps a common word from going.
    orth_start: float = 56.0  # L_orth is scaled to start here, since a common word is said at a smaller cosine
    orth_focus: float = 0.25  # a state counts in L_orth by this power of its chance to say the name


RECIPE = Recipe()
