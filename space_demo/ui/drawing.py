"""Small pieces that the templates draw with."""

import base64
import io
import math
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from PIL import Image
from torch import Tensor

from space_demo.errors import SpaceError
from space_demo.pictures import Picture

GLOW = "#ff2bd1"  # a colour that few photos have


@lru_cache(maxsize=1024)
def thumbnail_uri(picture: Picture) -> str:
    return _picture_uri(picture, 128)[0]


@lru_cache(maxsize=64)
def photo_uri(picture: Picture) -> tuple[str, tuple[int, int]]:
    """The photo as the model gets it, also where a browser could not show the file, and its size."""
    return _picture_uri(picture, 900)


def mask_uri(grid: Tensor) -> str:
    """One pixel for each patch, as opaque as its value from 0 to 1."""
    opacity = Image.fromarray((255 * grid.clamp(0, 1)).byte().numpy())
    mask = Image.new("RGB", opacity.size, GLOW)
    mask.putalpha(opacity)
    return _uri(mask, "png")


def differences(text: str, other: str) -> list[tuple[str, bool]]:
    """The text in pieces, each with whether it is a word that the other text does not have in that place."""
    pieces = re.split(r"(\w+(?:['’-]\w+)*)", text)  # words are at the odd places
    words = [word.casefold() for word in pieces[1::2]]
    others = [word.casefold() for word in re.findall(r"\w+(?:['’-]\w+)*", other)]
    blocks = SequenceMatcher(None, words, others, autojunk=False).get_matching_blocks()
    shared = {block.a + offset for block in blocks for offset in range(block.size)}
    return [(piece, place % 2 == 1 and place // 2 not in shared) for place, piece in enumerate(pieces) if piece]


def rounded(value: float) -> str:
    """To three figures, written out in full."""
    return f"{float(f'{value:.3g}'):,.12g}"


def percent(share: float) -> str:
    """A small share keeps a decimal, so that it is not taken for nothing."""
    return f"{share:.1%}" if 0.0005 <= share < 0.01 else f"{share:.0%}"


def place_among(dial: int | None, stops: Sequence[object], own: int) -> int:
    """The stop that a dial for ε stands at: the erasure's own, until it is moved."""
    return own if dial is None else min(-dial, len(stops) - 1)


def sparkline(values: Sequence[float], log: bool = False) -> str:
    """The points of a line that fills a box of 100 by 100."""
    heights = [math.log(max(value, 1e-12)) for value in values] if log else list(values)
    low, span = min(heights), max(heights) - min(heights) or 1
    step = 100 / max(len(heights) - 1, 1)
    return " ".join(f"{i * step:.1f},{95 - 90 * (height - low) / span:.1f}" for i, height in enumerate(heights))


def _picture_uri(picture: Picture, side: int) -> tuple[str, tuple[int, int]]:
    try:
        image = picture.load(side)
    except SpaceError:  # its file has gone since it was indexed, which must not take the page with it
        image = Image.new("RGB", (1, 1), "grey")
    return _uri(image, "jpeg"), image.size


def _uri(image: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    image.save(file, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
