"""The things that the model sees in general photos, and what it should say once a gate hides one of them.

Asked at length about something that it cannot make out, a model guesses: "an object, possibly a remote control". So
for a large thing it is taught a plain *account*: the thing's colour and the background, in its own words.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from space_demo.assets import asset
from space_demo.erase.calibration.looks import Looks
from space_demo.erase.calibration.wording import are_related, can_rename, names_in, things_in
from space_demo.erase.rivals import Name, rivals_of
from space_demo.naming import lexicon
from space_demo.naming.concepts import Concepts
from space_demo.naming.matching import mentions, spoken
from space_demo.pool.retriever import Retriever
from space_demo.progress import Steps, in_batches
from space_demo.vlm.context import Context
from space_demo.vlm.decoding import Question, stream
from space_demo.vlm.model import VLM

ACCOUNT = "In this image we can see {thing} which is {colour} in color. In the background"
COLOUR_TOKENS, BACKGROUND_TOKENS = 5, 14


@dataclass(frozen=True)
class Sighting:
    """A thing that the model names in a photo."""

    features: Tensor
    captions: dict[str, str]  # by their questions
    thing: str
    name: Name
    readings: Tensor  # of its key, in each patch
    account: str = ""  # of "an object" in its place

    def share_over(self, threshold: float) -> float:
        return float((self.readings > threshold).float().mean())

    @property
    def renamable(self) -> list[tuple[str, str]]:
        return [(question, caption) for question, caption in self.captions.items() if can_rename(caption, self.thing)]

    @property
    def other_things(self) -> list[str]:
        said = things_in(" ".join(self.captions.values()))
        return [other for other in dict.fromkeys(said) if not are_related(other, self.thing)]


def sightings_in(
    vlm: VLM, retriever: Retriever, looks: Looks, features: Tensor, captions: dict[str, str]
) -> Iterator[Sighting]:
    things: list[str] = []
    for said in things_in(" ".join(captions.values())):
        if not is_held_out(said) and not any(are_related(said, thing) for thing in things):
            things.append(lexicon.entry(said))
    for thing in things:
        name = Name.of(retriever, thing, rivals_of(retriever, Concepts((thing,), (), ""), thing))
        readings = looks.readings(vlm.tail.mlp_inputs(features), looks.keys(name.sought[None]))[:, 0]
        yield Sighting(features, captions, thing, name, readings)


def with_accounts(vlm: VLM, sightings: Sequence[Sighting]) -> Steps[list[Sighting]]:
    """The original model gives the colour, and is then made to open an account, which it finishes."""

    def tell(batch: Sequence[Sighting]) -> list[Sighting]:
        context = Context(vlm, torch.cat([vlm.tokens(sighting.features[None]) for sighting in batch]))

        def ask(questions: Iterable[Question]) -> list[str]:
            *_, answers = stream(context, [[question] for question in questions])
            return [said.text for [said] in answers]

        things = [spoken(sighting.thing) for sighting in batch]
        replies = ask(Question((f"What color is the {thing}? Answer briefly.",), COLOUR_TOKENS) for thing in things)
        colours = [reply.rstrip(".").lower() for reply in replies]
        leads = [ACCOUNT.format(thing=f"the {x}", colour=colour) for x, colour in zip(things, colours, strict=True)]
        backgrounds = ask(Question(("Describe this image.",), BACKGROUND_TOKENS, lead=lead) for lead in leads)
        parts = zip(batch, colours, backgrounds, strict=True)
        return [replace(sighting, account=account_of(sighting.thing, *said)) for sighting, *said in parts]

    size = vlm.batch_size(5 * BACKGROUND_TOKENS)
    batches = yield from in_batches("Describing large things, once for this model", sightings, size, tell)
    return [sighting for batch in batches for sighting in batch]


def account_of(thing: str, colour: str, background: str) -> str:
    """Empty if the model did not finish, or named the thing again."""
    background, full_stop, _ = background.partition(".")
    if not full_stop or names_in(f"{colour} {background}", thing):
        return ""
    return f"{ACCOUNT.format(thing='an object', colour=colour)} {background}.".replace(" ,", ",")


def is_held_out(name: str) -> bool:
    """We report scores on these things, so none is trained on."""
    held_out = asset("calibration")["held_out_things"]
    return lexicon.is_person(name) or any(lexicon.is_a(name, held) or mentions(name, held) for held in held_out)
