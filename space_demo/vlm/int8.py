"""Eight-bit copies of weights. A CPU makes a token by reading every weight once, so half the bytes is twice as fast."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Int8Linear:
    """Linear layers that read the same inputs, as one. Only their weights are rounded, and it has no gradient."""

    def __init__(self, layers: Sequence[nn.Linear]) -> None:
        self.sizes = [layer.out_features for layer in layers]
        weights = torch.cat([layer.weight for layer in layers])
        self.scales = (torch.maximum(weights.amax(1), -weights.amin(1)) / 127).clamp(min=1e-12)
        self.weights = torch.empty_like(weights, dtype=torch.int8)
        for rounded, exact, scales in zip(*(x.split(256) for x in (self.weights, weights, self.scales)), strict=True):
            rounded.copy_((exact.float() / scales.float()[:, None]).round_().clamp_(-127, 127))
        self.biases = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])

    def __call__(self, inputs: Tensor) -> Sequence[Tensor]:
        outputs = torch._weight_int8pack_mm(inputs.flatten(0, -2), self.weights, self.scales)
        if self.biases is not None:
            outputs += self.biases
        return outputs.unflatten(0, inputs.shape[:-1]).split_with_sizes(self.sizes, -1)
