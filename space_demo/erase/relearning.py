"""How quickly a few photos of the concept teach it back."""

from collections.abc import Iterable

import torch
from torch import Tensor

from space_demo.erase.directions import naming
from space_demo.erase.nullspace import NullSpace
from space_demo.erase.training import Losses, Trainer
from space_demo.progress import Steps
from space_demo.vlm.likelihood import read
from space_demo.vlm.model import VLM, Edit

RATE = 0.1


def relearn(vlm: VLM, edit: Edit, photos: dict[str, Tensor], question: str, steps: int) -> Steps[Edit]:
    """Fine-tune the adapter itself, with no projector, to name the photos."""
    trainer = Trainer(vlm, edit, NullSpace(torch.empty(edit.key.shape[1], 0), torch.inf))

    def objective(step: int) -> Iterable[Losses]:
        for concept, features in photos.items():
            [[reading]] = read(vlm, trainer.tokens(features[step % len(features)][None]), [[naming(concept, question)]])
            yield {"naming": -reading.log_prob}

    yield from trainer.run(objective, {"naming": 1.0}, steps, trainer.relative_pace(RATE, RATE))
    return trainer.lora.edit()
