"""From chosen pictures to a finished edit, for every method."""

from dataclasses import dataclass, field, replace

import torch

from space_demo.erase.calibration.making import EDITION
from space_demo.erase.dcsi import train
from space_demo.erase.methods import method_named
from space_demo.erase.recipe import RECIPE
from space_demo.erase.selection import Selection
from space_demo.erase.settings import Settings
from space_demo.erase.spectra import Spectra
from space_demo.erase.task import Task, target_photos
from space_demo.erase.tpas import tpas
from space_demo.erase.wordings import ABOUT_A_NAME, SHORT_QUESTIONS, WORDINGS
from space_demo.pictures import Picture
from space_demo.pool.cache import fingerprint
from space_demo.pool.retriever import Retriever
from space_demo.progress import Progress, Steps
from space_demo.vlm.edit import Edit
from space_demo.vlm.model import VLM

CHOOSING = ("anchors", "retained", "random_anchors")  # the settings that decide which pictures are chosen


@dataclass(frozen=True)
class Fit:
    """What a method made, and from what."""

    selection: Selection
    settings: Settings
    read: list[Picture]
    edit: Edit | None = None
    losses: list[dict[str, float]] = field(default_factory=list)
    turning: list[list[float]] = field(default_factory=list)
    spectra: dict[str, Spectra] = field(default_factory=dict)


@torch.inference_mode(False)
@torch.enable_grad()
def fit(vlm: VLM, retriever: Retriever, selection: Selection, settings: Settings) -> Steps[Fit]:
    method = method_named(settings.method)
    selection, settings = _reconciled(retriever, selection, settings)
    targets = selection.concepts.erase if method.needs_photos else ()
    photos = [photo for concept in targets for photo in target_photos(selection, concept, method.needs_photos)]
    result = Fit(selection, settings, read=list(dict.fromkeys([*selection.pictures, *photos])))
    if method.without_weights:
        return result

    task = yield from Task.of(vlm, retriever, selection, settings)
    yield Progress("Building the edit")
    start = method.start(task) if method.start else None
    layers = start.layers if start else {}
    if method.losses:
        training = yield from train(task, method, start)
        layers = layers | training.edit.layers
        result = replace(result, losses=training.losses, turning=training.turning, spectra=training.spectra)
    return replace(result, edit=Edit(layers).scaled(settings.strength).detached())


def result_key(vlm: VLM, retriever: Retriever, selection: Selection, settings: Settings) -> str:
    """Equal for two requests that give the same erasure."""
    model = (vlm.name, vlm.revision, vlm.precision, vlm.tail.mlp, retriever.revision, EDITION)
    method = (SHORT_QUESTIONS, WORDINGS, ABOUT_A_NAME, RECIPE, method_named(settings.method).fingerprint, settings)
    pool = [(picture.digest, picture.folders) for picture in selection.index.pictures]
    return fingerprint(model, method, selection.concepts, selection.index.pool.name, pool, selection.unticked)


def _reconciled(retriever: Retriever, selection: Selection, settings: Settings) -> tuple[Selection, Settings]:
    """The selection's way of choosing pictures stands, unless `settings` ask for another. Then it is made again."""
    usual = Settings()
    unasked = [name for name in CHOOSING if getattr(settings, name) == getattr(usual, name)]
    settings = replace(settings, **{name: getattr(selection.settings, name) for name in unasked})
    deciding = [*CHOOSING, *["seed"] * settings.random_anchors]
    if any(getattr(settings, name) != getattr(selection.settings, name) for name in deciding):
        selection = tpas(retriever, selection.index, selection.concepts, settings).without(selection.unticked)
    return selection, settings
