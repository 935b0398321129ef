"""L_task: the anchors keep their own answers."""

from torch import Tensor
from torch.nn.functional import kl_div

from space_demo.erase.batch import Answers
from space_demo.erase.recipe import RECIPE
from space_demo.erase.samples import Role


def l_task(answers: Answers) -> Tensor:
    """Cross-entropy with the original model's answers, less their entropy, so that no change scores zero."""
    groups = (Role.ANCHOR, Role.RIVAL, Role.GENERAL, Role.TEXT)
    return RECIPE.task_scale * sum((drift(answers.of(role)) for role in groups), answers.states.new_zeros(()))


def drift(answers: Answers) -> Tensor:
    """For the average reply."""
    return divergence(answers.log_probs, answers.original_log_probs) / answers.is_first.sum().clamp(min=1)


def divergence(log_probs: Tensor, wanted_log_probs: Tensor) -> Tensor:
    return kl_div(log_probs, wanted_log_probs, log_target=True, reduction="sum")
