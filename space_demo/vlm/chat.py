"""A conversation with the original and the erased model at once: two rows of one batch."""

import math
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence

from torch import Tensor

from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.pictures import Picture
from space_demo.vlm.decoding import Question
from space_demo.vlm.model import VLM
from space_demo.vlm.sides import Sides
from space_demo.vlm.treatment import ORIGINAL, Treatment

Turn = tuple[str, str, str]  # the message, the original's answer, the erased model's answer
CHARACTERS_A_TOKEN = 10  # more than any prose averages


class Chats:
    """Remembers the last few photos and conversations, in memory only, so that a new turn reads only what is new."""

    def __init__(self, vlm: VLM) -> None:
        self.vlm, self._lock = vlm, threading.Lock()
        self._features = OrderedDict[str, Tensor]()
        self._conversations = OrderedDict[tuple[object, ...], Sides]()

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
        questions = self.questions(treatment, history, message, max_tokens)
        edit = treatment.edit.scaled(strength) if treatment.edit else None
        tokens = self.vlm.tail.both_tokens(self.features(photo), edit) if photo else None
        sides = Sides(self.vlm, tokens, edit)
        if photo:
            with self._lock:  # taken out while in use, so that no two requests ever share one
                earlier = self._conversations.pop((photo.digest, *history), None)
            sides = earlier if earlier and earlier.starts_as(sides) else sides
        for before, after in sides.answers(*questions):
            yield before, after
        if photo:
            self._keep(self._conversations, (photo.digest, *history, (message, before, after)), sides, 2)

    def questions(self, treatment: Treatment, history: Sequence[Turn], message: str, most: int) -> list[Question]:
        """What the original and the erased model are asked."""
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
