"""L_orth: text-anchor repulsion."""

from torch import Tensor
from torch.nn.functional import normalize

from space_demo.erase.batch import Answers
from space_demo.erase.recipe import RECIPE
from space_demo.erase.samples import Role


def l_orth(answers: Answers) -> Tensor:
    """Zero when every state that was about to say the name is orthogonal to the name's embedding."""
    return RECIPE.orth_scale * cosines(answers.of(Role.NAMED).first_tokens).square().mean()


def cosines(answers: Answers) -> Tensor:
    """[rows, spellings]: between each state and its text anchors."""
    return (normalize(answers.states, dim=-1)[:, None] * answers.text_anchors).sum(-1)
