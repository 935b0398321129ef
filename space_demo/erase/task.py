"""What every method starts from: the models, the request, and the chosen pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

from space_demo.erase.calibration.calibration import Calibration
from space_demo.erase.calibration.making import calibration_of
from space_demo.erase.recipe import RECIPE
from space_demo.erase.rivals import rivals_of
from space_demo.erase.selection import Selection
from space_demo.erase.settings import Settings
from space_demo.errors import SpaceError
from space_demo.naming.concepts import Concepts
from space_demo.pictures import Picture
from space_demo.pool.cache import features_of
from space_demo.pool.retriever import Retriever
from space_demo.progress import Steps
from space_demo.vlm.model import VLM


@dataclass(frozen=True)
class Task:
    vlm: VLM
    retriever: Retriever
    selection: Selection
    settings: Settings
    calibration: Calibration
    _rivals: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, vlm: VLM, retriever: Retriever, selection: Selection, settings: Settings) -> Steps["Task"]:
        return cls(vlm, retriever, selection, settings, (yield from calibration_of(vlm, retriever)))

    @property
    def concepts(self) -> Concepts:
        return self.selection.concepts

    @property
    def adapted(self) -> list[str]:
        """The paths of the language layers that training changes."""
        return self.vlm.decoder.paths[-self.settings.layers :]

    def features(self, pictures: Sequence[Picture]) -> Steps[Tensor]:
        return features_of(self.vlm, pictures, self.selection.index.pool.cache)

    def anchors(self, concept: str) -> list[Picture]:
        return [anchor.picture for anchor in self.selection.anchors[concept]]

    def rivals(self, concept: str) -> list[str]:
        if concept not in self._rivals:
            name = self.concepts.meaning(concept)
            self._rivals[concept] = rivals_of(self.retriever, self.concepts, name, self._labels_near(name))
        return self._rivals[concept]

    def _labels_near(self, name: str) -> list[str]:
        """Those of the nearest pictures, passing over any label that is left out or unticked."""
        selection, index = self.selection, self.selection.index
        barred = {picture for pictures in selection.left_out.values() for picture in pictures}
        unticked = {picture.label for picture in index.pictures if picture.digest in selection.unticked}
        order = (index.embeddings @ self.retriever.embed_names([name])[0]).argsort(descending=True, stable=True)
        pictures = (index.pictures[i] for i in order.tolist())
        labels = dict.fromkeys(p.label for p in pictures if p.label and p.label not in unticked and p not in barred)
        return list(labels)[: RECIPE.rivals]


def target_photos(selection: Selection, concept: str, count: int) -> list[Picture]:
    """For the baselines that cannot do without: the pool's pictures that our own methods leave out."""
    if not (pictures := selection.left_out[concept]):
        raise SpaceError(f"This baseline needs photos of “{concept}” in the pool, in a folder of that name.")
    return sorted(pictures, key=lambda picture: picture.label != concept)[:count]
