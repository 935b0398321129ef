"""The language model's layers, in a loop of our own: an edit is an argument, and each row of a batch has its own."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from space_demo.errors import SpaceError
from space_demo.vlm.edit import Edit, Lora
from space_demo.vlm.int8 import Int8Linear

LANGUAGE_MODELS = ("llama", "mistral", "qwen2", "qwen3")  # those whose layers have the shape that the loop assumes

type Projection = Callable[[Tensor], Sequence[Tensor]]  # linear layers that read the same inputs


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


class _Weights(NamedTuple):
    """A layer's linear parts."""

    queries_keys_values: Projection
    attention_output: Projection
    gate_and_up: Projection
    down: Projection


class _Step(NamedTuple):
    """What all layers need to know of the new slots."""

    cosines: Tensor
    sines: Tensor  # negative in the first half
    mask: Tensor  # added to the attention's scores
    cache: Cache | None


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
        self._exact = [_weights(layer, _one_by_one) for layer in self.language.layers]
        self._head_width: int = self.language.layers[0].self_attn.head_dim

    @cached_property
    def _rounded(self) -> list[_Weights]:
        return [_weights(layer, Int8Linear) for layer in self.language.layers]

    def cache_shape(self, rows: int, slots: int) -> tuple[int, ...]:
        return len(self.paths), 2, rows, self.language.config.num_key_value_heads, slots, self._head_width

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
        rounded: bool = False,
    ) -> Tensor:
        """Take hidden states, [rows, slots, width], through a slice of the layers.

        `mask`, [rows, 1, slots, cached and new slots], is true where a slot may attend. `inputs`, if given, is filled
        with what each layer's `down_proj` read, by its path. `rounded` uses eight-bit copies of the weights.
        """
        step = self._step(hidden, positions, mask, cache)
        weights = self._rounded if rounded else self._exact
        # A second pass through a layer would add to the cache again.
        recomputing = self.recomputing and cache is None
        for index, path in list(enumerate(self.paths))[layers]:
            arguments = (index, weights[index], hidden, step, (updates or {}).get(path))
            if recomputing and hidden.requires_grad:
                hidden, neurons = checkpoint(self._layer, *arguments, use_reentrant=False)
            else:
                hidden, neurons = self._layer(*arguments)
            if inputs is not None:
                inputs[path] = neurons
        return hidden

    def norm(self, hidden: Tensor) -> Tensor:
        """The last layer's states as the model's head reads them."""
        return _normed(self.language.norm, hidden)

    def _step(self, hidden: Tensor, positions: Tensor, mask: Tensor, cache: Cache | None) -> _Step:
        cosines, sines = self.language.rotary_emb(hidden, positions)
        first, second = sines.chunk(2, dim=-1)
        config = self.language.config
        mask = mask.repeat(1, 1, config.num_attention_heads // config.num_key_value_heads, 1)  # see _attend
        penalties = torch.zeros_like(mask, dtype=hidden.dtype).masked_fill(~mask, -torch.inf)
        return _Step(cosines[:, None], torch.cat([-first, second], dim=-1)[:, None], penalties, cache)

    def _layer(
        self, index: int, weights: _Weights, hidden: Tensor, step: _Step, loras: RowLoras | None
    ) -> tuple[Tensor, Tensor]:
        layer = self.language.layers[index]
        hidden = hidden + _attend(layer.self_attn, weights, _normed(layer.input_layernorm, hidden), step)
        gate, up = weights.gate_and_up(_normed(layer.post_attention_layernorm, hidden))
        neurons = layer.mlp.act_fn(gate) * up
        [written] = weights.down(neurons)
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


def _weights(layer: Any, join: Callable[[Sequence[nn.Linear]], Projection]) -> _Weights:
    attention, mlp = layer.self_attn, layer.mlp
    return _Weights(
        join([attention.q_proj, attention.k_proj, attention.v_proj]),
        join([attention.o_proj]),
        join([mlp.gate_proj, mlp.up_proj]),
        join([mlp.down_proj]),
    )


def _one_by_one(layers: Sequence[nn.Linear]) -> Projection:
    return lambda inputs: [layer(inputs) for layer in layers]


def _normed(norm: Any, hidden: Tensor) -> Tensor:
    return norm.weight * functional.rms_norm(hidden, hidden.shape[-1:], eps=norm.variance_epsilon)


def _attend(attention: Any, weights: _Weights, hidden: Tensor, step: _Step) -> Tensor:
    rows, slots, _ = hidden.shape
    queries, keys, values = (
        heads.view(rows, slots, -1, attention.head_dim).transpose(1, 2) for heads in weights.queries_keys_values(hidden)
    )
    if hasattr(attention, "q_norm"):  # Qwen3
        queries, keys = _normed(attention.q_norm, queries), _normed(attention.k_norm, keys)
    queries, keys = _rotated(queries, step), _rotated(keys, step)
    if step.cache is not None:
        keys, values = step.cache.update(keys, values, attention.layer_idx)
    # Heads that share their keys go in as one head with more queries, which the fast kernels take with a mask.
    grouped = queries.reshape(rows, keys.shape[1], -1, attention.head_dim)
    mixed = functional.scaled_dot_product_attention(grouped, keys, values, step.mask).reshape(queries.shape)
    [output] = weights.attention_output(mixed.transpose(1, 2).flatten(2))
    return output


def _rotated(heads: Tensor, step: _Step) -> Tensor:
    return heads * step.cosines + heads.roll(heads.shape[-1] // 2, dims=-1) * step.sines
