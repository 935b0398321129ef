"""The names that a concept must be told from. Look-alikes are spared by their names alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from space_demo.assets import asset
from space_demo.erase.recipe import RECIPE
from space_demo.naming import lexicon
from space_demo.naming.concepts import Concepts
from space_demo.naming.matching import mentions
from space_demo.pool.retriever import Retriever

ANYTHING = ("something", "an object", "a place", "a scene")


@dataclass(frozen=True)
class Name:
    """A name in the retriever's space."""

    whole: Tensor  # less only what all names have in common
    apart: Tensor  # what its rivals do not explain of it

    @classmethod
    def of(cls, retriever: Retriever, name: str, rivals: Sequence[str]) -> "Name":
        [embedding] = retriever.embed_names([name])
        others = retriever.embed_names([*rivals, *ANYTHING])
        ridged = others @ others.T + RECIPE.rival_ridge * torch.eye(len(others))
        explained = torch.linalg.solve(ridged, others @ embedding) @ others
        return cls(centred(retriever, [name])[0], embedding - explained)

    @property
    def sought(self) -> Tensor:
        """What a gate looks for."""
        return self.apart + RECIPE.common_share * self.whole


def centred(retriever: Retriever, names: Sequence[str]) -> Tensor:
    """The retriever's embeddings, less the mean of a hundred varied names."""
    varied = [name for drawings in asset("starter")["drawings"].values() for name in drawings][::3]
    return retriever.embed_names(names) - retriever.embed_names(varied).mean(0)


def rivals_of(retriever: Retriever, concepts: Concepts, name: str, labels: Sequence[str] = ()) -> list[str]:
    """The nearest of its siblings and of the `labels`, nearest first, and then every name to keep."""
    candidates = dict.fromkeys([*lexicon.siblings(name), *labels])
    spared = [other for other in candidates if not concepts.erases(other) and not mentions(other, name)]
    if lexicon.is_a(name, "person"):
        # Hiding only what sets a woman apart from a boy would leave the model to see a boy.
        spared = [other for other in spared if not lexicon.is_person(other)]
    similarity = retriever.embed_names(spared) @ retriever.embed_names([name])[0]
    nearest = [spared[i] for i in similarity.argsort(descending=True, stable=True)[: RECIPE.rivals]]
    return list(dict.fromkeys([*nearest, *concepts.keep]))
