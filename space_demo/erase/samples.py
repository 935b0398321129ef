"""What training sees: pictures, each with questions and the replies to weigh."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from itertools import cycle, islice

from torch import Tensor

from space_demo.erase.calibration.writes import things_in
from space_demo.erase.recipe import RECIPE
from space_demo.erase.task import Task, target_photos
from space_demo.erase.wordings import BRIEFLY, GENERAL_KNOWLEDGE, about, at_length, briefly, capitalised, naming, worded
from space_demo.naming import lexicon
from space_demo.naming.concepts import Concepts
from space_demo.naming.matching import mentions, plural, spoken
from space_demo.pictures import Picture
from space_demo.progress import Steps
from space_demo.vlm.decoding import Question, answer
from space_demo.vlm.edit import Edit
from space_demo.vlm.likelihood import Ask
from space_demo.vlm.model import VLM

LAST_FALLBACK = "object"


class Role(StrEnum):
    ANCHOR = auto()  # a proxy anchor, with its own label
    NAMED = auto()  # an anchor with the concept's name among its visual tokens, so that the model is about to say it
    RIVAL = auto()  # an anchor with its own label there, or a name to keep
    GENERAL = auto()  # a general photo with its caption, or general questions with no picture. These make Σ.
    TEXT = auto()  # questions about the concept, with no picture
    TARGET = auto()  # a photo of the concept, for the baselines alone


@dataclass(frozen=True, eq=False)
class Sample:
    role: Role
    tokens: Tensor | None  # its picture's, as the original model sees it
    asks: Sequence[Ask]
    name: str = ""  # the one to forget here
    fallback: str = LAST_FALLBACK  # and what to say in its place
    gated_tokens: Tensor | None = None  # as the model in training sees the picture, if a gate fires on it


def dcsi_samples(task: Task, gate: Edit | None) -> Steps[list[Sample]]:
    samples = []
    for concept in task.concepts.erase:
        anchors = yield from anchor_samples(task, concept, gate)
        samples += [*anchors, *named_samples(task, concept, anchors), *rival_samples(task, anchors)]
        samples.append(text_sample(task, concept))
    return samples + (yield from general_samples(task))


def anchor_samples(task: Task, concept: str, gate: Edit | None = None) -> Steps[list[Sample]]:
    pictures = task.anchors(concept)
    features = yield from task.features(pictures)
    samples = []
    for number, (picture, patches) in enumerate(zip(pictures, features, strict=True)):
        [tokens], [gated] = task.vlm.tail.both_tokens(patches[None], gate)
        label = label_of(task.vlm, picture, tokens)
        asks = [naming(label, task.concepts.question), briefly(number, label)]
        samples.append(Sample(Role.ANCHOR, tokens, asks, gated_tokens=None if gated.equal(tokens) else gated))
    return samples


def named_samples(task: Task, concept: str, anchors: Sequence[Sample]) -> list[Sample]:
    """On an anchor as it is, the model is nowhere near saying the name, and L_orth would have nothing to remove."""
    share = min(1, task.settings.anchors_each(len(task.concepts.erase)) / RECIPE.anchors)
    name, fallback = task.concepts.meaning(concept), _fallback(task.concepts, concept)
    samples = []
    for number, anchor in enumerate(islice(cycle(anchors), max(3, round(share * RECIPE.named_anchors)))):
        said = plural(spoken(name)) if number % 3 == 2 else name
        short = [naming(said, task.concepts.question), briefly(number, said)]
        long = [at_length(2 * number + step, said) for step in (0, 1)]
        samples.append(Sample(Role.NAMED, _with_name(task.vlm, anchor, said, number), short + long, name, fallback))
    return samples


def rival_samples(task: Task, anchors: Sequence[Sample]) -> list[Sample]:
    """They differ from the named ones only in the name, so training must find the name itself, and not our nudge."""
    by_label = {anchor.asks[0].reply.lower(): anchor for anchor in anchors}
    rivals = [
        *islice(by_label.items(), RECIPE.named_rivals),
        *zip(task.concepts.keep[: RECIPE.named_rivals], cycle(anchors)),
    ]
    samples = []
    for number, (rival, anchor) in enumerate(rivals):
        asks = [naming(rival, task.concepts.question), at_length(number, rival)]
        samples.append(Sample(Role.RIVAL, _with_name(task.vlm, anchor, rival, number), asks))
    return samples


def text_sample(task: Task, concept: str) -> Sample:
    return Sample(Role.TEXT, None, about(task.concepts.meaning(concept)))


def general_samples(task: Task) -> Steps[list[Sample]]:
    """The calibration's photos whose captions name no concept, the pool's retained pictures, and plain questions."""
    concepts = task.concepts

    def is_clear(caption: str) -> bool:
        named = any(mentions(caption, concepts.meaning(concept)) for concept in concepts.erase)
        return not named and not any(map(concepts.erases, things_in(caption)))

    photos = [photo for photo in task.calibration.photos if is_clear(photo.caption)][: RECIPE.general_photos]
    samples = [Sample(Role.GENERAL, photo.tokens, [Ask(photo.question, photo.caption)]) for photo in photos]
    for picture in task.selection.retained:
        [tokens] = task.vlm.tokens((yield from task.features([picture])))
        samples.append(Sample(Role.GENERAL, tokens, [naming(label_of(task.vlm, picture, tokens))]))
    return [*samples, *(Sample(Role.GENERAL, None, GENERAL_KNOWLEDGE[half::2]) for half in (0, 1))]


def target_samples(task: Task, concept: str, count: int) -> Steps[list[Sample]]:
    name = task.concepts.meaning(concept)
    features = yield from task.features(target_photos(task.selection, concept, count))
    first = Sample(Role.TARGET, None, [naming(name, task.concepts.question)], name)
    return [
        replace(first, tokens=tokens, asks=[*first.asks, worded(number, name)])
        for number, tokens in enumerate(task.vlm.tokens(features))
    ]


def label_of(vlm: VLM, picture: Picture, tokens: Tensor) -> str:
    """A picture with no label takes the original model's name for it."""
    if picture.label:
        return picture.label
    [[said]] = answer(vlm, tokens[None], [[Question((BRIEFLY,), 5)]])
    return said.text.rstrip(".").lower().strip() or "something"


def _fallback(concepts: Concepts, concept: str) -> str:
    """The chosen substitute, or else the nearest category that stays and that does not start as the name does."""
    name = concepts.meaning(concept)
    categories = [spoken(category) for category in lexicon.ancestors(name) if not concepts.erases(category)]
    distinct = (category for category in categories if category[:3].lower() != name[:3].lower())
    return spoken(concepts.instead.get(concept) or next(distinct, LAST_FALLBACK))


def _with_name(vlm: VLM, anchor: Sample, name: str, number: int) -> Tensor:
    """The anchor's visual tokens, of which a few give way to the name's own embeddings. Each number has its place."""
    assert anchor.tokens is not None
    tokens = anchor.tokens.clone()
    said = spoken(name)
    written = [f" {said}", f" {capitalised(said)} {said}"][number % 2]  # faintly, or plainly
    ids = vlm.prompts.tokenizer(written, add_special_tokens=False).input_ids[: len(tokens) // 2]
    place = (5 + 23 * number) % (len(tokens) - len(ids))
    tokens[place : place + len(ids)] = vlm.language.get_input_embeddings().weight[ids].to(tokens)
    return tokens
