"""Zip files, unpacked within the limits and within one folder."""

import shutil
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.progress import Stage, Steps


def unpack(archive: Path, folder: Path, place: Callable[[Path], Path | None]) -> Steps[None]:
    """Write each member where `place` says, relative to `folder`, or pass over it."""
    subject = f"“{archive.name}”"
    try:
        with zipfile.ZipFile(archive) as opened:
            members = [member for member in opened.infolist() if not member.is_dir()]
            LIMITS.check("zip_files", len(members), subject)
            # zipfile stops reading a member at its declared size, so the declared sizes can be trusted.
            LIMITS.check("unpacked_megabytes", sum(member.file_size for member in members) / 1e6, subject)
            wanted = [(member, target) for member in members if (target := place(_inside(member, subject)))]
            folder.mkdir(parents=True, exist_ok=True)
            stage = Stage("Unpacking", len(wanted))
            for done, (member, target) in enumerate(wanted):
                if done % 200 == 0:
                    yield stage.at(done)
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise SpaceError(f"{subject} uses an unusual compression. Zip it again with the default one.")
                (folder / target).parent.mkdir(parents=True, exist_ok=True)
                with opened.open(member) as source, open(folder / target, "wb") as file:
                    shutil.copyfileobj(source, file)
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        raise SpaceError(f"{subject} could not be unpacked: it is damaged, encrypted or not a zip file.") from error


def _inside(member: zipfile.ZipInfo, subject: str) -> Path:
    name = member.filename
    if not member.flag_bits & 0x800:  # macOS writes UTF-8 names without saying so
        name = name.encode("cp437").decode("utf-8", "replace")
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or name[1:2] == ":":
        raise SpaceError(f"{subject} holds a path that leads outside it, so it was not unpacked.")
    return Path(*(part.replace(":", " ") for part in path.parts))
