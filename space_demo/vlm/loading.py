"""Models by Hub name or local folder, in full or 4-bit precision."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor, BitsAndBytesConfig

from space_demo.errors import SpaceError
from space_demo.vlm.families import Family, family_of
from space_demo.vlm.hardware import GIB, best_device, best_dtype, free_bytes
from space_demo.vlm.model import VLM

_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]


@contextmanager
def fetching(name: str) -> Iterator[Path]:
    """Yield the folder of a model's files. One that is already here is used as it is, with no network."""
    try:
        yield Path(name) if Path(name).is_dir() else _snapshot(name)
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise SpaceError(
            f"The model “{name}” could not be loaded. Check its name and the network connection. ({reason})"
        ) from error


def _snapshot(name: str) -> Path:
    with suppress(OSError):
        folder = Path(snapshot_download(name, allow_patterns=_FILES, local_files_only=True))
        if any(folder.glob("*.safetensors")):
            return folder
    return Path(snapshot_download(name, allow_patterns=_FILES))


def revision_of(folder: Path) -> str:
    """A Hub model's commit, or a fingerprint of a local folder's weight files."""
    if folder.parent.name == "snapshots":
        return folder.name
    files = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(folder.glob("*.safetensors"))]
    return hashlib.sha256(repr(files).encode()).hexdigest()[:40]


def nf4(family: Family, dtype: torch.dtype) -> BitsAndBytesConfig:
    """Quantize the language model alone, so that cached features and adapters serve at either precision."""
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=dtype,
        llm_int8_skip_modules=["lm_head", family.tower, family.connector],
    )


def bytes_needed(config: Any, dtype: torch.dtype, four_bit: bool) -> int:
    with torch.device("meta"):
        model = AutoModelForImageTextToText.from_config(config)
    quantized = sum(p.numel() for p in model.get_decoder().layers.parameters()) if four_bit else 0
    nf4_bytes = 4 / 8 + 4 / 64  # four bits a weight, and a float32 scale for each block of 64
    weights = (model.num_parameters() - quantized) * dtype.itemsize + quantized * nf4_bytes
    return int(1.2 * weights)


def load_vlm(name: str, quantize: str | None = None) -> VLM:
    """`quantize` is "4bit", "none", or None for 4-bit on CUDA alone, where it costs least and saves most."""
    if quantize not in (None, "4bit", "none"):
        raise SpaceError(f"The precision must be “4bit” or “none”, not “{quantize}”.")
    device = best_device()
    dtype = best_dtype(device)
    four_bit = quantize == "4bit" or (quantize is None and device.type == "cuda")
    with fetching(name) as folder:
        config = AutoConfig.from_pretrained(folder)
        family = family_of(config.model_type)
        needed, free = bytes_needed(config, dtype, four_bit), free_bytes(device)
        if needed > free:
            advice = "" if four_bit else f" At 4 bits it needs {bytes_needed(config, dtype, True) / GIB:.1f} GiB."
            raise SpaceError(f"{name} needs {needed / GIB:.1f} GiB of memory, and {free / GIB:.1f} is free.{advice}")
        model: Any = AutoModelForImageTextToText.from_pretrained(
            folder,
            dtype=dtype,
            device_map={"": device},
            use_safetensors=True,
            use_kernels=False,  # they are fetched from the Hub, and those for inference may have no gradient
            quantization_config=nf4(family, dtype) if four_bit else None,
        )
        processor = AutoProcessor.from_pretrained(folder)
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            # Otherwise the first answer repacks the weights, and every later gradient through them is zero.
            module.support_avx512bf16_for_cpu = False
    return VLM(model, processor, name, revision_of(folder))
