"""Taking an erasure away: a zip of its folder, a merged model, or GGUF files."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

from space_demo.errors import SpaceError
from space_demo.pool.archives import unpack
from space_demo.progress import finish
from space_demo.saved.adapter import WEIGHTS_FILE
from space_demo.saved.card import CARD_FILE, Scores, model_card
from space_demo.saved.erasure import RECORD_FILE, Erasure
from space_demo.saved.llama_cpp import check_convertible, file_names, write_gguf
from space_demo.storage import new_folder, shared_name, whole
from space_demo.vlm.checkpoints import Checkpoint, fetching, lasting_name, model_type_in, revision_of
from space_demo.vlm.edit import Edit
from space_demo.vlm.families import family_of


def without_paths(erasure: Erasure) -> Erasure:
    """The erasure as it may leave this machine. Its revision still tells which weights it is for."""
    record = erasure.record
    shared = replace(record, model=shared_name(record.model), retriever=shared_name(record.retriever))
    return replace(erasure, record=shared)


def save_zip(erasure: Erasure, target: Path, report: Scores | None = None) -> Path:
    erasure = without_paths(erasure)
    with whole(target) as draft:
        erasure.save(folder := draft.with_name("erasure"), model_card(erasure, report, place=target.stem))
        Path(shutil.make_archive(str(draft), "zip", folder)).rename(draft)
    return target


def load_erasure(source: Path | str) -> Erasure:
    """From its folder, or from the zip that the page hands out."""
    with unzipped(Path(source)) as folder:
        return Erasure.load(folder)


@contextmanager
def unzipped(source: Path) -> Iterator[Path]:
    """An erasure's folder. If `source` is a zip, it lasts only for the block."""
    if not source.is_file():
        yield source
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, source.name)
        wanted = (RECORD_FILE, WEIGHTS_FILE, CARD_FILE)
        finish(unpack(source, folder, lambda path: Path(path.name) if path.name in wanted else None))
        yield folder


def export_merged(erasure: Erasure, folder: Path | str, report: Scores | None = None, base: str | None = None) -> None:
    """A 16-bit model that needs no peft. `base` names a copy of the model that the erasure was made for."""
    with new_folder(Path(folder)) as draft:
        model, processor = _merged(erasure, base)
        dtype = torch.bfloat16 if model.dtype == torch.float32 else model.dtype
        for path in _edit_of(erasure).layers:
            weight = model.get_submodule(path).weight
            weight.copy_(_rounded_without_bias(weight, dtype))
        model.to(dtype).save_pretrained(draft)
        processor.save_pretrained(draft)
        card = model_card(erasure, report, merged=True, place=Path(folder).resolve())
        (draft / CARD_FILE).write_text(card, encoding="utf-8")


def export_gguf(
    erasure: Erasure, folder: Path | str, kind: str = "f16", report: Scores | None = None, base: str | None = None
) -> Path:
    """llama.cpp's two files, in "f16" or "q8_0". Return the mmproj. `files_holding` says where the erasure is."""
    with new_folder(Path(folder)) as draft:
        with fetching(base or erasure.record.model, config_only=True) as files:
            check_convertible(AutoConfig.from_pretrained(files, trust_remote_code=False), kind)
        model, processor = _merged(erasure, base)
        write_gguf(model, processor, draft, kind, exact=[f"{path}.weight" for path in _edit_of(erasure).layers])
        (draft / CARD_FILE).write_text(model_card(erasure, report, gguf=file_names(kind)), encoding="utf-8")
    return Path(folder, file_names(kind)[1])


def _merged(erasure: Erasure, base: str | None) -> tuple[Any, Any]:
    """The model, with its edited layers in float32, and its processor."""
    edit = _edit_of(erasure)
    name = lasting_name(base or erasure.record.model)
    with fetching(name, config_only=True) as files:
        family_of(model_type_in(files))
    with fetching(name) as files:
        model = AutoModelForImageTextToText.from_pretrained(
            files, dtype="auto", use_safetensors=True, trust_remote_code=False
        )
        processor = AutoProcessor.from_pretrained(files, trust_remote_code=False)
    layers = {path: layer for path, layer in model.named_modules() if isinstance(layer, torch.nn.Linear)}
    if not edit.fits(layers) or not erasure.record.is_for(Checkpoint(name, revision_of(files))):
        raise SpaceError(f"This erasure was made for {erasure.record.model}, and {name} holds other weights.")
    for path, lora in edit.layers.items():
        layer = layers[path].float().requires_grad_(False)
        layer.weight.add_(lora.update)
        if lora.bias is None or not lora.bias.any():  # an adapter gives every layer a bias if one needs it
            continue
        if layer.bias is None:
            raise SpaceError(f"This erasure cannot be merged: it gives {path} a bias, and that layer has none.")
        layer.bias.add_(lora.bias)
    return model, processor


def _rounded_without_bias(exact: Tensor, dtype: torch.dtype) -> Tensor:
    """Each number goes to one of its two neighbours in `dtype`, by a chance that makes it right on average.

    Rounding to the nearest would undo every change of under half a step, and a LoRA is thousands of those.
    """
    nearest = exact.to(dtype)
    other = nearest.nextafter(torch.where(exact > nearest, torch.inf, -torch.inf).to(dtype))
    chance = (exact - nearest) / (other.float() - nearest)
    dice = torch.rand(exact.shape, generator=torch.Generator().manual_seed(0))
    return torch.where(dice < chance, other, nearest)


def _edit_of(erasure: Erasure) -> Edit:
    if not erasure.edit:
        raise SpaceError("This baseline changes no weights, so there is nothing to merge.")
    return erasure.edit
