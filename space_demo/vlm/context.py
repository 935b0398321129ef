"""Many questions about one picture in one pass.

Each row of a batch holds a picture's prefix and then any number of branches. A branch attends to the prefix and to
itself, so it gets the answer that it would get alone, while the picture is read once.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from transformers import DynamicCache

from space_demo.vlm.model import VLM

PREFIX, NOBODY = -1, -2  # owners of a slot, beside the branches 0, 1, 2, …


class Context:
    def __init__(self, vlm: VLM, tokens: Tensor | None, remember: bool = True) -> None:
        """`tokens` are each row's visual tokens; None makes one row with no picture."""
        self.vlm, self.tokens = vlm, tokens
        self.prefix = [] if tokens is None else vlm.prompts.prefix
        rows = 1 if tokens is None else len(tokens)
        self.cache = DynamicCache() if remember else None
        self.owners = torch.empty(rows, 0, dtype=torch.long)
        self.fed: list[dict[int, list[int]]] = [{} for _ in range(rows)]

    def feed(self, rows: Sequence[Mapping[int, Sequence[int]]]) -> list[dict[int, Tensor]]:
        """Append ids to each row's branches, and return the hidden states of those ids."""
        prefix = [] if self.owners.numel() else self.prefix
        slots, spans = [], []
        for row, fed in zip(rows, self.fed, strict=True):
            line, span = [(token, position, PREFIX) for position, token in enumerate(prefix)], {}
            for branch, new in row.items():
                start = len(self.prefix) + len(fed.setdefault(branch, []))
                span[branch] = slice(len(line), len(line) + len(new))
                line += [(token, start + i, branch) for i, token in enumerate(new)]
                fed[branch] += new
            slots.append(line)
            spans.append(span)
        width = max(map(len, slots))
        ids, positions, owners = torch.tensor([s + [(0, 0, NOBODY)] * (width - len(s)) for s in slots]).unbind(-1)
        self.owners = torch.cat([self.owners, owners], dim=1)

        device = self.vlm.device
        embeds = self.vlm.language.get_input_embeddings()(ids.to(device))
        if prefix and self.tokens is not None:
            visual = (ids == self.vlm.model.config.image_token_id) & (owners == PREFIX)
            embeds = embeds.masked_scatter(visual[..., None].to(device), self.tokens.to(embeds))
        hidden = self.vlm.language(
            inputs_embeds=embeds,
            attention_mask=self._mask(width).to(device),
            position_ids=positions.to(device),
            cache=self.cache,
            use_cache=self.cache is not None,
        ).last_hidden_state
        return [{branch: hidden[i, part] for branch, part in span.items()} for i, span in enumerate(spans)]

    def resume(self, row: int, branch: int, ids: list[int]) -> list[int]:
        """Forget what a branch holds beyond its common start with `ids`, and return the ids still to feed."""
        fed, same = self.fed[row].setdefault(branch, []), 0
        while same < min(len(fed), len(ids) - 1) and fed[same] == ids[same]:
            same += 1
        self.owners[row, (self.owners[row] == branch).nonzero()[same:, 0]] = NOBODY
        del fed[same:]
        return ids[same:]

    def _mask(self, queries: int) -> Tensor:
        """[rows, 1, queries, slots]: true where the newest `queries` slots may attend."""
        keys = self.owners[:, None, :]
        related = (keys == PREFIX) | (keys == self.owners[:, -queries:, None])
        return related.tril(self.owners.shape[1] - queries)[:, None]
