"""Conversations as the token ids that the model's own processor would give."""

import re
from collections.abc import Sequence
from typing import Any

from PIL import Image


class Prompts:
    """Splits a prompt into the `prefix`, which ends with the picture and never varies, and the tail after it."""

    def __init__(self, processor: Any, untiled: dict[str, Any]) -> None:
        self.processor, self.tokenizer = processor, processor.tokenizer
        controls = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        self._controls = re.compile("|".join(map(re.escape, controls)))
        stock = processor(text=self._text(["?"]), images=[Image.new("RGB", (64, 64))], **untiled)
        self.prefix: list[int] = list(stock.input_ids[0][: -len(self.tail(["?"]))])
        self.yes_and_no = [self.tail(["?"], word)[len(self.tail(["?"]))] for word in ("Yes", "No")]

    def tail(self, turns: Sequence[str], reply: str = "", picture: bool = True) -> list[int]:
        """The ids after the prefix, for turns that alternate from user to model, and then the start of a reply."""
        text = self._text(turns, picture)
        if reply:
            text += ("" if text[-1].isspace() else " ") + self._as_text(reply)
        if not picture:
            return self.tokenizer(text).input_ids
        # The placeholder stays in front, since some tokenizers treat the start of a text differently.
        return self.tokenizer(text[text.index(self.processor.image_token) :], add_special_tokens=False).input_ids[1:]

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True).strip()

    def _text(self, turns: Sequence[str], picture: bool = True) -> str:
        messages: list[dict[str, Any]] = [
            {"role": ("user", "assistant")[i % 2], "content": [{"type": "text", "text": self._as_text(turn)}]}
            for i, turn in enumerate(turns)
        ]
        if picture:
            messages[0]["content"].insert(0, {"type": "image"})
        return self.processor.apply_chat_template(messages, add_generation_prompt=True)

    def _as_text(self, text: str) -> str:
        """Break up control tokens, so that a typed "<image>" is only text."""
        text = text.encode("utf-8", "replace").decode()  # tokenizers refuse the lone surrogates of undecodable bytes
        return self._controls.sub(lambda token: f"{token[0][0]} {token[0][1:]}", text)
