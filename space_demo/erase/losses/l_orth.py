"""L_orth: text-anchor repulsion."""

from torch import Tensor
from torch.nn.functional import normalize

from space_demo.erase.batch import Answers
from space_demo.erase.recipe import RECIPE
from space_demo.erase.samples import Role


def l_orth(answers: Answers) -> Tensor:
    """Zero when every state that might have said the name is orthogonal to the name's embedding."""
    named = answers.of(Role.NAMED)
    weights = named.original_name_chance**RECIPE.orth_focus
    return RECIPE.orth_scale * (weights / weights.sum()) @ cosines(named).square().mean(1)


def cosines(answers: Answers) -> Tensor:
    """[rows, spellings]: between each state and its text anchors."""
    return (normalize(answers.states, dim=-1)[:, None] * answers.text_anchors).sum(-1)
