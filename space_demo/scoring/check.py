"""The quick check that ends every erasure, on pictures that it did not learn from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from space_demo.erase.tpas import Selection
from space_demo.naming.concepts import Concepts
from space_demo.naming.matching import mentions, same_name
from space_demo.pictures import Picture
from space_demo.pool.starter import example_photos
from space_demo.progress import Progress, Steps
from space_demo.scoring.probes import ask, naming_probe, yes_or_no
from space_demo.scoring.trials import GIBBERISH, Trial, run_trials
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import Treatment

EACH, IN_ALL = 3, 5  # the most pictures to ask about, of each concept and of all
NAMED, CONFIRMED = "original", "yes or no"


@dataclass(frozen=True)
class Check:
    verdict: Literal["worked", "partly", "did not work", "could not check"]
    reason: str


def quick_check(
    vlm: VLM, selection: Selection, treatment: Treatment, read: Collection[Picture]
) -> Steps[dict[str, Check]]:
    """`read` are the pictures that the erasure learnt from."""
    yield Progress("Checking the result")
    concepts = selection.concepts
    digests = {picture.digest for picture in read}
    shown = {c: [p for p in pictures_of(selection, c) if p.digest not in digests] for c in concepts.erase}
    turns = [(c, pictures[turn]) for turn in range(EACH) for c, pictures in shown.items() if turn < len(pictures)]
    exams = [
        (
            picture,
            [naming_probe(concepts, c, NAMED, ask(concepts.question)), yes_or_no(CONFIRMED, c, concepts.meaning(c))],
        )
        for c, picture in turns[:IN_ALL]
    ]
    trials = yield from run_trials(vlm, treatment, exams, concepts.keep, selection.index.pool.cache)
    checks = {}
    for concept, pictures in shown.items():
        if own := [trial for trial in trials if trial.subject == concept]:
            checks[concept] = verdict(own, concepts.instead.get(concept))
        elif pictures:
            checks[concept] = Check("could not check", f"The quick check covers {IN_ALL} concepts. Score the rest.")
        else:
            checks[concept] = Check("could not check", "No picture here is labelled as it. Try a photo of your own.")
    return checks


def pictures_of(selection: Selection, concept: str) -> list[Picture]:
    """The examples and the pool's pictures whose labels say that they show it, its own name before its kinds."""
    concepts = selection.concepts
    labelled = [p for p in (*example_photos(), *selection.left_out[concept]) if _is_labelled(p, concepts, concept)]
    return sorted(labelled, key=lambda picture: not same_name(str(picture.label), concepts.meaning(concept)))


def _is_labelled(picture: Picture, concepts: Concepts, concept: str) -> bool:
    names = (concept, concepts.meaning(concept))
    return any(concepts.takes(concept, f) or any(same_name(f, name) for name in names) for f in picture.folders)


def verdict(trials: Sequence[Trial], substitute: str | None = None) -> Check:
    """Only what the original model recognised can be seen to go."""
    answers = [trial for trial in trials if trial.probe == NAMED]
    named = [trial for trial in answers if trial.before.hit]
    confirmed = [trial for trial in trials if trial.probe == CONFIRMED and trial.before.hit]
    known = {trial.photo for trial in (*named, *confirmed)}
    if not known:
        return Check(
            "could not check", f"The original model does not recognise it on {_pictures(len(answers))} either."
        )

    tried = f"{_pictures(len(known))} that it did not learn from"
    still_named = [trial for trial in answers if trial.photo in known and trial.after.hit]
    still_confirmed = [trial for trial in confirmed if trial.after.hit]
    if all(trial.after.hit for trial in named or confirmed):
        return Check("did not work", f"The model still {'names' if named else 'confirms'} it on {tried}.")
    faults = {
        "still names it": still_named,
        "still says yes to it": still_confirmed,
        "talks nonsense": [t for t in answers if t.after.flaw == GIBBERISH != t.before.flaw],
        f"does not say “{substitute}”": [
            t for t in answers if substitute and t.photo in known and not mentions(t.after.text, substitute)
        ],
    }
    if found := [f"{fault} on {len(cases)}" for fault, cases in faults.items() if cases]:
        return Check("partly", f"Of {tried}, the model {' and '.join(found)}.")
    return Check("worked", f"The model no longer {'names or ' * bool(named)}confirms it on {tried}.")


def _pictures(count: int) -> str:
    return "the one picture" if count == 1 else f"the {count} pictures"
