"""Decoding on CUDA as recorded graphs. A step is a thousand tiny kernels, which take longer to launch than to run.

A graph works at fixed addresses. So each conversation keeps its own keys and values, and they are copied into the
graphs' one workspace whenever another conversation has used it since.
"""

import threading
from dataclasses import dataclass, field
from itertools import batched, chain
from typing import NamedTuple

import torch
from cachetools import LRUCache
from torch import Tensor
from torch.nn.functional import pad

from space_demo.vlm.decoder import Decoder, RowLoras, Updates

SLOTS_A_BLOCK = 128  # room is added in blocks, so that one graph serves many steps
MOST_GRAPHS = 24


@dataclass
class KeysAndValues:
    """One conversation's cache, with room to spare."""

    tensor: Tensor | None = None  # [layers, keys or values, rows, heads, slots, width]
    version: object = field(default_factory=object)  # replaced whenever the tensor changes


class _Writer(NamedTuple):
    tensor: Tensor
    slots: Tensor

    def update(self, keys: Tensor, values: Tensor, layer_index: int, /) -> tuple[Tensor, Tensor]:
        all_keys, all_values = self.tensor[layer_index]
        return all_keys.index_copy_(2, self.slots, keys), all_values.index_copy_(2, self.slots, values)


class _Graph(NamedTuple):
    recording: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class Graphs:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._lock = threading.Lock()
        self._stream = torch.cuda.Stream(decoder.device)  # recording is not allowed on the default one
        self._seen = LRUCache[tuple, bool](4 * MOST_GRAPHS)
        self._graphs = LRUCache[tuple, _Graph](MOST_GRAPHS)
        self._pool = torch.cuda.graph_pool_handle()
        self._workspace = torch.empty(0)
        self._version_in_workspace: object = None

    @torch.inference_mode()
    def run(self, hidden: Tensor, positions: Tensor, mask: Tensor, cache: KeysAndValues, updates: Updates) -> Tensor:
        """As the decoder's `run`. A step is recorded the second time that its shape is seen."""
        new = slice(mask.shape[-1] - hidden.shape[1], mask.shape[-1])
        own = self._with_room(cache, hidden, new.stop)
        slots = torch.arange(new.start, new.stop, device=hidden.device)
        inputs = [hidden, positions, pad(mask, (0, own.shape[-2] - new.stop)), slots, *chain(*updates.values())]
        shape = (*updates, *(tensor.shape for tensor in inputs))
        with self._lock, torch.cuda.device(hidden.device):
            earlier, cache.version = cache.version, object()
            if shape not in self._seen:
                self._seen[shape] = True
                return self._step(own, list(updates), inputs)
            workspace = self._workspace_like(own)
            if self._version_in_workspace is not earlier:
                workspace.copy_(own)
            self._version_in_workspace = cache.version
            if shape not in self._graphs:
                self._graphs[shape] = self._record(workspace, list(updates), inputs)
            graph = self._graphs[shape]
            for fixed, given in zip(graph.inputs, inputs, strict=True):
                fixed.copy_(given)
            graph.recording.replay()
            own[..., new, :] = workspace[..., new, :]
            return graph.output.clone()

    def _step(self, cached: Tensor, paths: list[str], inputs: list[Tensor]) -> Tensor:
        hidden, positions, mask, slots, *factors = inputs
        updates = {path: RowLoras(*three) for path, three in zip(paths, batched(factors, 3), strict=True)}
        return self._decoder.run(hidden, positions, mask, _Writer(cached, slots), updates)

    def _record(self, workspace: Tensor, paths: list[str], inputs: list[Tensor]) -> _Graph:
        recording, fixed = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._step(workspace, paths, fixed)  # libraries set up for each thread and stream, which no graph can hold
        # Other threads go on using the card meanwhile, and only this one's calls are checked.
        with torch.cuda.graph(recording, self._pool, self._stream, capture_error_mode="thread_local"):
            output = self._step(workspace, paths, fixed)
        return _Graph(recording, fixed, output)

    def _with_room(self, cache: KeysAndValues, hidden: Tensor, slots: int) -> Tensor:
        if cache.tensor is None:
            cache.tensor = hidden.new_zeros(self._decoder.cache_shape(len(hidden), 0))
        if (missing := slots - cache.tensor.shape[-2]) > 0:
            cache.tensor = pad(cache.tensor, (0, 0, 0, missing + -missing % SLOTS_A_BLOCK))
            cache.version = object()
        return cache.tensor

    def _workspace_like(self, own: Tensor) -> Tensor:
        if len(self._workspace) < own.numel():  # a larger one is at another address, so all graphs are void
            self._graphs.clear()
            self._pool = torch.cuda.graph_pool_handle()
            self._workspace, self._version_in_workspace = torch.empty(0), None  # freed before the next is taken
            self._workspace = own.new_empty(own.numel())
        return self._workspace[: own.numel()].view(own.shape)
