"""A change to a model's weights, kept beside the model so that the model itself never changes."""

from dataclasses import dataclass

from torch import Tensor, nn


@dataclass(frozen=True)
class Lora:
    """A low-rank update of one linear layer: Δy = write · key · x + bias. Key and write are LoRA's A and B."""

    key: Tensor  # [rank, inputs]
    write: Tensor  # [outputs, rank]
    bias: Tensor | None = None  # [outputs]

    def __call__(self, inputs: Tensor) -> Tensor:
        change = inputs @ self.key.T.to(inputs) @ self.write.T.to(inputs)
        return change if self.bias is None else change + self.bias.to(inputs)

    @property
    def update(self) -> Tensor:
        """ΔW."""
        return self.write @ self.key

    def fits(self, layer: nn.Linear) -> bool:
        shape = layer.out_features, layer.in_features
        return (len(self.write), self.key.shape[1]) == shape and len(self.key) <= max(shape)

    def scaled(self, factor: float) -> "Lora":
        return Lora(self.key, factor * self.write, None if self.bias is None else factor * self.bias)

    def detached(self) -> "Lora":
        return Lora(self.key.detach(), self.write.detach(), None if self.bias is None else self.bias.detach())

    def squared_norm(self) -> float:
        """‖ΔW‖²_F, without forming ΔW."""
        return float(((self.write.T @ self.write) * (self.key @ self.key.T)).sum())


@dataclass(frozen=True)
class Edit:
    """A LoRA for each changed layer, by the layer's path in the model. Its tensors are on the CPU."""

    layers: dict[str, Lora]

    def fits(self, layers: dict[str, nn.Linear]) -> bool:
        return all(path in layers and lora.fits(layers[path]) for path, lora in self.layers.items())

    def scaled(self, strength: float) -> "Edit":
        """A gate's fc2 passes on what its fc1 reads, so scaling fc1 scales both. At 0 nothing is left of any layer."""
        scaled = [path for path in self.layers if not path.endswith(".fc2") or not strength]
        return Edit(self.layers | {path: self.layers[path].scaled(strength) for path in scaled})

    def detached(self) -> "Edit":
        return Edit({path: lora.detached() for path, lora in self.layers.items()})
