"""Each visitor is a folder, named by an unguessable token. It holds all that is theirs, and expiry is deletion.

state.json                what their page shows
erasures/RUN/order.json   what was asked for
erasures/RUN/quick/       the erasure that answers until the trained one is ready, and the results about it
erasures/RUN/final/       the trained one, and the results about it
uploads/, photos/         their zips and photos, beside the caches of what is computed from them
"""

import json
import re
import secrets
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from space_demo.errors import SpaceError
from space_demo.hosting.choices import Choices
from space_demo.limits import LIMITS
from space_demo.pictures import Picture, digest_of
from space_demo.pool.sources import check_pool_zip
from space_demo.saved.erasure import Erasure
from space_demo.storage import shown_name, whole, write_whole

GONE = "That erasure has expired, or is not yours. Erase the concept again."
QUICK, FINAL = "quick", "final"
PHOTOS_KEPT = 2

_adapter: Any = cache(TypeAdapter)


def write_json(path: Path, value: object) -> None:
    """Save dataclasses and plain data as JSON."""
    write_whole(path, json.dumps(value, default=lambda part: str(part) if isinstance(part, Path) else asdict(part)))


def read_json[T](path: Path, kind: type[T]) -> T | None:
    """What `write_json` saved, or None if it is missing or no longer readable."""
    with suppress(FileNotFoundError, ValueError, SpaceError):
        return _adapter(kind).validate_python(json.loads(path.read_bytes()))
    return None


@dataclass(frozen=True)
class StoredErasure:
    """One finished erasure. It never changes, and results about it lie in its folder, so they cannot stray."""

    folder: Path

    @property
    def run(self) -> str:
        return self.folder.parent.name

    @property
    def quick(self) -> bool:
        return self.folder.name == QUICK

    @property
    def erasure(self) -> Erasure:
        return _load(self.folder)

    @property
    def choices(self) -> Choices:
        return read_json(self.folder.with_name("order.json"), Choices) or Choices.of(self.erasure.record)

    @property
    def deleted(self) -> bool:
        return self.folder.with_name("deleted").exists()

    def set_deleted(self, deleted: bool) -> None:
        """Only a mark, so that it can be undone until the room is needed."""
        if deleted:
            self.folder.with_name("deleted").touch()
        else:
            self.folder.with_name("deleted").unlink(missing_ok=True)

    def result(self, name: str) -> Path:
        return self.folder / "results" / f"{name}.json"


_load = lru_cache(maxsize=32)(Erasure.load)


@dataclass(frozen=True)
class Visitor:
    folder: Path

    @property
    def token(self) -> str:
        return self.folder.name

    def keep(self, run: str, choices: Choices, erasure: Erasure, version: str = FINAL) -> StoredErasure:
        folder = self.folder / "erasures" / run
        if not self.find(run):
            self.make_room()
            write_json(folder / "order.json", choices)
        if not (folder / version).is_dir():
            erasure.save(folder / version)
        return StoredErasure(folder / version)

    def make_room(self) -> None:
        """For one more erasure."""
        rows = self.rows()
        LIMITS.check("erasures", sum(not stored.deleted for stored in rows) + 1, "Delete an erasure first: your list")
        if len(rows) >= LIMITS.erasures:
            shutil.rmtree(next(stored for stored in rows if stored.deleted).folder.parent)

    def rows(self) -> list[StoredErasure]:
        """Oldest first, the deleted ones too."""
        listed = sorted(self.folder.glob("erasures/*/order.json"), key=lambda path: path.stat().st_mtime_ns)
        return [stored for path in listed if (stored := self.find(path.parent.name))]

    def find(self, run: str) -> StoredErasure | None:
        """The trained erasure if it is ready, or else the quick one."""
        folders = [self.folder / "erasures" / run / version for version in (FINAL, QUICK)] if _is_key(run) else []
        return next((StoredErasure(folder) for folder in folders if folder.is_dir()), None)

    def discard_if_damaged(self, run: str) -> None:
        """So that it is made again."""
        if stored := self.find(run):
            try:
                _load(stored.folder)
            except SpaceError:
                shutil.rmtree(stored.folder)

    def __getitem__(self, run: str) -> StoredErasure:
        if not (stored := self.find(run)):
            raise SpaceError(GONE)
        return stored

    def upload(self, archive: Path) -> str:
        """Keep a zip of pictures. Its key holds a mark of its content, so that it never stands for another zip."""
        stem = re.sub(r"[^\w .-]", "_", Path(shown_name(archive)).stem)[:40].strip(" .")
        key = f"{stem} ({digest_of(archive)[:6]}).zip"
        if key not in self.uploads():
            LIMITS.check("uploads", len(self.uploads()) + 1, "Delete one of your zips first: another")
            check_pool_zip(archive)
            with whole(self.folder / "uploads" / key) as draft:
                shutil.copyfile(archive, draft)
        return key

    def uploads(self) -> list[str]:
        return sorted(entry.name for entry in self.folder.glob("uploads/[!.]*"))

    def upload_cache(self, key: str) -> Path:
        return self.folder / "computed" / key

    def delete_upload(self, key: str) -> None:
        if key in self.uploads():
            (self.folder / "uploads" / key).unlink()
            shutil.rmtree(self.upload_cache(key), ignore_errors=True)

    def add_photo(self, file: Path) -> Picture:
        """Keep a photo as the model will get it, in place of the oldest."""
        photo = Picture.at(file)
        path = self.folder / "photos" / f"{photo.digest}.png"
        with whole(path) as draft:
            photo.load().save(draft, "PNG", compress_level=1)
        for old in self.photos()[:-PHOTOS_KEPT]:
            old.path.unlink()
        return Picture(path, photo.digest)

    def photos(self) -> list[Picture]:
        paths = sorted(self.folder.glob("photos/*.png"), key=lambda path: path.stat().st_mtime_ns)
        return [Picture(path, path.stem) for path in paths]


class Visitors:
    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.root = root

    def new(self) -> Visitor:
        folder = self.root / secrets.token_hex(16)
        folder.mkdir()
        return Visitor(folder)

    def knows(self, token: object) -> bool:
        return isinstance(token, str) and _is_key(token) and (self.root / token).is_dir()

    def __getitem__(self, token: str) -> Visitor:
        if not self.knows(token):
            raise SpaceError(GONE)
        (self.root / token).touch()
        return Visitor(self.root / token)


def _is_key(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{32}", text))
