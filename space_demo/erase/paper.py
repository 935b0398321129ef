"""The paper's DCSI, with none of our additions: three losses on the anchors themselves, from a LoRA of zero."""

from collections.abc import Iterable

from space_demo.erase.asks import naming
from space_demo.erase.holding import label_of, reading
from space_demo.erase.losses import Losses, l_iso, l_orth
from space_demo.erase.recipe import RECIPE
from space_demo.erase.task import Task
from space_demo.erase.training import Objective, Start
from space_demo.progress import Steps

EVERY = 7  # L_orth and L_iso take one patch in so many


def anchor_objective(task: Task, lora: Start) -> Steps[Objective]:
    """Every turn sees all anchors in L_orth and L_iso, and the next one in L_task, which needs the language model."""
    vlm, tail = task.vlm, task.vlm.tail
    background = tail.final_norm(tail.patches(task.statistics.features[::EVERY]))
    centre = background.mean(0)
    examples = []
    for concept in task.concepts.erase:
        pictures = task.anchors(concept)
        features = yield from task.features(pictures)
        labels = [label_of(vlm, picture, rows) for picture, rows in zip(pictures, features, strict=True)]
        name = task.centred([task.concepts.meaning(concept)])[0]
        direction = (task.looks.to_embedding @ name).to(vlm.device)
        examples.append((features, labels, direction / (background @ direction).std()))

    def losses(turn: int) -> Iterable[Losses]:
        for features, labels, text_anchor in examples:
            patches = tail.final_norm(tail.patches(features[:, ::EVERY], lora.edit(task.null_space)))
            yield {"L_orth": l_orth(patches - centre, text_anchor), "L_iso": l_iso(patches)}

            one = turn % len(features)
            tokens = vlm.tokens(features[one][None], lora.edit(task.null_space))
            own_label = reading(vlm, tokens, naming(labels[one], task.concepts.question))
            yield {"L_task": -RECIPE.paper_task_weight * own_label.log_prob}

    def leanings() -> list[float]:
        features, _, text_anchor = examples[0]
        patches = tail.final_norm(tail.patches(features[:, ::EVERY], lora.edit(task.null_space).detached()))
        return [float(l_orth(anchor - centre, text_anchor).sqrt()) for anchor in patches]

    turns = max(RECIPE.paper_turns, *(len(features) for features, _, _ in examples))
    return Objective(losses, turns, leanings)
