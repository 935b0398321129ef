"""Small pieces that the templates draw with."""

import base64
import io
import math
import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from PIL import Image
from torch import Tensor

from space_demo.errors import SpaceError
from space_demo.pictures import Picture

type Encoded = tuple[str, tuple[int, int]]  # a data URI, and the size of its picture

GLOW = "#ff2bd1"  # a colour that few photos have


def thumbnail_uri(picture: Picture) -> str:
    return _shown(_thumbnail, picture)[0]


def photo_uri(picture: Picture) -> Encoded:
    """The photo as the model gets it, also where a browser could not show the file, and its size."""
    return _shown(_photo, picture)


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


def _shown(encode: Callable[[Picture], Encoded], picture: Picture) -> Encoded:
    """A picture whose file has gone is grey. That is not remembered, since the file may come back."""
    try:
        return encode(picture)
    except SpaceError:
        return _jpeg(Image.new("RGB", (1, 1), "grey"))


@lru_cache(maxsize=1024)
def _thumbnail(picture: Picture) -> Encoded:
    return _jpeg(picture.load(128))


@lru_cache(maxsize=64)
def _photo(picture: Picture) -> Encoded:
    return _jpeg(picture.load(900))


def _jpeg(image: Image.Image) -> Encoded:
    return _uri(image, "jpeg"), image.size


def _uri(image: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    image.save(file, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
