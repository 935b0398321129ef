"""What a concept looks like in the layer's own features, read off the retriever's embedding of its name.

SmolVLM's vision tower started out as SigLIP's, and its features are still rows of SigLIP-like patches. So the
retriever's pooling head can read them, and a name gives a far cleaner detector than the language model's gradient does.
"""

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from space_demo.erase.material import Material
from space_demo.pool.retriever import Retriever
from space_demo.progress import Steps

AGREEMENT = 0.2  # SmolVLM's features reach about 0.5, and those of an unrelated tower 0
RIVAL_RIDGE = 0.2


def find_looks(retriever: Retriever, material: Material) -> Steps[Tensor | None]:
    """[concepts, features], of unit length. None if the retriever cannot read this model's features."""
    selection, readout = material.selection, retriever.readout
    if agreement(material.retained, selection.embeddings, readout) < AGREEMENT:
        return None
    labels = [picture.label for picture in selection.pictures if picture.label]
    rivals = sorted({*labels, *selection.concepts.keep, *(neighbour.name for neighbour in material.neighbours)})
    names = retriever.embed_names(selection.concepts.erase)
    if rivals:
        names = away_from(names, (yield from retriever.embed_labels(rivals, selection.index.pool.cache)), RIVAL_RIDGE)
    patches = material.retained.shape[-1] // readout.shape[1]
    return normalize((names @ readout).repeat(1, patches), dim=1).to(material.retained)


def agreement(features: Tensor, embeddings: Tensor, readout: Tensor) -> float:
    """How alike the readout of the features and the retriever's own embeddings are, in what sets pictures apart."""
    if features.shape[-1] % readout.shape[1]:
        return 0.0
    read = features.reshape(len(features), -1, readout.shape[1]).mean(1).cpu() @ readout.T
    return float(cosine_similarity(read - read.mean(0), embeddings - embeddings.mean(0)).mean())


def away_from(rows: Tensor, avoided: Tensor, ridge: float) -> Tensor:
    """What is left of each row after a ridge regression on the `avoided` rows."""
    gram = avoided @ avoided.T + ridge * torch.eye(len(avoided), device=rows.device)
    return rows - torch.linalg.solve(gram, avoided @ rows.T).T @ avoided
