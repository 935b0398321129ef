"""Sixteen-bit weights with float32 arithmetic, for CPUs that cannot compute in sixteen bits.

A CPU makes a token by reading every weight once, so half the bytes is twice as fast. A checkpoint that was saved in
sixteen bits loses nothing by it.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.in_features, self.out_features = layer.in_features, layer.out_features
        self.bias = None if layer.bias is None else nn.Parameter(layer.bias.float(), requires_grad=False)
        self._packed = torch.ops.quantized.linear_prepack_fp16(layer.weight.detach().float(), self.bias)

    @cached_property
    @torch.inference_mode(False)
    def weight(self) -> Tensor:
        """In float32. The packed kernel has no gradient, so each layer that training passes through needs this too."""
        return torch.ops.quantized.linear_unpack_fp16(self._packed)[0]

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad:
            return linear(inputs, self.weight, self.bias)
        return torch.ops.quantized.linear_dynamic_fp16(inputs, self._packed)


def weights_in(module: nn.Module) -> int:
    """How many it has, packed or not."""
    packed = [part.in_features * part.out_features for part in module.modules() if isinstance(part, PackedLinear)]
    return sum(packed) + sum(weight.numel() for weight in module.parameters())


def can_pack(config: Any) -> bool:
    return config.dtype in (torch.bfloat16, torch.float16) and torch.backends.quantized.engine in ("x86", "fbgemm")


def pack(model: Any) -> None:
    """Pack the linear layers of a sixteen-bit model's language model, and put all else in float32."""
    language = {*model.get_decoder().modules(), model.get_output_embeddings()}
    layers = {path: part for path, part in model.named_modules() if part in language and isinstance(part, nn.Linear)}
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for path, packed in zip(layers, threads.map(PackedLinear, layers.values()), strict=True):
            model.set_submodule(path, packed)
    model.float()
