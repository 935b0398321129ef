"""An image data set on the Hugging Face Hub, written out as a folder of pictures."""

import re
from itertools import islice
from pathlib import Path

import fsspec
import httpx

from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.pool.cache import fingerprint
from space_demo.pool.folders import CREDITS_FILE
from space_demo.progress import Progress, Steps
from space_demo.storage import cache_root, whole


def fetch_dataset(source: str) -> Steps[Path]:
    """`source` is OWNER/NAME or OWNER/NAME:SPLIT. Only as many pictures as a zip may hold are fetched."""
    folder = cache_root() / "pools" / f"hub-{fingerprint(source)[:12]}"
    if folder.is_dir():
        return folder
    import datasets  # slow to import, and needed only here

    name, _, split = source.partition(":")
    with whole(folder) as draft:
        try:
            splits = datasets.load_dataset(name, streaming=True)
            rows = splits[split or ("train" if "train" in splits else next(iter(splits)))]
            columns = rows.features or {}
            image = next((key for key, kind in columns.items() if isinstance(kind, datasets.Image)), None)
            if image is None:
                raise SpaceError(f"The data set “{name}” has no column of pictures.")
            classes = [key for key, kind in columns.items() if isinstance(kind, datasets.ClassLabel)]
            label = "label" if "label" in columns else next(iter(classes), None)
            for number, row in enumerate(
                islice(rows.cast_column(image, datasets.Image(decode=False)), LIMITS.zip_files)
            ):
                if number % 100 == 0:
                    yield Progress(f"Fetching {name}: {number} pictures so far")
                value = row.get(label)
                if label in classes:
                    value = columns[label].int2str(value) if value is not None and value >= 0 else None
                parent = draft / re.sub(r"[^\w' -]", " ", str(value or "").partition(",")[0]).strip()
                parent.mkdir(parents=True, exist_ok=True)
                # The suffix only marks the file as a picture: the loader goes by its content.
                (parent / f"{number:05}.jpg").write_bytes(row[image]["bytes"] or _read(row[image]["path"]))
            (draft / CREDITS_FILE).write_text(f"The {name} data set: its card gives its authors and licence.", "utf-8")
        except (OSError, ValueError, KeyError, httpx.HTTPError) as error:
            raise SpaceError(f"The data set “{source}” could not be fetched. ({error})") from error
    return folder


def _read(path: str) -> bytes:
    with fsspec.open(path) as file:
        return file.read()
