"""Whether a model is the one that an erasure was made for. A folder's name says nothing about its weights."""

import re
from pathlib import Path

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.utils import httpx

from space_demo.errors import explained
from space_demo.pictures import digest_of
from space_demo.pool.cache import fingerprint
from space_demo.storage import cache_root, write_whole
from space_demo.vlm.checkpoints import Checkpoint

HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


def is_same_model(wanted: Checkpoint, found: Checkpoint) -> bool:
    """Any commit of a Hub model will do. A folder must hold the very weights."""
    if wanted.revision == found.revision:
        return True
    if not HUB_NAME.fullmatch(wanted.name):
        return False
    if not Path(found.name).is_absolute():
        return wanted.name.lower() == found.name.lower()
    return Path(wanted.name).name.lower() == Path(found.name).name.lower() and _is_download_of(wanted, found)


def is_named(wanted: str, found: str) -> bool:
    """Whether a model's name or path ends as the wanted one does."""
    ending = tuple(part for part in Path(wanted.lower()).parts if part != "..")
    return Path(found.lower()).parts[-len(ending) :] == ending


def _is_download_of(published: Checkpoint, local: Checkpoint) -> bool:
    """The Hub gives the SHA-256 of each file of weights. A folder that matches is remembered, so it is asked once."""
    verified = cache_root() / "revisions" / fingerprint(published, local.revision)
    if verified.exists():
        return True
    try:
        for file in Path(local.name).glob("*.safetensors"):
            address = hf_hub_url(published.name, file.name, revision=published.revision)
            if get_hf_file_metadata(address, timeout=constants.HF_HUB_ETAG_TIMEOUT).etag != digest_of(file):
                return False
    except EntryNotFoundError:
        return False
    except (OSError, ValueError, httpx.HTTPError) as error:
        message = f"This erasure was made for {published.name}, and the Hub could not confirm that the folder holds it."
        raise explained(f"{message} Try once with a network connection.", error) from error
    write_whole(verified, "")
    return True
