"""Two openly licensed photo packs, downloaded once from the commits that we checked."""

import os
import re
from contextlib import suppress
from pathlib import Path

import httpx
from filelock import FileLock, Timeout

from space_demo.assets import asset
from space_demo.errors import SpaceError, explained
from space_demo.pool.archives import unpack
from space_demo.pool.cached_folders import caching, is_intact
from space_demo.pool.folders import CREDITS_FILE
from space_demo.progress import Meter, Progress, Steps
from space_demo.storage import cache_root

PACKS = asset("packs")


def pack_folder(name: str, split: str = "train") -> Path:
    return cache_root() / "pools" / name / split


def fetch_pack(name: str) -> Steps[None]:
    """Leave the pack's pool in its "train" folder, and its test photos, if it has any, in "test"."""
    folder = pack_folder(name).parent
    if is_intact(folder):
        return
    lock = FileLock(cache_root() / "locks" / name, thread_local=False)  # a generator's steps may change threads
    while not _acquired(lock):
        yield Progress(f"Waiting for the download of “{name}” that is under way")
    try:
        if not is_intact(folder):
            yield from _install(name, folder)
    finally:
        lock.release()


def _acquired(lock: FileLock) -> bool:
    with suppress(Timeout):
        lock.acquire(timeout=0.2)
    return lock.is_locked


def _install(name: str, folder: Path) -> Steps[None]:
    pack = PACKS[name]

    def place(path: Path) -> Path | None:
        if not (found := re.match(pack["pictures"], path.as_posix())):
            return None
        return Path(found[1], found["label"], path.name) if found.groupdict() else Path("train", path.name)

    with caching(folder) as draft:
        archive = draft.with_name(f"{name}.zip")
        yield from _download(f"{os.environ.get('SPACE_PACK_MIRROR', 'https://github.com')}/{pack['path']}", archive)
        yield from unpack(archive, draft, place)
        if not (draft / "train").is_dir():
            raise SpaceError(f"The download of “{name}” does not hold the expected pictures.")
        (draft / "train" / CREDITS_FILE).write_text(pack["credits"], encoding="utf-8")


def _download(url: str, target: Path) -> Steps[None]:
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=30) as response, open(target, "wb") as file:
            size = int(response.raise_for_status().headers.get("content-length", 0))
            meter = Meter("Downloading, in MB", size // 2**20 + 1)
            for megabytes, chunk in enumerate(response.iter_bytes(2**20)):
                file.write(chunk)
                size_is_known = size and megabytes < meter.total
                yield meter.at(megabytes) if size_is_known else Progress(f"Downloading: {megabytes} MB so far")
    except httpx.HTTPError as error:
        raise explained(f"The download of “{target.stem}” failed, and nothing was kept.", error) from error
