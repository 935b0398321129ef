"""How well the detector works on a tower that is no SigLIP: python -m benchmarks.towers PHOTOS --out DIR

DINOv2 never saw a word, and has no language model here. So this counts patches: the share of a target photo's that
are caught, at the threshold that 2% of the patches of unrelated photos pass.
"""

import argparse
from collections.abc import Callable
from math import isqrt
from pathlib import Path
from statistics import median

import torch
from torch import Tensor
from transformers import AutoImageProcessor, AutoModel

from benchmarks.cases import Cases
from space_demo import Space
from space_demo.erase.background import background_pictures, retriever_grid
from space_demo.erase.looks import Looks, alignment, away_from
from space_demo.erase.recipe import RECIPE
from space_demo.erase.rivals import rivals_of
from space_demo.erase.task import statistics_without
from space_demo.pictures import Picture
from space_demo.pool.cache import features_of
from space_demo.progress import finish
from space_demo.scoring.asking import Asker
from space_demo.storage import cache_root

TOWER, FALSE_ALARMS = "facebook/dinov2-small", 0.02


class Dino:
    def __init__(self) -> None:
        self.model = AutoModel.from_pretrained(TOWER).requires_grad_(False)
        self.processor = AutoImageProcessor.from_pretrained(
            TOWER, do_center_crop=False, size={"height": 224, "width": 224}
        )
        self.model.encoder.layer[-1].norm2.register_forward_hook(lambda _, __, inputs: setattr(self, "inputs", inputs))

    def see(self, picture: Picture) -> tuple[Tensor, Tensor]:
        """What its last MLP reads, and what leaves the tower, without the class token."""
        outputs = self.model(**self.processor(picture.load(), return_tensors="pt")).last_hidden_state
        return self.inputs[0, 1:], outputs[0, 1:]

    def looks(self, space: Space, cases: Cases) -> Looks:
        tested = {known.label for known in cases.known}
        pictures = [picture for picture in background_pictures(direct=False) if picture.label not in tested]
        dice, rows = torch.Generator().manual_seed(0), []
        for picture in pictures:
            inputs, outputs = self.see(picture)
            places = torch.randperm(len(inputs), generator=dice)[: RECIPE.patches_for_other_towers // len(pictures)]
            view = retriever_grid(space.retriever, picture, isqrt(len(inputs)))
            rows.append((inputs[places], outputs[places], view[places]))
        inputs, outputs, views = map(torch.cat, zip(*rows, strict=True))
        return Looks.fit(inputs, outputs, outputs, space.retriever.readout @ alignment(views, outputs))


def caught(space: Space, cases: Cases, looks: Looks, mlp_inputs: Callable[[Picture], Tensor]) -> float:
    """The median over the known labels."""
    unrelated, index, shares = torch.cat([*map(mlp_inputs, cases.everyday)]), space.index(), []
    for known in cases.known:
        rivals = rivals_of(space.retriever, space.anchors(known.label, index), known.label)
        name = away_from(space.retriever.embed_names([known.label]), space.retriever.embed_names(rivals))[0]
        key = name @ looks.to_key
        threshold = (unrelated @ key).quantile(1 - FALSE_ALARMS)
        shares.append(float((torch.cat([*map(mlp_inputs, known.photos)]) @ key > threshold).float().mean()))
    return median(shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="the quality benchmark's folder")
    args = parser.parse_args()
    space, dino = Space(quantize="none"), Dino()
    cases = Cases(args.photos, 1, Asker(space.vlm, cache_root()))
    concepts = space.anchors([known.label for known in cases.known]).concepts
    own_looks = finish(statistics_without(space.vlm, space.retriever, concepts)).looks

    def own_inputs(picture: Picture) -> Tensor:
        return space.vlm.tail.mlp_inputs(finish(features_of(space.vlm, [picture], cache_root())))[0].cpu()

    print(f"SmolVLM's tower, read directly: {caught(space, cases, own_looks, own_inputs):.0%}")
    print(f"{TOWER}, aligned: {caught(space, cases, dino.looks(space, cases), lambda p: dino.see(p)[0]):.0%}")


if __name__ == "__main__":
    main()
