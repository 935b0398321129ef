"""A frozen model, cut at the connector's last layer: picture → features → visual tokens → language model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from space_demo.vlm.families import family_of
from space_demo.vlm.hardware import working_bytes
from space_demo.vlm.prompts import Prompts


@dataclass(frozen=True)
class Edit:
    """A low-rank update ΔW = write · key of the connector's last layer: LoRA's B and A, on the CPU."""

    key: Tensor  # [rank, features]
    write: Tensor  # [width, rank]

    def __call__(self, features: Tensor) -> Tensor:
        """The change Δy that the update makes to each visual token."""
        return features.float() @ self.key.T.to(features.device) @ self.write.T.to(features.device)

    def scaled(self, strength: float) -> "Edit":
        return Edit(self.key, strength * self.write)

    def squared_norm(self) -> float:
        """‖ΔW‖²_F, without forming ΔW."""
        return float(((self.write.T @ self.write) * (self.key @ self.key.T)).sum())


class VLM:
    """One model that every visitor shares. Edits are applied beside it, so nothing ever changes it."""

    def __init__(self, model: Any, processor: Any, name: str, revision: str) -> None:
        self.model = model.eval().requires_grad_(False)
        self.name, self.revision = name, revision
        self.family = family_of(model.config.model_type)
        self.prompts = Prompts(processor, self.family.untiled)
        self.language, self.head = model.get_decoder(), model.get_output_embeddings()
        self.layer: nn.Linear = model.get_submodule(self.family.layer)
        model.set_submodule(self.family.layer, nn.Identity())  # the model's image path now ends at the features
        self.device, self.dtype = self.layer.weight.device, self.layer.weight.dtype
        self.quantized = bool(getattr(model, "is_loaded_in_4bit", False))
        ends = model.generation_config.eos_token_id
        self.end_ids = {*(ends if isinstance(ends, list) else [ends]), processor.tokenizer.eos_token_id} - {None}

    def __str__(self) -> str:
        return f"{self.name} on {self.device.type.upper()}, {self.precision}"

    @property
    def precision(self) -> str:
        return "4-bit NF4" if self.quantized else str(self.dtype).removeprefix("torch.")

    @property
    def math_device(self) -> torch.device:
        """Where to decompose matrices, which Apple's GPUs cannot do."""
        return self.device if self.device.type == "cuda" else torch.device("cpu")

    def features(self, images: Sequence[Image.Image]) -> Tensor:
        """The adapted layer's inputs, [pictures, tokens, features], on the CPU."""
        inputs = self.prompts.processor.image_processor(
            [[image] for image in images], return_tensors="pt", **self.family.untiled
        )
        output = self.model.get_image_features(pixel_values=inputs.pixel_values.to(self.device, self.dtype))
        return torch.stack(list(output.pooler_output)).cpu()

    def tokens(self, features: Tensor, edit: Edit | None = None) -> Tensor:
        """The visual tokens that the language model reads, [pictures, tokens, width], in float32."""
        features = features.to(self.device, self.dtype)
        tokens = self.layer(features).float()
        return tokens + edit(features) if edit else tokens

    def batch_size(self, text_tokens: int, training: bool = False) -> int:
        """How many pictures fit in one batch, each with `text_tokens` of questions and answers."""
        config = self.language.config
        layer = 6 * config.hidden_size + 3 * config.intermediate_size
        cached = 2 * config.hidden_size * config.num_key_value_heads // config.num_attention_heads
        values = config.num_hidden_layers * layer if training else config.num_hidden_layers * cached + 2 * layer
        row = (len(self.prompts.prefix) + text_tokens) * values * self.dtype.itemsize
        return max(1, min(working_bytes(self.device) // row, 64 if self.device.type == "cuda" else 8))
