"""A model's files, by Hub name or local folder. What is already here is used as it is, with no request at all."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import constants, hf_hub_download, snapshot_download
from huggingface_hub.utils import httpx
from safetensors import SafetensorError

from space_demo.errors import SpaceError
from space_demo.storage import cache_root, write_whole

CONFIG_FILE = "config.json"
_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]

# A huge timeout is how people say "never give up", but the Hub's HTTP client crashes on one of over 24 days.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 24 * 3600)


class Checkpoint(NamedTuple):
    """What tells one model's weights from another's."""

    name: str
    revision: str


def lasting_name(name: str) -> str:
    """A name that finds the same model from any working folder."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


@contextmanager
def fetching(name: str, config_only: bool = False) -> Iterator[Path]:
    """Yield the folder of a model's files, and explain any failure to fetch or read them."""
    if os.environ.get("SPACES_ZERO_GPU"):  # it pretends to have a GPU in one thread only
        os.environ["HF_DEACTIVATE_ASYNC_LOAD"] = "1"
    try:
        yield _local(name) or _cached(name) or _download(name, config_only)
    except (OSError, ValueError, SafetensorError, httpx.HTTPError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise SpaceError(
            f"The model “{name}” could not be loaded. Check its name and the network connection. ({reason})"
        ) from error


def model_type_in(folder: Path) -> str:
    """Read as plain JSON, since transformers would offer to run the code that some configs name."""
    config = json.loads((folder / CONFIG_FILE).read_bytes())
    return str(config.get("model_type", "unknown")) if isinstance(config, dict) else "unknown"


def revision_of(folder: Path) -> str:
    """A Hub model's commit, or a fingerprint of a local folder's config and weights, which any copy shares."""
    if folder.parent.name == "snapshots":
        return folder.name
    digests = [_digest(file) for file in (folder / CONFIG_FILE, *sorted(folder.glob("*.safetensors")))]
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:40]


def _digest(file: Path) -> str:
    """Reading 14 GB takes a while, so a file is read again only if it has changed."""
    state = file.stat()
    seen_as = repr((str(file.resolve()), state.st_size, state.st_mtime_ns, state.st_ctime_ns))
    memo = cache_root() / "revisions" / hashlib.sha256(seen_as.encode()).hexdigest()
    with suppress(FileNotFoundError):
        if re.fullmatch(rb"[0-9a-f]{64}", known := memo.read_bytes()):  # a crash can leave it cut or zeroed
            return known.decode()
    with open(file, "rb") as opened:
        digest = hashlib.file_digest(opened, "sha256").hexdigest()
    write_whole(memo, digest)
    return digest


def _local(name: str) -> Path | None:
    folder = Path(name).expanduser()
    if not folder.is_dir() and (folder.is_absolute() or name.startswith(".")):
        raise SpaceError(f"There is no model folder “{name}”. If it has moved, give its place with --model.")
    return folder if folder.is_dir() else None


def _cached(name: str) -> Path | None:
    with suppress(OSError):
        folder = Path(snapshot_download(name, allow_patterns=_FILES, local_files_only=True))
        if any(folder.glob("*.safetensors")):
            return folder
    return None


def _download(name: str, config_only: bool) -> Path:
    # The config comes first in any case: that request gives up on a stalled network, and a snapshot's never does.
    folder = Path(hf_hub_download(name, CONFIG_FILE)).parent
    return folder if config_only else Path(snapshot_download(name, allow_patterns=_FILES))
