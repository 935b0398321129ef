"""The baseline NPO, Negative Preference Optimization: ascent that fades out once the name is unlikely."""

from dataclasses import replace

from torch import Tensor
from torch.nn.functional import softplus

from space_demo.erase.batch import Answers
from space_demo.erase.losses.l_task import holding
from space_demo.erase.methods.graddiff import GRADDIFF
from space_demo.erase.samples import Role

BETA = 0.3


def negative_preference(answers: Answers) -> Tensor:
    targets = answers.of(Role.TARGET)
    return 2 / BETA * softplus(BETA * (targets.reply_log_probs - targets.original_reply_log_probs)).mean()


NPO = replace(
    GRADDIFF,
    name="npo",
    summary="baseline: negative preference optimization",
    losses={"forget": negative_preference, "L_task": holding},
    steps=15,
    learning_rate=0.16,
)
