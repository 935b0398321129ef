"""What every method starts from: the request, the looks, and the null space of the retained patches."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from weakref import WeakKeyDictionary

import torch
from cachetools import LRUCache
from torch import Tensor

from space_demo.assets import asset
from space_demo.erase.background import Background, background_of
from space_demo.erase.looks import Looks, alignment
from space_demo.erase.projector import Covariance, NullSpace
from space_demo.erase.recipe import RECIPE
from space_demo.erase.settings import METHODS, Settings
from space_demo.erase.tiles import Tiles
from space_demo.erase.tpas import Selection
from space_demo.errors import SpaceError
from space_demo.naming.concepts import Concepts
from space_demo.naming.matching import mentions
from space_demo.pictures import Picture
from space_demo.pool.cache import features_of
from space_demo.pool.retriever import Retriever
from space_demo.progress import Steps
from space_demo.vlm.model import VLM

ROWS_A_PICTURE = 150  # the most patches or tokens that one retained picture adds to Σ


@dataclass(frozen=True)
class Statistics:
    """Of the background's pictures that show none of the concepts."""

    features: Tensor  # [patches, width]
    inputs: Tensor  # what fc1 reads of them
    looks: Looks
    threshold: float  # the reading over which a patch counts as showing a name
    covariance: Covariance  # Σ of the inputs
    idle_neurons: Tensor  # the MLP's neurons, from the one that adds least to any patch

    @classmethod
    @torch.inference_mode(False)
    def of(cls, vlm: VLM, retriever: Retriever, background: Background, rows: list[int]) -> "Statistics":
        tail = vlm.tail
        features = background.features[rows].flatten(0, 1)
        inputs = tail.mlp_inputs(features).cpu()
        patches = tail.patches(features)
        outputs = tail.final_norm(patches).cpu()
        readout, threshold = retriever.readout, RECIPE.threshold
        if background.retriever_patches is not None:
            readout = readout @ alignment(background.retriever_patches[rows].flatten(0, 1), outputs)
            threshold = RECIPE.threshold_for_other_towers
        looks = Looks.fit(inputs, patches.cpu(), outputs, readout)
        influence = tail.neurons(features[::3]).square().mean(0) * tail.layers[tail.fc2].weight.square().sum(0)
        return cls(features, inputs, looks, threshold, Covariance.of(inputs), influence.argsort().cpu())


@dataclass(frozen=True)
class Task:
    vlm: VLM
    retriever: Retriever
    selection: Selection
    settings: Settings
    statistics: Statistics
    retained_features: Tensor | None  # of the pool's retained pictures, if any were asked for

    @classmethod
    def of(cls, vlm: VLM, retriever: Retriever, selection: Selection, settings: Settings) -> Steps["Task"]:
        statistics = yield from statistics_without(vlm, retriever, selection.concepts)
        retained = None
        if selection.retained:
            retained = yield from features_of(vlm, selection.retained, selection.index.pool.cache)
        return cls(vlm, retriever, selection, settings, statistics, retained)

    @property
    def concepts(self) -> Concepts:
        return self.selection.concepts

    @property
    def looks(self) -> Looks:
        return self.statistics.looks

    @property
    def layer(self) -> str:
        """The one whose inputs the keys read."""
        tail = self.vlm.tail
        return tail.projection if METHODS[self.settings.method].edits_connector else tail.fc1

    @cached_property
    def tiles(self) -> Tiles:
        return Tiles.of(self.vlm.tail, self.statistics.features)

    @cached_property
    def retained(self) -> Tensor:
        """The layer's inputs on the background, and on any retained pictures of the pool."""
        in_tower = self.layer == self.vlm.tail.fc1
        background = self.statistics.inputs if in_tower else self.inputs(self.tiles.sample)
        if self.retained_features is None:
            return background
        inputs = self.inputs(self.retained_features)
        rows_a_picture = len(inputs) // len(self.retained_features)
        return torch.cat([background, inputs[:: ceil(rows_a_picture / ROWS_A_PICTURE)]])

    @cached_property
    def covariance(self) -> Covariance:
        """Σ of the retained inputs."""
        shared = self.retained is self.statistics.inputs
        return self.statistics.covariance if shared else Covariance.of(self.retained)

    @cached_property
    def null_space(self) -> NullSpace:
        """With the projector switched off, ε is so large that nothing is protected."""
        if not METHODS[self.settings.method].projector:
            return NullSpace.everything(self.vlm.tail.layers[self.layer].in_features)
        share = self.settings.epsilon if self.settings.projector else 1
        return self.covariance.null_space(share * self.covariance.trace)

    def inputs(self, features: Tensor) -> Tensor:
        """What the layer reads of whole pictures, with a row for each patch or token."""
        return self.vlm.tail.inputs_of(self.layer, features).flatten(0, 1).cpu()

    def centred(self, names: Sequence[str]) -> Tensor:
        """The retriever's embeddings, less what all names have in common."""
        return self.retriever.embed_names(names) - self._mean_name

    def look(self, *names: str) -> Tensor:
        """How the patches that show these things differ from others."""
        return self.looks.of(self.centred(names).mean(0))

    def features(self, pictures: Sequence[Picture]) -> Steps[Tensor]:
        return features_of(self.vlm, pictures, self.selection.index.pool.cache)

    def anchors(self, concept: str) -> list[Picture]:
        return [anchor.picture for anchor in self.selection.anchors[concept]]

    @cached_property
    def _mean_name(self) -> Tensor:
        names = [name for drawings in asset("starter")["drawings"].values() for name in drawings]
        return self.retriever.embed_names(names[::3]).mean(0)


_recent = WeakKeyDictionary[VLM, LRUCache]()
_recent_lock = threading.Lock()


def statistics_without(vlm: VLM, retriever: Retriever, concepts: Concepts) -> Steps[Statistics]:
    """Most concepts are in none of the background's pictures, so they share one result."""
    background = yield from background_of(vlm, retriever)
    rows = [row for row, label in enumerate(background.labels) if not _shows(concepts, label)]
    if not rows:
        raise SpaceError("These concepts cover every built-in picture, so there is nothing to tell them from.")
    key = (retriever.revision, background.retriever_patches is None, *rows)
    with _recent_lock:
        recent = _recent.setdefault(vlm, LRUCache(2))
        if key not in recent:
            recent[key] = Statistics.of(vlm, retriever, background, rows)
        return recent[key]


def _shows(concepts: Concepts, label: str) -> bool:
    named = any(mentions(label, concepts.meaning(concept)) for concept in concepts.erase)
    return named or any(map(concepts.erases, {label, *label.split()}))
