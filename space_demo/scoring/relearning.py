"""How quickly a few photos of the concept teach it back."""

from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor

from space_demo.erase.asks import naming
from space_demo.erase.holding import reading
from space_demo.erase.losses import Losses
from space_demo.erase.settings import Settings
from space_demo.erase.training import Objective, adam, train
from space_demo.progress import Steps
from space_demo.vlm.edit import Edit
from space_demo.vlm.model import VLM

RATE = 0.1  # each step, as a share of a key's length


@torch.inference_mode(False)
@torch.enable_grad()
def relearn(vlm: VLM, edit: Edit, photos: dict[str, Tensor], question: str, steps: int) -> Steps[Edit]:
    """Fine-tune the key of the adapter's first layer, with no projector, to name the photos."""
    path = min(edit.layers)
    key = edit.layers[path].key.clone().requires_grad_()
    student = Edit(edit.layers | {path: replace(edit.layers[path], key=key)})

    def losses(turn: int) -> Iterable[Losses]:
        for concept, features in photos.items():
            tokens = vlm.tokens(features[turn % len(features)][None], student)
            yield {"L_task": -reading(vlm, tokens, naming(concept, question)).log_prob}

    rate = RATE * float(key.detach().square().mean().sqrt())
    yield from train(adam([(key, rate)]), Objective(losses, turns=steps), 1, Settings())
    return student.detached()
