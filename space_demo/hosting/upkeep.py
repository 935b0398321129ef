"""Deleting what has lain idle, and keeping the shared cache under its cap. A file's time is that of its last use."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from space_demo.limits import LIMITS
from space_demo.storage import DRAFT_PREFIX, cache_root

VISITORS, UPLOADS, RESULTS = "visitors", "uploads", "results"
# Kinds of cached file that depend on models and pictures alone. Any other kind may hold something that was typed.
LASTING = {"features", "embeddings", "revisions"}
# Never trimmed: what a running server may be showing or holding, and what takes minutes to learn about a model.
PROTECTED = {"pools", "locks", "background", "calibration"}
PAUSE_SECONDS = 60


def keep_tidy() -> None:
    """Tidy up for as long as the server runs. A round that fails is logged, and the next one still comes."""
    while True:
        try:
            expire_visitors()
            trim_cache()
        except Exception:
            logging.getLogger(__name__).exception("The cache could not be tidied.")
        time.sleep(PAUSE_SECONDS)


def expire_visitors() -> int:
    """Delete idle visitors, raw uploads, and the drafts that a killed process left. Return the bytes freed."""
    root, freed = cache_root(), 0
    drafts = [*root.glob(f"*/{DRAFT_PREFIX}*"), *root.glob(f"*/*/{DRAFT_PREFIX}*")]
    for path in (*root.glob(f"{VISITORS}/*"), *root.glob(f"{UPLOADS}/*"), *drafts):
        with suppress(FileNotFoundError):
            parts = [path, *path.rglob("*")] if path in drafts else [path]  # a draft may be a long download
            if _is_idle(max(part.stat().st_mtime for part in parts), LIMITS.idle_minutes):
                freed += _size(path)
                _delete(path)
    return freed


def trim_cache(idle_minutes: float = LIMITS.idle_minutes) -> int:
    """Delete what is idle and may hold typed names, then the least recently used over the cap. Return bytes freed."""
    root, entries = cache_root(), []
    for path in _shared(root):
        with suppress(FileNotFoundError):
            entries.append((path.stat().st_mtime, _size(path), path))
    room, freed = LIMITS.cache_megabytes * 10**6, 0
    for used, size, path in sorted(entries, reverse=True):
        kind = path.relative_to(root).parts[0]
        expired = kind not in LASTING and _is_idle(used, idle_minutes)
        if not expired:
            room -= size
        if expired or room < 0:
            _delete(path)
            freed += size
    return freed


def _shared(root: Path) -> Iterator[Path]:
    """Each shared erasure's folder and each cached file, but no draft."""
    yield from root.glob(f"{RESULTS}/[!.]*")
    for kind in root.glob("*/"):
        if kind.name not in (VISITORS, UPLOADS, RESULTS, *PROTECTED):
            for parent, folders, files in kind.walk():
                folders[:] = [name for name in folders if not name.startswith(DRAFT_PREFIX)]
                yield from (parent / name for name in files)


def _is_idle(used: float, minutes: float) -> bool:
    return time.time() - used > 60 * minutes


def _size(path: Path) -> int:
    return sum(part.stat().st_size for part in (path, *path.rglob("*")) if part.is_file())


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
