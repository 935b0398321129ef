"""An edit as a peft LoRA, on a stand-in for the model, so that the shared model is never changed."""

from pathlib import Path
from typing import Any, cast

import torch
from peft import LoraConfig, get_peft_model
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from space_demo.errors import SpaceError
from space_demo.vlm.model import Edit

WEIGHTS_FILE = "adapter_model.safetensors"


class _Holder(nn.Module):
    """A model that is nothing but one layer at the right path. The layer is zero, so it outputs the LoRA's Δy."""

    def __init__(self, path: str, features: int, width: int) -> None:
        super().__init__()
        *parents, name = path.split(".")
        parent: nn.Module = self
        for part in parents:
            parent.add_module(part, nn.Module())
            parent = parent.get_submodule(part)
        parent.add_module(name, _Zero(features, width))


class _Zero(nn.Linear):
    def __init__(self, features: int, width: int) -> None:
        super().__init__(1, 1, bias=False)
        self.in_features, self.out_features = features, width

    def forward(self, input: Tensor) -> Tensor:
        return input.new_zeros(*input.shape[:-1], self.out_features)


class Lora:
    def __init__(self, path: str, start: Edit) -> None:
        rank, features = start.key.shape
        config = LoraConfig(r=rank, lora_alpha=rank, target_modules=[path])
        self.peft = cast(Any, get_peft_model(_Holder(path, features, len(start.write)), config))
        self.layer = self.peft.get_base_model().get_submodule(path)
        self.key, self.write = self.layer.lora_A["default"], self.layer.lora_B["default"]
        with torch.no_grad():
            self.key.weight.copy_(start.key)
            self.write.weight.copy_(start.write)

    def __call__(self, features: Tensor) -> Tensor:
        return self.layer(features.to(self.layer.base_layer.weight))

    def edit(self) -> Edit:
        return Edit(self.key.weight.detach().cpu().clone(), self.write.weight.detach().cpu().clone())

    def save(self, folder: Path, model: str, revision: str | None) -> None:
        config = self.peft.peft_config["default"]
        config.base_model_name_or_path, config.revision = model, revision
        self.peft.save_pretrained(str(folder), save_embedding_layers=False)
        config.inference_mode = True
        config.save_pretrained(str(folder))  # again, without the name of the stand-in's class, which peft adds
        (folder / "README.md").unlink()  # a blank form


def load_edit(folder: Path, path: str) -> Edit:
    try:
        weights = load_file(folder / WEIGHTS_FILE)
        key, write = (weights[f"base_model.model.{path}.lora_{part}.weight"].float() for part in "AB")
    except (OSError, SafetensorError, KeyError) as error:
        raise SpaceError(f"This erasure has no readable {WEIGHTS_FILE}. No other format is ever loaded.") from error
    if key.ndim != 2 or write.ndim != 2 or len(key) != write.shape[1] or not (key.sum() + write.sum()).isfinite():
        raise SpaceError(f"This erasure's {WEIGHTS_FILE} is damaged.")
    return Edit(key, write)
