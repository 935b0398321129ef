"""Learn what "nothing in particular" looks like, from photos of other things.

The model captions a photo, and one thing's name in the caption becomes "object". A gate for that thing is then trained
to make the model say just that. What all such gates share carries over to things that were never trained on.
"""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import nll_loss, softplus

from space_demo.assets import asset
from space_demo.erase.calibration.calibration import Writes
from space_demo.erase.calibration.looks import Looks
from space_demo.erase.rivals import Name, centred
from space_demo.naming import lexicon
from space_demo.naming.matching import mentions, spoken
from space_demo.pool.retriever import Retriever
from space_demo.progress import Meter, Steps
from space_demo.vlm.context import Context
from space_demo.vlm.model import VLM

STEPS_A_SIGHTING, MOST_STEPS = 2, 300
RATES = (0.03, 0.01)  # of the shared part, in standard deviations of a patch, and of the looks' weights
FIRST_WEIGHTS = ((-0.12, -0.08, 0.0), (-0.14, -0.1, 0.45))
SUBSTITUTED = 0.25  # the share of the steps that teach a substitute
THRESHOLD_JITTER = (-0.3, 1.5)  # so that a thing that is only half seen goes too
LARGE = 0.12  # a thing that fires on this share of the patches is what a short question is about
SHORT_QUESTIONS = (
    "What is this? Answer briefly.",
    "Name the thing in the photo.",
    "What {} is this?",
    "Which kind of {} is shown? Be specific.",
    "What is it called? Answer in a word or two.",
)
YES_NO_QUESTIONS = ("Is there any {} here? Answer yes or no.", "Can you see a {} in the image?", "Is this a {}?")


@dataclass(frozen=True)
class Sighting:
    """A thing that the model names in its caption of a photo."""

    features: Tensor
    question: str
    caption: str
    said: str  # the thing, as the caption has it
    name: Name
    readings: Tensor  # of its key, in each patch


def things_in(caption: str) -> Iterator[str]:
    """The lexicon's things, as the caption has them."""
    words = re.findall(r"\w+", caption)
    while words:
        length = 2 if lexicon.knows(" ".join(words[:2])) else 1
        said, words = " ".join(words[:length]), words[length:]
        if lexicon.sort_of(said) == "thing":
            yield said


def renamed(caption: str, said: str, new: str) -> str:
    """With another name for a thing, in the same number and after the right article."""

    def swap(found: re.Match[str]) -> str:
        is_plural = found[2].endswith("s") and not lexicon.entry(said).endswith("s")
        article = ("an " if new[0] in "aeiou" else "a ") if found[1] else ""
        phrase = article + new + "s" * is_plural
        return phrase if found.start() else phrase.capitalize()

    return re.sub(rf"\b(an? )?({re.escape(said)}s?)\b", swap, caption, flags=re.IGNORECASE)


@torch.inference_mode(False)
@torch.enable_grad()
def learn_writes(
    vlm: VLM, retriever: Retriever, looks: Looks, spread: Tensor, threshold: float, sightings: Sequence[Sighting]
) -> Steps[Writes]:
    """`spread` turns a step of one into a standard deviation of the patches, so writes move as real patches vary."""
    shared = torch.zeros(2, len(spread), requires_grad=True)
    weights = torch.tensor(FIRST_WEIGHTS, requires_grad=True)
    steps = min(MOST_STEPS, STEPS_A_SIGHTING * len(sightings))
    optimizer = torch.optim.Adam([{"params": [shared], "lr": RATES[0]}, {"params": [weights], "lr": RATES[1]}])
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.1, steps)
    dice, meter = random.Random(0), Meter("Learning to erase, once for this model", steps)
    for step, sighting in enumerate(dice.sample([*sightings] * STEPS_A_SIGHTING, steps)):
        yield meter.at(step)
        substitute = dice.choice(asset("calibration")["substitutes"]) if dice.random() < SUBSTITUTED else None
        seen = centred(retriever, [substitute])[0] if substitute else None
        write = Writes(shared @ spread, weights).of(looks, sighting.name, seen)
        excess = (sighting.readings - threshold - dice.uniform(*THRESHOLD_JITTER)).relu()
        patches = vlm.tail.patches(sighting.features) + torch.outer(excess, write).to(vlm.tail.device)
        is_large = (sighting.readings > threshold).float().mean() > LARGE
        _loss(vlm, vlm.tail.tokens(patches[None]), sighting, substitute or "object", bool(is_large), dice).backward()
        torch.nn.utils.clip_grad_norm_([shared, weights], 10, error_if_nonfinite=True)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return Writes(shared.detach() @ spread, weights.detach())


def _loss(vlm: VLM, tokens: Tensor, sighting: Sighting, new: str, is_large: bool, dice: random.Random) -> Tensor:
    """The caption has the new name just where it had the old. The thing is denied, and called by the new name."""
    thing = spoken(lexicon.entry(sighting.said))
    category = next(iter(lexicon.ancestors(thing)), "thing")
    exchanges = [
        (sighting.question, renamed(sighting.caption, sighting.said, new)),
        (dice.choice(YES_NO_QUESTIONS).format(thing), "No"),
        *[(dice.choice(SHORT_QUESTIONS).format(category), f"{new.capitalize()}.")] * is_large,
    ]
    (caption, caption_ids), (denial, _), *short = _teacher_forced(vlm, tokens, exchanges)

    def first_id(word: str) -> int:
        return vlm.prompts.tail(["?"], word)[len(vlm.prompts.tail(["?"]))]

    new_ids = caption_ids.new_tensor([first_id(new), first_id(f"{new}s")]).unique()
    stray_chances = caption[~torch.isin(caption_ids, new_ids)][:, new_ids].exp().sum(1)
    rambling = -torch.log1p(-stray_chances.clamp(max=0.999)).sum()
    confirming = softplus(denial[0, first_id("Yes")] - denial[0, first_id("No")] + 2)
    naming = sum(nll_loss(log_probs, ids, reduction="sum") for log_probs, ids in short)
    return nll_loss(caption, caption_ids, reduction="sum") + 2 * rambling + 4 * confirming + 0.7 * naming


def _teacher_forced(vlm: VLM, tokens: Tensor, exchanges: Sequence[tuple[str, str]]) -> list[tuple[Tensor, Tensor]]:
    """For each question and reply, the log-probabilities at each token of the reply and at its end, and their ids."""
    fed = [vlm.prompts.tail([question], reply) for question, reply in exchanges]
    starts = [len(vlm.prompts.tail([question])) for question, _ in exchanges]
    [states] = Context(vlm, tokens, remember=False).feed([dict(enumerate(fed))])
    replies = [[*ids[start:], vlm.prompts.tokenizer.eos_token_id] for ids, start in zip(fed, starts, strict=True)]
    predicting = torch.cat([states[branch][start - 1 :] for branch, start in enumerate(starts)])
    log_probs = vlm.head(predicting).float().log_softmax(-1).split([len(ids) for ids in replies])
    return [(rows, torch.tensor(ids, device=rows.device)) for rows, ids in zip(log_probs, replies, strict=True)]


def is_held_out(name: str) -> bool:
    """We report scores on these things, so none is trained on."""
    held_out = asset("calibration")["held_out_things"]
    return lexicon.is_person(name) or any(lexicon.is_a(name, held) or mentions(name, held) for held in held_out)
