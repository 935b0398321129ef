"""What live mode's shortcuts change, beside what saving a photo again does: python -m benchmarks.live_agreement DIR...

Each folder holds photos of one thing and is named after it. Those things are erased together, with `instant`.
"""

import argparse
import io
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from space_demo import Settings, Space
from space_demo.hosting.live import CAPTION_TOKENS, QUESTION
from space_demo.naming.matching import mentions
from space_demo.pool.folders import read_folder
from space_demo.scoring.inspection import turned
from space_demo.ui.stage import FAINTEST
from space_demo.vlm.decoding import Question, answer
from space_demo.vlm.edit import Edit
from space_demo.vlm.model import VLM
from space_demo.vlm.sides import Sides, quick_patches

ASKED = Question((QUESTION,), CAPTION_TOKENS)


class Seen(NamedTuple):
    lit: Tensor  # which patches glow
    before: str
    after: str


def see(vlm: VLM, features: Tensor, edit: Edit, quick: bool = False, rounded: bool = False) -> Seen:
    before = quick_patches(vlm, features) if quick else vlm.tail.patches(features)
    after = vlm.tail.edited(before, features, edit)
    lit = turned(vlm.tail.final_norm(before[0]), vlm.tail.final_norm(after[0])) > FAINTEST
    tokens = vlm.tail.paired_tokens(before, after, edit)
    if rounded:
        return Seen(lit, *[*Sides(vlm, tokens, edit).answers(ASKED, ASKED)][-1])
    answers = answer(vlm, torch.cat(tokens), [[ASKED]] * 2)
    return Seen(lit, answers[0][0].text, answers[-1][0].text)


def saved_again(image: Image.Image) -> Image.Image:
    image.save(jpeg := io.BytesIO(), "JPEG", quality=90)
    return Image.open(jpeg)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--each", type=int, default=4, help="photos from each folder, at its even positions")
    args = parser.parse_args()
    space = Space()
    vlm, edit = space.vlm, space.erase([folder.name for folder in args.folders], settings=Settings("instant")).edit
    counts: dict[str, Counter] = defaultdict(Counter)
    for folder in args.folders:
        for picture in read_folder(folder).pictures[::2][: args.each]:
            image = picture.load()
            features = vlm.features([image])
            ways = {
                "Exact": (exact := see(vlm, features, edit)),
                "Saved again as a JPEG": see(vlm, vlm.features([saved_again(image)]), edit),
                "A chat": see(vlm, features, edit, rounded=True),
                "A live frame": see(vlm, vlm.features([image], quick=True), edit, quick=True, rounded=True),
            }
            for way, seen in ways.items():
                counts[way].update(
                    {
                        "Captions the same": (seen.before == exact.before) + (seen.after == exact.after),
                        "Named before": int(mentions(seen.before, folder.name)),
                        "Named after": int(mentions(seen.after, folder.name)),
                        "Patches lit": int(seen.lit.sum()),
                        "Patches that differ": int((seen.lit != exact.lit).sum()),
                    }
                )
    columns = list(counts["Exact"])
    print("| |", " | ".join(columns), "|\n|" + " --- |" * (len(columns) + 1))
    for way, row in counts.items():
        print(f"| {way} |", " | ".join(f"{row[column]:,}" for column in columns), "|")


if __name__ == "__main__":
    main()
