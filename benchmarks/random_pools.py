"""Labelled pictures of nothing, for the tiny models."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

LABELS = ("mango", "avocado", "papaya", "peach", "pear", "lime", "plum", "kiwi")


def blotches(seed: int | Sequence[int], side: int = 48) -> Image.Image:
    pixels = np.random.default_rng(seed).integers(0, 255, (4, 4, 3), dtype=np.uint8)
    return Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR)


def make_pool(folder: Path, labels: Sequence[str] = LABELS, each: int = 5, seed: int = 0) -> Path:
    for i, label in enumerate(labels):
        (folder / label).mkdir(parents=True)
        for j in range(each):
            blotches([seed, i, j]).save(folder / label / f"{j}.png")
    return folder
