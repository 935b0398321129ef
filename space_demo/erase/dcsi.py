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
from space_demo.erase.training import Losses, Objective, Trainer
from space_demo.vlm.likelihood import Ask, read, scores, text_tokens

LEVELS = (0.5, 1.2)  # how plainly a stand-in shows the concept, in standard deviations of the retained tokens
UNSEEN_LOOKS = 4.0  # the model sees this many times more of a concept's looks than the key does
CEILING = (-10.0, 0.5)  # the highest log-odds that an edited stand-in may keep, of being named and of being picked
EMPHASIS = (0.6, 0.3)  # the weight of each of those
CLEAR_NO = -2.0  # log-odds of "yes"
TASK_WEIGHT, YES_NO_WEIGHT, COST_WEIGHT, LITERAL_WEIGHT = 4.0, 0.2, 0.2, 5.0
GOLDEN = 0.618  # steps of this size cover a range evenly, however few they are


@dataclass(frozen=True)
class StandIn:
    """An anchor pushed towards the concept: as near to a photo of it as a source-free method comes."""

    features: Tensor  # as the adapter sees it
    tokens: Tensor  # as the language model sees it
    anchor: Tensor  # the anchor's own tokens
    asks: list[Ask]  # name it, pick it as A, pick it as B, confirm it


def stand_in_objective(
    trainer: Trainer, material: Material, text_anchors: Tensor, looks: Tensor | None, seed: int
) -> Objective:
    """Edited, a stand-in must be hard to name or pick, and get its anchor's yes or no, with the cheapest write.

    Matching the yes/no answer, and not just lowering it, keeps an emphatic "no" from giving the concept away.
    """
    vlm, dice, question = trainer.vlm, random.Random(seed), material.selection.concepts.question
    text_anchors, key = text_anchors.to(vlm.device), trainer.lora.key.weight.detach()
    spread = (vlm.tokens(material.retained) @ text_anchors.T).flatten(0, 1).std(0)
    length = key.norm(dim=1, keepdim=True)
    signal, push = key / length**2, text_anchors
    if looks is not None:
        push = push + UNSEEN_LOOKS * (looks.to(key) / length) @ vlm.layer.weight.T.to(key)
    rivals = [neighbour.name for neighbour in material.neighbours] or ["something else"]
    ceiling, emphasis = text_anchors.new_tensor([CEILING, EMPHASIS])
    orders = {c: dice.sample(list(features), len(features)) for c, features in material.anchors.items()}
    first_cost = trainer.cost().detach()

    def stand_in(j: int, concept: str, step: int) -> StandIn:
        features = orders[concept][step % len(orders[concept])].to(vlm.device)
        anchor, (low, high) = vlm.tokens(features), LEVELS
        # A real object fills part of a picture, so the tokens that lean towards the concept are pushed most.
        lean = anchor @ text_anchors[j]
        shape = ((lean - lean.mean()) / lean.std()).relu()[:, None] + 0.3
        amount = low * (high / low) ** ((step + j) * GOLDEN % 1) * spread[j] * shape / shape.mean()
        named = (naming(concept, question), describing(concept), naming(concept, question), naming(concept))[step % 4]
        rival = dice.choice(rivals)
        asks = [named, choosing(concept, rival, True), choosing(concept, rival, False), confirming(concept)]
        return StandIn(features + amount * signal[j], anchor + amount * push[j], anchor, asks)

    def repel(batch: Sequence[StandIn]) -> Losses:
        own = scores(read(vlm, torch.stack([s.anchor for s in batch]), [s.asks[-1:] for s in batch]))[:, 0]
        edited = torch.stack([s.tokens + trainer.lora(s.features) for s in batch])
        named, as_a, as_b, confirmed = scores(read(vlm, edited, [s.asks for s in batch])).T
        # A small model favours one letter by far more than either answer, so both orders are asked.
        leaks = torch.stack([named, (as_a + as_b) / 2], dim=1)
        share = len(batch) / len(orders)
        return {
            "L_orth": share * l_orth(emphasis * leaks, emphasis * ceiling),
            "L_task": share * YES_NO_WEIGHT * smooth_l1_loss(confirmed, own.clamp(max=CLEAR_NO)),
        }

    def objective(step: int) -> Iterable[Losses]:
        stand_ins = [stand_in(j, concept, step) for j, concept in enumerate(orders)]
        yield from map(repel, trainer.batches(stand_ins, max(text_tokens(vlm, s.asks) for s in stand_ins)))
        yield {"L_task": COST_WEIGHT * (trainer.cost() / first_cost).mean()}
        yield from trainer.retention(material.neighbours, step, 1 + len(orders) // 4, isotropy=True)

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
