"""Each visitor is a folder, named by an unguessable token. Memory holds nothing of theirs, and expiry is deletion."""

import re
import secrets
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from space_demo.erase.erasure import Erasure
from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.storage import whole

GONE = "That erasure has expired, or is not yours. Reload the page and erase again."
UPLOADS_KEPT = 4


@dataclass(frozen=True)
class Visitor:
    folder: Path

    @property
    def token(self) -> str:
        return self.folder.name

    def keep(self, erasure: Erasure) -> str:
        self.check_room()
        run = f"{time.time_ns():x}"
        erasure.save(self.folder / "erasures" / run)
        return run

    def check_room(self) -> None:
        LIMITS.check("erasures", len(self.runs()) + 1, "Delete an erasure first: your list")

    def runs(self) -> list[str]:
        return _names(self.folder / "erasures")

    def erasure(self, run: str | None) -> Erasure:
        if run not in self.runs():
            raise SpaceError(GONE if run else "Erase a concept first.")
        return Erasure.load(self.folder / "erasures" / run)

    def forget(self, run: str) -> None:
        if run in self.runs():
            shutil.rmtree(self.folder / "erasures" / run)

    def upload(self, archive: Path) -> str:
        """Keep a zip as one of this visitor's pools, and return its name."""
        name = re.sub(r"[^\w .-]", "_", archive.stem)[:40].strip(" .") + " (yours).zip"
        if name not in self.uploads() and len(self.uploads()) >= UPLOADS_KEPT:
            raise SpaceError(f"You can upload at most {UPLOADS_KEPT} zips. One of the same name replaces the old one.")
        with whole(self.folder / "uploads" / name) as draft:
            shutil.copyfile(archive, draft)
        return name

    def uploads(self) -> list[str]:
        return _names(self.folder / "uploads")


class Visitors:
    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.root = root

    def new(self) -> Visitor:
        folder = self.root / secrets.token_hex(16)
        folder.mkdir()
        return Visitor(folder)

    def knows(self, token: object) -> bool:
        return bool(isinstance(token, str) and re.fullmatch(r"[0-9a-f]{32}", token) and (self.root / token).is_dir())

    def __getitem__(self, token: str) -> Visitor:
        if not self.knows(token):
            raise SpaceError(GONE)
        (self.root / token).touch()
        return Visitor(self.root / token)


def expire(folder: Path) -> None:
    """Delete whatever in `folder` has not been touched within the idle limit."""
    for entry in folder.glob("*/"):
        if time.time() - entry.stat().st_mtime > 60 * LIMITS.idle_minutes:
            shutil.rmtree(entry, ignore_errors=True)


def _names(folder: Path) -> list[str]:
    return sorted(entry.name for entry in folder.glob("[!.]*"))
