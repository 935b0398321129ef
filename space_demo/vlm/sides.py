"""The original and the erased model side by side, doing once whatever is the same for both."""

from collections.abc import Iterator
from itertools import chain

import torch
from torch import Tensor

from space_demo.vlm.context import Context, Slots
from space_demo.vlm.decoding import Question, stream
from space_demo.vlm.edit import Edit
from space_demo.vlm.graphs import KeysAndValues
from space_demo.vlm.model import VLM


def quick_patches(vlm: VLM, features: Tensor) -> Tensor:
    """In the model's own precision, as the stock libraries make them, and not in float32."""
    with torch.autocast("cpu", torch.bfloat16, enabled=vlm.rounds):
        return vlm.tail.patches(features)


class Sides(Context):
    """A conversation with both models: a row for each, or a single row where the edit changes nothing.

    Someone is waiting for it, so it takes the quickest way that the device has.
    """

    def __init__(self, vlm: VLM, both_tokens: tuple[Tensor, Tensor] | None, edit: Edit | None) -> None:
        tokens = None
        if both_tokens:
            tokens = both_tokens[0] if torch.equal(*both_tokens) else torch.cat(both_tokens)
        if edit and not edit.layers.keys().isdisjoint(vlm.decoder.paths):
            super().__init__(vlm, None if tokens is None else tokens.expand(2, -1, -1), [None, edit])
        else:
            super().__init__(vlm, tokens)
        self._keys_and_values = KeysAndValues()
        self._rounded = False

    def answers(self, before: Question, after: Question) -> Iterator[tuple[str, str]]:
        """Yield both answers so far. A single row answers both questions, and answers once if they are the same."""
        questions = [[before], [after]] if len(self.fed) == 2 else [list(dict.fromkeys([before, after]))]
        for answers in stream(self, questions):
            yield answers[0][0].text, answers[-1][-1].text

    def starts_as(self, other: "Sides") -> bool:
        """Whether both read the same picture with the same edit."""
        if self.tokens is None or other.tokens is None or self.updates.keys() != other.updates.keys():
            return False
        mine, theirs = (chain(*one.updates.values()) for one in (self, other))
        return self.tokens.equal(other.tokens) and all(map(torch.equal, mine, theirs))

    def logits(self, states: Tensor) -> Tensor:
        return self.vlm.rounded_head(states)[0] if self._rounded else super().logits(states)

    @torch.inference_mode()
    def _run(self, slots: Slots) -> Tensor:
        inputs = self.embed(slots), slots.positions, slots.mask
        if self.vlm.graphs:
            return self.vlm.graphs.run(*inputs, self._keys_and_values, self.updates)
        # The picture and the question are read exactly, and so an answer's first token is exact.
        self._rounded = self.vlm.rounds and slots.ids.numel() <= 2
        return self.vlm.decoder.run(*inputs, self.cache, self.updates, rounded=self._rounded)
