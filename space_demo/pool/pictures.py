"""The one way that a picture file becomes pixels."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.storage import shown_name

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF")
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".gif", ".bmp", ".tif", ".tiff"}
LONGEST_SIDE = 1024  # twice what any supported model looks at

register_heif_opener()


def digest_of(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise SpaceError(f"“{shown_name(path)}” could not be opened: {error.strerror}.") from error


@dataclass(frozen=True)
class Picture:
    path: Path
    digest: str  # of the file's bytes: the key to everything cached about it
    label: str | None = None
    folders: tuple[str, ...] = ()  # the names of the folders around it, such as ("apple", "granny smith")

    @classmethod
    def at(cls, path: Path | str, label: str | None = None, folders: tuple[str, ...] = ()) -> "Picture":
        return cls(Path(path), digest_of(Path(path)), label, folders)

    @property
    def name(self) -> str:
        return shown_name(self.path)

    def load(self, longest_side: int = LONGEST_SIDE) -> Image.Image:
        """Upright 8-bit RGB, on white where it is transparent, as a viewer would show it."""
        subject = f"“{self.name}”"
        try:
            with Image.open(self.path, formats=FORMATS) as stored:
                LIMITS.check("megapixels", stored.width * stored.height / 1e6, subject)
                stored.draft(None, (longest_side, longest_side))
                image = ImageOps.exif_transpose(stored)
        except Image.DecompressionBombError as error:
            raise SpaceError(f"{subject} has too many pixels: the limit is {LIMITS.megapixels} megapixels.") from error
        except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
            raise SpaceError(f"{subject} is not a picture that can be read.") from error
        if image.mode.startswith("I"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        image.thumbnail((longest_side, longest_side))
        flat = Image.new("RGB", image.size, "white")
        flat.paste(image, mask=image if image.mode == "RGBA" else None)
        return flat
