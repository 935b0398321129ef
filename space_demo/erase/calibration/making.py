"""Calibrate a model on general photos. The default model's result is shipped, and any other's is made once."""

from collections.abc import Sequence
from itertools import cycle
from math import isqrt
from pathlib import Path
from statistics import median
from weakref import WeakKeyDictionary

import torch
from safetensors.torch import load
from torch import Tensor
from torch.nn.functional import interpolate, layer_norm

from space_demo.assets import ASSETS, asset
from space_demo.config import Hosting
from space_demo.erase.calibration.calibration import Calibration, GeneralPhoto
from space_demo.erase.calibration.looks import Looks, alignment, covariance, square_root
from space_demo.erase.calibration.writes import Sighting, is_held_out, learn_writes, things_in
from space_demo.erase.rivals import Name, rivals_of
from space_demo.errors import SpaceError
from space_demo.naming import lexicon
from space_demo.naming.concepts import Concepts
from space_demo.pictures import Picture
from space_demo.pool.cache import TensorCache, features_of, fingerprint
from space_demo.pool.folders import Pool
from space_demo.pool.retriever import Retriever
from space_demo.pool.sources import open_pool
from space_demo.progress import Steps, in_batches
from space_demo.storage import cache_root
from space_demo.vlm.decoding import Question, answer
from space_demo.vlm.model import VLM

EDITION = 1  # raise it when a change here should make every model's calibration again
PHOTOS, KEPT_PHOTOS, PATCHES_A_PHOTO = 150, 20, 256
CAPTION_QUESTIONS = ("Describe this image in one sentence.", "Give a short caption.", "What does this photo show?")
CAPTION_TOKENS = 28
THRESHOLDS = (1.0, 4.2)  # at the highest, about one unrelated photo in eight has a patch over it
SHARE_OF_PEAK = 0.6  # a tower whose keys read less clearly gets a lower threshold
LEAST_SEEN = 0.03  # the share of its photo's patches on which a thing must fire to be learnt from

_loaded = WeakKeyDictionary[VLM, Calibration]()


def calibration_of(vlm: VLM, retriever: Retriever) -> Steps[Calibration]:
    if vlm not in _loaded:
        _loaded[vlm] = Calibration.from_tensors((yield from _tensors_of(vlm, retriever)))
    return _loaded[vlm]


def shipped_file(vlm: VLM, retriever: Retriever) -> Path:
    return ASSETS / f"calibration-{vlm.revision[:8]}-{retriever.revision[:8]}.safetensors"


def _tensors_of(vlm: VLM, retriever: Retriever) -> Steps[dict[str, Tensor]]:
    if (shipped := shipped_file(vlm, retriever)).exists():
        return load(shipped.read_bytes())
    source = Hosting().calibration
    stored = TensorCache(cache_root(), "calibration", vlm.revision, vlm.tail.mlp, retriever.revision)
    if tensors := stored.get(key := fingerprint(EDITION, source)):
        return tensors
    try:
        pool = yield from open_pool(source)
    except SpaceError as error:
        advice = "Or name a folder of 150 varied photos with SPACE_CALIBRATION."
        raise SpaceError(f"This model must be calibrated once, on general photos. {error} {advice}") from error
    return stored.put(key, (yield from calibrate(vlm, retriever, pool)).to_tensors())


def calibration_pictures(pool: Pool) -> list[Picture]:
    held_out = set(asset("calibration")["held_out_photos"])
    return [picture for picture in pool.pictures if picture.path.stem not in held_out][:PHOTOS]


def calibrate(vlm: VLM, retriever: Retriever, pool: Pool) -> Steps[Calibration]:
    pictures = calibration_pictures(pool)
    features = yield from features_of(vlm, pictures, pool.cache)
    photos = yield from _captioned(vlm, features)
    looks, spread = yield from _looks(vlm, retriever, pictures, features)

    sightings = [
        _sighting(vlm, retriever, looks, photo, patches, said)
        for photo, patches in zip(photos, features, strict=True)
        for said in dict.fromkeys(things_in(photo.caption))
        if not is_held_out(said)
    ]
    lowest, highest = THRESHOLDS
    peak = median([float(sighting.readings.max()) for sighting in sightings] or [0.0])
    threshold = min(max(SHARE_OF_PEAK * peak, lowest), highest)
    seen = [sighting for sighting in sightings if (sighting.readings > threshold).float().mean() > LEAST_SEEN]
    writes = yield from learn_writes(vlm, retriever, looks, spread, threshold, seen)
    return Calibration(looks, writes, threshold, _idle_neurons(vlm, features), photos[:KEPT_PHOTOS])


def _captioned(vlm: VLM, features: Tensor) -> Steps[list[GeneralPhoto]]:
    def caption(batch: Sequence[tuple[Tensor, str]]) -> list[GeneralPhoto]:
        tokens = torch.cat([vlm.tokens(patches[None]) for patches, _ in batch])
        answers = answer(vlm, tokens, [[Question((question,), CAPTION_TOKENS)] for _, question in batch])
        return [
            GeneralPhoto(rows.cpu(), question, _whole_sentences(said.text))
            for rows, (_, question), [said] in zip(tokens, batch, answers, strict=True)
        ]

    asked = list(zip(features, cycle(CAPTION_QUESTIONS)))
    size = vlm.batch_size(2 * CAPTION_TOKENS)
    batches = yield from in_batches("Describing general photos, once for this model", asked, size, caption)
    return [photo for batch in batches for photo in batch]


def _whole_sentences(text: str) -> str:
    return text[: text.rfind(".") + 1] or text or "Nothing."


def _looks(
    vlm: VLM, retriever: Retriever, pictures: Sequence[Picture], features: Tensor
) -> Steps[tuple[Looks, Tensor]]:
    """The looks, and the square root of the patches' covariance."""
    tail, side = vlm.tail, isqrt(features.shape[1])
    dice = torch.Generator().manual_seed(0)
    places = [torch.randperm(side * side, generator=dice)[:PATCHES_A_PHOTO] for _ in pictures]
    sample = [patches[-side * side :][some] for patches, some in zip(features, places, strict=True)]
    inputs = torch.cat([tail.mlp_inputs(some).cpu() for some in sample])
    patches = torch.cat([tail.patches(some) for some in sample])
    outputs = tail.final_norm(patches).cpu()
    readout = retriever.readout
    # A tower that started out as the retriever's still speaks its language.
    if not (vlm.family.siglip and inputs.shape[1] == readout.shape[1]):

        def view(batch: Sequence[tuple[Picture, Tensor]]) -> Tensor:
            return torch.cat([_retriever_grid(retriever, picture, side)[some] for picture, some in batch])

        placed = list(zip(pictures, places, strict=True))
        views = yield from in_batches("Aligning the vision tower, once for this model", placed, 8, view)
        readout = readout @ alignment(torch.cat(views), outputs)
    patches = patches.cpu()
    normalised = layer_norm(patches, patches.shape[1:])
    spread = patches.std(1).median() * square_root(covariance(normalised, normalised))
    return Looks.fit(inputs, patches, outputs, readout), spread


def _retriever_grid(retriever: Retriever, picture: Picture, side: int) -> Tensor:
    """The retriever's patches of a picture, resampled to a grid of side × side, [patches, width]."""
    model = retriever.model
    pixels = retriever.processor(images=[picture.load()], return_tensors="pt").pixel_values
    patches = model.vision_model(pixels.to(model.device, model.dtype)).last_hidden_state.float().cpu()
    grid = patches.mT.unflatten(2, (isqrt(patches.shape[1]), -1))
    return interpolate(grid, side, mode="bilinear")[0].flatten(1).T


def _sighting(
    vlm: VLM, retriever: Retriever, looks: Looks, photo: GeneralPhoto, features: Tensor, said: str
) -> Sighting:
    thing = lexicon.entry(said)
    name = Name.of(retriever, thing, rivals_of(retriever, Concepts((thing,), (), ""), thing))
    readings = looks.readings(vlm.tail.mlp_inputs(features), looks.keys(name.sought[None]))[:, 0]
    return Sighting(features, photo.question, photo.caption, said, name, readings)


def _idle_neurons(vlm: VLM, features: Tensor) -> Tensor:
    """By the most that a neuron adds to any patch of a photo, as a share of that patch."""
    tail = vlm.tail
    loudest = [(tail.neurons(photo).abs() / tail.patches(photo).norm(dim=1)[:, None]).amax(0) for photo in features]
    return (torch.stack(loudest).mean(0) * tail.layers[tail.fc2].weight.norm(dim=0)).argsort().cpu()
