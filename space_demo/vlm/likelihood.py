"""How likely given replies are, with gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from space_demo.vlm.context import Context
from space_demo.vlm.edit import Edit
from space_demo.vlm.model import VLM
from space_demo.vlm.prompts import Prompts


@dataclass(frozen=True)
class Ask:
    """A question and a reply to weigh, after the words `lead`. A `rival` of one token makes it a two-way choice."""

    question: str
    reply: str
    lead: str = ""
    rival: str = ""


@dataclass(frozen=True)
class Reading:
    """What the model expects at each token of an Ask's reply."""

    log_probs: Tensor  # [reply tokens, vocabulary]
    reply: list[int]
    rival: int | None

    @property
    def log_prob(self) -> Tensor:
        return self.log_probs[range(len(self.reply)), self.reply].sum()

    @property
    def score(self) -> Tensor:
        """The reply's log-odds against its rival, or else against all others. It does not saturate."""
        if self.rival is not None:
            return self.log_prob - self.log_probs[0, self.rival]
        return self.log_prob - torch.log(1e-5 - self.log_prob.expm1())


@lru_cache(maxsize=1024)
def encode(prompts: Prompts, ask: Ask, picture: bool = True) -> tuple[list[int], list[int], int | None]:
    """The ids to feed, those of the reply, which the last of them predict, and the rival's."""

    def ids_with(reply: str) -> list[int]:
        return prompts.tail([ask.question], f"{ask.lead} {reply}".strip(), picture)

    start, ids = len(ids_with("")), ids_with(ask.reply)
    return ids[:-1], ids[start:], ids_with(ask.rival)[start] if ask.rival else None


def first_token(vlm: VLM, ask: Ask) -> int:
    return encode(vlm.prompts, ask)[1][0]


def text_tokens(vlm: VLM, asks: Sequence[Ask]) -> int:
    return sum(len(encode(vlm.prompts, ask)[0]) for ask in asks)


def read(
    vlm: VLM, tokens: Tensor | None, asks: Sequence[Sequence[Ask]], edits: Sequence[Edit | None] = ()
) -> list[list[Reading]]:
    """For each row, a reading of each of its Asks. Logits are computed for the replies alone."""
    encoded = [[encode(vlm.prompts, ask, tokens is not None) for ask in row] for row in asks]
    context = Context(vlm, tokens, edits, remember=False)
    hidden = context.feed([dict(enumerate(ids for ids, _, _ in row)) for row in encoded])
    states = [hidden[i][j][-len(reply) :] for i, row in enumerate(encoded) for j, (_, reply, _) in enumerate(row)]
    log_probs = iter(vlm.head(torch.cat(states)).float().log_softmax(-1).split([len(s) for s in states]))
    return [[Reading(next(log_probs), reply, rival) for _, reply, rival in row] for row in encoded]


def scores(readings: Sequence[Sequence[Reading]]) -> Tensor:
    """[pictures, Asks]"""
    return torch.stack([torch.stack([reading.score for reading in row]) for row in readings])
