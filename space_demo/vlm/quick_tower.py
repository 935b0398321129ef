"""The vision tower for live frames on a CPU with bfloat16: the same weights and arithmetic, in quicker kernels."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

QUERIES_A_PASS = 256  # whose scores then stay in the core's own cache


def quick_tower(tower: nn.Module) -> nn.Module:
    """A twin that shares the tower's weights."""
    twin: Any = copy.deepcopy(tower, memo={id(weight): weight for weight in tower.parameters()})
    AttentionInterface.register("head_by_head", _attend)
    twin.config._attn_implementation = "head_by_head"
    for path, module in list(twin.named_modules()):
        if isinstance(module, nn.Linear):
            twin.set_submodule(path, _FusedLinear(module))
    return twin


class _FusedLinear(nn.Module):
    """Adds the bias as it multiplies."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")


def _attend(
    _module: nn.Module, queries: Tensor, keys: Tensor, values: Tensor, *_: Any, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    """Plain matrix products, which use the CPU's bfloat16 instructions. Torch's fused attention does not."""
    heads = (one.flatten(0, 1).contiguous() for one in (queries * scaling, keys.mT, values))
    mixed = [
        (some @ head_keys).softmax(-1) @ head_values
        for head_queries, head_keys, head_values in zip(*heads, strict=True)
        for some in head_queries.split(QUERIES_A_PASS)
    ]
    return torch.cat(mixed).view(queries.shape).transpose(1, 2), None
