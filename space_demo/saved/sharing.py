"""Erasures on the Hugging Face Hub."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import HfApi, hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.utils import httpx

from space_demo.errors import SpaceError, explained
from space_demo.saved.adapter import WEIGHTS_FILE
from space_demo.saved.card import CARD_FILE, model_card, moved
from space_demo.saved.erasure import RECORD_FILE, Erasure
from space_demo.saved.export import unzipped, without_paths

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


def located(source: str) -> Path:
    """The folder or zip of that name or, if there can be none, a download of the Hub repository of that name."""
    path = Path(source).expanduser()
    if not _HUB_NAME.fullmatch(source) or path.exists():
        return path
    with _failing_with(f"There is no folder or zip “{source}”, and no erasure of that name came from the Hub."):
        folder = Path(hf_hub_download(source, RECORD_FILE)).parent
        with suppress(EntryNotFoundError):  # two baselines have no weights
            hf_hub_download(source, WEIGHTS_FILE, revision=folder.name)
    return folder


def push_erasure(source: Path | str, repository: str, public: bool = False) -> str:
    """Upload an erasure's own files, and no others that lie beside them. Return the repository's address."""
    if not _HUB_NAME.fullmatch(repository):
        raise SpaceError(f"“{repository}” is not a Hub name. Write it as OWNER/NAME.")
    erasure, card = _for_others(located(str(source)), repository)
    hub = HfApi()
    with tempfile.TemporaryDirectory() as scratch:
        erasure.save(folder := Path(scratch, "erasure"), card)
        with _failing_with("The erasure was not pushed. Check the network, and that you have run `hf auth login`."):
            address = hub.create_repo(repository, private=not public, exist_ok=True)
            _check_target(hub, repository, public)
            hub.upload_folder(repo_id=repository, folder_path=folder, commit_message="Upload an erasure")
    return str(address)


def _for_others(source: Path, repository: str) -> tuple[Erasure, str]:
    """The erasure and its card, scores and all, without this machine's paths."""
    with unzipped(source) as folder:
        erasure = Erasure.load(folder)
        card = (folder / CARD_FILE).read_text("utf-8") if (folder / CARD_FILE).is_file() else ""
    shared = without_paths(erasure)
    pointed = moved(card, repository, erasure.record.model, shared.record.model)
    return shared, pointed or model_card(shared, place=repository)


def _check_target(hub: HfApi, repository: str, public: bool) -> None:
    """A repository that was already there keeps its visibility and its files."""
    found = hub.model_info(repository)
    if bool(found.private) == public:
        state, advice = ("private", "Leave out --public") if found.private else ("public", "Add --public")
        raise SpaceError(f"“{repository}” exists and is {state}. {advice}, or choose another name.")
    files = {file.rfilename for file in found.siblings or ()} - {".gitattributes"}
    if files and RECORD_FILE not in files:
        raise SpaceError(f"“{repository}” already holds something else. Choose another name.")


@contextmanager
def _failing_with(message: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, httpx.HTTPError, EntryNotFoundError) as error:
        raise explained(message, error) from error
