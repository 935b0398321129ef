"""Answers to many questions about many pictures, a token at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from space_demo.naming.matching import mentions
from space_demo.vlm.context import Context
from space_demo.vlm.edit import Edit
from space_demo.vlm.model import VLM
from space_demo.vlm.prompts import Prompts


@dataclass(frozen=True)
class Question:
    turns: tuple[str, ...]  # the user's and the model's in turn, ending with the user's
    max_tokens: int = 16
    temperature: float = 0.0
    rank: int = 0  # open with the likeliest token, or with the next likeliest, and so on
    banned: tuple[str, ...] = ()  # names that the word-ban baseline may not say
    seed: int = 0  # each question samples by itself, so that the rest of its batch does not matter


@dataclass
class Answer:
    ids: list[int] = field(default_factory=list)
    text: str = ""
    ended: bool = False  # by the model itself, and not by the limit on tokens
    yes_odds: float = 0.0  # the log-odds of "Yes" against "No" as the first word


def stream(context: Context, questions: Sequence[Sequence[Question]]) -> Iterator[list[list[Answer]]]:
    """Yield each row's answers so far, after every token. Turns that the context already holds are not read again."""
    vlm, prompts = context.vlm, context.vlm.prompts
    dice = [[torch.Generator().manual_seed(question.seed) for question in row] for row in questions]
    yes, no = prompts.yes_and_no
    answers = [[Answer() for _ in row] for row in questions]
    pending = [
        {j: context.resume(i, j, prompts.tail(q.turns, picture=bool(context.prefix))) for j, q in enumerate(row)}
        for i, row in enumerate(questions)
    ]
    while any(pending):
        live = [(i, j, states[-1]) for i, row in enumerate(context.feed(pending)) for j, states in row.items()]
        all_logits = context.logits(torch.stack([state for _, _, state in live])).float().cpu()
        pending = [{} for _ in questions]
        for (i, j, _), logits in zip(live, all_logits, strict=True):
            question, answer = questions[i][j], answers[i][j]
            if not answer.ids:
                answer.yes_odds = float(logits[yes] - logits[no])
            token = _choose_allowed(prompts, logits, question, answer.ids, dice[i][j])
            answer.ended = token in vlm.end_ids
            if not answer.ended:
                answer.ids.append(token)
                answer.text = prompts.decode(answer.ids)
                if len(answer.ids) < question.max_tokens:
                    pending[i][j] = [token]
        yield answers


def answer(
    vlm: VLM, tokens: Tensor | None, questions: Sequence[Sequence[Question]], edits: Sequence[Edit | None] = ()
) -> list[list[Answer]]:
    """Each row's answers. `tokens` hold each edit's work on the picture, and `edits` add the language layers."""
    *_, answers = stream(Context(vlm, tokens, edits), questions)
    return answers


def _choose_allowed(
    prompts: Prompts, logits: Tensor, question: Question, so_far: list[int], dice: torch.Generator
) -> int:
    """A ban is checked on the text that a token would make, since many sequences of tokens spell the same word."""
    while True:
        token = _choose(logits, question, so_far, dice)
        text = prompts.decode([*so_far, token]) if question.banned else ""
        if not any(mentions(text, name) for name in question.banned):
            return token
        logits[token] = -torch.inf


def _choose(logits: Tensor, question: Question, so_far: list[int], dice: torch.Generator) -> int:
    if question.rank and not so_far:
        return int(logits.topk(question.rank + 1).indices[-1])
    if not question.temperature:
        return int(logits.argmax())
    return int(torch.multinomial((logits / question.temperature).softmax(-1), 1, generator=dice))
