"""Models in full or 4-bit precision. One that cannot be used is refused before its weights are fetched."""

import os
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor, BitsAndBytesConfig

from space_demo.errors import SpaceError
from space_demo.vlm.checkpoints import fetching, lasting_name, model_type_in, revision_of
from space_demo.vlm.decoder import check_language_model
from space_demo.vlm.families import Family, family_of
from space_demo.vlm.graphs import Graphs
from space_demo.vlm.hardware import GIB, best_device, best_dtype, dtype_named, finite, free_bytes
from space_demo.vlm.memory import bytes_needed
from space_demo.vlm.model import VLM
from space_demo.vlm.packed import can_pack, pack

FITS_IN_CACHE = 10**7  # weights. So few gain nothing from taking fewer bytes.


def nf4(family: Family, dtype: torch.dtype) -> BitsAndBytesConfig:
    """Quantize the language model alone, so that cached features and adapters serve at either precision."""
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=dtype,
        llm_int8_skip_modules=["lm_head", family.tower, family.connector],
    )


@torch.inference_mode(False)  # weights made in inference mode could never be trained through
def load_vlm(
    name: str, quantize: str | None = None, device_name: str | None = None, dtype_name: str | None = None
) -> VLM:
    """`quantize` is "4bit", "none", or None for 4-bit on CUDA alone, where it costs least and saves most."""
    if quantize not in (None, "4bit", "none"):
        raise SpaceError(f"The precision must be “4bit” or “none”, not “{quantize}”.")
    name = lasting_name(name)
    device = best_device(device_name)
    dtype = dtype_named(dtype_name) if dtype_name else best_dtype(device)
    four_bit = quantize == "4bit" or (quantize is None and device.type == "cuda")
    with fetching(name, config_only=True) as folder:
        family = family_of(model_type_in(folder))
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        check_language_model(config)
        free = free_bytes(device)
        _check_room(name, config, dtype, four_bit, free)
    # Calibration trains through every layer, which then has both its packed weights and its plain ones.
    has_room_for_copies = 1.5 * bytes_needed(config, dtype, four_bit) < free
    takes_shortcuts = device.type == "cpu" and not four_bit and _is_large(config) and has_room_for_copies
    packs = takes_shortcuts and dtype == torch.float32 and can_pack(config)
    with fetching(name) as folder:
        model: Any = AutoModelForImageTextToText.from_pretrained(
            folder,
            dtype=config.dtype if packs else dtype,
            device_map={"": device},
            trust_remote_code=False,
            use_safetensors=True,
            use_kernels=False,  # they are fetched from the Hub, and those for inference may have no gradient
            quantization_config=nf4(family, dtype) if four_bit else None,
        )
        processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    if packs:
        pack(model)
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            # Otherwise the first answer repacks the weights, and every later gradient through them is zero.
            module.support_avx512bf16_for_cpu = False
    if dtype == torch.float16:  # an overflow anywhere on the way reaches the logits
        model.get_output_embeddings().register_forward_hook(lambda _layer, _inputs, logits: finite(logits))
    recomputing = bytes_needed(config, dtype, four_bit, recomputing=False) > free
    vlm = VLM(model, processor, name, revision_of(folder), recomputing)
    if device.type == "cuda" and not os.environ.get("SPACES_ZERO_GPU"):  # there, each call is a new process
        vlm.graphs = Graphs(vlm.decoder)
    if takes_shortcuts:
        vlm.rounds = dtype == best_dtype(device) == torch.bfloat16
        vlm.has_quick_tower = vlm.rounds or packs
    return vlm


def _is_large(config: Any) -> bool:
    text = config.get_text_config()
    return text.num_hidden_layers * text.hidden_size * text.intermediate_size > FITS_IN_CACHE


def _check_room(name: str, config: Any, dtype: torch.dtype, four_bit: bool, free: int) -> None:
    if (needed := bytes_needed(config, dtype, four_bit)) > free:
        advice = "" if four_bit else f" At 4 bits it needs {bytes_needed(config, dtype, True) / GIB:.1f} GiB."
        raise SpaceError(f"{name} needs {needed / GIB:.1f} GiB of memory, and {free / GIB:.1f} is free.{advice}")
