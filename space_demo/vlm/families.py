"""What differs between model families, one row each."""

from dataclasses import dataclass
from typing import Any

from space_demo.errors import SpaceError


@dataclass(frozen=True)
class Family:
    name: str
    tower: str
    connector: str
    last_layer: str
    untiled: dict[str, Any]  # processor options that make one picture one tile
    crops: bool = False  # whether the processor keeps only a picture's central square

    @property
    def layer(self) -> str:
        """The connector's last linear layer: the only one that an erasure changes."""
        return f"{self.connector}.{self.last_layer}"


_SMOLVLM = Family(
    "SmolVLM", "model.vision_model", "model.connector", "modality_projection.proj", {"do_image_splitting": False}
)

FAMILIES = {
    "idefics3": _SMOLVLM,
    "llava": Family("LLaVA-1.5", "model.vision_tower", "model.multi_modal_projector", "linear_2", {}, crops=True),
    "internvl": Family(
        "InternVL", "model.vision_tower", "model.multi_modal_projector", "linear_2", {"crop_to_patches": False}
    ),
}


def family_of(model_type: str) -> Family:
    if model_type not in FAMILIES:
        known = ", ".join(family.name for family in FAMILIES.values())
        raise SpaceError(f"Models of type “{model_type}” are not supported. The supported families are {known}.")
    return FAMILIES[model_type]
