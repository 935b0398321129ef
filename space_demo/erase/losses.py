"""DCSI's three losses."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import kl_div, normalize

from space_demo.vlm.likelihood import Reading


def l_task(readings: Sequence[Reading], original_log_probs: Tensor) -> Tensor:
    """Cross-entropy of a picture's own answers, less the original model's entropy, so that no change scores zero."""
    log_probs = torch.cat([reading.log_probs for reading in readings])
    return kl_div(log_probs, original_log_probs.to(log_probs), log_target=True, reduction="sum")


def l_orth(alignment: Tensor, goal: Tensor | float = 0.0) -> Tensor:
    """Text-anchor repulsion: whatever alignment with the concept's text is left above the goal."""
    return (alignment - goal).relu().square().mean()


def l_iso(tokens: Tensor) -> Tensor:
    """‖C − I/D‖²_F. Unit rows give C a trace of 1, so this is the paper's ‖C − I‖²_F less a constant near D."""
    rows = unit_rows(tokens)
    return (rows @ rows.T / len(rows)).square().sum() - 1 / rows.shape[1]


def unit_rows(tokens: Tensor) -> Tensor:
    """The Z of Theorem A.2: centred features of unit length."""
    rows = tokens.flatten(0, -2)
    return normalize(rows - rows.mean(0), dim=-1)
