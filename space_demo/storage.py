"""Files that are written whole or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from space_demo.errors import SpaceError


def cache_root() -> Path:
    return Path(os.environ.get("SPACE_CACHE") or user_cache_path("space-demo"))


def shown_name(path: Path | str) -> str:
    """A file's name as text that can be printed and saved, even if its bytes are not UTF-8."""
    return os.fsencode(Path(path).name).decode("utf-8", "replace")


def shared_name(model: str) -> str:
    """A model's name as others may see it. Of a folder's path, only the last part is left, which no Hub name equals."""
    return f"./{Path(model).name}" if Path(model).is_absolute() else model


@contextmanager
def whole(target: Path) -> Iterator[Path]:
    """Yield a path to make a file or folder at. It takes the place of `target` only if the block succeeds."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
            draft = Path(scratch, "draft")
            yield draft
            _give_ordinary_modes(draft)
            _put_in_place(draft, target)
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


def _put_in_place(draft: Path, target: Path) -> None:
    previous = draft.with_name("previous")
    if target.is_dir():  # a folder cannot be replaced in one step
        target.rename(previous)
    try:
        draft.replace(target)
    except OSError:
        if previous.exists():
            shutil.move(previous, target)
        raise
