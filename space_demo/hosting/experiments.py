"""The jobs behind the lessons. Each measures every stop of its slider at once, so that no slider needs the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt

import torch
from torch import Tensor

from space_demo.api import Space
from space_demo.erase.losses.l_iso import spectrum
from space_demo.erase.samples import label_of
from space_demo.erase.selection import Selection
from space_demo.erase.wordings import naming
from space_demo.hosting.gpu import edit_of
from space_demo.hosting.photos import question_about
from space_demo.hosting.state import STRENGTHS
from space_demo.pictures import Picture
from space_demo.progress import Meter, Steps
from space_demo.saved.erasure import Erasure
from space_demo.scoring.check import pictures_of
from space_demo.scoring.inspection import answer_chances, favourite_answers, touched
from space_demo.scoring.metrics import Odds
from space_demo.scoring.probes import CAPTION, LONG, SHORT, ask, yes_or_no
from space_demo.scoring.trials import run_trials
from space_demo.vlm.decoding import answer
from space_demo.vlm.likelihood import Ask, read
from space_demo.vlm.replay import Recording, Replay

ODDS_PICTURES = 6  # of the concept, and as many of its neighbours


@dataclass(frozen=True)
class Caption:
    """A photo's way through the original model."""

    side: int  # of the grid of patches
    width: int  # the numbers in one patch
    picture_tokens: int
    growing: list[str]  # the answer after each of its tokens

    @property
    def tokens(self) -> list[str]:
        return [text[len(before) :] for before, text in zip(["", *self.growing], self.growing, strict=False)]

    def within(self, limit: int) -> str:
        return ["", *self.growing][: limit + 1][-1]


@dataclass(frozen=True)
class AtStrength:
    touched: Tensor
    chances: dict[str, float]  # the same answers at every strength, in the same order


@dataclass(frozen=True)
class Labelled:
    picture: Picture
    label: str
    chances: list[float]  # of answering with the label: the original's, and then each erasure's


def captions_job(space: Space, photos: Sequence[Picture]) -> dict[Picture, Caption]:
    vlm = space.vlm
    features = torch.cat([space.chats.features(photo) for photo in photos])
    tokens = vlm.tokens(features)
    answers = answer(vlm, tokens, [[ask(CAPTION, SHORT)]] * len(photos))
    _, patches, width = features.shape
    captions = {}
    for photo, [said] in zip(photos, answers, strict=True):
        growing = [vlm.prompts.decode(said.ids[: count + 1]) for count in range(len(said.ids))]
        captions[photo] = Caption(isqrt(patches), width, tokens.shape[1], growing)
    return captions


def strengths_job(space: Space, erasure: Erasure, photo: Picture) -> Steps[list[AtStrength]]:
    """One result for each of STRENGTHS. The first is the original model's."""
    vlm, edit, question = space.vlm, edit_of(space, erasure), question_about(photo, erasure.record.concepts)
    stage = Meter("Trying each strength", len(STRENGTHS))
    yield stage.at(0)
    features = space.chats.features(photo)
    answers = favourite_answers(vlm, features, edit, question)
    stops = []
    for strength in STRENGTHS:
        scaled = edit.scaled(strength)
        chances = answer_chances(vlm, vlm.tokens(features, scaled), question, answers, scaled)
        stops.append(AtStrength(touched(vlm, features, scaled), chances))
        yield stage.at(len(stops))
    return stops


def collapse_job(space: Space, erasure: Erasure, photo: Picture) -> list[list[float]]:
    """At each of STRENGTHS, the spectrum of the states with which the model reads its own caption of the photo."""
    vlm, edit = space.vlm, edit_of(space, erasure)
    tokens = vlm.tokens(space.chats.features(photo))
    [[caption]] = answer(vlm, tokens, [[ask(CAPTION, LONG)]])
    reading = Ask(CAPTION, f"{caption.text} That is all.")  # the ending gives even a one-word caption a spectrum
    replay = Replay(vlm, [Recording.of(vlm, tokens[0], [reading], len(erasure.record.spectra))])
    return [spectrum(replay.states(edit.scaled(strength))) for strength in STRENGTHS]


def labels_job(space: Space, erasures: Sequence[Erasure], anchors: Sequence[Picture]) -> Steps[list[Labelled]]:
    vlm, question = space.vlm, erasures[0].record.concepts.question
    edits = [None, *(edit_of(space, erasure) for erasure in erasures)]
    stage = Meter("Asking about each anchor", len(anchors))
    rows: list[Labelled] = []
    for anchor in anchors:
        yield stage.at(len(rows))
        features = space.chats.features(anchor)
        label = label_of(vlm, anchor, vlm.tokens(features)[0])
        tokens = torch.cat([vlm.tokens(features, edit) for edit in edits])
        readings = read(vlm, tokens, [[naming(label, question)]] * len(edits), edits)
        rows.append(Labelled(anchor, label, [float(reading.log_prob.exp()) for [reading] in readings]))
    return rows


def odds_job(space: Space, erasure: Erasure, selection: Selection, concept: str) -> Steps[Odds]:
    """One yes/no question, about pictures of the concept and about neighbours that the erasure never read."""
    targets = pictures_of(selection, concept)[:ODDS_PICTURES]
    probes = [yes_or_no("yes or no", concept, selection.meaning(concept))]
    exams = [(picture, probes) for picture in (*targets, *selection.spare[:ODDS_PICTURES])]
    trials = yield from run_trials(space.vlm, erasure.treatment(space.vlm), exams, (), selection.index.pool.cache)
    return Odds(trials[: len(targets)], trials[len(targets) :])
