"""The end of a picture's path: features → the vision tower's last MLP → patches → the connector → visual tokens.

Every edit lies in here. So the rest of the tower sees a picture once, whatever is erased, and an edit is only an
argument of a small function.
"""

from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn

from space_demo.errors import SpaceError
from space_demo.vlm.edit import Edit
from space_demo.vlm.families import Family


class _Nothing(nn.Module):
    def forward(self, inputs: Tensor) -> Tensor:
        return torch.zeros_like(inputs)


class Tail:
    def __init__(self, model: Any, family: Family) -> None:
        """Take the tail's layers out of `model`, whose tower then ends at the features. They work in float32."""
        tower = model.get_submodule(family.tower)
        blocks = tower.get_submodule(family.blocks)
        last = _last_block_read(model.config, len(blocks))
        block = blocks[last]
        self.mlp = f"{family.tower}.{family.blocks}.{last}.mlp"
        self.fc1 = f"{self.mlp}.fc1"
        self.fc2 = f"{self.mlp}.fc2"
        self.projection = f"{family.connector}.{family.last_layer}"
        self.layers: dict[str, nn.Linear] = {
            path: model.get_submodule(path).float() for path in (self.fc1, self.fc2, self.projection)
        }
        self.device = self.layers[self.fc1].weight.device
        self.layer_scale = getattr(block, "lambda_2", torch.ones(1, device=self.device)).float()
        self._activation = block.mlp.activation_fn
        self._norm = _take(block, family.norm).float()
        reads_final_norm = family.final_norm and last == len(blocks) - 1
        self.final_norm = _take(tower, family.final_norm).float() if reads_final_norm else nn.Identity()
        self._connector = model.get_submodule(family.connector).float()
        self._shuffle = model.model.pixel_shuffle if family.shuffles else None
        self._shuffle_ratio = getattr(model.config, "downsample_ratio", 1)
        self.patches_a_token = round(getattr(model.config, "scale_factor", 1) / self._shuffle_ratio) ** 2

        _take(model, self.projection)
        block.mlp = _Nothing()
        del blocks[last + 1 :]

    def mlp_inputs(self, features: Tensor) -> Tensor:
        """What `fc1` reads, [..., patches, width]."""
        return self._norm(features.to(self.device, torch.float32))

    def neurons(self, features: Tensor, edit: Edit | None = None) -> Tensor:
        """The MLP's hidden activations, [..., patches, neurons]."""
        return self._activation(self._apply(self.fc1, self.mlp_inputs(features), edit))

    def patches(self, features: Tensor, edit: Edit | None = None) -> Tensor:
        """The features with the MLP's output added, [..., patches, width]."""
        features = features.to(self.device, torch.float32)
        return features + self.layer_scale * self._apply(self.fc2, self.neurons(features, edit), edit)

    def projection_inputs(self, patches: Tensor) -> Tensor:
        """What the connector's last layer reads, [pictures, tokens, width]."""
        patches = self.final_norm(patches)
        if self._shuffle:
            side = isqrt(patches.shape[1])
            patches = self._shuffle(patches.unflatten(1, (side, side)), self._shuffle_ratio).flatten(1, 2)
        return self._connector(patches)

    def tokens(self, patches: Tensor, edit: Edit | None = None) -> Tensor:
        """[pictures, tokens, the language model's width]"""
        return self._apply(self.projection, self.projection_inputs(patches), edit)

    def inputs_of(self, path: str, features: Tensor) -> Tensor:
        """What `fc1` or the connector's last layer reads of whole pictures."""
        return self.mlp_inputs(features) if path == self.fc1 else self.projection_inputs(self.patches(features))

    def outputs(self, features: Tensor, edit: Edit) -> Tensor:
        """What the edit changes first: patches as they leave the tower or, if it lies after that, visual tokens."""
        patches = self.patches(features, edit)
        return self.tokens(patches, edit) if self.projection in edit.layers else self.final_norm(patches)

    def _apply(self, path: str, inputs: Tensor, edit: Edit | None) -> Tensor:
        outputs = self.layers[path](inputs)
        return outputs + edit.layers[path](inputs) if edit and path in edit.layers else outputs


def _take(parent: nn.Module, path: str) -> nn.Module:
    module = parent.get_submodule(path)
    parent.set_submodule(path, nn.Identity())
    return module


def _last_block_read(config: Any, blocks: int) -> int:
    """The config counts the tower's outputs, of which the first is the embedding. LLaVA reads the last but one."""
    output = getattr(config, "vision_feature_layer", -1)
    if not isinstance(output, int):
        raise SpaceError("Models that read several layers of their vision tower are not supported.")
    return output % (blocks + 1) - 1
