"""Files that are written whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path


def cache_root() -> Path:
    return Path(os.environ.get("SPACE_CACHE") or user_cache_path("space-demo"))


@contextmanager
def whole(target: Path) -> Iterator[Path]:
    """Yield a path to make a file or folder at. It takes the place of `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        draft, previous = Path(scratch, "draft"), Path(scratch, "previous")
        yield draft
        if target.is_dir():  # a folder cannot be replaced in one step
            target.rename(previous)
        try:
            draft.replace(target)
        except OSError:
            if previous.exists():
                shutil.move(previous, target)
            raise
