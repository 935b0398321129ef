"""The end of a picture's path: features → the vision tower's last MLP → patches → the connector → visual tokens.

No edit lies before it. So the rest of the tower sees a picture once, whatever is erased.
"""

from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn

from space_demo.errors import SpaceError
from space_demo.vlm.edit import Edit, Lora
from space_demo.vlm.families import Family

ROUNDING = 2**-8  # the most that bfloat16 rounds a number by, as a share of it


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
        self.activation = block.mlp.activation_fn
        self._norm = _take(block, family.norm).float()
        reads_final_norm = family.final_norm and last == len(blocks) - 1
        self.final_norm = _take(tower, family.final_norm).float() if reads_final_norm else nn.Identity()
        self._connector = model.get_submodule(family.connector).float()
        self._shuffle = model.model.pixel_shuffle if family.shuffles else None
        self._shuffle_ratio = getattr(model.config, "downsample_ratio", 1)

        _take(model, self.projection)
        block.mlp = _Nothing()
        del blocks[last + 1 :]

    def mlp_inputs(self, features: Tensor) -> Tensor:
        """What `fc1` reads, [..., patches, width]."""
        return self._norm(features.to(self.device, torch.float32))

    def neurons(self, features: Tensor) -> Tensor:
        """The MLP's hidden activations, [..., patches, neurons]."""
        return self.activation(self.layers[self.fc1](self.mlp_inputs(features)))

    def patches(self, features: Tensor) -> Tensor:
        """The features with the MLP's output added, [..., patches, width]."""
        written = self.layers[self.fc2](self.neurons(features))
        return features.to(self.device, torch.float32) + self.layer_scale * written

    def change(self, features: Tensor, edit: Edit) -> Tensor:
        """What an edit adds to the patches. Only the neurons that it moves or reads are computed."""
        fc1, fc2 = self.layers[self.fc1], self.layers[self.fc2]
        detect = edit.layers.get(self.fc1) or _no_lora(fc1)
        write = edit.layers.get(self.fc2) or _no_lora(fc2)
        biases = torch.zeros(fc1.out_features) if detect.bias is None else detect.bias
        [used] = torch.where(detect.write.any(dim=1) | biases.bool() | write.key.any(dim=0))

        inputs = self.mlp_inputs(features)
        levels = inputs @ fc1.weight[used].T + fc1.bias[used]
        edited = self.activation(levels + Lora(detect.key, detect.write[used], biases[used])(inputs))
        through_old_weights = (edited - self.activation(levels)) @ fc2.weight[:, used].T
        return self.layer_scale * (through_old_weights + Lora(write.key[:, used], write.write, write.bias)(edited))

    def edited(self, patches: Tensor, features: Tensor, edit: Edit | None) -> Tensor:
        """The patches of those features, as an edit leaves them."""
        if not edit or edit.layers.keys().isdisjoint((self.fc1, self.fc2)):
            return patches
        return patches + self.change(features, edit)

    def both_tokens(self, features: Tensor, edit: Edit | None) -> tuple[Tensor, Tensor]:
        """Pictures' visual tokens without and with an edit."""
        patches = self.patches(features)
        return self.paired_tokens(patches, self.edited(patches, features, edit), edit)

    def paired_tokens(self, patches: Tensor, edited: Tensor, edit: Edit | None) -> tuple[Tensor, Tensor]:
        """The same, from the patches of both sides.

        Where no gate fires, the edit only takes away an idle neuron. That moves a picture's tokens by less than
        sixteen bits can hold, so they are passed on exactly as they were.
        """
        before = self.tokens(patches)
        if not edit or edit.layers.keys().isdisjoint(self.layers):
            return before, before
        after = self.tokens(edited, edit)
        moved = (after - before).norm(dim=(1, 2), keepdim=True) > ROUNDING * before.norm(dim=(1, 2), keepdim=True)
        return before, torch.where(moved, after, before)

    def projection_inputs(self, patches: Tensor) -> Tensor:
        """What the connector's last layer reads, [pictures, tokens, width]."""
        patches = self.final_norm(patches)
        if self._shuffle:
            side = isqrt(patches.shape[1])
            patches = self._shuffle(patches.unflatten(1, (side, side)), self._shuffle_ratio).flatten(1, 2)
        return self._connector(patches)

    def tokens(self, patches: Tensor, edit: Edit | None = None) -> Tensor:
        """[pictures, tokens, the language model's width]"""
        inputs = self.projection_inputs(patches)
        tokens = self.layers[self.projection](inputs)
        return tokens + edit.layers[self.projection](inputs) if edit and self.projection in edit.layers else tokens

    def outputs(self, features: Tensor, edit: Edit) -> Tensor:
        """What the edit changes first: patches as they leave the tower or, if it lies after that, visual tokens."""
        patches = self.edited(self.patches(features), features, edit)
        return self.tokens(patches, edit) if self.projection in edit.layers else self.final_norm(patches)


def as_grid(values: Tensor) -> Tensor:
    """One value for each patch, laid out as the picture is."""
    side = isqrt(len(values))
    return values[-side * side :].view(side, side).cpu()


def _no_lora(layer: nn.Linear) -> Lora:
    return Lora(torch.zeros(1, layer.in_features), torch.zeros(layer.out_features, 1))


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
