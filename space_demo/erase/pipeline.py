"""From chosen pictures to a finished erasure, for every method."""

import time

import torch
from torch import Tensor

from space_demo.erase.anchors import Selection
from space_demo.erase.baselines import PHOTOS, photo_objective
from space_demo.erase.dcsi import TASK_WEIGHT, literal_objective, stand_in_objective
from space_demo.erase.directions import text_anchor
from space_demo.erase.erasure import Erasure, Record, Source
from space_demo.erase.looks import find_looks
from space_demo.erase.material import Material, gather
from space_demo.erase.settings import METHODS, Settings
from space_demo.erase.spectra import measure
from space_demo.erase.start import closed_form
from space_demo.erase.training import DIVERGED, Pace, Trainer, zero_start
from space_demo.errors import SpaceError
from space_demo.pool.cache import features_of
from space_demo.pool.pictures import Picture
from space_demo.pool.retriever import Retriever
from space_demo.progress import Progress, Steps
from space_demo.vlm.model import VLM, Edit

RANK = 4  # for each concept, of the methods that start from zero
KEY_PACE = 0.1  # the key's steps, beside the write's
ON_DRAWINGS = 0.75  # drawings protect real neighbours poorly, and leave the key more of a real photo's signal

Fit = tuple[Edit, list[dict[str, float]]]  # the update before projection, and each step's losses


def erase(vlm: VLM, selection: Selection, settings: Settings, retriever: Retriever) -> Steps[Erasure]:
    started, edit, spectra, losses = time.monotonic(), None, None, list[dict[str, float]]()
    photos = _target_photos(selection) if METHODS[settings.method].needs_photos else {}
    if settings.method not in ("prompt", "ban"):
        material = yield from gather(vlm, selection, settings)
        from_text = settings.method in ("space", "instant") and settings.orth_weight
        free, losses = yield from (
            _from_start(vlm, retriever, material, settings)
            if from_text
            else _from_zero(vlm, material, settings, photos)
        )
        yield Progress("Measuring the update", losses=losses)
        free = free.scaled(settings.strength * (ON_DRAWINGS if from_text and selection.drawn else 1))
        edit = Edit(material.null_space.project(free.key.to(vlm.math_device)).cpu(), free.write)
        _check_sane(vlm, edit, material.retained)
        spectra = measure(vlm, material, edit, free)

    read = [*selection.pictures, *(picture for group in photos.values() for picture in group)]
    record = Record(
        concepts=selection.concepts,
        settings=settings,
        model=vlm.name,
        revision=vlm.revision,
        precision=vlm.precision,
        layer=vlm.family.layer,
        retriever=retriever.name,
        pool=selection.index.pool.name,
        credits=selection.index.pool.credits,
        pictures=[_source(picture, selection) for picture in read],
        left_out={concept: len(pictures) for concept, pictures in selection.left_out.items()},
        unticked=selection.unticked,
        losses=losses,
        spectra=spectra,
        seconds=time.monotonic() - started,
    )
    return Erasure(record, edit)


def _text_anchors(vlm: VLM, material: Material) -> Steps[Tensor]:
    directions = []
    for concept, features in material.anchors.items():
        directions.append((yield from text_anchor(vlm, concept, vlm.tokens(features))))
    return torch.stack(directions).to(material.retained)


def _from_start(vlm: VLM, retriever: Retriever, material: Material, settings: Settings) -> Steps[Fit]:
    text_anchors, weight = (yield from _text_anchors(vlm, material)), vlm.layer.weight.to(material.retained)
    looks = yield from find_looks(retriever, material)
    start = closed_form(weight, text_anchors, looks, material)
    edit = Edit(start.key.cpu(), start.write.cpu())
    if settings.method == "instant":
        return edit, []
    trainer = Trainer(vlm, edit, material.null_space, start.cost)
    objective = stand_in_objective(trainer, material, text_anchors, looks, settings.seed)
    steps, rate = settings.schedule
    losses = yield from trainer.run(objective, _weights(settings), steps, trainer.relative_pace(KEY_PACE * rate, rate))
    return trainer.unprojected(), losses


def _from_zero(vlm: VLM, material: Material, settings: Settings, photos: dict[str, list[Picture]]) -> Steps[Fit]:
    trainer = Trainer(vlm, zero_start(vlm, RANK * len(material.anchors), settings.seed), material.null_space)
    if photos:
        features = {}
        for concept, pictures in photos.items():
            features[concept] = yield from features_of(vlm, pictures, material.selection.index.pool.cache)
        objective = photo_objective(trainer, material, features, settings.method)
    else:
        objective = literal_objective(trainer, material, (yield from _text_anchors(vlm, material)))
    steps, rate = settings.schedule
    gain = float(vlm.layer.weight.float().norm(dim=1).mean())  # so that a rate means the same on every model
    losses = yield from trainer.run(objective, _weights(settings), steps, Pace(rate, rate * gain))
    return trainer.unprojected(), losses


def _weights(settings: Settings) -> dict[str, float]:
    return {"L_task": TASK_WEIGHT, "L_orth": settings.orth_weight, "L_iso": settings.iso_weight, "forget": 1.0}


def _check_sane(vlm: VLM, edit: Edit, retained: Tensor) -> None:
    """An update that outweighs the tokens of the very pictures it should leave alone has blown up."""
    if not edit(retained[:8]).norm() < vlm.tokens(retained[:8]).norm().to(retained):
        raise SpaceError(DIVERGED)


def _target_photos(selection: Selection) -> dict[str, list[Picture]]:
    """For the baselines that cannot do without: the pool's pictures that our own methods leave out."""
    if missing := [concept for concept, pictures in selection.left_out.items() if not pictures]:
        raise SpaceError(f"This baseline needs photos of “{missing[0]}” in the pool, in a folder of that name.")
    return {
        concept: sorted(pictures, key=lambda picture: picture.label != concept)[:PHOTOS]
        for concept, pictures in selection.left_out.items()
    }


def _source(picture: Picture, selection: Selection) -> Source:
    near = {c: a.similarity for c, found in selection.anchors.items() for a in found if a.picture == picture}
    return Source(picture.path.name, picture.digest, picture.label, near)
