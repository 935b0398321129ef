"""The background as the connector sees it.

The connector may pack several neighbouring patches into one token, and the background is only loose patches. So each
is repeated until it fills a token. That makes a *tile*: a picture of one token.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from space_demo.vlm.tail import Tail

AT_ONCE = 800


@dataclass(frozen=True)
class Tiles:
    patches: Tensor  # [tiles, width]: as they leave the tower
    tokens: Tensor  # [tiles, the language model's width]
    sample: Tensor  # [fewer tiles, patches, width]: the features of some, since the connector's inputs are very wide

    @classmethod
    def of(cls, tail: Tail, features: Tensor) -> "Tiles":
        def tiled(rows: Tensor) -> Tensor:
            return rows[:, None].expand(-1, tail.patches_a_token, -1)

        patches = tail.patches(features)
        tokens = torch.cat([tail.tokens(tiled(some))[:, 0] for some in patches.split(AT_ONCE)])
        sample = features[:: len(features) // AT_ONCE + 1]
        return cls(tail.final_norm(patches).cpu(), tokens.cpu(), tiled(sample))
