"""An edit as the two files of a plain peft LoRA."""

import json
import re
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from space_demo.errors import SpaceError
from space_demo.vlm.edit import Edit, Lora

CONFIG_FILE, WEIGHTS_FILE = "adapter_config.json", "adapter_model.safetensors"
_PREFIX = "base_model.model."


def save_edit(edit: Edit, folder: Path, model: str, revision: str | None) -> None:
    ranks = {path: len(lora.key) for path, lora in edit.layers.items()}
    highest = max(ranks.values())
    lower = {path: rank for path, rank in ranks.items() if rank < highest}
    config = {
        "peft_type": "LORA",
        "base_model_name_or_path": model,
        "revision": revision,
        "inference_mode": True,
        "target_modules": list(edit.layers),
        "lora_bias": _is_biased(edit),
        "r": highest,
        "lora_alpha": highest,  # peft scales a layer by alpha / rank, which must be 1
        "rank_pattern": lower,
        "alpha_pattern": lower,
    }
    (folder / CONFIG_FILE).write_text(json.dumps(config, indent=2), "utf-8")
    (folder / WEIGHTS_FILE).write_bytes(weights_of(edit))


def weights_of(edit: Edit) -> bytes:
    tensors = {}
    for path, lora in edit.layers.items():
        tensors[f"{_PREFIX}{path}.lora_A.weight"] = lora.key.contiguous()
        tensors[f"{_PREFIX}{path}.lora_B.weight"] = lora.write.contiguous()
        if _is_biased(edit):  # peft gives all layers a bias, or none
            tensors[f"{_PREFIX}{path}.lora_B.bias"] = torch.zeros(len(lora.write)) if lora.bias is None else lora.bias
    return save(tensors, {"format": "pt"})


def load_edit(folder: Path) -> Edit:
    try:
        tensors = {name: tensor.float() for name, tensor in load((folder / WEIGHTS_FILE).read_bytes()).items()}
        paths = [found[1] for name in tensors if (found := re.fullmatch(rf"{_PREFIX}(.+)\.lora_A\.weight", name))]
        layers = {path: _lora_at(path, tensors) for path in sorted(paths)}
    except (OSError, SafetensorError, KeyError) as error:
        raise SpaceError(f"This erasure has no readable {WEIGHTS_FILE}. No other format is ever loaded.") from error
    is_finite = all(tensor.isfinite().all() for tensor in tensors.values())
    if not (layers and is_finite and all(map(_is_whole, layers.values()))):
        raise SpaceError(f"This erasure's {WEIGHTS_FILE} is damaged.")
    return Edit(layers)


def _is_biased(edit: Edit) -> bool:
    return any(lora.bias is not None for lora in edit.layers.values())


def _lora_at(path: str, tensors: dict[str, Tensor]) -> Lora:
    start = f"{_PREFIX}{path}.lora_"
    return Lora(tensors[f"{start}A.weight"], tensors[f"{start}B.weight"], tensors.get(f"{start}B.bias"))


def _is_whole(lora: Lora) -> bool:
    matrices = lora.key.ndim == lora.write.ndim == 2 and len(lora.key) == lora.write.shape[1] > 0
    return matrices and (lora.bias is None or lora.bias.shape == (len(lora.write),))
