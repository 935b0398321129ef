"""Every place that pictures can come from."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.pictures import Picture, digest_of
from space_demo.pool.archives import Archive, unpack
from space_demo.pool.cached_folders import caching, is_intact
from space_demo.pool.folders import Pool, is_picture, is_read, read_folder
from space_demo.pool.hub import fetch_dataset
from space_demo.pool.packs import PACKS, fetch_pack, pack_folder
from space_demo.pool.starter import starter_pool
from space_demo.progress import Steps
from space_demo.storage import cache_root, shown_name

STARTER = "starter"
_PICTURES_TRIED = 20


def open_pool(source: str | Path, cache: Path | None = None) -> Steps[Pool]:
    """`source` is "starter", a pack ("groceries", "groceries:test", "everyday"), "hf:OWNER/NAME", a zip or a folder.

    A Path is always a zip or a folder. Whatever is derived from the pictures is kept under `cache`.
    """
    cache = cache or cache_root()
    pack, _, split = source.partition(":") if isinstance(source, str) else ("", "", "")
    if source == STARTER:
        pool = starter_pool()
    elif pack in PACKS:
        yield from fetch_pack(pack)
        pool = read_folder(pack_folder(pack, split or "train"), pack)
    elif pack == "hf":
        pool = read_folder((yield from fetch_dataset(split)), split)
        if len(pool.pictures) == LIMITS.zip_files:
            pool = replace(pool, notes=(f"Only the first {LIMITS.zip_files:,} pictures of “{split}” were fetched.",))
    elif (path := Path(source).expanduser()).is_file():
        folder = cache / "pools" / f"unzipped-{digest_of(path)[:16]}"
        if not is_intact(folder):
            with caching(folder) as draft:
                yield from unpack(path, draft, _place)
        pool = read_folder(folder, shown_name(path.stem))
        with Archive(path, _place) as archive:
            if archive.note:
                pool = replace(pool, notes=(archive.note, *pool.notes))
    else:
        pool = read_folder(path)
    return replace(pool, cache=cache)


def check_pool_zip(path: Path) -> None:
    """Refuse, without unpacking it, a zip that is damaged, is over the limits, or starts with no readable picture."""
    with Archive(path, _place) as archive, tempfile.TemporaryDirectory() as scratch:
        pictures = [member for member, target in archive.members.items() if is_picture(target)]
        for member in pictures[:_PICTURES_TRIED]:
            archive.copy(member, sample := Path(scratch, "sample"))
            with suppress(SpaceError):
                Picture.at(sample).load(64)
                return
    raise SpaceError(f"“{shown_name(path)}” holds no pictures{' that can be read' if pictures else ''}.")


def _place(path: Path) -> Path | None:
    return path if is_read(path) else None
