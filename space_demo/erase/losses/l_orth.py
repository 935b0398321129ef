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
    now, before = (
        weights @ cosines(states, named.text_anchors).square().mean(1)
        for states in (named.states, named.original_states)
    )
    return RECIPE.orth_start * now / before


def cosines(states: Tensor, text_anchors: Tensor) -> Tensor:
    """[rows, spellings]"""
    return (normalize(states, dim=-1)[:, None] * text_anchors).sum(-1)
