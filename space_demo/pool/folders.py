"""A folder of pictures as a pool, with labels from the usual data set layouts."""

import os
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from space_demo.assets import asset
from space_demo.concepts import tidy
from space_demo.errors import SpaceError
from space_demo.pool.pictures import SUFFIXES, Picture
from space_demo.storage import cache_root

CREDITS_FILE = "CREDITS.txt"
_NOT_LABELS = frozenset({"train", "test", "val", "valid", "validation", "images", "photos", "data", "dataset", "pool"})


@dataclass(frozen=True)
class Pool:
    name: str
    pictures: tuple[Picture, ...]
    credits: str = ""
    subject: str = ""  # the innermost folder that holds them all, which may say what they show
    cache: Path = field(default_factory=cache_root)  # a visitor's own pictures are cached where they expire


def is_picture(path: Path) -> bool:
    """Whether a relative path is a picture, and not a hidden file or the debris of an archiver."""
    return path.suffix.lower() in SUFFIXES and not any(p.startswith(".") or p == "__MACOSX" for p in path.parts)


def read_folder(folder: Path, name: str = "") -> Pool:
    if not folder.is_dir():
        raise SpaceError(f"There is no folder “{folder}”.")
    name = name or folder.resolve().name
    found = (Path(parent, file) for parent, _, files in os.walk(folder, followlinks=True) for file in files)
    paths = sorted(path for path in found if is_picture(path.relative_to(folder)) and path.is_file())
    if not paths:
        raise SpaceError(f"“{name}” holds no pictures.")
    root = Path(os.path.commonpath([path.parent for path in paths]))  # inside any wrapper folders
    pictures = []
    for path in paths:
        folders = _labels(path.relative_to(root))
        pictures.append(Picture.at(path, folders[-1] if folders else None, folders))
    credits = folder / CREDITS_FILE
    text = credits.read_text(encoding="utf-8", errors="replace") if credits.is_file() else ""
    return Pool(name, tuple(pictures), text, _label(name if root == folder else root.name))


def _labels(path: Path) -> tuple[str, ...]:
    folders = list(path.parent.parts)
    if folders and folders[-1] in asset("layouts")["wikiart_styles"] and "_" in path.stem:
        folders.append(path.stem.partition("_")[0])  # WikiArt: Style/artist-name_title.jpg
    for i, folder in enumerate(folders[:-1]):
        if len(folder) == 1 and folders[i + 1].startswith(folder):
            folders = folders[: i + 2]  # SUN397: c/church/indoor/
            break
    return tuple(label for label in map(_label, folders) if label and label not in _NOT_LABELS)


@lru_cache(maxsize=4096)
def _label(folder: str) -> str:
    """Without the class numbers of "n02112018-Pomeranian" or "001.ak47". A bare number is no label."""
    folder = asset("layouts")["imagenet"].get(folder, folder)
    return tidy(re.sub(r"^(n\d{8}|\d+)([-_.]+|$)", "", folder))
