"""The language model's layers, in a loop of our own: an edit is an argument, and each row of a batch has its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from space_demo.errors import SpaceError
from space_demo.vlm.edit import Edit, Lora

LANGUAGE_MODELS = ("llama", "mistral", "qwen2", "qwen3")  # those whose layers have the shape that the loop assumes

type Rotation = tuple[Tensor, Tensor]  # each position's cosines and sines


class Cache(Protocol):
    def update(self, keys: Tensor, values: Tensor, layer_index: int, /) -> tuple[Tensor, Tensor]:
        """Take the new slots' keys and values, [rows, heads, slots, width], and return those of all slots."""


class RowLoras(NamedTuple):
    """One layer's LoRA for each row, in float32. Zeros fill in for a smaller rank, or for none."""

    keys: Tensor  # [rows, rank, inputs]
    writes: Tensor  # [rows, rank, outputs]
    biases: Tensor  # [rows, 1, outputs]

    def __call__(self, inputs: Tensor) -> Tensor:
        return inputs.float() @ self.keys.mT @ self.writes + self.biases


type Updates = dict[str, RowLoras]  # by the layer's path


class Decoder:
    def __init__(self, model: Any, recomputing: bool = False) -> None:
        """`recomputing` is gradient checkpointing: training then keeps only each layer's input."""
        self.language = model.get_decoder()
        self.recomputing = recomputing
        path_of = {module: path for path, module in model.named_modules()}
        self.layers: dict[str, nn.Linear] = {
            path_of[layer.mlp.down_proj]: layer.mlp.down_proj for layer in self.language.layers
        }
        self.paths = list(self.layers)
        self.device: torch.device = self.language.norm.weight.device

    def stack(self, edits: Sequence[Edit | None]) -> Updates:
        """The language layers of each row's edit, on the device. A single edit serves any number of rows."""
        if all(edit is edits[0] for edit in edits):
            edits = edits[:1]
        by_path = {path: [edit.layers.get(path) if edit else None for edit in edits] for path in self.paths}
        return {path: self._stack(self.layers[path], loras) for path, loras in by_path.items() if any(loras)}

    def run(
        self,
        hidden: Tensor,
        positions: Tensor,
        mask: Tensor,
        cache: Cache | None = None,
        updates: Updates | None = None,
        layers: slice = slice(None),
        inputs: dict[str, Tensor] | None = None,
    ) -> Tensor:
        """Take hidden states, [rows, slots, width], through a slice of the layers.

        `mask`, [rows, 1, slots, cached and new slots], is true where a slot may attend. `inputs`, if given, is filled
        with what each layer's `down_proj` read, by its path.
        """
        cosines, sines = self.language.rotary_emb(hidden, positions)
        rotation = cosines[:, None], sines[:, None]
        # A second pass through a layer would add to the cache again.
        recomputing = self.recomputing and cache is None
        for index, path in list(enumerate(self.paths))[layers]:
            arguments = (index, hidden, rotation, mask, cache, (updates or {}).get(path))
            if recomputing and hidden.requires_grad:
                hidden, neurons = checkpoint(self._layer, *arguments, use_reentrant=False)
            else:
                hidden, neurons = self._layer(*arguments)
            if inputs is not None:
                inputs[path] = neurons
        return hidden

    def norm(self, hidden: Tensor) -> Tensor:
        """The last layer's states as the model's head reads them."""
        return self.language.norm(hidden)

    def _layer(
        self, index: int, hidden: Tensor, rotation: Rotation, mask: Tensor, cache: Cache | None, loras: RowLoras | None
    ) -> tuple[Tensor, Tensor]:
        layer = self.language.layers[index]
        hidden = hidden + _attend(layer.self_attn, layer.input_layernorm(hidden), rotation, mask, cache)
        mlp, normed = layer.mlp, layer.post_attention_layernorm(hidden)
        neurons = mlp.act_fn(mlp.gate_proj(normed)) * mlp.up_proj(normed)
        written = mlp.down_proj(neurons)
        if loras:
            written = (written + loras(neurons)).to(written.dtype)
        return hidden + written, neurons

    def _stack(self, layer: nn.Linear, loras: Sequence[Lora | None]) -> RowLoras:
        nothing = Lora(torch.zeros(1, layer.in_features), torch.zeros(layer.out_features, 1))
        rows = [lora or nothing for lora in loras]
        keys = pad_sequence([lora.key for lora in rows], batch_first=True)
        writes = pad_sequence([lora.write.T for lora in rows], batch_first=True)
        biases = torch.stack([torch.zeros(layer.out_features) if lora.bias is None else lora.bias for lora in rows])
        return RowLoras(keys.to(self.device), writes.to(self.device), biases[:, None].to(self.device))


def check_language_model(config: Any) -> None:
    if (kind := config.get_text_config().model_type) not in LANGUAGE_MODELS:
        known = ", ".join(LANGUAGE_MODELS)
        raise SpaceError(f"Language models of type “{kind}” are not supported. The supported types are {known}.")


def _attend(attention: Any, hidden: Tensor, rotation: Rotation, mask: Tensor, cache: Cache | None) -> Tensor:
    queries, keys, values = (
        project(hidden).unflatten(-1, (-1, attention.head_dim)).transpose(1, 2)
        for project in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    if hasattr(attention, "q_norm"):  # Qwen3
        queries, keys = attention.q_norm(queries), attention.k_norm(keys)
    queries, keys = _rotate(queries, rotation), _rotate(keys, rotation)
    if cache is not None:
        keys, values = cache.update(keys, values, attention.layer_idx)
    mixed = functional.scaled_dot_product_attention(queries, keys, values, mask, enable_gqa=True)
    return attention.o_proj(mixed.transpose(1, 2).flatten(2))


def _rotate(heads: Tensor, rotation: Rotation) -> Tensor:
    cosines, sines = rotation
    first, second = heads.chunk(2, dim=-1)
    return heads * cosines + torch.cat([-second, first], dim=-1) * sines
