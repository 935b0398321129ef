"""The text-image space in which TPAS looks for anchors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoProcessor

from space_demo.errors import SpaceError
from space_demo.pool.cache import Shelf, fingerprint
from space_demo.pool.folders import Pool
from space_demo.pool.pictures import Picture
from space_demo.progress import Steps, in_batches
from space_demo.vlm.hardware import best_dtype
from space_demo.vlm.loading import fetching, revision_of


@dataclass(frozen=True)
class Index:
    """A pool's readable pictures, each once, with their unit-length embeddings."""

    pool: Pool
    pictures: tuple[Picture, ...]
    embeddings: Tensor
    skipped: tuple[str, ...]  # a message for each file that could not be read


class Retriever:
    def __init__(self, name: str, device: torch.device) -> None:
        with fetching(name) as folder:
            model = AutoModel.from_pretrained(folder, dtype=best_dtype(device), use_safetensors=True, use_kernels=False)
            self.processor = AutoProcessor.from_pretrained(folder)
        self.model = model.to(device).eval().requires_grad_(False)
        self.name, self.revision = name, revision_of(folder)
        self._scale, self._bias = float(model.logit_scale.exp()), float(model.logit_bias)
        self._width = model.config.text_config.projection_size
        self._embed_name = lru_cache(maxsize=4096)(self._read_name)

    def logits(self, similarity: Tensor) -> Tensor:
        """The retriever's log-odds that a text describes a picture."""
        return similarity * self._scale + self._bias

    @property
    def readout(self) -> Tensor:
        """[embedding, patch]: the linear part of the pooling head, which turns image patches into an embedding."""
        attention = self.model.vision_model.head.attention
        return (attention.out_proj.weight.float() @ attention.in_proj_weight.float().chunk(3)[2]).cpu()

    def embed_names(self, names: Sequence[str]) -> Tensor:
        return torch.stack([*map(self._embed_name, names)]) if names else torch.empty(0, self._width)

    def embed_labels(self, labels: Sequence[str], cache: Path) -> Steps[Tensor]:
        """As `embed_names`, and cached on disk, for the many names that come with a pool."""
        shelf, keys = Shelf(cache, "labels", self.revision), [*map(fingerprint, labels)]
        return shelf.fill("Reading the labels", keys, 1, lambda some: self.embed_names([labels[i] for i in some]))

    def _read_name(self, name: str) -> Tensor:
        text = f"a photo of {name}".lower()
        inputs = self.processor(text=[text], padding="max_length", truncation=True, return_tensors="pt")
        return _unit(self.model.get_text_features(**inputs.to(self.model.device)).pooler_output)[0]

    def embed_images(self, images: Sequence[Image.Image]) -> Tensor:
        pixels = self.processor(images=images, return_tensors="pt").pixel_values
        return _unit(self.model.get_image_features(pixels.to(self.model.device, self.model.dtype)).pooler_output)

    def index(self, pool: Pool) -> Steps[Index]:
        shelf = Shelf(pool.cache, "embeddings", self.revision)
        pictures = list({(picture.digest, picture.label): picture for picture in pool.pictures}.values())
        rows = {picture: shelf.get(picture.digest) for picture in pictures}
        skipped = []

        def work(batch: Sequence[Picture]) -> None:
            images = {}
            for picture in batch:
                try:
                    images[picture] = picture.load(512)
                except SpaceError as error:
                    skipped.append(str(error))
            for picture, row in zip(images, self.embed_images(list(images.values())) if images else [], strict=True):
                rows[picture] = shelf.put(picture.digest, {"row": row})

        missing = [picture for picture, row in rows.items() if row is None]
        yield from in_batches("Indexing the pool", missing, 128 if self.model.device.type == "cuda" else 8, work)
        found = {picture: row["row"] for picture, row in rows.items() if row}
        if not found:
            raise SpaceError(f"None of the pictures in “{pool.name}” can be read. {skipped[0]}")
        return Index(pool, tuple(found), torch.stack(list(found.values())), tuple(skipped))


def _unit(embeddings: Tensor) -> Tensor:
    return normalize(embeddings.float(), dim=-1).cpu()
