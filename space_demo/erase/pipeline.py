"""From chosen pictures to a finished erasure, for every method."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import torch

from space_demo.erase.asks import confirming, describing, naming
from space_demo.erase.baselines import WITHOUT_WEIGHTS, ascent, negative_preference, photo_objective, target_photos
from space_demo.erase.dcsi import stand_in_objective
from space_demo.erase.gate import Gates
from space_demo.erase.ispf import distilling_objective
from space_demo.erase.paper import NamedLora, anchor_objective
from space_demo.erase.projector import NullSpace
from space_demo.erase.recipe import RECIPE
from space_demo.erase.settings import METHODS, Settings
from space_demo.erase.siu import single_image_objective
from space_demo.erase.spectra import Spectra, measure
from space_demo.erase.task import Task
from space_demo.erase.tpas import Selection, tpas
from space_demo.erase.training import DIVERGED, Objective, Start, Trace, train
from space_demo.erase.zero import ZeroLora
from space_demo.errors import SpaceError
from space_demo.pictures import Picture
from space_demo.pool.cache import fingerprint
from space_demo.pool.retriever import Retriever
from space_demo.progress import Progress, Steps
from space_demo.saved.erasure import Erasure, Record, Source
from space_demo.scoring.check import quick_check
from space_demo.vlm.edit import Edit
from space_demo.vlm.likelihood import Ask
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import Treatment

STARTS: dict[str, Callable[[Task], Start]] = {
    "gate": Gates,
    "zero, keyed by name": NamedLora,
    "zero": ZeroLora,
}
OBJECTIVES: dict[str, Callable[[Task, Any], Steps[Objective]]] = {
    "stand-ins": stand_in_objective,
    "anchors": anchor_objective,
    "ga": partial(photo_objective, forget=ascent, holds_anchors=False),
    "graddiff": partial(photo_objective, forget=ascent, holds_anchors=True),
    "npo": partial(photo_objective, forget=negative_preference, holds_anchors=True),
    "siu": single_image_objective,
    "ispf": distilling_objective,
}
CHOOSING = ("anchors", "retained", "random_anchors")  # the settings that decide which pictures are chosen


@dataclass(frozen=True)
class Fit:
    treatment: Treatment
    trace: Trace = field(default_factory=Trace)
    spectra: Spectra | None = None


@torch.inference_mode(False)
@torch.enable_grad()
def erase(
    vlm: VLM, selection: Selection, settings: Settings, retriever: Retriever, check: bool = True
) -> Steps[Erasure]:
    """Leave out the `check` only for a result that a checked one is about to replace."""
    started = time.monotonic()
    selection, settings = _reconciled(retriever, selection, settings)
    read = _pictures_read(selection, settings)
    if METHODS[settings.method].start:
        fit = yield from _fit((yield from Task.of(vlm, retriever, selection, settings)))
    else:
        fit = Fit(WITHOUT_WEIGHTS[settings.method](selection.concepts))
    checks = (yield from quick_check(vlm, selection, fit.treatment, read)) if check else {}
    edit = fit.treatment.edit
    record = Record(
        concepts=selection.concepts,
        settings=settings,
        model=vlm.name,
        revision=vlm.revision,
        precision=vlm.precision,
        layer=vlm.tail.projection if edit and vlm.tail.projection in edit.layers else vlm.tail.mlp,
        retriever=retriever.name,
        pool=selection.index.pool.name,
        credits=selection.index.pool.credits,
        pictures=[_source(picture, selection) for picture in read],
        left_out={concept: len(pictures) for concept, pictures in selection.left_out.items()},
        unticked=selection.unticked,
        losses=fit.trace.losses,
        turning=fit.trace.turning,
        spectra=fit.spectra,
        seconds=time.monotonic() - started,
        recipe={name: list(value) if isinstance(value, tuple) else value for name, value in asdict(RECIPE).items()},
        checks=checks,
    )
    return Erasure(record, edit)


def result_key(vlm: VLM, retriever: Retriever, selection: Selection, settings: Settings) -> str:
    """Equal for two requests that give the same erasure."""
    model = (vlm.name, vlm.revision, vlm.precision, vlm.tail.mlp, retriever.revision)
    method = (_prompts(), RECIPE, METHODS[settings.method], settings)
    pool = [(picture.digest, picture.folders) for picture in selection.index.pictures]
    return fingerprint(model, method, selection.concepts, selection.index.pool.name, pool, selection.unticked)


def _prompts() -> list[Ask]:
    return [naming("a"), describing("a"), confirming("a")]


def _fit(task: Task) -> Steps[Fit]:
    settings = task.settings
    method = METHODS[settings.method]
    yield Progress("Building the edit")
    start = STARTS[method.start](task)
    trace = Trace()
    if method.objective:
        objective = yield from OBJECTIVES[method.objective](task, start)
        steps, rate = settings.schedule
        trace = yield from train(start.optimizer(rate), objective, steps, settings)

    def edit_within(null_space: NullSpace) -> Edit:
        return start.edit(null_space).scaled(settings.strength).detached()

    yield Progress("Measuring the edit", losses=trace.losses)
    edit = edit_within(task.null_space)
    anchors = (yield from task.features(task.anchors(task.concepts.erase[0]))) if method.objective else None
    if anchors is not None:
        _check_sane(task.vlm, edit, anchors)
    spectra = measure(task, edit_within, anchors) if method.projector else None
    return Fit(Treatment(edit), trace, spectra)


def _reconciled(retriever: Retriever, selection: Selection, settings: Settings) -> tuple[Selection, Settings]:
    """The selection's way of choosing pictures stands, unless `settings` ask for another. Then it is made again."""
    usual = Settings()
    unasked = [name for name in CHOOSING if getattr(settings, name) == getattr(usual, name)]
    settings = replace(settings, **{name: getattr(selection.settings, name) for name in unasked})
    deciding = ["anchor_count", "retained", "random_anchors", *["seed"] * settings.random_anchors]
    if any(getattr(settings, name) != getattr(selection.settings, name) for name in deciding):
        selection = tpas(retriever, selection.index, selection.concepts, settings).without(selection.unticked)
    return selection, settings


def _pictures_read(selection: Selection, settings: Settings) -> list[Picture]:
    count = METHODS[settings.method].needs_photos
    targets = selection.concepts.erase if count else ()
    photos = [picture for concept in targets for picture in target_photos(selection, concept, count)]
    return list(dict.fromkeys([*selection.pictures, *photos]))


def _check_sane(vlm: VLM, edit: Edit, anchors: torch.Tensor) -> None:
    """An edit that dwarfs the tokens of the very pictures it should leave alone has blown up."""
    before = vlm.tokens(anchors)
    if not (vlm.tokens(anchors, edit) - before).norm() < 3 * before.norm():
        raise SpaceError(DIVERGED)


def _source(picture: Picture, selection: Selection) -> Source:
    near = {c: a.similarity for c, found in selection.anchors.items() for a in found if a.picture == picture}
    return Source(picture.name, picture.digest, picture.label, near)
