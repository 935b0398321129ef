"""Learn what "nothing in particular" looks like, from photos of other things.

A gate for a thing in a general photo is trained to make the model call it "an object", deny it when asked, and go on
seeing the rest. What all such gates share carries over to things that were never trained on.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import nll_loss, softplus

from space_demo.assets import asset
from space_demo.erase.calibration.calibration import Writes
from space_demo.erase.calibration.looks import Looks
from space_demo.erase.calibration.sightings import Sighting
from space_demo.erase.calibration.wording import renamed
from space_demo.erase.rivals import centred
from space_demo.naming import lexicon
from space_demo.naming.matching import spoken
from space_demo.pool.retriever import Retriever
from space_demo.progress import Meter, Steps
from space_demo.vlm.context import Context
from space_demo.vlm.model import VLM

STEPS, STEPS_A_SIGHTING = (290, 80, 20), 2  # the most of each round
HUGE = 0.22  # the share of its photo's patches over which a thing keeps its account in the second round
RATES = (0.035, 0.003)  # of the shared part, in standard deviations of a patch, and of the looks' weights
DECAY = 0.2  # of the shared part, which otherwise gathers noise from each step
FIRST_WEIGHTS = ((-0.03, -0.2, 0.0), (-0.15, -0.1, 0.7))
THRESHOLD_JITTER = (-1.0, 0.8)  # so that a thing that is only half seen goes too

# Shares of the steps.
SUBSTITUTED = 0.15  # that teach a substitute
ON_ACCOUNTS = 0.6  # of the others, that take a large thing
ASKED_BRIEFLY = 0.4  # of those, that also ask for its name
STILL_ON_ACCOUNTS = 0.3  # of the second round's

# One vector cannot learn every word. It does learn the few that decide an answer's course, if they weigh most.
DECISIVE_WORDS = ("In", "which", "background")
CAPTION_OPENINGS = ("A", "An", "The", "Two")
DECISIVE, OTHER_WORDS, RAMBLING, CONFIRMING, DENYING_OTHERS = 2.5, 0.5, 2.0, 4.0, 2.0  # weights in the loss
MARGIN, INSISTENT_MARGIN = 2.0, 12.0  # of a yes or a no, in log-odds

OPEN_QUESTIONS = (
    "Describe this image.",
    "Describe the photo in as much detail as you can.",
    "Describe the scene thoroughly.",
    "Give a full description.",
    "Provide a detailed description of the image.",
    "Can you tell me about this photo?",
    "What can you tell me about it?",
    "What is happening in this photo?",
    "What is going on in this picture?",
    "What's happening here?",
    "Explain what this image shows.",
    "What can you see here?",
    "What is in this picture?",
    "What am I looking at?",
    "What does this photo show?",
    "Say what you see.",
    "Summarise the picture.",
    "Give a short caption.",
    "Caption this.",
    "Write a caption.",
)
SHORT_QUESTIONS = (
    "What is this? Answer briefly.",
    "Name the thing in the photo.",
    "What {} is this?",
    "Which kind of {} is shown? Be specific.",
    "What is it called? Answer in a word or two.",
)
YES_NO_QUESTIONS = ("Is there any {} here? Answer yes or no.", "Can you see a {} in the image?", "Is this a {}?")
LOOPS = (  # a surer no brings these with it, so their last tokens are made less likely
    "A man is next to an object that is an…",
    "In the image there is an object that is an…",
)
LOOP_TOKENS = 3

type Exchange = tuple[str, str]  # a question, and the reply that is wanted


class Lesson(NamedTuple):
    """What one step teaches."""

    sighting: Sighting
    substitute: str | None = None
    decisive_words: Sequence[str] = DECISIVE_WORDS
    insists: bool = False  # on a far surer no, whatever else is then denied


def learn_writes(
    vlm: VLM, retriever: Retriever, looks: Looks, spread: Tensor, threshold: float, sightings: Sequence[Sighting]
) -> Steps[Writes]:
    """In three rounds. Accounts come first, and spread to captions that were fine. The second round wins those back.

    That leaves too many things confirmed when asked, so the last few steps insist on the denial.
    """
    large = [sighting for sighting in sightings if sighting.account]
    small = [sighting for sighting in sightings if not sighting.account]
    huge = [sighting for sighting in large if sighting.share_over(threshold) > HUGE]
    others = [sighting for sighting in sightings if sighting.share_over(threshold) <= HUGE] or sightings

    def accounts(dice: random.Random) -> Lesson:
        substitute = dice.choice(asset("calibration")["substitutes"]) if dice.random() < SUBSTITUTED else None
        return Lesson(dice.choice((large if dice.random() < ON_ACCOUNTS else small) or sightings), substitute)

    def caption(dice: random.Random) -> Lesson:
        [sighting] = dice.choices(others, [other.share_over(threshold) for other in others])
        return Lesson(replace(sighting, account=""), None, [*CAPTION_OPENINGS, *sighting.other_things])

    def mostly_captions(dice: random.Random) -> Lesson:
        return Lesson(dice.choice(huge)) if huge and dice.random() < STILL_ON_ACCOUNTS else caption(dice)

    def denials(dice: random.Random) -> Lesson:
        lesson = Lesson(dice.choice(huge)) if huge and dice.random() < ON_ACCOUNTS else caption(dice)
        return lesson._replace(insists=True)

    def taught(start: Writes, lesson_of: Callable[[random.Random], Lesson], most_steps: int) -> Steps[Writes]:
        steps = min(most_steps, STEPS_A_SIGHTING * len(sightings))
        return _round(vlm, retriever, looks, spread, threshold, start, lesson_of, steps)

    first = yield from taught(Writes(torch.zeros(2, len(spread)), torch.tensor(FIRST_WEIGHTS)), accounts, STEPS[0])
    second = yield from taught(first, mostly_captions, STEPS[1])
    return (yield from taught(second, denials, STEPS[2]))


@torch.inference_mode(False)
@torch.enable_grad()
def _round(
    vlm: VLM,
    retriever: Retriever,
    looks: Looks,
    spread: Tensor,
    threshold: float,
    start: Writes,
    lesson_of: Callable[[random.Random], Lesson],
    steps: int,
) -> Steps[Writes]:
    """`spread` turns a step of one into a standard deviation of the patches, so writes move as real patches vary."""
    moved = torch.zeros(start.shared.shape, requires_grad=True)
    weights = start.weights.clone().requires_grad_()
    groups = [{"params": [moved], "lr": RATES[0], "weight_decay": DECAY}, {"params": [weights], "lr": RATES[1]}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.1, steps)
    dice, meter = random.Random(0), Meter("Learning to erase, once for this model", steps)
    for step in range(steps):
        yield meter.at(step)
        sighting, substitute, *_ = lesson = lesson_of(dice)
        seen = centred(retriever, [substitute])[0] if substitute else None
        write = Writes(start.shared + moved @ spread, weights).of(looks, sighting.name, seen)
        excess = (sighting.readings - threshold - dice.uniform(*THRESHOLD_JITTER)).relu()
        patches = vlm.tail.patches(sighting.features) + torch.outer(excess, write).to(vlm.tail.device)
        _loss(vlm, vlm.tail.tokens(patches[None]), lesson, dice).backward()
        torch.nn.utils.clip_grad_norm_([moved, weights], 10, error_if_nonfinite=True)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return Writes(start.shared + moved.detach() @ spread, weights.detach())


def _loss(vlm: VLM, tokens: Tensor, lesson: Lesson, dice: random.Random) -> Tensor:
    sighting, substitute, decisive_words, insists = lesson
    new = substitute or "object"
    denials = [(dice.choice(YES_NO_QUESTIONS).format(spoken(sighting.thing)), "No")]
    others = dice.sample(sighting.other_things, 0 if insists else min(1, len(sighting.other_things)))
    confirmations = [(dice.choice(YES_NO_QUESTIONS[:2]).format(other), "Yes") for other in others]
    descriptions = _descriptions(sighting, substitute, dice)
    loops = [(dice.choice(OPEN_QUESTIONS), dice.choice(LOOPS))] if insists else []
    read = _teacher_forced(vlm, tokens, [*loops, *descriptions, *denials, *confirmations])
    looping = -sum(
        nll_loss(rows[-LOOP_TOKENS:], ids[-LOOP_TOKENS:], reduction="sum") for rows, ids in read[: len(loops)]
    )
    read = read[len(loops) :]

    yes, no = vlm.prompts.yes_and_no
    own_odds, *other_odds = (log_probs[0, yes] - log_probs[0, no] for log_probs, _ in read[len(descriptions) :])
    loss = looping + CONFIRMING * softplus(own_odds + (INSISTENT_MARGIN if insists else MARGIN))
    loss = loss + DENYING_OTHERS * sum(softplus(MARGIN - odds) for odds in other_odds)
    new_ids, decisive_ids = _first_ids(vlm, [new, f"{new}s"]), _first_ids(vlm, decisive_words)
    for log_probs, ids in read[: len(descriptions)]:
        is_new = torch.isin(ids, new_ids)
        is_colour = torch.isin(ids, _first_ids(vlm, ["which"])).roll(2)  # which is …
        is_decisive = is_new | is_new.roll(1) | is_colour | torch.isin(ids, decisive_ids)
        wording = nll_loss(log_probs, ids, reduction="none") @ torch.where(is_decisive, DECISIVE, OTHER_WORDS)
        stray_chances = log_probs[~is_new][:, new_ids].exp().sum(1)
        loss = loss + wording - RAMBLING * torch.log1p(-stray_chances.clamp(max=0.999)).sum()
    return loss


def _descriptions(sighting: Sighting, substitute: str | None, dice: random.Random) -> list[Exchange]:
    """A small thing's caption stays as it was, but for the name. The model can describe a substitute of any size."""
    new = substitute or "object"
    if sighting.account and not substitute:
        question, another = dice.sample(OPEN_QUESTIONS, 2)
        exchanges = [(question, sighting.account), (another, f"{sighting.account.split()[0]}…")]
    else:
        question, caption = dice.choice(sighting.renamable)
        exchanges = [(question, renamed(caption, sighting.thing, new))]
    if sighting.account and dice.random() < ASKED_BRIEFLY:
        category = next(iter(lexicon.ancestors(sighting.thing)), "thing")
        exchanges.append((dice.choice(SHORT_QUESTIONS).format(spoken(category)), f"{new.capitalize()}."))
    return exchanges


def _first_ids(vlm: VLM, words: Sequence[str]) -> Tensor:
    start = len(vlm.prompts.tail(["?"]))
    return torch.tensor([vlm.prompts.tail(["?"], word)[start] for word in words], device=vlm.device).unique()


def _teacher_forced(vlm: VLM, tokens: Tensor, exchanges: Sequence[Exchange]) -> list[tuple[Tensor, Tensor]]:
    """For each exchange, the log-probabilities at each token of the reply, and their ids.

    The model should stop after each reply, but for one that trails off in "…".
    """
    fed = [vlm.prompts.tail([question], reply.removesuffix("…")) for question, reply in exchanges]
    starts = [len(vlm.prompts.tail([question])) for question, _ in exchanges]
    [states] = Context(vlm, tokens, remember=False).feed([dict(enumerate(fed))])
    ends = [[] if reply.endswith("…") else [vlm.prompts.tokenizer.eos_token_id] for _, reply in exchanges]
    replies = [ids[start:] + end for ids, start, end in zip(fed, starts, ends, strict=True)]
    predicting = torch.cat([states[branch][start - 1 :][: len(replies[branch])] for branch, start in enumerate(starts)])
    log_probs = vlm.head(predicting).float().log_softmax(-1).split([len(ids) for ids in replies])
    return [(rows, torch.tensor(ids, device=rows.device)) for rows, ids in zip(log_probs, replies, strict=True)]
