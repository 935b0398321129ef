"""A conversation with the original and the erased model at once: two rows of one batch."""

import math
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.pictures import Picture
from space_demo.vlm.context import Context
from space_demo.vlm.decoding import Question, stream
from space_demo.vlm.edit import Edit
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import ORIGINAL, Treatment

Turn = tuple[str, str, str]  # the message, the original's answer, the erased model's answer
CHARACTERS_A_TOKEN = 10  # more than any prose averages


def both_sides(vlm: VLM, features: Tensor | None, edit: Edit | None) -> Context:
    """A row for the original and one for the edited model, or a single row where the edit changes nothing."""
    tokens = None if features is None else torch.cat([vlm.tokens(features), vlm.tokens(features, edit)])
    changes_language = edit is not None and not edit.layers.keys().isdisjoint(vlm.decoder.paths)
    if changes_language or (tokens is not None and not tokens[0].equal(tokens[1])):
        return Context(vlm, tokens, [None, edit])
    return Context(vlm, None if tokens is None else tokens[:1])


def side_by_side(context: Context, before: Question, after: Question) -> Iterator[tuple[str, str]]:
    """Yield both answers so far. A single row answers both questions, and answers once if they are the same."""
    questions = [[before], [after]] if len(context.fed) == 2 else [list(dict.fromkeys([before, after]))]
    for answers in stream(context, questions):
        yield answers[0][0].text, answers[-1][-1].text


class Chats:
    """Remembers the last few photos and conversations, in memory only, so that a new turn reads only what is new."""

    def __init__(self, vlm: VLM) -> None:
        self.vlm, self._lock = vlm, threading.Lock()
        self._features = OrderedDict[str, Tensor]()
        self._contexts = OrderedDict[tuple[object, ...], Context]()

    def features(self, photo: Picture) -> Tensor:
        features = self._features.get(photo.digest)
        features = self.vlm.features([photo.load()]) if features is None else features
        return self._keep(self._features, photo.digest, features, 32)

    def reply(
        self,
        treatment: Treatment,
        photo: Picture | None,
        history: Sequence[Turn],
        message: str,
        max_tokens: int,
        strength: float = 1.0,
    ) -> Iterator[tuple[str, str]]:
        """Yield both answers so far, a token at a time. `strength` scales the edit, if the treatment has one."""
        if not 0 <= strength < math.inf:
            raise SpaceError(f"The strength must be a number from 0 up, not {strength}.")
        questions = self._questions(treatment, history, message, max_tokens)
        edit = treatment.edit.scaled(strength) if treatment.edit else None
        context = both_sides(self.vlm, self.features(photo) if photo else None, edit)
        if photo:
            with self._lock:  # taken out while in use, so that no two requests ever share one
                earlier = self._contexts.pop((photo.digest, *history), None)
            context = earlier if earlier and earlier.starts_as(context) else context
        for before, after in side_by_side(context, *questions):
            yield before, after
        if photo:
            self._keep(self._contexts, (photo.digest, *history, (message, before, after)), context, 2)

    def _questions(self, treatment: Treatment, history: Sequence[Turn], message: str, most: int) -> list[Question]:
        if not message.strip():
            raise SpaceError("Type a message first.")
        LIMITS.check("chat_turns", len(history) + 1, "This chat")
        LIMITS.check("message_characters", max(map(len, [message, *(turn[0] for turn in history)])), "The message")
        questions = [
            side.pose(Question((*(text for turn in history for text in (turn[0], turn[column])), message), most))
            for column, side in ((1, ORIGINAL), (2, treatment))
        ]
        if not all(map(self._fits, questions)):
            raise SpaceError("This chat is longer than the model can read. Start a new one.")
        return questions

    def _fits(self, question: Question) -> bool:
        """Characters are counted first, since tokenizing takes over 100 bytes of memory for each."""
        prompts = self.vlm.prompts
        room = self.vlm.language.config.max_position_embeddings - len(prompts.prefix) - question.max_tokens
        characters = sum(map(len, question.turns))
        return characters <= room * CHARACTERS_A_TOKEN and len(prompts.tail(question.turns)) <= room

    def _keep[T](self, recent: OrderedDict, key: object, value: T, most: int) -> T:
        with self._lock:
            recent[key] = value
            recent.move_to_end(key)
            while len(recent) > most:
                recent.popitem(last=False)
        return value
