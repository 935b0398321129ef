"""The one way that a picture file becomes pixels."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Self

import numpy as np
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import SAMPLEFORMAT, TiffImageFile
from pillow_heif import register_heif_opener

from space_demo.errors import SpaceError
from space_demo.limits import LIMITS
from space_demo.storage import shown_name

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".mpo"),
    *(".png", ".apng", ".webp", ".avif", ".heic", ".heif", ".hif", ".gif", ".bmp", ".tif", ".tiff"),
}
LONGEST_SIDE = 1024  # twice what any supported model looks at
SHORTEST_SIDE = 16  # processors take a side of 1 or 3 for the colour channels

_STRIP_PIXELS = 2**20
_WHITES = (1, 2**8 - 1, 2**16 - 1, 2**31, 2**32)
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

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
    def at(cls, path: Path | str, label: str | None = None, folders: tuple[str, ...] = ()) -> Self:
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
                stored.load()
                turn = _turn(stored)
                image = _shrunk(stored, _fitted(stored.size, longest_side))
        except Image.DecompressionBombError as error:
            limit = min(LIMITS.megapixels, 2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6)
            raise SpaceError(f"{subject} has too many pixels: the limit is {limit} megapixels.") from error
        except (SpaceError, MemoryError):
            raise
        except Exception as error:  # a decoder that is fed a damaged file may raise anything
            raise SpaceError(f"{subject} is not a picture that can be read.") from error
        flat = Image.new("RGB", image.size, "white")
        flat.paste(image, mask=image if image.mode == "RGBA" else None)
        return flat if turn is None else flat.transpose(turn)


def _fitted(size: tuple[int, int], longest_side: int) -> tuple[int, int]:
    """Pillow's thumbnail would shrink a sliver to no pixels at all."""
    scale = min(1, longest_side / max(size))
    width, height = (max(round(side * scale), SHORTEST_SIDE) for side in size)
    return width, height


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Pillow's exif_transpose also rewrites the other tags, and fails if any of them is malformed."""
    with suppress(Exception):
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _shrunk(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """8-bit RGB or RGBA. It is brought near `size` a strip at a time, so that a huge picture is never copied whole."""
    mode = "RGBA" if image.has_transparency_data else "RGB"
    across, down = (max(1, side // (2 * wanted)) for side, wanted in zip(image.size, size, strict=True))
    width, height = image.width / across, image.height / down
    eight_bit = _to_eight_bits(image)
    reduced = Image.new(mode, (ceil(width), ceil(height)))
    for top, strip in _strips(image, down):
        reduced.paste(eight_bit(strip).convert(mode).reduce((across, down)), (0, top // down))
    return reduced.resize(size, box=(0, 0, width, height))


def _strips(image: Image.Image, multiple: int = 1) -> Iterator[tuple[int, Image.Image]]:
    """Each strip and its first row, which is a multiple of `multiple`."""
    rows = multiple * ceil(_STRIP_PIXELS / image.width / multiple)
    for top in range(0, image.height, rows):
        yield top, image.crop((0, top, image.width, min(top + rows, image.height)))


def _to_eight_bits(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """For its strips. Deep greys do not say which value is white: it is the usual one nearby, or else the brightest."""
    if not image.mode.startswith(("I", "F")):
        return lambda strip: strip
    unsigned = isinstance(image, TiffImageFile) and image.mode == "I" and image.tag_v2.get(SAMPLEFORMAT, (1,)) == (1,)

    def greys(strip: Image.Image) -> np.ndarray:
        values = np.asarray(strip).view(np.uint32) if unsigned else np.asarray(strip)  # Pillow reads them as signed
        return np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)

    extremes = [extreme(greys(strip)) for _, strip in _strips(image) for extreme in (np.min, np.max)]
    black = min(0, *extremes)
    brightest = float(max(extremes) - black) or 1
    white = next((usual for usual in _WHITES if usual / 4 < brightest <= usual), brightest)
    return lambda strip: Image.fromarray(((greys(strip) - black) * (255 / white)).round().astype(np.uint8))
