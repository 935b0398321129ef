"""What the names of folders say about the pictures inside them."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from space_demo.assets import asset
from space_demo.naming.typed import tidy
from space_demo.storage import shown_name

_NUMBERED = re.compile(r"(\d+)[-_.) ]+(\D.*)")
_CLASS_NUMBER = re.compile(r"^(n\d{8}([-_. ]+|$)|0\d*[-_.) ]+|\d+(\.(?!\d)|\)| +- )\s*)")  # n02112018-, 01_, 12.
_CAMERA_FOLDER = re.compile(r"[1-9]\d\d[A-Z0-9_]{5}")  # 100APPLE, 101_PANA


def labels_of(paths: Collection[Path]) -> dict[Path, tuple[str, ...]]:
    """For each picture's relative path, the labels around it from the outermost in, such as ("dog", "pug")."""
    inside = defaultdict(set)
    for folder in {folder for path in paths for folder in path.parents[:-1]}:
        inside[folder.parent].add(folder.name)
    named = {parent / name: label for parent, names in inside.items() for name, label in _siblings(names).items()}
    return {path: _labels(path, named) for path in paths}


def label_of(name: str) -> str:
    """A folder's name without its class number. It is empty for a bare number, a date or a camera's folder."""
    name = _CLASS_NUMBER.sub("", asset("layouts")["imagenet"].get(name, shown_name(name)))
    return tidy(name) if any(map(str.isalpha, name)) and not _CAMERA_FOLDER.fullmatch(name) else ""


def _labels(path: Path, named: dict[Path, str]) -> tuple[str, ...]:
    folders = list(reversed(path.parents[:-1]))
    for i, folder in enumerate(folders[:-1]):
        if len(folder.name) == 1 and folders[i + 1].name.startswith(folder.name):
            folders = folders[: i + 2]  # SUN397: c/church/indoor/
            break
    labels = [named[folder] for folder in folders if named[folder]]
    if path.parent.name in asset("layouts")["wikiart_styles"] and "_" in path.stem:
        labels.append(label_of(path.stem.partition("_")[0]))  # WikiArt: Style/artist-name_title.jpg
    while len(labels) > 1 and _made_of(labels[-1], "qualities"):
        labels.pop()  # pear/ripe/
    return tuple(filter(None, labels))


def _siblings(names: Collection[str]) -> dict[str, str]:
    """The labels of folders that lie side by side. Each tells how to read the others."""
    labels = {name: label_of(bare) for name, bare in _without_numbering(names).items()}
    filing = {name for name, label in labels.items() if _made_of(label, "filing")}
    if len(filing) == 1 and len(names) > 2:  # a lone train/ beside bus/ and car/ holds trains
        filing = {name for name in filing if labels[name] not in asset("layouts")["things_too"]}
    return labels | dict.fromkeys(filing, "")


def _without_numbering(names: Collection[str]) -> dict[str, str]:
    """1_mango and 2_pear are numbered. 50_Cent is a name, and so are 2_wheeler and 3_wheeler."""
    parts = {name: found for name in names if (found := _NUMBERED.fullmatch(name))}
    numbers = {int(found[1]) for found in parts.values()}
    counted = any(number + 1 in numbers for number in numbers) or any(name.startswith("0") for name in parts)
    bare = {name: found[2] for name, found in parts.items()}
    return bare if counted and len(set(bare.values())) == len(names) else {name: name for name in names}


def _made_of(label: str, kind: str) -> bool:
    """Whether all of a label's words, numbers aside, are in one of the layouts' lists."""
    words = re.findall(r"[^\W\d]+", label.lower())
    return all(word in asset("layouts")[kind] for word in words)
