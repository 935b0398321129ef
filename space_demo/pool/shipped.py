"""Embeddings that ship with the package, so that the default retriever need not compute them.

scripts/make_embeddings.py makes them. They are used only by the very revision of the retriever that made them.
"""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor
from torch.nn.functional import normalize

from space_demo.assets import ASSETS
from space_demo.pool.packing import pack, unpack

NAMES = ASSETS / "name_embeddings.safetensors"
STARTER_PICTURES = ASSETS / "starter_embeddings.safetensors"


def read_embeddings(file: Path, revision: str) -> dict[str, Tensor]:
    """Unit-length embeddings by key. Empty for any other revision of the retriever."""
    with safe_open(file, "pt") as stored:
        metadata = stored.metadata()
        if metadata["revision"] != revision:
            return {}
        rows = unpack({name: stored.get_tensor(name) for name in stored.offset_keys()})
    return dict(zip(json.loads(metadata["keys"]), normalize(rows, dim=-1), strict=True))


def write_embeddings(file: Path, revision: str, embeddings: Mapping[str, Tensor]) -> None:
    metadata = {"revision": revision, "keys": json.dumps(list(embeddings))}
    file.write_bytes(save(pack(torch.stack(list(embeddings.values()))), metadata))
