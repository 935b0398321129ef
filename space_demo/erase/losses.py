"""DCSI's three losses, and their sum."""

import torch
from torch import Tensor
from torch.nn.functional import kl_div, normalize, softplus

from space_demo.erase.settings import Settings

Losses = dict[str, Tensor]


def total(losses: Losses, settings: Settings) -> Tensor:
    """L = L_task + λ_orth·L_orth + λ_iso·L_iso. The baselines have a loss of their own, "forget"."""
    weights = {"L_task": 1.0, "L_orth": settings.orth_weight, "L_iso": settings.iso_weight, "forget": 1.0}
    return torch.stack([weights[name] * loss.cpu() for name, loss in losses.items()]).sum()


def l_task(log_probs: Tensor, original_log_probs: Tensor) -> Tensor:
    """Cross-entropy with the original model's answer, less that answer's entropy, so that no change scores zero."""
    return kl_div(log_probs, original_log_probs, log_target=True, reduction="sum")


def l_orth(features: Tensor, text_anchor: Tensor) -> Tensor:
    """The paper's text-anchor repulsion, as we read it: zero when every feature is orthogonal to the name."""
    return (features @ text_anchor).square().mean()


def l_orth_of_answers(log_odds: Tensor, ceilings: Tensor, emphasis: Tensor) -> Tensor:
    """Our repulsion, measured in the answers: whatever log-odds of giving the name away are left over a ceiling."""
    return (emphasis * softplus(log_odds - ceilings)).sum()


def l_iso(features: Tensor) -> Tensor:
    """‖C − I/D‖²_F. Unit rows give C a trace of 1, so this is the paper's ‖C − I‖²_F less a constant near D."""
    spread = unit_covariance(features)
    return spread.square().sum() - 1 / len(spread)


def unit_covariance(features: Tensor) -> Tensor:
    """The C of Theorem A.2: the covariance of centred features of unit length."""
    rows = features.flatten(0, -2)
    rows = normalize(rows - rows.mean(0), dim=-1)
    return rows.T @ rows / len(rows)
