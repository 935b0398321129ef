"""A model's calibration, and its form as a file."""

import json
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from space_demo.erase.calibration.looks import Looks
from space_demo.erase.rivals import Name
from space_demo.pool.packing import pack, unpack


@dataclass(frozen=True)
class Writes:
    """What a gate adds to a patch, for each standard deviation over its threshold.

    Row 0 of each tensor makes a thing "an object", and row 1 makes it a chosen substitute.
    """

    shared: Tensor  # [2, width]: the same for every concept
    weights: Tensor  # [2, 3]: of the looks of the whole name, of what sets it apart, and of the substitute

    def scaled(self, filler: float, concept: float, substitute: float = 0.0) -> "Writes":
        return Writes(filler * self.shared, torch.tensor([concept, concept, substitute]) * self.weights)

    def of(self, looks: Looks, name: Name, substitute: Tensor | None = None) -> Tensor:
        row = int(substitute is not None)
        names = [name.whole, name.apart, torch.zeros_like(name.whole) if substitute is None else substitute]
        return self.shared[row] + self.weights[row] @ looks.of(torch.stack(names))


@dataclass(frozen=True)
class GeneralPhoto:
    """One of the retained pictures, as the language model reads it."""

    tokens: Tensor
    question: str
    caption: str  # the model's own answer


@dataclass(frozen=True)
class Calibration:
    looks: Looks
    writes: Writes
    threshold: float  # the reading over which a patch counts as showing a name
    idle_neurons: Tensor  # of the tower's last MLP, from the one that matters least
    photos: list[GeneralPhoto]

    def to_tensors(self) -> dict[str, Tensor]:
        """The three large matrices take two bytes a number, and the photos one."""
        looks = asdict(self.looks)
        looks |= {name: looks[name].half() for name in ("to_key", "to_look", "input_covariance")}
        plain = {"threshold": self.threshold, "said": [(photo.question, photo.caption) for photo in self.photos]}
        return {
            **{f"looks.{name}": tensor.contiguous() for name, tensor in looks.items()},
            **{f"writes.{name}": tensor for name, tensor in asdict(self.writes).items()},
            **pack(torch.stack([photo.tokens for photo in self.photos])),
            "idle_neurons": self.idle_neurons,
            "json": torch.tensor(list(json.dumps(plain).encode()), dtype=torch.uint8),
        }

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Calibration":
        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): tensors[name].float() for name in tensors if name.startswith(prefix)}

        plain = json.loads(bytes(tensors["json"].tolist()))
        photos = [GeneralPhoto(tokens, *said) for tokens, said in zip(unpack(tensors), plain["said"], strict=True)]
        looks, writes = Looks(**under("looks.")), Writes(**under("writes."))
        return cls(looks, writes, plain["threshold"], tensors["idle_neurons"], photos)
