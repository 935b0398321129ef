"""Deleting what has lain idle, and keeping the shared cache under its cap. A file's time is that of its last use."""

import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from space_demo.limits import LIMITS
from space_demo.storage import cache_root

VISITORS, RESULTS = "visitors", "results"
# Kinds of cached file that depend on models and pictures alone. Any other kind may hold something that was typed.
LASTING = {"features", "embeddings", "revisions", "background"}
# Never trimmed: pictures that a running server may be showing, and locks that it may be holding.
IN_USE = {"pools", "signs", "locks"}
PAUSE_SECONDS = 60


@dataclass(frozen=True, order=True)
class Entry:
    used: float
    size: int
    path: Path
    lasting: bool


def keep_tidy() -> None:
    """Tidy up for as long as the server runs. A round that fails is logged, and the next one still comes."""
    while True:
        time.sleep(PAUSE_SECONDS)
        try:
            expire_visitors()
            trim_cache()
        except Exception:
            logging.getLogger(__name__).exception("The cache could not be tidied.")


def expire_visitors() -> None:
    for folder in (cache_root() / VISITORS).glob("*/"):
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > 60 * LIMITS.idle_minutes:
                _delete(folder)


def trim_cache(idle_minutes: float = LIMITS.idle_minutes) -> int:
    """Delete what is idle and may hold typed names, then the least recently used over the cap. Return bytes freed."""
    room, freed = LIMITS.cache_megabytes * 10**6, 0
    for entry in sorted(_entries(), reverse=True):
        expired = not entry.lasting and time.time() - entry.used > 60 * idle_minutes
        if not expired:
            room -= entry.size
        if expired or room < 0:
            _delete(entry.path)
            freed += entry.size
    return freed


def _entries() -> Iterator[Entry]:
    """What can be deleted alone: a shared erasure's whole folder, or one cached file."""
    for kind in cache_root().glob("*/"):
        if kind.name in (VISITORS, *IN_USE):
            continue
        for path in kind.glob("[!.]*") if kind.name == RESULTS else _files(kind):
            with suppress(FileNotFoundError):
                size = sum(file.stat().st_size for file in (_files(path) if path.is_dir() else [path]))
                yield Entry(path.stat().st_mtime, size, path, kind.name in LASTING)


def _files(folder: Path) -> Iterator[Path]:
    """Not those in hidden folders, which are still being written."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in files)


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
