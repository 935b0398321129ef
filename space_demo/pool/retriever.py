"""The text-image space in which TPAS looks for anchors."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from threading import Lock

import torch
from cachetools import LRUCache
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoProcessor

from space_demo.errors import SpaceError
from space_demo.pictures import Picture
from space_demo.pool import shipped
from space_demo.pool.cache import TensorCache
from space_demo.pool.folders import Pool
from space_demo.pool.starter import starter_key
from space_demo.progress import Steps, in_batches
from space_demo.vlm.hardware import best_dtype
from space_demo.vlm.loading import fetching, revision_of

RECENT_NAMES, NAMES_A_PASS = 4096, 32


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
            model = AutoModel.from_pretrained(
                folder, dtype=best_dtype(device), use_safetensors=True, use_kernels=False, trust_remote_code=False
            )
            self.processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        self.model = model.to(device).eval().requires_grad_(False)
        self.name, self.revision = name, revision_of(folder)
        self._scale, self._bias = float(model.logit_scale.exp()), float(model.logit_bias)
        self._width = model.config.text_config.projection_size
        self._recent_names = LRUCache[str, Tensor](RECENT_NAMES)  # in memory alone: visitors typed them
        self._recent_lock = Lock()

    def logits(self, similarity: Tensor) -> Tensor:
        """The retriever's log-odds that a text describes a picture."""
        return similarity * self._scale + self._bias

    @property
    def readout(self) -> Tensor:
        """[embedding, patch]: the linear part of the pooling head, which turns image patches into an embedding."""
        attention = self.model.vision_model.head.attention
        return (attention.out_proj.weight.float() @ attention.in_proj_weight.float().chunk(3)[2]).cpu()

    def embed_names(self, names: Sequence[str]) -> Tensor:
        """[names, embedding]. Only a name that is neither shipped nor recent costs a pass through the model."""
        keys = [name.lower() for name in names]
        with self._recent_lock:
            known = ChainMap(self._shipped_names, self._recent_names)
            rows = {key: known[key] for key in keys if key in known}
        missing = [key for key in dict.fromkeys(keys) if key not in rows]
        for batch in batched(missing, NAMES_A_PASS):
            read = dict(zip(batch, self.read_names(batch), strict=True))
            rows.update(read)
            with self._recent_lock:
                self._recent_names.update(read)
        return torch.stack([rows[key] for key in keys]) if keys else torch.empty(0, self._width)

    @property
    def has_vocabulary(self) -> bool:
        """Whether every name in the lexicon can be embedded at no cost."""
        return bool(self._shipped_names)

    @cached_property
    def _shipped_names(self) -> dict[str, Tensor]:
        return shipped.read_embeddings(shipped.NAMES, self.revision)

    def read_names(self, names: Sequence[str]) -> Tensor:
        """As `embed_names`, but always by the model itself."""
        texts = [f"a photo of {name}".lower() for name in names]
        inputs = self.processor(text=texts, padding="max_length", truncation=True, return_tensors="pt")
        return _unit(self.model.get_text_features(**inputs.to(self.model.device)).pooler_output)

    def embed_images(self, images: Sequence[Image.Image]) -> Tensor:
        pixels = self.processor(images=images, return_tensors="pt").pixel_values
        return _unit(self.model.get_image_features(pixels.to(self.model.device, self.model.dtype)).pooler_output)

    def index(self, pool: Pool) -> Steps[Index]:
        cached = TensorCache(pool.cache, "embeddings", self.revision)
        pictures = list({(picture.digest, picture.label): picture for picture in pool.pictures}.values())
        starter = shipped.read_embeddings(shipped.STARTER_PICTURES, self.revision)

        def stored(picture: Picture) -> dict[str, Tensor] | None:
            key = starter_key(picture)
            return {"row": starter[key]} if key in starter else cached.get(picture.digest)

        rows = {picture: stored(picture) for picture in pictures}
        skipped = []

        def work(batch: Sequence[Picture]) -> None:
            images = {}
            for picture in batch:
                try:
                    images[picture] = picture.load(512)
                except SpaceError as error:
                    skipped.append(str(error))
            for picture, row in zip(images, self.embed_images(list(images.values())) if images else [], strict=True):
                rows[picture] = cached.put(picture.digest, {"row": row})

        missing = [picture for picture, row in rows.items() if row is None]
        yield from in_batches("Indexing the pool", missing, 128 if self.model.device.type == "cuda" else 8, work)
        found = {picture: row["row"] for picture, row in rows.items() if row}
        if not found:
            raise SpaceError(f"None of the pictures in “{pool.name}” can be read. {skipped[0]}")
        return Index(pool, tuple(found), torch.stack(list(found.values())), tuple(skipped))


def _unit(embeddings: Tensor) -> Tensor:
    return normalize(embeddings.float(), dim=-1).cpu()
