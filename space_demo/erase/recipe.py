"""Every tuned number of the method. The recipe is saved with each erasure, and is part of every result's key."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    # The background: a sample of patches from the starter pool.
    background_patches: int = 6272
    drawings: int = 32
    patches_for_other_towers: int = 20_160  # which the retriever cannot read directly. They take every drawing.
    alignment_ridge: float = 1.0

    # From a name to a direction. Each ridge is a share of the mean variance: (of the MLP's input, of its output).
    key_ridges: tuple[float, float] = (2.0, 0.5)  # a detector does best with directions that vary a lot
    look_ridges: tuple[float, float] = (0.03, 0.1)  # and the language model reads fine ones
    rivals: int = 32
    rival_ridge: float = 0.7

    # The gate. Thresholds are in standard deviations of the background.
    threshold: float = 1.75
    threshold_for_other_towers: float = 0.9  # their keys read a concept less clearly
    crowd_margin: float = 0.15  # times the logarithm of the number of concepts, since false alarms add up
    fill_margin: float = 1.25  # also that of kinds
    kinds: int = 32  # the most that get a gate of their own, for each concept
    kind_filler: float = 0.5  # the share of the filler in their writes
    sharpness: float = 512.0  # so large that the neuron's old weights and the softness of its activation don't count

    # The writes, in looks for each standard deviation over a threshold.
    away_from_concept: float = 0.35
    away_from_people: float = 0.13  # an unfamiliar patch otherwise reads as somebody
    easing: float = 0.75  # the share of the fading that stops where filling starts
    towards_filler: float = 0.5
    neutrals: tuple[str, ...] = ("log", "houseplant")  # the first that is not being erased
    towards_substitute: float = 0.9

    # Training. Readings are the mean and the standard deviation of what the key reads in a picture's patches.
    fading_before_training: float = 0.62  # a trained write does more with less, and so harms other things less
    dose: float = 0.25  # of the write, on the stand-in's average patch
    target_readings: tuple[float, float] = (1.1, 1.55)
    look_alike_readings: tuple[float, float] = (0.4, 1.1)
    # The log-odds of being named, confirmed, and described as a person: a ceiling on each, and its weight.
    ceilings: tuple[float, ...] = (-16.0, -8.0, -12.0)
    emphasis: tuple[float, ...] = (0.5, 0.5, 0.15)
    anchor_weight: float = 6.0  # of holding an anchor's answer, within L_task

    # The paper's method.
    text_anchor_ridge: float = 0.02
    paper_turns: int = 8  # the fewest updates in a step
    paper_task_weight: float = 0.05

    # The baselines.
    rank: int = 4  # for each concept
    baseline_photos: int = 4  # of each concept
    baseline_anchor_weight: float = 4.0
    npo_beta: float = 0.3
    siu_weights: tuple[float, float] = (0.9, 0.75)  # of its cross-entropy and its divergence
    ispf_classes: int = 12
    ispf_temperature: float = 20.0  # without it, a name that is unlikely on the inputs gets almost no gradient
    ispf_input_rate: float = 0.05  # in standard deviations of a patch


RECIPE = Recipe()
