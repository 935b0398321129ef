"""The vision tower for live frames on a CPU, in quicker kernels. It changes a frame less than saving it as a JPEG."""

import copy
from math import gcd
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

QUERIES_A_PASS = 256  # whose scores then stay in the core's own cache
ROTATED_TOGETHER = 32  # inputs
LARGEST_WEIGHT, LARGEST_INPUT = 127, 63  # AVX2 adds two such products in sixteen bits, so an input has only seven


def quick_tower(tower: Any) -> nn.Module:
    """A twin that shares the tower's weights where the CPU has bfloat16, and else rounds them to eight bits."""
    twin: Any = copy.deepcopy(tower, memo={id(weight): weight for weight in tower.parameters()})
    has_bfloat16 = tower.dtype == torch.bfloat16
    if has_bfloat16:
        AttentionInterface.register("head_by_head", _attend)
        twin.config._attn_implementation = "head_by_head"
    for path, module in list(twin.named_modules()):
        if isinstance(module, nn.Linear):
            twin.set_submodule(path, _FusedLinear(module) if has_bfloat16 else _IntegerLinear(module))
    return twin


class _IntegerLinear(nn.Module):
    """Multiplies in whole numbers. A rotation first spreads the few huge inputs, which would round the rest to zero."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._rotation = _hadamard(gcd(ROTATED_TOGETHER, layer.in_features))
        weights = self._rotated(layer.weight)
        self._scales = weights.abs().amax(1).clamp(min=1e-12) / LARGEST_WEIGHT
        self._zeros = torch.zeros(layer.out_features, dtype=torch.long)
        self._weights = torch.ops.onednn.qlinear_prepack((weights / self._scales[:, None]).round().char(), None)
        self._bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        rows = self._rotated(inputs)
        scales = torch.maximum(rows.amax(1, True), -rows.amin(1, True)).clamp(min=1e-12) / LARGEST_INPUT
        whole = rows.div_(scales).add_(LARGEST_INPUT + 0.5).byte()
        weights = self._weights, self._scales, self._zeros
        plain_output: tuple = None, 1.0, 0, torch.float32, "none", [], ""
        products = torch.ops.onednn.qlinear_pointwise(whole, 1.0, LARGEST_INPUT, *weights, *plain_output)
        return torch.addcmul(self._bias, products, scales, out=products).unflatten(0, inputs.shape[:-1])

    def _rotated(self, rows: Tensor) -> Tensor:
        return (rows.reshape(-1, len(self._rotation)) @ self._rotation).view(-1, rows.shape[-1])


def _hadamard(size: int) -> Tensor:
    """The rotation that mixes all of its inputs evenly. `size` is a power of two."""
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, _hadamard(size // 2))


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
