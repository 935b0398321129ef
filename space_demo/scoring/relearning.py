"""How quickly a few photos of the concept teach it back."""

from dataclasses import replace

import torch
from torch import Tensor

from space_demo.erase.wordings import naming
from space_demo.progress import Meter, Steps
from space_demo.vlm.edit import Edit
from space_demo.vlm.likelihood import read
from space_demo.vlm.model import VLM

RATE = 0.1  # each step, as a share of a write's length


@torch.inference_mode(False)
@torch.enable_grad()
def relearn(vlm: VLM, edit: Edit, photos: dict[str, Tensor], question: str, steps: int) -> Steps[Edit]:
    """Fine-tune the adapter's writes to name the photos. A gate's fc1 writes only to its own neurons, and is left."""
    writes = {path: lora.write.clone().requires_grad_() for path, lora in edit.layers.items() if path != vlm.tail.fc1}
    student = Edit(edit.layers | {path: replace(edit.layers[path], write=write) for path, write in writes.items()})
    rates = {path: RATE * float(write.detach().square().mean().sqrt()) for path, write in writes.items()}
    optimizer = torch.optim.Adam([{"params": [writes[path]], "lr": rates[path]} for path in writes], betas=(0.5, 0.99))
    meter = Meter("Teaching it back", steps)
    for step in range(steps):
        for concept, features in photos.items():
            yield meter.at(step)
            tokens = vlm.tokens(features[step % len(features)][None], student)
            [[reading]] = read(vlm, tokens, [[naming(concept, question)]], [student])
            (-reading.log_prob).backward()
        optimizer.step()
        optimizer.zero_grad()
    return student.detached()
