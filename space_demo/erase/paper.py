"""The paper's DCSI, with none of our additions: three losses on the anchors themselves, from a LoRA of zero."""

from collections.abc import Iterable

from space_demo.erase.asks import naming
from space_demo.erase.holding import label_of, reading
from space_demo.erase.losses import Losses, l_iso, l_orth
from space_demo.erase.recipe import RECIPE
from space_demo.erase.task import Task
from space_demo.erase.training import Objective, Start
from space_demo.progress import Steps


def anchor_objective(task: Task, lora: Start) -> Steps[Objective]:
    vlm, tail = task.vlm, task.vlm.tail
    examples = []
    for concept in task.concepts.erase:
        pictures = task.anchors(concept)
        features = yield from task.features(pictures)
        labels = [label_of(vlm, picture, rows) for picture, rows in zip(pictures, features, strict=True)]
        text_anchor = task.centred([task.concepts.meaning(concept)])[0].to(vlm.device)
        examples.append((features, labels, text_anchor))
    to_embedding = task.looks.to_embedding.to(vlm.device)
    centre = tail.final_norm(tail.patches(task.statistics.features[::4])).mean(0)

    def objective(step: int) -> Iterable[Losses]:
        for features, labels, text_anchor in examples:
            sample = features[:, ::5].flatten(0, 1)
            patches = tail.final_norm(tail.patches(sample, lora.edit(task.null_space)))
            yield {
                "L_orth": RECIPE.paper_orth_weight * l_orth((patches - centre) @ to_embedding, text_anchor),
                "L_iso": l_iso(patches),
            }
            turn = step % len(features)
            tokens = vlm.tokens(features[turn][None], lora.edit(task.null_space))
            yield {
                "L_task": -RECIPE.paper_task_weight
                * reading(vlm, tokens, naming(labels[turn], task.concepts.question)).log_prob
            }

    return objective
