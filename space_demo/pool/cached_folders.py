"""Folders in the cache. Each lists its files' checksums, so that a damaged one counts as missing and is made again."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from space_demo.errors import SpaceError
from space_demo.pictures import digest_of
from space_demo.storage import drafting

CHECKSUMS_FILE = ".checksums"


def is_intact(folder: Path) -> bool:
    """Files that were added, such as a file manager's thumbnails, are no damage."""
    try:
        checksums = json.loads((folder / CHECKSUMS_FILE).read_bytes())
        return all(digest_of(folder / name) == checksum for name, checksum in checksums.items())
    except (OSError, ValueError, SpaceError):
        return False


@contextmanager
def caching(folder: Path) -> Iterator[Path]:
    """Yield an empty folder to fill. It replaces a damaged `folder`, but not an intact one, which may be in use."""
    with drafting(folder, folder.parent) as draft:
        draft.mkdir()
        yield draft
        files = [path for path in draft.rglob("*") if path.is_file()]
        checksums = {file.relative_to(draft).as_posix(): digest_of(file) for file in files}
        (draft / CHECKSUMS_FILE).write_text(json.dumps(checksums), "ascii")
        if folder.exists() and not is_intact(folder):
            with suppress(FileNotFoundError):
                folder.rename(draft.with_name("damaged"))
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # if it is, another job has just made it
                raise
