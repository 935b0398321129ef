"""Tensors on disk, by content and by the model that computed them."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor

from space_demo.pictures import Picture
from space_demo.progress import Steps, in_batches
from space_demo.storage import whole
from space_demo.vlm.model import VLM


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class TensorCache:
    """One kind of tensor from one model. Reading a file renews it.

    A file starts with the checksum of the rest, so that a damaged one counts as missing.
    """

    def __init__(self, root: Path, kind: str, *maker: object) -> None:
        self.folder = root / kind / fingerprint(*maker)

    def get(self, key: str) -> dict[str, Tensor] | None:
        try:
            with open(self.folder / key, "rb") as file:
                checksum, content = file.read(hashlib.sha256().digest_size), file.read()
        except FileNotFoundError:
            return None
        if hashlib.sha256(content).digest() != checksum:
            return None
        with suppress(OSError):  # a cache that is read-only, or is being trimmed
            os.utime(self.folder / key)
        return load(content)

    def put(self, key: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        content = save(tensors)
        with whole(self.folder / key) as draft:
            draft.write_bytes(hashlib.sha256(content).digest() + content)
        return tensors

    def fill(
        self, stage: str, keys: Sequence[str], batch: int, compute: Callable[[Sequence[int]], Tensor]
    ) -> Steps[Tensor]:
        """One row for each key. `compute` is given the positions of the keys that are missing."""
        rows = [self.get(key) for key in keys]

        def work(positions: Sequence[int]) -> None:
            for position, row in zip(positions, compute(positions), strict=True):
                rows[position] = self.put(keys[position], {"row": row})

        yield from in_batches(stage, [i for i, row in enumerate(rows) if row is None], batch, work)
        return torch.stack([row["row"] for row in rows if row])


def features_of(vlm: VLM, pictures: Sequence[Picture], cache: Path) -> Steps[Tensor]:
    """Each picture's features. The vision tower sees a picture once, ever."""
    stored = TensorCache(cache, "features", vlm.revision, vlm.dtype, vlm.tail.mlp)
    return (
        yield from stored.fill(
            "Looking at pictures",
            [picture.digest for picture in pictures],
            vlm.tower_batch,
            lambda positions: vlm.features([pictures[i].load() for i in positions]),
        )
    )
