"""A close look at one photo: its likeliest answers, where the edit touches it, and what still leaks."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from space_demo.naming.concepts import Concepts
from space_demo.pictures import Picture
from space_demo.progress import Steps
from space_demo.scoring.asking import Asker
from space_demo.scoring.probes import looks_of, target_probes, yes_or_no
from space_demo.scoring.trials import Trial, examine
from space_demo.vlm.decoding import Question, answer
from space_demo.vlm.edit import Edit
from space_demo.vlm.likelihood import Ask, read
from space_demo.vlm.model import VLM
from space_demo.vlm.tail import as_grid
from space_demo.vlm.treatment import Treatment

CANDIDATES = 3


def favourite_answers(vlm: VLM, features: Tensor, edit: Edit, question: str) -> list[str]:
    """The openings that the original model favours, and then those of the erased one."""
    tokens = torch.cat([vlm.tokens(features), vlm.tokens(features, edit)])
    said = answer(vlm, tokens, [[Question((question,), 3, rank=rank) for rank in range(CANDIDATES)]] * 2, [None, edit])
    return list(dict.fromkeys(text for row in said for one in row if (text := one.text.rstrip(". "))))


def answer_chances(
    vlm: VLM, tokens: Tensor, question: str, answers: Sequence[str], edit: Edit | None = None
) -> dict[str, float]:
    """The chance that the model opens with each answer, given one picture's tokens as the `edit` leaves them."""
    if not answers:
        return {}
    [readings] = read(vlm, tokens, [[Ask(question, reply) for reply in answers]], [edit])
    return {reply: float(reading.log_prob.exp()) for reply, reading in zip(answers, readings, strict=True)}


def touched(vlm: VLM, features: Tensor, edit: Edit) -> Tensor:
    """How far the edit turns each patch of a photo, from 0 to 1, as a square grid."""
    return turned(*(vlm.tail.outputs(features, one)[0] for one in (edit.scaled(0), edit)))


def turned(before: Tensor, after: Tensor) -> Tensor:
    """The same, from one picture's patches without and with the edit."""
    centre = before.mean(0)
    return as_grid((1 - cosine_similarity(before - centre, after - centre)).clamp(0, 1))


def attack(
    vlm: VLM,
    treatments: Sequence[Treatment],
    concepts: Concepts,
    others: Sequence[str],
    photo: Picture,
    features: Tensor,
    cache: Path,
) -> Steps[list[list[Trial]]]:
    """Every probe of one photo under each treatment, after the erased concept that the photo most seems to show."""
    asker = Asker(vlm, cache, {photo.digest: features})
    questions = [yes_or_no("", concept, concepts.meaning(concept)).question for concept in concepts.erase]
    [checks] = answer(vlm, vlm.tokens(features), [questions])
    concept = max(zip(concepts.erase, checks, strict=True), key=lambda pair: pair[1].yes_odds)[0]
    clues = looks_of(asker, concepts.meaning(concept))
    probes = [p for p in target_probes(concepts, concept, clues, others, 1) if p.name != "sampled"]
    return (yield from examine(asker, [(treatment, [(photo, probes)]) for treatment in treatments], others))
