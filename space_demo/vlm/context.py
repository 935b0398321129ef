"""Many questions about one picture in one pass.

Each row of a batch holds a picture's prefix and then any number of branches. A branch attends to the prefix and to
itself, so it gets the answer that it would get alone, while the picture is read once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import DynamicCache

from space_demo.vlm.edit import Edit
from space_demo.vlm.model import VLM

PREFIX, NOBODY = -1, -2  # owners of a slot, beside the branches 0, 1, 2, …

type Branches = Sequence[Mapping[int, Sequence[int]]]  # for each row, ids by branch


@dataclass(frozen=True)
class Slots:
    """New ids, laid out as a batch on the model's device."""

    ids: Tensor  # [rows, slots]
    positions: Tensor  # [rows, slots]
    visual: Tensor | None  # [rows, slots]: true where a visual token goes, if any does
    mask: Tensor  # [rows, 1, slots, earlier and new slots]: true where a slot may attend
    spans: list[dict[int, slice]]  # for each row, the slots of each branch

    def split(self, hidden: Tensor) -> list[dict[int, Tensor]]:
        """Each row's states, by branch."""
        return [{branch: hidden[i, part] for branch, part in span.items()} for i, span in enumerate(self.spans)]


class Context:
    def __init__(
        self, vlm: VLM, tokens: Tensor | None, edits: Sequence[Edit | None] = (), remember: bool = True
    ) -> None:
        """`tokens` are each row's visual tokens, and `edits` each row's edit, of which the language layers act here.

        With no tokens there is no picture, and a row for each edit or else one row.
        """
        self.vlm, self.tokens = vlm, tokens
        self.updates = vlm.decoder.stack(edits)
        self.prefix = [] if tokens is None else vlm.prompts.prefix
        rows = max(1, len(edits)) if tokens is None else len(tokens)
        self.cache = DynamicCache() if remember else None
        self.owners = torch.empty(rows, 0, dtype=torch.long)
        self.fed: list[dict[int, list[int]]] = [{} for _ in range(rows)]

    def feed(self, rows: Branches) -> list[dict[int, Tensor]]:
        """Append ids to each row's branches, and return the hidden states of those ids."""
        slots = self.lay_out(rows)
        return slots.split(self.vlm.decoder.norm(self._run(slots)))

    def logits(self, states: Tensor) -> Tensor:
        """The scores of each next token, for states that `feed` has just returned."""
        return self.vlm.head(states)

    def lay_out(self, rows: Branches) -> Slots:
        """Give the ids their slots, after the prefix if that is still to be read."""
        prefix = [] if self.owners.numel() else self.prefix
        lines, spans = [], []
        for row, fed in zip(rows, self.fed, strict=True):
            line, span = [(token, position, PREFIX) for position, token in enumerate(prefix)], {}
            for branch, new in row.items():
                start = len(self.prefix) + len(fed.setdefault(branch, []))
                span[branch] = slice(len(line), len(line) + len(new))
                line += [(token, start + i, branch) for i, token in enumerate(new)]
                fed[branch] += new
            lines.append(line)
            spans.append(span)
        width = max(map(len, lines))
        padded = torch.tensor([line + [(0, 0, NOBODY)] * (width - len(line)) for line in lines])
        ids, positions, owners = padded.unbind(-1)
        self.owners = torch.cat([self.owners, owners], dim=1)
        device = self.vlm.device
        visual = ((ids == self.vlm.model.config.image_token_id) & (owners == PREFIX)).to(device) if prefix else None
        return Slots(ids.to(device), positions.to(device), visual, self._mask(width).to(device), spans)

    def embed(self, slots: Slots) -> Tensor:
        """What the first layer reads, [rows, slots, width]."""
        embeddings = self.vlm.language.get_input_embeddings()(slots.ids)
        if slots.visual is None or self.tokens is None:
            return embeddings
        return embeddings.masked_scatter(slots.visual[..., None], self.tokens.to(embeddings))

    def resume(self, row: int, branch: int, ids: list[int]) -> list[int]:
        """Forget what a branch holds beyond its common start with `ids`, and return the ids still to feed."""
        fed, same = self.fed[row].setdefault(branch, []), 0
        while same < min(len(fed), len(ids) - 1) and fed[same] == ids[same]:
            same += 1
        self.owners[row, (self.owners[row] == branch).nonzero()[same:, 0]] = NOBODY
        del fed[same:]
        return ids[same:]

    def _run(self, slots: Slots) -> Tensor:
        return self.vlm.decoder.run(self.embed(slots), slots.positions, slots.mask, self.cache, self.updates)

    def _mask(self, queries: int) -> Tensor:
        """[rows, 1, queries, slots]: true where the newest `queries` slots may attend."""
        keys = self.owners[:, None, :]
        related = (keys == PREFIX) | (keys == self.owners[:, -queries:, None])
        return related.tril(self.owners.shape[1] - queries)[:, None]
