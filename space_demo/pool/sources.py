"""Every place that pictures can come from."""

from dataclasses import replace
from pathlib import Path

from space_demo.pool.archives import unpack
from space_demo.pool.folders import CREDITS_FILE, Pool, is_picture, read_folder
from space_demo.pool.hub import fetch_dataset
from space_demo.pool.packs import PACKS, fetch_pack, pack_folder
from space_demo.pool.pictures import digest_of
from space_demo.pool.starter import starter_pool
from space_demo.progress import Steps
from space_demo.storage import cache_root, whole

STARTER = "starter"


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
    elif (path := Path(source).expanduser()).is_file():
        folder = cache / "pools" / f"zip-{digest_of(path)[:16]}"
        if not folder.is_dir():
            with whole(folder) as draft:
                yield from unpack(path, draft, lambda p: p if is_picture(p) or p.name == CREDITS_FILE else None)
        pool = read_folder(folder, path.stem)
    else:
        pool = read_folder(path)
    return replace(pool, cache=cache)
