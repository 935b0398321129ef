"""The original and the erased model side by side, doing once whatever is the same for both."""

from collections.abc import Iterator
from itertools import chain

import torch
from torch import Tensor

from space_demo.vlm.context import Context, Slots
from space_demo.vlm.decoding import Question, stream
from space_demo.vlm.edit import Edit, Lora
from space_demo.vlm.graphs import KeysAndValues
from space_demo.vlm.model import VLM


def both_patches(vlm: VLM, features: Tensor, edit: Edit | None, quick: bool = False) -> tuple[Tensor, Tensor]:
    """The tail's patches without and with an edit. The second pass is only over the neurons that the edit moves.

    If `quick`, the first pass is in the model's own precision, as the stock libraries do it, and not in float32.
    """
    tail, layers = vlm.tail, edit.layers if edit else {}
    fc1, fc2 = tail.layers[tail.fc1], tail.layers[tail.fc2]
    features = features.to(tail.device, torch.float32)
    inputs = tail.mlp_inputs(features)
    with torch.autocast("cpu", torch.bfloat16, enabled=quick and vlm.rounds):
        levels = fc1(inputs)
        neurons = tail.activation(levels)
        before = features + tail.layer_scale * fc2(neurons)
    neurons = neurons.float()
    change = torch.zeros_like(before)
    if lora := layers.get(tail.fc1):
        biases = torch.zeros(len(lora.write)) if lora.bias is None else lora.bias
        [moved] = torch.where(lora.write.any(dim=1) | biases.bool())
        shifts = Lora(lora.key, lora.write[moved], biases[moved])(inputs)
        edited = tail.activation(levels[..., moved] + shifts)
        change += (edited - neurons[..., moved]) @ fc2.weight[:, moved].T
        neurons[..., moved] = edited
    if lora := layers.get(tail.fc2):
        change += lora(neurons)
    return before, before + tail.layer_scale * change


def both_tokens(vlm: VLM, before: Tensor, after: Tensor, edit: Edit | None) -> Tensor:
    """Both sides' visual tokens, from their patches. One row stands for both if they are the same."""
    if before.equal(after) and not (edit and vlm.tail.projection in edit.layers):
        return vlm.tail.tokens(before)
    tokens = torch.cat([vlm.tail.tokens(before), vlm.tail.tokens(after, edit)])
    return tokens[:1] if torch.equal(*tokens.to(vlm.dtype)) else tokens


class Sides(Context):
    """A conversation with both models: a row for each, or a single row where the edit changes nothing.

    Someone is waiting for it, so it takes the quickest way that the device has.
    """

    def __init__(self, vlm: VLM, tokens: Tensor | None, edit: Edit | None) -> None:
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
        mine, theirs = (chain([one.tokens], *one.updates.values()) for one in (self, other))
        return all(map(torch.equal, mine, theirs))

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
