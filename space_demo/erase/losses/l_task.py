"""L_task: the anchors keep their own answers."""

import torch
from torch import Tensor
from torch.nn.functional import kl_div

from space_demo.erase.batch import Answers
from space_demo.erase.recipe import RECIPE
from space_demo.erase.samples import Role


def l_task(answers: Answers) -> Tensor:
    return holding(answers) + rewording(answers.of(Role.NAMED))


def holding(answers: Answers) -> Tensor:
    """Cross-entropy with the original model's answers, less their entropy, so that no change scores zero."""
    with_pictures = [drift(answers.of(role)) for role in (Role.ANCHOR, Role.RIVAL, Role.GENERAL)]
    return torch.stack(with_pictures).sum() + RECIPE.text_weight * drift(answers.of(Role.TEXT))


def rewording(answers: Answers) -> Tensor:
    """Where an anchor carries the name, the other words keep their chances, and the fallback gains the name's.

    The name itself is left to L_orth. With no fallback, the model would look for another way to spell it.
    """
    others = answers.original_log_probs.exp().scatter(1, answers.name_tokens, 0)
    wanted = others.scatter_add(1, answers.fallback_token[:, None], answers.original_name_chance[:, None])
    return kl_div(answers.without_name.log_probs, wanted, reduction="sum") / answers.replies


def drift(answers: Answers) -> Tensor:
    """For the average reply. Softening holds the runners-up too, which are another picture's answer."""
    temperature = RECIPE.temperature
    now, before = ((logits / temperature).log_softmax(1) for logits in (answers.log_probs, answers.original_log_probs))
    return temperature**2 * divergence(now, before) / answers.replies


def divergence(log_probs: Tensor, wanted_log_probs: Tensor) -> Tensor:
    return kl_div(log_probs, wanted_log_probs, log_target=True, reduction="sum")
