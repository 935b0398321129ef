"""L_iso: the features keep a flat spectrum (Theorem A.2)."""

from torch import Tensor
from torch.linalg import eigvalsh
from torch.nn.functional import normalize

from space_demo.erase.batch import Answers
from space_demo.erase.samples import Role


def l_iso(answers: Answers) -> Tensor:
    return anisotropy(answers.of(Role.ANCHOR, Role.NAMED).states)


def anisotropy(features: Tensor) -> Tensor:
    """‖C − I/D‖²_F. Unit rows give C a trace of 1, so this is the paper's ‖C − I‖²_F less a constant near D."""
    return _gram(features).square().sum() - 1 / features.shape[-1]


def spectrum(features: Tensor) -> list[float]:
    """The eigenvalues of C that can be above zero, largest first."""
    return eigvalsh(_gram(features).cpu()).flip(0).clamp_min(0).tolist()


def _gram(features: Tensor) -> Tensor:
    """C = ZᵀZ/N of centred features of unit length or, if it is smaller, ZZᵀ/N, which has the same eigenvalues."""
    rows = features.flatten(0, -2).float()
    rows = normalize(rows - rows.mean(0), dim=-1)
    return (rows @ rows.T if len(rows) < rows.shape[1] else rows.T @ rows) / len(rows)
