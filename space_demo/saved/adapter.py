"""An edit as the two files of a plain peft LoRA."""

import re
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from space_demo.errors import SpaceError
from space_demo.vlm.edit import Edit, Lora

WEIGHTS_FILE = "adapter_model.safetensors"
_PREFIX = "base_model.model."


def save_edit(edit: Edit, folder: Path, model: str, revision: str | None) -> None:
    from peft import LoraConfig  # slow to import, and needed only here

    [rank] = {len(lora.key) for lora in edit.layers.values()}
    biased = any(lora.bias is not None for lora in edit.layers.values())
    tensors = {}
    for path, lora in edit.layers.items():
        tensors[f"{_PREFIX}{path}.lora_A.weight"] = lora.key.contiguous()
        tensors[f"{_PREFIX}{path}.lora_B.weight"] = lora.write.contiguous()
        if biased:  # peft gives all layers a bias, or none
            tensors[f"{_PREFIX}{path}.lora_B.bias"] = torch.zeros(len(lora.write)) if lora.bias is None else lora.bias
    (folder / WEIGHTS_FILE).write_bytes(save(tensors, {"format": "pt"}))
    LoraConfig(
        r=rank,
        lora_alpha=rank,
        target_modules=list(edit.layers),
        lora_bias=biased,
        base_model_name_or_path=model,
        revision=revision,
        inference_mode=True,
    ).save_pretrained(str(folder))


def load_edit(folder: Path) -> Edit:
    try:
        tensors = {name: tensor.float() for name, tensor in load((folder / WEIGHTS_FILE).read_bytes()).items()}
        paths = [found[1] for name in tensors if (found := re.fullmatch(rf"{_PREFIX}(.+)\.lora_A\.weight", name))]
        layers = {path: _lora_at(path, tensors) for path in sorted(paths)}
    except (OSError, SafetensorError, KeyError) as error:
        raise SpaceError(f"This erasure has no readable {WEIGHTS_FILE}. No other format is ever loaded.") from error
    whole = all(map(_is_whole, layers.values())) and len({len(lora.key) for lora in layers.values()}) == 1
    if not whole or not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise SpaceError(f"This erasure's {WEIGHTS_FILE} is damaged.")
    return Edit(layers)


def _lora_at(path: str, tensors: dict[str, Tensor]) -> Lora:
    start = f"{_PREFIX}{path}.lora_"
    return Lora(tensors[f"{start}A.weight"], tensors[f"{start}B.weight"], tensors.get(f"{start}B.bias"))


def _is_whole(lora: Lora) -> bool:
    matrices = lora.key.ndim == lora.write.ndim == 2 and len(lora.key) == lora.write.shape[1]
    return matrices and (lora.bias is None or lora.bias.shape == (len(lora.write),))
