"""From a name to directions among the vision tower's patches, with no photo of what is named.

The retriever embeds names and patches in one space, through its *readout*. That also fits a tower that began as the
retriever's. For any other, it is first turned to match.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, normalize

# Each ridge is a share of the mean variance: (of the MLP's input, of the tower's output).
KEY_RIDGES = (0.5, 1.0)  # a detector does best with directions that vary a lot
LOOK_RIDGES = (0.03, 0.1)  # and the language model reads fine ones
ALIGNMENT_RIDGE = 1.0
UNIT_RIDGE = 1e-5


@dataclass(frozen=True)
class Looks:
    to_key: Tensor  # [embedding, width]: a name → the row that detects it in the MLP's input
    to_look: Tensor  # [embedding, width]: a name → how the patches that show it differ from others
    input_mean: Tensor
    input_covariance: Tensor
    unit: Tensor  # the row that reads 1 in every patch, so that a threshold needs no bias
    length: Tensor  # of a look: how far a typical patch lies from the mean

    @classmethod
    def fit(cls, inputs: Tensor, patches: Tensor, outputs: Tensor, readout: Tensor) -> "Looks":
        """Each row is one place in one picture: before the MLP, after it, and after the tower."""
        normalised = layer_norm(patches, patches.shape[1:])
        among_inputs = covariance(inputs, inputs)
        among_outputs = covariance(outputs, outputs)
        across = covariance(inputs, outputs)
        mean = inputs.mean(0)

        def detectors(input_ridge: float, output_ridge: float) -> Tensor:
            whitened = ridge_solve(among_outputs, readout.T, output_ridge)
            return ridge_solve(among_inputs, across @ whitened, input_ridge).T

        # A LayerNorm leaves one direction in which its outputs do not vary at all.
        steadiest = ridge_solve(among_inputs.double(), mean.double(), UNIT_RIDGE).float()
        return cls(
            to_key=detectors(*KEY_RIDGES),
            to_look=detectors(*LOOK_RIDGES) @ covariance(inputs, normalised),
            input_mean=mean,
            input_covariance=among_inputs,
            unit=steadiest / (steadiest @ mean),
            length=patches.std(1).median() * normalised.var(0).sum().sqrt(),
        )

    def keys(self, names: Tensor) -> Tensor:
        """Scaled so that each key reads general patches with a standard deviation of one."""
        keys = names @ self.to_key
        return keys / (keys @ self.input_covariance * keys).sum(-1, keepdim=True).sqrt()

    def readings(self, inputs: Tensor, keys: Tensor) -> Tensor:
        """[..., patches, keys], in standard deviations."""
        return (inputs.cpu() - self.input_mean) @ keys.T

    def of(self, names: Tensor) -> Tensor:
        """The look of each centred name embedding."""
        return self.length * normalize(names @ self.to_look, dim=-1)


def covariance(left: Tensor, right: Tensor) -> Tensor:
    return (left - left.mean(0)).T @ (right - right.mean(0)) / len(left)


def ridge_solve(matrix: Tensor, right: Tensor, ridge: float) -> Tensor:
    """(M + ridge · the mean of M's diagonal · I)⁻¹ · right"""
    return torch.linalg.solve(matrix + ridge * matrix.diag().mean() * torch.eye(len(matrix)), right)


def alignment(retriever_patches: Tensor, outputs: Tensor) -> Tensor:
    """[the retriever's width, the tower's]: it turns one view of the same places into the other.

    It pairs the directions that correlate, as canonical correlation analysis does. A regression would also shrink the
    weak ones, and those are what tells one name from another.
    """

    def whitening(rows: Tensor) -> Tensor:
        among = covariance(rows, rows)
        return square_root(ridge_solve(among, torch.eye(len(among)), ALIGNMENT_RIDGE))

    correlations = whitening(retriever_patches) @ covariance(retriever_patches, outputs) @ whitening(outputs)
    left, strengths, right = torch.linalg.svd(correlations, full_matrices=False)
    return left * strengths.sqrt() @ right


def square_root(matrix: Tensor) -> Tensor:
    """Of a symmetric matrix. That of a covariance turns a step of length one into a step of one standard deviation."""
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * values.clamp_min(0).sqrt() @ vectors.T
