"""An image data set on the Hugging Face Hub, written out as a folder of pictures and a table of labels."""

import csv
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import fsspec
from huggingface_hub.utils import httpx

from space_demo.errors import SpaceError, explained
from space_demo.limits import LIMITS
from space_demo.pool.cache import fingerprint
from space_demo.pool.cached_folders import caching, is_intact
from space_demo.pool.folders import CREDITS_FILE
from space_demo.pool.metadata import METADATA_FILE
from space_demo.progress import Progress, Steps
from space_demo.storage import cache_root, is_disk_full


def fetch_dataset(source: str) -> Steps[Path]:
    """`source` is OWNER/NAME or OWNER/NAME:SPLIT. Only as many pictures as a zip may hold are fetched."""
    folder = cache_root() / "pools" / f"dataset-{fingerprint(source)[:12]}"
    if is_intact(folder):
        return folder
    with caching(folder) as draft:
        try:
            yield from _write_dataset(source, draft)
        except (OSError, ValueError, RuntimeError, httpx.HTTPError) as error:
            if is_disk_full(error):
                raise
            raise explained(f"The data set “{source}” could not be fetched.", error) from error
    return folder


def _write_dataset(source: str, folder: Path) -> Steps[None]:
    import datasets  # slow to import, and needed only here

    name, _, split = source.rpartition(":") if ":" in source[2:] else (source, "", "")  # C:\ is no split
    splits = datasets.load_dataset(name, streaming=True)
    if split and split not in splits:
        raise SpaceError(f"The data set “{name}” has no split “{split}”. It has {', '.join(splits)}.")
    rows = splits[split or ("train" if "train" in splits else next(iter(splits)))]
    columns = rows.features or {}
    image = next((key for key, kind in columns.items() if isinstance(kind, datasets.Image)), None)
    if image is None:
        raise SpaceError(f"The data set “{name}” has no column of pictures.")
    classes = [key for key, kind in columns.items() if isinstance(kind, datasets.ClassLabel)]
    label = next((key for key in ("label", *classes, "cls") if key in columns), None)
    names = columns[label].names if label in classes else _class_names(name) if label == "cls" else []

    labels = {}
    for number, row in enumerate(islice(rows.cast_column(image, datasets.Image(decode=False)), LIMITS.zip_files)):
        if number % 100 == 0:
            yield Progress(f"Fetching {name}: {number} pictures so far")
        if row[image]:
            file = folder / f"{number:05}.jpg"  # the suffix only marks a picture: the loader goes by its content
            file.write_bytes(row[image]["bytes"] or _read(row[image]["path"]))
            labels[file.name] = _label(row.get(label), names)
    with open(folder / METADATA_FILE, "w", encoding="utf-8", newline="") as table:
        csv.writer(table).writerows([("file_name", "label"), *labels.items()])
    (folder / CREDITS_FILE).write_text(f"The {name} data set: its card gives its authors and licence.", "utf-8")


def _class_names(dataset: str) -> list[str]:
    """WebDataset stores only numbers. By custom their names are the lines of a classnames.txt."""
    place = dataset if Path(dataset).is_dir() else f"hf://datasets/{dataset}"
    with suppress(FileNotFoundError):
        return _read(f"{place}/classnames.txt").decode("utf-8-sig").splitlines()
    return []


def _label(value: Any, names: list[str]) -> str:
    if value is None or value == -1:
        return ""
    if isinstance(value, int) and 0 <= value < len(names):
        value = names[value]
    return str(value).partition(",")[0]  # ImageNet lists a class's other names after commas


def _read(path: str) -> bytes:
    with fsspec.open(path) as file:
        return file.read()
