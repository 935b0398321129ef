"""Erasures on the Hugging Face Hub."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import HfApi, hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.utils import httpx

from space_demo.errors import SpaceError, explained
from space_demo.saved.adapter import CONFIG_FILE, WEIGHTS_FILE
from space_demo.saved.base_model import HUB_NAME
from space_demo.saved.card import model_card, moved, read_card
from space_demo.saved.erasure import RECORD_FILE, Erasure
from space_demo.saved.export import unzipped, without_paths


def located(source: str) -> Path:
    """The folder or zip of that name or, if there can be none, a download of the Hub repository of that name."""
    path = Path(source).expanduser()
    if not HUB_NAME.fullmatch(source) or path.exists():
        return path
    with _failing_with(f"There is no folder or zip “{source}”, and no erasure of that name came from the Hub."):
        return _download(source)


def push_erasure(source: Path | str, repository: str, public: bool = False, replace: bool = False) -> str:
    """Upload an erasure's own files, and no others that lie beside them. Return the repository's address.

    Another erasure in that repository is replaced only if `replace` is set.
    """
    if not HUB_NAME.fullmatch(repository):
        raise SpaceError(f"“{repository}” is not a Hub name. Write it as OWNER/NAME.")
    erasure, card = _for_others(located(str(source)), repository)
    hub = HfApi()
    with tempfile.TemporaryDirectory() as scratch:
        erasure.save(folder := Path(scratch, "erasure"), card)
        with _failing_with("The erasure was not pushed. Check the network, and that you have run `hf auth login`."):
            address = hub.create_repo(repository, private=not public, exist_ok=True)
            files = _files_of_target(hub, repository, public)
            if files and not replace and not _holds(repository, Erasure.load(folder)):
                raise SpaceError(f"“{repository}” holds another erasure. Add --replace, or choose another name.")
            hub.upload_folder(
                repo_id=repository,
                folder_path=folder,
                commit_message="Upload an erasure",
                delete_patterns=None if erasure.edit else [CONFIG_FILE, WEIGHTS_FILE],
            )
    return str(address)


def _for_others(source: Path, repository: str) -> tuple[Erasure, str]:
    """The erasure and its card, scores and all, without this machine's paths."""
    with unzipped(source) as folder:
        erasure = Erasure.load(folder)
        card = read_card(folder)
    shared = without_paths(erasure)
    pointed = moved(card, repository, erasure.record.model, shared.record.model)
    return shared, pointed or model_card(shared, place=repository)


def _files_of_target(hub: HfApi, repository: str, public: bool) -> set[str]:
    """Refuse a repository that has the other visibility, or holds something that is no erasure."""
    found = hub.model_info(repository)
    if bool(found.private) == public:
        state, advice = ("private", "Leave out --public") if found.private else ("public", "Add --public")
        raise SpaceError(f"“{repository}” exists and is {state}. {advice}, or choose another name.")
    files = {file.rfilename for file in found.siblings or ()} - {".gitattributes"}
    if files and RECORD_FILE not in files:
        raise SpaceError(f"“{repository}” already holds something else. Choose another name.")
    return files


def _holds(repository: str, erasure: Erasure) -> bool:
    with suppress(SpaceError):
        return Erasure.load(_download(repository)).digest == erasure.digest
    return False


def _download(repository: str) -> Path:
    folder = Path(hf_hub_download(repository, RECORD_FILE)).parent
    with suppress(EntryNotFoundError):  # two baselines have no weights
        hf_hub_download(repository, WEIGHTS_FILE, revision=folder.name)
    return folder


@contextmanager
def _failing_with(message: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, httpx.HTTPError, EntryNotFoundError) as error:
        raise explained(message, error) from error
