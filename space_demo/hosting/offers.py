"""The pools and test sets that a host offers. Visitors know each by a key, and never learn its path."""

from pathlib import Path

from space_demo.errors import SpaceError
from space_demo.pool.packs import PACKS
from space_demo.pool.sources import STARTER

BUILT_IN = {STARTER, *PACKS, *(f"{name}:{split}" for name, pack in PACKS.items() for split in pack["splits"])}


def by_key(sources: str) -> dict[str, str]:
    """From a list separated by commas. A mistake in it is the host's to see, so it stops the server's start."""
    listed = [source.strip() for source in sources.split(",") if source.strip()]
    keys = [_key(source) for source in listed]
    if len(set(keys)) < len(keys):
        raise SpaceError(f"Two of these would have the same name on the page: {sources}. Rename a folder.")
    return dict(zip(keys, listed, strict=True))


def title_of(key: str) -> str:
    pack = PACKS.get(key.partition(":")[0])
    return "Starter (built in)" if key == STARTER else pack["title"] if pack else key


def _key(source: str) -> str:
    if source in BUILT_IN or source.startswith("hf:"):
        return source
    if not Path(source).expanduser().exists():
        raise SpaceError(f"There is no folder or zip “{source}”. Built in are: {', '.join(sorted(BUILT_IN))}.")
    return "/".join(Path(source).parts[-2:]).lstrip("/")
