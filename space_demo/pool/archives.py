"""Zip files, unpacked within the limits and within one folder."""

import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Self

from pathvalidate import sanitize_filename

from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.pool.zip_names import read_names
from space_demo.progress import Meter, Steps
from space_demo.storage import shown_name

type Place = Callable[[Path], Path | None]  # where a member belongs, or None to pass over it

_LONGEST_NAME = 240  # bytes, which leaves room to number a repeat


class Archive:
    """An open zip that is within the limits. `members` says where each wanted member belongs.

    `note` is what its owner should know about how its names were read, if anything.
    """

    def __init__(self, path: Path, place: Place) -> None:
        self._subject = f"“{shown_name(path)}”"
        with self._reading():
            self._zip = zipfile.ZipFile(path)
        try:
            self.members = self._plan(place)
        except BaseException:
            self._zip.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    def copy(self, member: zipfile.ZipInfo, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(target, "wb") as file:
            file.writelines(self.read(member))

    def read(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        with self._reading(), self._zip.open(member) as source:
            while chunk := source.read(2**20):
                yield chunk

    def _plan(self, place: Place) -> dict[zipfile.ZipInfo, Path]:
        files = [member for member in self._zip.infolist() if not member.filename.endswith(("/", "\\"))]
        LIMITS.check("zip_files", len(files), self._subject)
        # zipfile stops reading a member at its declared size, so the declared sizes can be trusted.
        LIMITS.check("unpacked_megabytes", sum(member.file_size for member in files) / 1e6, self._subject)
        names, self.note = read_names(files)
        places = {member: place(self._inside(name)) for member, name in zip(files, names, strict=True)}
        wanted = {member: target for member, target in places.items() if target}
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in wanted):
            raise SpaceError(f"{self._subject} uses an unusual compression. Zip it again with the default one.")
        return dict(zip(wanted, _apart(list(wanted.values())), strict=True))

    def _inside(self, name: str) -> Path:
        """A relative path that any system can write."""
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts or name[1:2] == ":":
            raise SpaceError(f"{self._subject} holds a path that leads outside it, so it was not unpacked.")
        return Path(*map(_writable, path.parts))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Only what goes wrong while reading is the zip's fault: a full disk is not."""
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
            raise SpaceError(
                f"{self._subject} could not be unpacked: it is damaged, encrypted or not a zip file."
            ) from error


def unpack(path: Path, folder: Path, place: Place) -> Steps[None]:
    """Write each member where `place` says, relative to `folder`, or pass over it."""
    with Archive(path, place) as archive:
        folder.mkdir(parents=True, exist_ok=True)
        meter = Meter("Unpacking", len(archive.members))
        for done, (member, target) in enumerate(archive.members.items()):
            if done % 200 == 0:
                yield meter.at(done)
            archive.copy(member, folder / target)


def _writable(name: str) -> str:
    path = PurePosixPath(name)
    suffix = path.suffix if path.suffix[1:].isalnum() and len(path.suffix) < 8 else ""
    stem = name.removesuffix(suffix).encode()[:_LONGEST_NAME].decode("utf-8", "ignore")
    return sanitize_filename(stem + suffix, "_", platform="windows", max_len=1000) or "_"


def _apart(paths: Sequence[Path]) -> Iterator[Path]:
    """Number the repeats, as a file system that ignores case would see them, so that none replaces another."""

    def seen_as(path: Path) -> str:
        return unicodedata.normalize("NFC", path.as_posix()).casefold()

    taken = {seen_as(folder) for path in paths for folder in path.parents}
    repeats = Counter[str]()
    for wanted in paths:
        path = wanted
        while seen_as(path) in taken:
            repeats[seen_as(wanted)] += 1
            path = wanted.with_stem(f"{wanted.stem} ({repeats[seen_as(wanted)] + 1})")
        taken.add(seen_as(path))
        yield path
