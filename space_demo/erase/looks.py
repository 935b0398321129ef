"""From a name to directions among the vision tower's patches, with no photo of what is named.

The retriever embeds names and patches in one space, through its *readout*. That also fits a tower that began as the
retriever's. For any other, it is first turned to match.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, normalize

from space_demo.erase.recipe import RECIPE


@dataclass(frozen=True)
class Looks:
    to_key: Tensor  # [embedding, width]: a name → the row that detects it in the MLP's input
    to_look: Tensor  # [embedding, width]: a name → how the patches that show it differ from others
    to_embedding: Tensor  # [width, embedding]: a patch that leaves the tower → the retriever's embedding of it
    input_mean: Tensor
    input_covariance: Tensor
    spread: float  # how far normalised patches lie from their mean
    size: float  # what normalisation divides a typical patch by

    @classmethod
    def fit(cls, inputs: Tensor, patches: Tensor, outputs: Tensor, readout: Tensor) -> "Looks":
        """Each row is one place in one picture: before the MLP, after it, and after the tower."""
        normalised = layer_norm(patches, patches.shape[1:])
        among_inputs = covariance(inputs, inputs)
        among_outputs = covariance(outputs, outputs)
        among_patches = covariance(normalised, normalised)
        across = covariance(inputs, outputs)

        def detectors(input_ridge: float, output_ridge: float) -> Tensor:
            whitened = ridge_solve(among_outputs, readout.T, output_ridge)
            return ridge_solve(among_inputs, across @ whitened, input_ridge).T

        return cls(
            to_key=detectors(*RECIPE.key_ridges),
            to_look=detectors(*RECIPE.look_ridges) @ covariance(inputs, normalised),
            to_embedding=ridge_solve(among_outputs, among_outputs, 1e-3) @ readout.T,
            input_mean=inputs.mean(0),
            input_covariance=among_inputs,
            spread=float(among_patches.trace().sqrt()),
            size=float(patches.std(1).median()),
        )

    def standardised(self, keys: Tensor) -> Tensor:
        """Scaled so that each key's reading of the background has a standard deviation of one."""
        return keys / (keys @ self.input_covariance * keys).sum(-1, keepdim=True).sqrt()

    def of(self, names: Tensor) -> Tensor:
        """The look of each centred name embedding, as long as the spread."""
        return self.spread * normalize(names @ self.to_look, dim=-1)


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
        return square_root(ridge_solve(among, torch.eye(len(among)), RECIPE.alignment_ridge))

    correlations = whitening(retriever_patches) @ covariance(retriever_patches, outputs) @ whitening(outputs)
    left, strengths, right = torch.linalg.svd(correlations, full_matrices=False)
    return left * strengths.sqrt() @ right


def away_from(names: Tensor, rivals: Tensor) -> Tensor:
    """What is left of each name after a ridge regression on its rivals: what sets it apart from them."""
    return names - ridge_solve(rivals @ rivals.T, rivals @ names.T, RECIPE.rival_ridge).T @ rivals


def square_root(matrix: Tensor) -> Tensor:
    """Of a symmetric matrix. That of a covariance turns a step of length one into a step of one standard deviation."""
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * values.clamp_min(0).sqrt() @ vectors.T
