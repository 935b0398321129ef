"""What differs between model families, one row each."""

from dataclasses import dataclass, field, replace
from typing import Any

from space_demo.errors import SpaceError


@dataclass(frozen=True)
class Family:
    name: str
    tower: str  # the path of the vision tower
    blocks: str  # in the tower: its list of blocks
    norm: str  # in a block: the normalisation before the MLP
    final_norm: str  # in the tower: the normalisation after the last block, if the connector reads it
    connector: str
    last_layer: str  # in the connector
    untiled: dict[str, Any] = field(default_factory=dict)  # processor options that make one picture one tile
    one_resize: dict[str, Any] = field(default_factory=dict)  # and that skip an enlargement which is then undone
    crops: bool = False  # whether the processor keeps only a picture's central square
    shuffles: bool = False  # whether the model, and not its connector, packs neighbouring patches into one token
    siglip: bool = False  # whether the tower started out as a SigLIP, which the retriever can then read directly


_SMOLVLM = Family(
    name="SmolVLM",
    tower="model.vision_model",
    blocks="encoder.layers",
    norm="layer_norm2",
    final_norm="post_layernorm",
    connector="model.connector",
    last_layer="modality_projection.proj",
    untiled={"do_image_splitting": False},
    one_resize={"do_resize": False},
    siglip=True,
)

FAMILIES = {
    "idefics3": _SMOLVLM,
    "smolvlm": replace(_SMOLVLM, name="SmolVLM2"),
    "llava": Family(
        name="LLaVA-1.5",
        tower="model.vision_tower",
        blocks="encoder.layers",
        norm="layer_norm2",
        final_norm="",
        connector="model.multi_modal_projector",
        last_layer="linear_2",
        crops=True,
    ),
    "internvl": Family(
        name="InternVL",
        tower="model.vision_tower",
        blocks="encoder.layer",
        norm="layernorm_after",
        final_norm="layernorm",
        connector="model.multi_modal_projector",
        last_layer="linear_2",
        untiled={"crop_to_patches": False},
        shuffles=True,
    ),
}


def family_of(model_type: str) -> Family:
    if model_type not in FAMILIES:
        known = ", ".join(family.name for family in FAMILIES.values())
        raise SpaceError(f"Models of type “{model_type}” are not supported. The supported families are {known}.")
    return FAMILIES[model_type]
