"""A folder of pictures as a pool."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from space_demo.errors import SpaceError
from space_demo.naming import lexicon
from space_demo.pictures import SUFFIXES, Picture
from space_demo.pool.labels import label_of, labels_of
from space_demo.pool.metadata import METADATA_FILE, read_metadata
from space_demo.storage import cache_root, shown_name

CREDITS_FILE = "CREDITS.txt"


@dataclass(frozen=True)
class Pool:
    name: str
    pictures: tuple[Picture, ...]
    credits: str = ""
    subject: str = ""  # the innermost folder that holds them all, which may say what they show
    cache: Path = field(default_factory=cache_root)  # a visitor's own pictures are cached where they expire
    notes: tuple[str, ...] = ()  # what its owner should know about how it was read


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not _is_debris(path)


def is_read(path: Path) -> bool:
    """Whether a pool has any use for the file at this relative path."""
    return is_picture(path) or path.name == CREDITS_FILE or _is_table(path)


def read_folder(folder: Path, name: str = "") -> Pool:
    if not folder.is_dir():
        raise SpaceError(f"There is no folder “{folder}”.")
    name = name or shown_name(folder.resolve())
    files = sorted(_files(folder))
    paths = [path for path in files if is_picture(path.relative_to(folder))]
    if not paths:
        raise SpaceError(f"“{name}” holds no pictures.")
    root = Path(os.path.commonpath([path.parent for path in paths]))  # inside any wrapper folders
    around = labels_of([path.relative_to(root) for path in paths])
    labels = {path: around[path.relative_to(root)] for path in paths}
    notes: list[str] = []
    for table in files:
        if _is_table(table.relative_to(folder)):
            for path, label in read_metadata(table, paths, notes).items():
                labels[path] = _relabelled(labels[path], label)
    pictures = tuple(Picture.at(path, names[-1] if names else None, names) for path, names in labels.items())
    credits = folder / CREDITS_FILE
    text = credits.read_text(encoding="utf-8-sig", errors="replace") if credits.is_file() else ""
    return Pool(name, pictures, text, label_of(name if root == folder else root.name), notes=tuple(notes))


def _relabelled(folders: tuple[str, ...], label: str) -> tuple[str, ...]:
    """A table's row wins. Of the folders, only those stay that agree with it: fruit/mango/ and "pear" → fruit, pear."""
    return (*(outer for outer in folders if outer != label and lexicon.is_a(label, outer)), label)


def _is_table(path: Path) -> bool:
    return path.name.lower() == METADATA_FILE and not _is_debris(path)


def _is_debris(path: Path) -> bool:
    """Whether a relative path is hidden, or left by an archiver."""
    return any(part.startswith(".") or part == "__MACOSX" for part in path.parts)


def _files(top: Path) -> Iterator[Path]:
    """Links to folders are followed, unless they lead into or above a folder that is being read already."""
    entered = [top.resolve()]

    def is_new(folder: Path) -> bool:
        if not folder.is_symlink():
            return True
        real = folder.resolve()
        if any(known.is_relative_to(real) or real.is_relative_to(known) for known in entered):
            return False
        entered.append(real)
        return True

    for parent, folders, files in os.walk(top, followlinks=True):
        folders[:] = [name for name in sorted(folders) if not _is_debris(Path(name)) and is_new(Path(parent, name))]
        yield from (path for name in files if (path := Path(parent, name)).is_file())
