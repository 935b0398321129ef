"""What patches are like in general, from a sample of the starter pool's. It depends only on the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, isqrt
from pathlib import Path

import torch
from safetensors.torch import load
from torch import Tensor
from torch.nn.functional import interpolate

from space_demo.assets import ASSETS
from space_demo.erase.recipe import RECIPE
from space_demo.pictures import Picture
from space_demo.pool.cache import TensorCache, fingerprint
from space_demo.pool.retriever import Retriever
from space_demo.pool.starter import starter_photos, starter_pool
from space_demo.progress import Steps, in_batches
from space_demo.storage import cache_root
from space_demo.vlm.model import VLM


@dataclass(frozen=True)
class Background:
    labels: list[str]  # of each picture
    features: Tensor  # [pictures, patches, width]
    retriever_patches: Tensor | None  # the retriever's view of the same places, unless it can read the tower's own


def reads_directly(vlm: VLM, retriever: Retriever) -> bool:
    """A tower that started out as the retriever's still speaks its language."""
    return vlm.family.siglip and vlm.tail.layers[vlm.tail.fc1].in_features == retriever.readout.shape[1]


def background_of(vlm: VLM, retriever: Retriever) -> Steps[Background]:
    """The default model's is shipped. Any other's is made once, and cached."""
    direct = reads_directly(vlm, retriever)
    shelf = TensorCache(cache_root(), "background", vlm.revision, vlm.tail.mlp, direct or retriever.revision)
    if direct and shipped_file(vlm).exists():
        return unpack(load(shipped_file(vlm).read_bytes()))
    key = fingerprint(RECIPE.background_patches, RECIPE.drawings, RECIPE.patches_for_other_towers)
    return unpack(shelf.get(key) or shelf.put(key, pack((yield from sample(vlm, retriever)))))


def shipped_file(vlm: VLM) -> Path:
    return ASSETS / f"background-{vlm.revision[:12]}.safetensors"


def sample(vlm: VLM, retriever: Retriever) -> Steps[Background]:
    direct = reads_directly(vlm, retriever)
    pictures = background_pictures(direct)
    wanted = RECIPE.background_patches if direct else RECIPE.patches_for_other_towers
    dice = torch.Generator().manual_seed(0)
    features, retriever_patches = [], []

    def look(batch: Sequence[Picture]) -> None:
        for picture, patches in zip(batch, vlm.features([picture.load() for picture in batch]), strict=True):
            side = isqrt(len(patches))
            places = torch.randperm(side * side, generator=dice)[: wanted // len(pictures)]
            features.append(patches[-side * side :][places].float())
            if not direct:
                retriever_patches.append(retriever_grid(retriever, picture, side)[places])

    yield from in_batches("Learning what patches look like, once for this model", pictures, vlm.tower_batch, look)
    labels = [str(picture.label) for picture in pictures]
    return Background(labels, torch.stack(features), None if direct else torch.stack(retriever_patches))


def background_pictures(direct: bool) -> list[Picture]:
    photos = starter_photos()
    drawings = [picture for picture in starter_pool().pictures if picture not in photos]
    return photos + (drawings[:: ceil(len(drawings) / RECIPE.drawings)] if direct else drawings)


def retriever_grid(retriever: Retriever, picture: Picture, side: int) -> Tensor:
    """The retriever's patches of a picture, resampled to a grid of side × side, [patches, width]."""
    model = retriever.model
    pixels = retriever.processor(images=[picture.load()], return_tensors="pt").pixel_values
    patches = model.vision_model(pixels.to(model.device, model.dtype)).last_hidden_state.float().cpu()
    grid = patches.mT.unflatten(2, (isqrt(patches.shape[1]), -1))
    return interpolate(grid, side, mode="bilinear")[0].flatten(1).T


def pack(background: Background) -> dict[str, Tensor]:
    """The features take a byte each: every patch keeps its length, and every dimension its own range."""
    lengths = background.features.norm(dim=-1, keepdim=True)
    units = background.features / lengths
    low, high = units.flatten(0, 1).aminmax(dim=0)
    step = (high - low) / 255
    tensors = {
        "labels": torch.tensor(list("\n".join(background.labels).encode()), dtype=torch.uint8),
        "levels": ((units - low) / step).round().to(torch.uint8),
        "low": low,
        "step": step,
        "lengths": lengths,
    }
    if background.retriever_patches is not None:
        tensors["retriever_patches"] = background.retriever_patches.half()
    return tensors


def unpack(tensors: dict[str, Tensor]) -> Background:
    labels = bytes(tensors["labels"].tolist()).decode().split("\n")
    features = (tensors["low"] + tensors["levels"] * tensors["step"]) * tensors["lengths"]
    retriever_patches = tensors.get("retriever_patches")
    return Background(labels, features, None if retriever_patches is None else retriever_patches.float())
