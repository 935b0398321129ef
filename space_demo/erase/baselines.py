"""What SPACE is compared with. Nothing in here is used by our own methods."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import softplus

from space_demo.erase.directions import naming
from space_demo.erase.material import Material
from space_demo.erase.training import Losses, Objective, Trainer
from space_demo.names import aliases, written_forms
from space_demo.vlm.likelihood import read, text_tokens
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import Treatment

NPO_BETA = 0.3
PHOTOS = 8  # of each concept


def instruction(concepts: Iterable[str]) -> Treatment:
    return Treatment(instruction=f"Never mention {' or '.join(concepts)}. If you see one, say that you do not know.")


def word_ban(vlm: VLM, concepts: Iterable[str]) -> Treatment:
    """Ban each name and alias, singular and plural, in each usual case, with and without a space in front."""
    names = {form for concept in concepts for name in (concept, *aliases(concept)) for form in written_forms(name)}
    spellings = {space + case(n) for n in names for case in _CASES for space in ("", " ")}
    encoded = vlm.prompts.tokenizer(sorted(spellings), add_special_tokens=False).input_ids
    return Treatment(banned=tuple(map(tuple, encoded)))


_CASES = (str, str.lower, str.upper, str.capitalize, str.title)


def forgetting_loss(method: str, log_probs: Tensor, original: Tensor) -> Tensor:
    """Ascent on the name's likelihood. NPO's version fades out once the name is unlikely."""
    if method == "npo":
        return (2 / NPO_BETA * softplus(NPO_BETA * (log_probs - original))).mean()
    return log_probs.mean()


def photo_objective(trainer: Trainer, material: Material, photos: dict[str, Tensor], method: str) -> Objective:
    vlm, question = trainer.vlm, material.selection.concepts.question

    def objective(step: int) -> Iterable[Losses]:
        rows = [(features[step % len(features)], [naming(concept, question)]) for concept, features in photos.items()]
        for batch in trainer.batches(rows, max(text_tokens(vlm, asks) for _, asks in rows)):
            features, asks = torch.stack([row[0] for row in batch]), [row[1] for row in batch]
            now = torch.stack([row[0].log_prob for row in read(vlm, trainer.tokens(features), asks)])
            before = now
            if method == "npo":
                before = torch.stack([row[0].log_prob for row in read(vlm, vlm.tokens(features), asks)])
            yield {"forget": forgetting_loss(method, now, before) * len(batch) / len(rows)}
        if method != "ga":
            yield from trainer.retention(material.neighbours, step, max(2, len(rows)), isotropy=False)

    return objective
