"""Files that are written whole or not at all, and never over a folder."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from platformdirs import user_cache_path

from space_demo.errors import SpaceError

DRAFT_PREFIX = ".partial-"


def cache_root() -> Path:
    """A folder that holds nothing but our files. SPACE_CACHE may hold others, so ours is inside it."""
    if chosen := os.environ.get("SPACE_CACHE"):
        return Path(chosen, "space-demo-cache").expanduser().absolute()
    return user_cache_path("space-demo")


def shown_name(path: Path | str) -> str:
    """A file's name as text that can be printed and saved, even if its bytes are not UTF-8."""
    return os.fsencode(Path(path).name).decode("utf-8", "replace")


def shared_name(model: str) -> str:
    """A model's name as others may see it. Of a folder's path, only the last part is left, which no Hub name equals."""
    return f"./{Path(model).name}" if Path(model).is_absolute() else model


@contextmanager
def whole(target: Path) -> Iterator[Path]:
    """Yield a path to make a file at. It takes the place of `target` only if the block succeeds."""
    with drafting(target, target.parent) as draft:
        yield draft
        _give_ordinary_modes(draft)
        draft.replace(target)


def check_free(folder: Path) -> None:
    """Results are never written over anything."""
    if folder.exists() and (not folder.is_dir() or _contents(folder)):
        raise SpaceError(f"“{folder}” already exists. Choose another folder, or delete that one first.")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield an empty folder to fill. If the block succeeds, its files become `folder`, which must be free.

    Enter it before long work: a place that is taken or cannot be written then fails at once.
    """
    check_free(folder)
    target = folder.resolve()
    with drafting(target, target if target.is_dir() else target.parent) as draft:
        draft.mkdir()
        yield draft
        _give_ordinary_modes(draft)
        if not _moved(draft, target):
            spares = (target.with_name(f"{target.name}-{number}") for number in count(2))
            spare = next(spare for spare in spares if not spare.exists() and _moved(draft, spare))
            raise SpaceError(f"Something else was written to “{folder}” meanwhile, so this result is in “{spare}”.")


@contextmanager
def drafting(target: Path, place: Path) -> Iterator[Path]:
    """Yield a free path for a draft of `target`, in a hidden folder in `place` that lasts for the block."""
    try:
        place.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=place) as scratch:
            yield Path(scratch, "draft")
    except Exception as error:
        if is_disk_full(error):
            raise SpaceError(f"The disk is full, so “{shown_name(target)}” was not written.") from error
        raise


def is_disk_full(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return f"(os error {errno.ENOSPC})" in str(error)  # safetensors has errors of its own


def write_whole(target: Path, text: str, encoding: str = "utf-8") -> None:
    """Write text with its line ends as they are. A device or a pipe, such as /dev/stdout, is simply written to."""
    if target.exists() and not target.is_file():
        target.write_text(text, encoding, newline="")
        return
    with whole(target.resolve()) as draft:
        draft.write_text(text, encoding, newline="")


def _give_ordinary_modes(draft: Path) -> None:
    """safetensors makes files that only their owner can read. A new empty file shows what the umask allows."""
    ordinary = draft.with_name("ordinary")
    ordinary.touch()
    for path in (draft, *draft.rglob("*")):
        if path.is_file() and path.stat().st_mode != ordinary.stat().st_mode:
            shutil.copymode(ordinary, path)


def _contents(folder: Path) -> list[str]:
    return [path.name for path in folder.iterdir() if not path.name.startswith(DRAFT_PREFIX)]


def _moved(draft: Path, target: Path) -> bool:
    """False if `target` is taken. Of two processes that try at once, one succeeds."""
    if target.is_dir():
        return _moved_into(draft, target)
    try:
        draft.rename(target)
    except OSError:
        if not target.exists():
            raise
        return False
    return True


def _moved_into(draft: Path, folder: Path) -> bool:
    """An empty folder is filled, and not replaced: it may be a shell's working folder, or a mounted disk."""
    claim = folder / ".being-filled"
    try:
        claim.mkdir()
    except FileExistsError:
        return False
    try:
        if _contents(folder) != [claim.name]:
            return False
        for path in list(draft.iterdir()):
            path.rename(folder / path.name)
        return True
    finally:
        claim.rmdir()
