"""A tensor at one byte a number, for what ships with the package."""

from collections.abc import Mapping

import torch
from torch import Tensor


def pack(tensor: Tensor) -> dict[str, Tensor]:
    """[..., width]. Each of the last dimension's columns has its own range, since a few are far wider than the rest."""
    lowest, highest = tensor.flatten(0, -2).aminmax(dim=0)
    step = (highest - lowest) / 255
    levels = ((tensor - lowest) / step).nan_to_num(0)  # a constant column has no step
    return {"levels": levels.round().to(torch.uint8), "lowest": lowest, "step": step}


def unpack(packed: Mapping[str, Tensor]) -> Tensor:
    """To within half a step. Other tensors may lie beside those of `pack`."""
    return packed["lowest"] + packed["levels"] * packed["step"]
