"""How much memory a model needs at work, by arithmetic on its config."""

from typing import Any

import torch
from transformers import AutoModelForImageTextToText

from space_demo.vlm.hardware import GIB

_NF4_BYTES = 4 / 8 + 4 / 64  # four bits a weight, and a float32 scale for each block of 64
_TEXT_TOKENS = 128  # beside a picture's own, in a chat or a training example
_CHAT_ROWS = 4  # two remembered chats, each with both models
_RETRIEVER_WEIGHTS = 203 * 10**6
_SLACK = GIB // 4  # the vision tower's activations, logits, and what the allocator wastes


def bytes_needed(config: Any, dtype: torch.dtype, four_bit: bool, recomputing: bool = True) -> int:
    """The weights of both models, the remembered chats, and training on one picture."""
    with torch.device("meta"):
        model = AutoModelForImageTextToText.from_config(config)
    quantized = sum(p.numel() for p in model.get_decoder().layers.parameters()) if four_bit else 0
    weights = model.num_parameters() - quantized + _RETRIEVER_WEIGHTS

    text = config.get_text_config()
    tokens = getattr(config, "image_seq_length", 256) + _TEXT_TOKENS
    keys_and_values = 2 * text.hidden_size * text.num_key_value_heads // text.num_attention_heads
    chats = _CHAT_ROWS * text.num_hidden_layers * keys_and_values
    layer = 6 * text.hidden_size + 3 * text.intermediate_size
    training = text.num_hidden_layers * (text.hidden_size if recomputing else layer) + 2 * layer
    return int((weights + tokens * (chats + training)) * dtype.itemsize + quantized * _NF4_BYTES + _SLACK)
