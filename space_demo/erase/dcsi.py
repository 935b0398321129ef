"""DCSI, Dual-Constraint Semantic Isolation: a LoRA on the language model, trained inside each layer's null space.

The baselines share the loop, with their own samples and losses, plain Adam, and no projector.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import torch
from torch import Tensor

from space_demo.erase.batch import Answers, Batch
from space_demo.erase.lora import TrainedLora
from space_demo.erase.losses.l_orth import cosines
from space_demo.erase.method import Method
from space_demo.erase.optimizer import BETAS, RankwiseAdam
from space_demo.erase.projector import Covariance
from space_demo.erase.recordings import Recorded
from space_demo.erase.samples import Role, Sample
from space_demo.erase.spectra import Spectra, measure
from space_demo.erase.task import Task
from space_demo.errors import SpaceError
from space_demo.progress import Meter, Progress, Steps
from space_demo.vlm.edit import Edit
from space_demo.vlm.replay import Recording

DIVERGED = "Training diverged, so nothing was kept. Try a smaller learning rate or the default settings."
LOSS_SCALE = 128  # keeps small gradients from vanishing in float16. Adam's steps do not depend on it.
BATCH = 64  # samples
RETAINED_ROWS = 1000  # the most of the prompts’ inputs in Σ


@dataclass(frozen=True)
class Training:
    edit: Edit
    losses: list[dict[str, float]]  # of each step: the mean over its batches
    # Before each step and after the last: the cosine of each of the first concept's named anchors with its name.
    turning: list[list[float]]
    spectra: dict[str, Spectra]  # by the layer's path


def train(task: Task, method: Method, start: Edit | None) -> Steps[Training]:
    """`start` is an edit of the vision tower that the model already has."""
    vlm, settings, paths = task.vlm, task.settings, task.adapted
    samples = yield from method.samples(task, start)

    meter, recorded = Meter("Reading the samples", len(samples)), list[Recorded]()
    for sample in samples:
        yield meter.at(len(recorded))
        recorded.append(Recorded.of(vlm, sample, len(paths)))
    # The paper leaves the general samples to its projector. A method that has none trains on them.
    particular = [one for one in recorded if one.sample.role != Role.GENERAL]
    batches = [Batch(vlm, some) for some in _dealt(particular if method.projector else recorded)]

    yield Progress("Finding the null space")
    general = [one.original for one in recorded if one.sample.role == Role.GENERAL]
    others = [one.original for one in particular[:BATCH]]
    width, length = others[0].hidden.shape[1], float(torch.cat([one.lengths for one in others]).median())
    inputs = dict(zip(paths, torch.cat([one.reply_inputs for one in others], dim=1), strict=True))
    retained = _retained(paths, general) if method.projector else {}
    covariances = {path: Covariance.of(rows.to(vlm.device)) for path, rows in retained.items()}
    share = settings.epsilon if settings.projector else 1  # so large an ε protects nothing
    spaces = {path: covariance.null_space(share * covariance.energy) for path, covariance in covariances.items()}
    dice = torch.Generator().manual_seed(settings.seed)
    loras = {
        path: TrainedLora.start(inputs[path], width, length, settings.rank, spaces.get(path), dice) for path in paths
    }

    losses, leanings = yield from _descend(task, method, loras, batches)
    named = [sample for sample in samples if sample.role == Role.NAMED]
    watched = [sample for sample in named if sample.name == named[0].name]
    turning = [[step[sample] for sample in watched] for step in leanings if watched]
    yield Progress("Measuring the edit", losses=losses)
    outputs = {path: vlm.layers[path](inputs[path].to(vlm.device)).float().cpu() for path in covariances}
    spectra = {
        path: measure(loras[path], settings.strength, covariance, retained[path], inputs[path], outputs[path])
        for path, covariance in covariances.items()
    }
    return Training(_edit(loras).detached(), losses, turning, spectra)


def _descend(
    task: Task, method: Method, loras: dict[str, TrainedLora], batches: Sequence[Batch]
) -> Steps[tuple[list[dict[str, float]], list[dict[Sample, float]]]]:
    """A step is a round of all batches, so that every point of a loss curve is about the same pictures."""
    steps, rate = method.schedule(task.settings)
    parameters = [tensor for lora in loras.values() for tensor in (lora.free_key, lora.free_write)]
    optimizer = RankwiseAdam([*loras.values()], rate) if method.projector else torch.optim.Adam(parameters, rate, BETAS)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.1, steps * len(batches))
    meter = Meter("Training", steps)
    history: list[dict[str, float]] = []
    leanings: list[dict[Sample, float]] = [{} for _ in range(steps + 1)]
    for step in range(steps):
        means = defaultdict[str, float](float)
        for batch in batches:
            yield meter.at(step, history)
            answers = batch.answers(_edit(loras))
            losses = {name: loss(answers) for name, loss in method.losses.items()}
            total = torch.stack([task.settings.weight_of(name) * loss for name, loss in losses.items()]).sum()
            if not total.isfinite():
                raise SpaceError(DIVERGED)
            (LOSS_SCALE * total).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            for name, loss in losses.items():
                means[name] += loss.item() / len(batches)
            leanings[step] |= _leanings(batch, answers)
        history.append(dict(means))
    if not all(tensor.isfinite().all() for tensor in parameters):
        raise SpaceError(DIVERGED)
    for batch in batches:
        leanings[steps] |= _leanings(batch, batch.answers(_edit(loras).detached()))
    yield meter.at(steps, history)
    return history, leanings


def _edit(loras: dict[str, TrainedLora]) -> Edit:
    return Edit({path: trained.lora() for path, trained in loras.items()})


def _dealt(recorded: Sequence[Recorded]) -> list[list[Recorded]]:
    """Batches that each have their share of every role, and at least one."""
    count = ceil(len(recorded) / BATCH)
    by_role = [group for role in Role if (group := [one for one in recorded if one.sample.role == role])]
    return [[one for group in by_role for one in group[turn % len(group) :: count]] for turn in range(count)]


def _retained(paths: Sequence[str], recordings: Sequence[Recording]) -> dict[str, Tensor]:
    """What each layer reads at every token of the general replies, and at an even sample of their prompts."""
    replies = torch.cat([one.reply_inputs for one in recordings], dim=1)
    prompts = torch.cat([one.prompt_inputs for one in recordings], dim=1)
    rows = torch.cat([replies, prompts[:, :: ceil(prompts.shape[1] / RETAINED_ROWS)]], dim=1)
    return dict(zip(paths, rows, strict=True))


@torch.no_grad()
def _leanings(batch: Batch, answers: Answers) -> dict[Sample, float]:
    """Each named anchor's cosine with the name, at the place where the original is likeliest to say it."""
    named = answers.of(Role.NAMED)
    each = {batch.samples[number]: named.where(named.sample == number) for number in named.sample.unique().tolist()}
    return {
        sample: float(cosines(own.states, own.text_anchors)[own.original_name_chance.argmax()].max())
        for sample, own in each.items()
    }
