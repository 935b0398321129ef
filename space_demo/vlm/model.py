"""A frozen model, cut before its vision tower's last MLP: picture → features → visual tokens → language model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from space_demo.vlm.decoder import Decoder
from space_demo.vlm.edit import Edit
from space_demo.vlm.families import family_of
from space_demo.vlm.graphs import Graphs
from space_demo.vlm.hardware import finite, working_bytes
from space_demo.vlm.int8 import Int8Linear
from space_demo.vlm.prompts import Prompts
from space_demo.vlm.quick_tower import quick_tower
from space_demo.vlm.tail import Tail


class VLM:
    """One model that every visitor shares. Edits are applied beside it, so nothing ever changes it."""

    def __init__(self, model: Any, processor: Any, name: str, revision: str, recomputing: bool = False) -> None:
        self.model = model.eval().requires_grad_(False)
        self.name = name
        self.revision = revision
        self.family = family_of(model.config.model_type)
        self.prompts = Prompts(processor, self.family.untiled)
        self.language = model.get_decoder()
        self.head = model.get_output_embeddings()
        self.device: torch.device = self.language.norm.weight.device
        self.dtype: torch.dtype = self.language.norm.weight.dtype
        self.tail = Tail(model, self.family)
        self._tower = model.get_submodule(self.family.tower)
        self.decoder = Decoder(model, recomputing)
        self.layers = self.tail.layers | self.decoder.layers  # all that an edit may change, by path
        self.graphs: Graphs | None = None  # how a chat is sped up on CUDA
        self.rounds = False  # and on a CPU with bfloat16: by eight-bit weights
        self.has_quick_tower = False  # for live frames
        self.quantized = bool(getattr(model, "is_loaded_in_4bit", False))
        ends = model.generation_config.eos_token_id
        self.end_ids = {*(ends if isinstance(ends, list) else [ends]), processor.tokenizer.eos_token_id} - {None}

    def __str__(self) -> str:
        return f"{self.name} on {self.device.type.upper()}, {self.precision}"

    @property
    def precision(self) -> str:
        return "4-bit NF4" if self.quantized else str(self.dtype).removeprefix("torch.")

    @cached_property
    def rounded_head(self) -> Int8Linear:
        return Int8Linear([self.head])

    @cached_property
    def _quick_tower(self) -> torch.nn.Module:
        return quick_tower(self._tower)

    @property
    def tower_batch(self) -> int:
        """How many pictures to give the vision tower at once. A CPU gains nothing from more than one."""
        return 16 if self.device.type == "cuda" else 1

    def features(self, images: Sequence[Image.Image], quick: bool = False) -> Tensor:
        """All of the vision tower's work that no edit changes, [pictures, patches, width], on the CPU.

        `quick` resizes and rounds a little differently from the stock libraries, and is for what is never kept.
        """
        options = self.family.untiled | (self.family.one_resize if quick else {})
        inputs = self.prompts.processor.image_processor([[image] for image in images], return_tensors="pt", **options)
        pixels = inputs.pixel_values.flatten(0, -4).to(self.device, self.dtype)
        tower = self._quick_tower if quick and self.has_quick_tower else self._tower
        features = tower(pixel_values=pixels).last_hidden_state
        drops_class_token = getattr(self.model.config, "vision_feature_select_strategy", "") == "default"
        return finite(features[:, 1:] if drops_class_token else features).cpu()

    def tokens(self, features: Tensor, edit: Edit | None = None) -> Tensor:
        """The visual tokens that the language model reads, [pictures, tokens, width], in float32."""
        return self.tail.both_tokens(features, edit)[1]

    def batch_size(self, text_tokens: int, training: bool = False) -> int:
        """How many pictures fit in one batch, each with `text_tokens` of questions and answers."""
        config = self.language.config
        layer = 6 * config.hidden_size + 3 * config.intermediate_size
        cached = 2 * config.hidden_size * config.num_key_value_heads // config.num_attention_heads
        values = config.num_hidden_layers * layer if training else config.num_hidden_layers * cached + 2 * layer
        row = (len(self.prompts.prefix) + text_tokens) * values * self.dtype.itemsize
        return max(1, min(working_bytes(self.device) // row, 64 if self.device.type == "cuda" else 8))
