"""What SPACE is compared with. Nothing in here is used by our own methods."""

from collections.abc import Callable, Iterable

from torch import Tensor
from torch.nn.functional import softplus

from space_demo.erase.asks import naming
from space_demo.erase.holding import OwnAnswer, reading
from space_demo.erase.losses import Losses
from space_demo.erase.recipe import RECIPE
from space_demo.erase.task import Task
from space_demo.erase.tpas import Selection
from space_demo.erase.training import Objective
from space_demo.erase.zero import ZeroLora
from space_demo.errors import SpaceError
from space_demo.naming.concepts import Concepts
from space_demo.pictures import Picture
from space_demo.progress import Steps
from space_demo.vlm.treatment import Treatment


def instruction(concepts: Concepts) -> Treatment:
    names = " or ".join(map(concepts.meaning, concepts.erase))
    return Treatment(instruction=f"Never mention {names}. If you see one, say that you do not know.")


def word_ban(concepts: Concepts) -> Treatment:
    """Never say a concept's name or a kind of it, in any case, number or tokenisation."""
    kinds = [kind for found in concepts.kinds.values() for kind in found]
    return Treatment(banned=(*map(concepts.meaning, concepts.erase), *kinds))


WITHOUT_WEIGHTS = {"prompt": instruction, "ban": word_ban}


def ascent(log_prob: Tensor, _original: Tensor) -> Tensor:
    """Gradient ascent on the name's cross-entropy."""
    return log_prob


def negative_preference(log_prob: Tensor, original: Tensor) -> Tensor:
    """NPO: ascent that fades out once the name is unlikely."""
    return 2 / RECIPE.npo_beta * softplus(RECIPE.npo_beta * (log_prob - original))


def target_photos(selection: Selection, concept: str, count: int) -> list[Picture]:
    """For the baselines that cannot do without: the pool's pictures that our own methods leave out."""
    if not (pictures := selection.left_out[concept]):
        raise SpaceError(f"This baseline needs photos of “{concept}” in the pool, in a folder of that name.")
    return sorted(pictures, key=lambda picture: picture.label != concept)[:count]


def photo_objective(
    task: Task, lora: ZeroLora, forget: Callable[[Tensor, Tensor], Tensor], holds_anchors: bool
) -> Steps[Objective]:
    """Each turn takes the next photo of each concept and, if they are held, the next of its anchors."""
    vlm, question = task.vlm, task.concepts.question
    photos, anchors = [], []
    for concept in task.concepts.erase:
        ask = naming(task.concepts.meaning(concept), question)
        features = yield from task.features(target_photos(task.selection, concept, RECIPE.baseline_photos))
        photos.append([(rows, ask, reading(vlm, vlm.tokens(rows[None]), ask).log_prob) for rows in features])
        if holds_anchors:
            anchors.append((yield from OwnAnswer.of_anchors(task, concept)))

    def losses(turn: int) -> Iterable[Losses]:
        for group in photos:
            features, ask, original = group[turn % len(group)]
            yield {"forget": forget(reading(vlm, lora.tokens(features), ask).log_prob, original)}
        for held in anchors:
            anchor = held[turn % len(held)]
            yield {"L_task": RECIPE.baseline_anchor_weight * anchor.loss(lora.tokens(anchor.features))}

    return Objective(losses, RECIPE.baseline_photos)
