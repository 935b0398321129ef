"""Training the last layers without running the first ones again.

A picture and its questions pass through the whole model once. After that only the replies' slots are run, from the
first adapted layer on, and they attend to the recorded keys and values of the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from space_demo.vlm.context import Context
from space_demo.vlm.edit import Edit
from space_demo.vlm.likelihood import Ask, encode
from space_demo.vlm.model import VLM


@dataclass(frozen=True)
class Recording:
    """One picture, or none, with its Asks. A reply's slots are those that predict its tokens. All is on the CPU."""

    replies: list[list[int]]  # the ids of each
    hidden: Tensor  # [reply slots, width], as the first adapted layer reads them
    lengths: Tensor  # [reply slots]: of the states as they leave the last layer
    positions: Tensor  # [reply slots]
    sees_prompt: Tensor  # [reply slots, prompt slots]
    sees_reply: Tensor  # [reply slots, reply slots]
    prompt: Tensor  # [prompt slots, adapted layers, keys and values, heads, width]
    reply_inputs: Tensor  # [adapted layers, reply slots, neurons]: what each down_proj reads
    prompt_inputs: Tensor  # likewise, of some of the prompt's slots

    @classmethod
    @torch.no_grad()
    def of(cls, vlm: VLM, tokens: Tensor | None, asks: Sequence[Ask], layers: int, kept: int = 0) -> "Recording":
        """`kept` is the most of the prompt's slots whose inputs are kept. They are evenly spaced."""
        decoder = vlm.decoder
        encoded = [encode(vlm.prompts, ask, tokens is not None) for ask in asks]
        replies = [reply for _, reply, _ in encoded]
        context = Context(vlm, None if tokens is None else tokens[None], remember=False)
        slots = context.lay_out([{branch: ids for branch, (ids, _, _) in enumerate(encoded)}])
        in_reply = torch.zeros_like(slots.ids[0], dtype=torch.bool)
        for span, reply in zip(slots.spans[0].values(), replies, strict=True):
            in_reply[span.stop - len(reply) : span.stop] = True

        hidden = decoder.run(context.embed(slots), slots.positions, slots.mask, layers=slice(None, -layers))
        cache, by_path = DynamicCache(), dict[str, Tensor]()
        final = decoder.run(hidden, slots.positions, slots.mask, cache, layers=slice(-layers, None), inputs=by_path)
        cached: list[Any] = cache.layers[-layers:]
        keys_and_values = torch.stack([torch.cat([layer.keys, layer.values]) for layer in cached])
        inputs = torch.cat(list(by_path.values()))
        [prompt_slots] = torch.where(~in_reply)
        kept_slots = prompt_slots[torch.linspace(0, len(prompt_slots) - 1, min(kept, len(prompt_slots))).long()]
        sees = slots.mask[0, 0, in_reply].cpu()
        return cls(
            replies=replies,
            hidden=hidden[0, in_reply].cpu(),
            lengths=final[0, in_reply].float().norm(dim=-1).cpu(),
            positions=slots.positions[0, in_reply].cpu(),
            sees_prompt=sees[:, ~in_reply.cpu()],
            sees_reply=sees[:, in_reply.cpu()],
            prompt=keys_and_values.movedim(3, 0)[~in_reply].cpu(),
            reply_inputs=inputs[:, in_reply].cpu(),
            prompt_inputs=inputs[:, kept_slots].cpu(),
        )

    @property
    def nbytes(self) -> int:
        return self.prompt.nbytes + self.reply_inputs.nbytes + self.prompt_inputs.nbytes


class Replay:
    """Recordings as one batch, on the model's device."""

    def __init__(self, vlm: VLM, recordings: Sequence[Recording]) -> None:
        def padded(tensors: Sequence[Tensor]) -> Tensor:
            return pad_sequence(list(tensors), batch_first=True).to(vlm.device)

        def widened(masks: Sequence[Tensor]) -> Tensor:
            width = max(mask.shape[1] for mask in masks)
            return padded([pad(mask, (0, width - mask.shape[1])) for mask in masks])

        self._decoder = vlm.decoder
        self._hidden = padded([one.hidden for one in recordings])
        self._positions = padded([one.positions for one in recordings])
        self._is_real = padded([torch.ones(len(one.hidden), dtype=torch.bool) for one in recordings])
        self._prompts = padded([one.prompt for one in recordings]).permute(2, 3, 0, 4, 1, 5)
        sees_prompt = widened([one.sees_prompt for one in recordings])
        sees_prompt[..., 0] |= ~self._is_real  # padding must see something
        self._mask = torch.cat([sees_prompt, widened([one.sees_reply for one in recordings])], dim=-1)[:, None]

    def states(self, edit: Edit | None = None) -> Tensor:
        """[reply slots, width], as the model's head reads them."""
        adapted = slice(-len(self._prompts), None)
        updates = self._decoder.stack([edit])
        hidden = self._decoder.run(self._hidden, self._positions, self._mask, self, updates, adapted)
        return self._decoder.norm(hidden[self._is_real])

    def update(self, keys: Tensor, values: Tensor, layer_index: int, /) -> tuple[Tensor, Tensor]:
        """As a cache that holds the prompts, and never grows."""
        prompt_keys, prompt_values = self._prompts[layer_index - len(self._decoder.paths)]
        return torch.cat([prompt_keys, keys], dim=2), torch.cat([prompt_values, values], dim=2)
