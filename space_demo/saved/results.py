"""Finished erasures in the cache, which identical requests share."""

import os
from contextlib import suppress
from pathlib import Path

from space_demo.errors import SpaceError
from space_demo.pool.cached_folders import caching, is_intact
from space_demo.saved.erasure import Erasure


def recall(folder: Path) -> Erasure | None:
    """None if it is missing, damaged or being trimmed. Reading one renews it."""
    with suppress(SpaceError, OSError):
        if is_intact(folder):
            os.utime(folder)
            return Erasure.load(folder)
    return None


def remember(folder: Path, erasure: Erasure) -> None:
    with caching(folder) as draft:
        erasure.save(draft)
