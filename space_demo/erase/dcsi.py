"""DCSI training: from the closed-form start on stand-ins (`space`), or from zero as the paper reads (`paper`)."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from space_demo.erase.directions import choosing, confirming, describing, naming
from space_demo.erase.losses import l_orth
from space_demo.erase.material import Material
from space_demo.erase.start import Start
from space_demo.erase.training import Losses, Objective, Trainer
from space_demo.vlm.likelihood import Ask, read, scores, text_tokens

PUSH = 2.4  # in standard deviations of the retained tokens along the text anchor
CEILING = (-8.0, -3.0)  # the highest log-odds that an edited stand-in may keep, of being named and of being picked
EMPHASIS = (0.6, 0.55)  # the weight of each of those
CLEAR_NO = -1.0  # log-odds of "yes"
TASK_WEIGHT, YES_NO_WEIGHT, LITERAL_WEIGHT = 4.0, 0.35, 5.0


@dataclass(frozen=True)
class StandIn:
    """An anchor pushed along the text anchor: as near to a photo of the concept as a source-free method comes."""

    features: Tensor  # as the adapter sees it
    anchor: Tensor  # the anchor's own tokens
    push: Tensor
    asks: list[Ask]  # the last is the yes/no question


def stand_in_objective(
    trainer: Trainer, material: Material, text_anchors: Tensor, start: Start, seed: int
) -> Objective:
    """Edited, a stand-in must be harder to name or pick than its anchor, and get the same yes or no.

    Matching the yes/no answer, and not just lowering it, keeps an emphatic "no" from giving the concept away.
    """
    vlm, dice, question = trainer.vlm, random.Random(seed), material.selection.concepts.question
    text_anchors = text_anchors.to(vlm.device)
    spread = (vlm.tokens(material.retained) @ text_anchors.T).flatten(0, 1).std(0)
    rivals = [neighbour.name for neighbour in material.neighbours] or ["something else"]
    ceiling, emphasis = text_anchors.new_tensor([CEILING, EMPHASIS])
    orders = {c: dice.sample(list(features), len(features)) for c, features in material.anchors.items()}

    def stand_in(j: int, concept: str, step: int) -> StandIn:
        features = orders[concept][step % len(orders[concept])].to(vlm.device)
        anchor = vlm.tokens(features)
        # A real object fills part of a picture, so the tokens that lean towards the concept are pushed most.
        lean = anchor @ text_anchors[j]
        amount = (PUSH * spread[j] * (((lean - lean.mean()) / lean.std()).relu() + 0.3))[:, None]
        named = (naming(concept, question), describing(concept), naming(concept, question), naming(concept))[step % 4]
        asks = [named, choosing(concept, dice.choice(rivals), dice.random() < 0.5), confirming(concept)]
        return StandIn(features + amount * start.signal[j].to(anchor), anchor, amount * text_anchors[j], asks)

    def repel(batch: Sequence[StandIn]) -> Losses:
        anchors, pushes = torch.stack([s.anchor for s in batch]), torch.stack([s.push for s in batch])
        asks = [s.asks for s in batch]
        below = scores(read(vlm, anchors - pushes, [row[:-1] for row in asks]))
        own = scores(read(vlm, anchors, [row[-1:] for row in asks]))
        edited = scores(read(vlm, anchors + pushes + trainer.lora(torch.stack([s.features for s in batch])), asks))
        share = len(batch) / len(orders)
        return {
            "L_orth": share * l_orth(emphasis * edited[:, :-1], emphasis * below.minimum(ceiling)),
            "L_task": share * smooth_l1_loss(edited[:, -1:], own.clamp(max=CLEAR_NO)) * YES_NO_WEIGHT,
        }

    def objective(step: int) -> Iterable[Losses]:
        stand_ins = [stand_in(j, concept, step) for j, concept in enumerate(orders)]
        yield from map(repel, trainer.batches(stand_ins, max(text_tokens(vlm, s.asks) for s in stand_ins)))
        yield from trainer.retention(material.neighbours, step, 1 + len(orders) // 2, isotropy=True)

    return objective


def literal_objective(trainer: Trainer, material: Material, text_anchors: Tensor) -> Objective:
    """Make the anchors' own tokens orthogonal to the text anchor, once centred."""
    text_anchors = text_anchors.to(trainer.vlm.device)
    spread, centre = torch.std_mean((trainer.vlm.tokens(material.retained) @ text_anchors.T).flatten(0, 1), dim=0)

    def objective(step: int) -> Iterable[Losses]:
        tokens = [trainer.tokens(features).flatten(0, 1) for features in material.anchors.values()]
        lean = [(rows @ text_anchors[j] - centre[j]) / spread[j] for j, rows in enumerate(tokens)]
        yield {"L_orth": LITERAL_WEIGHT * l_orth(torch.cat(lean).abs())}
        yield from trainer.retention(material.neighbours, step, 2, isotropy=True)

    return objective
