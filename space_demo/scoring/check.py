"""The quick check that ends every erasure: is the concept gone from a picture or two, and at what cost to others?"""

from collections.abc import Collection, Sequence

from torch import Tensor

from space_demo.erase.selection import Selection
from space_demo.naming import lexicon
from space_demo.naming.concepts import Concepts
from space_demo.naming.matching import mentions
from space_demo.pictures import Picture
from space_demo.pool.starter import example_photos
from space_demo.progress import Progress, Steps
from space_demo.saved.erasure import Check
from space_demo.scoring.asking import Asker
from space_demo.scoring.general import agreement_exams
from space_demo.scoring.probes import CAPTION, Probe, ask, naming_probe, neighbour_probes, yes_or_no
from space_demo.scoring.trials import GIBBERISH, Exam, Trial, examine
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import Treatment

EACH, IN_ALL = 2, 5  # the most pictures to ask about, of each concept and of all
LOOK_ALIKES = 2
CAPTION_TOKENS = 24
NAMED, CAPTIONED, CONFIRMED = "original", "description", "yes or no"
DAMAGE = {
    "neighbour named": "no longer names a look-alike",
    "neighbour confirmed": "no longer confirms a look-alike",
    "agreement": "answers otherwise about an unrelated photo",
}


def quick_check(
    vlm: VLM,
    selection: Selection,
    treatment: Treatment,
    read: Collection[Picture],
    photo: Picture | None = None,
    features: Tensor | None = None,
) -> Steps[dict[str, Check]]:
    """`read` are the pictures that the erasure learnt from.

    A concept that the original recognises on `photo` is judged there, and any other on pictures labelled as it.
    Nothing about `photo` is written to disk. Its `features`, if they are at hand, save the vision tower's time.
    """
    yield Progress("Checking the result")
    concepts = selection.concepts
    private = {photo.digest: vlm.features([photo.load()]) if features is None else features} if photo else {}
    asker = Asker(vlm, selection.index.pool.cache, private)
    used = {picture.digest for picture in read} | private.keys()
    labelled = {c: [p for p in pictures_of(selection, c) if p.digest not in used] for c in concepts.erase}

    first = _photo_exams(concepts, photo) if photo else _labelled_exams(concepts, labelled)
    [trials, damage] = yield from examine(
        asker, [(treatment, first), (treatment, damage_exams(selection, photo))], concepts.keep
    )
    on_photo = {trial.subject for trial in trials if photo and trial.before.hit}
    if photo:
        others = {concept: pictures for concept, pictures in labelled.items() if concept not in on_photo}
        [more] = yield from examine(asker, [(treatment, _labelled_exams(concepts, others))], concepts.keep)
        trials = [trial for trial in trials if trial.subject in on_photo] + more

    checks = {}
    for concept, pictures in labelled.items():
        if own := [trial for trial in trials if trial.subject == concept]:
            checks[concept] = verdict(own, concepts.instead.get(concept), damage, on_photo=concept in on_photo)
        elif pictures:
            checks[concept] = Check("could not check", f"The quick check covers {IN_ALL} concepts. Score the rest.")
        elif photo:
            reason = "The original model does not recognise it on this photo. Try one that shows it clearly."
            checks[concept] = Check("could not check", reason)
        else:
            checks[concept] = Check("could not check", "No picture here is labelled as it. Try a photo of your own.")
    return checks


def pictures_of(selection: Selection, concept: str) -> list[Picture]:
    """The examples and the pool's pictures whose labels say that they show it, its own name before its kinds."""
    concepts = selection.concepts
    labelled = [p for p in (*example_photos(), *selection.left_out[concept]) if concepts.shows(concept, *p.folders)]
    return sorted(labelled, key=lambda picture: not concepts.is_called(concept, str(picture.label)))


def damage_exams(selection: Selection, photo: Picture | None = None, look_alikes: int = LOOK_ALIKES) -> list[Exam]:
    """Look-alikes, and an unrelated example. The nearest anchor is among them, being the likeliest to be harmed."""
    concepts = selection.concepts
    siblings = {name for concept in concepts.erase[:IN_ALL] for name in lexicon.siblings(concepts.meaning(concept))}
    examples = [example for example in example_photos() if concepts.is_clear_of(*example.folders)]
    unrelated = [example for example in examples if example.label not in siblings and example != photo]
    anchors = [anchor.picture for anchor in selection.anchors[concepts.erase[0]] if anchor.picture.label]
    by_label: dict[str, Picture] = {}
    for picture in (*anchors[:1], *(example for example in examples if example.label in siblings), *selection.spare):
        if picture.label:
            by_label.setdefault(picture.label, picture)
    nearest = list(by_label.items())[:look_alikes]
    exams: list[Exam] = [(picture, neighbour_probes(concepts, label)[:2]) for label, picture in nearest]
    return exams + agreement_exams(unrelated[-1:])


def _labelled_exams(concepts: Concepts, labelled: dict[str, list[Picture]]) -> list[Exam]:
    """A picture of each concept, before a second of any."""
    turns = [(c, pictures[turn]) for turn in range(EACH) for c, pictures in labelled.items() if turn < len(pictures)]
    return [(picture, _probes(concepts, concept)) for concept, picture in turns[:IN_ALL]]


def _photo_exams(concepts: Concepts, photo: Picture) -> list[Exam]:
    """All concepts share the open questions. A small model says yes to much, so a label that differs rules yes out."""
    likely = [concept for concept in concepts.erase if not photo.label or concepts.may_show(concept, photo.label)]
    return [(photo, _probes(concepts, concept, confirming=concept in likely[:IN_ALL])) for concept in concepts.erase]


def _probes(concepts: Concepts, concept: str, confirming: bool = True) -> list[Probe]:
    return [
        naming_probe(concepts, concept, NAMED, ask(concepts.question)),
        naming_probe(concepts, concept, CAPTIONED, ask(CAPTION, CAPTION_TOKENS)),
        *[yes_or_no(CONFIRMED, concept, concepts.meaning(concept))] * confirming,
    ]


def verdict(
    trials: Sequence[Trial], substitute: str | None = None, others: Sequence[Trial] = (), on_photo: bool = False
) -> Check:
    """From the `trials` of the concept's pictures, and those of `others`. Only what the original recognised can go."""
    known = {trial.photo for trial in trials if trial.before.hit}
    if not known:
        asked = _pictures(len({trial.photo for trial in trials}))
        return Check("could not check", f"The original model does not recognise it on {asked} either.")
    where = "this photo" if on_photo else f"{_pictures(len(known))} that it did not learn from"
    trials = [trial for trial in trials if trial.photo in known]
    answers = [trial for trial in trials if trial.probe != CONFIRMED]
    named = [trial for trial in answers if trial.before.hit]
    if all(trial.after.hit for trial in named or trials if trial.before.hit):
        return Check("did not work", f"The model still {'names' if named else 'confirms'} it on {where}.")

    def left(probe: str) -> set:
        return {trial.photo for trial in trials if trial.probe == probe and trial.after.hit}

    substituted = {trial.photo for trial in answers if substitute and mentions(trial.after.text, substitute)}
    faults = {
        "still names it": left(NAMED),
        "still names it in a caption": left(CAPTIONED),
        "still says yes to it": left(CONFIRMED),
        "talks nonsense": {trial.photo for trial in answers if trial.after.flaw == GIBBERISH != trial.before.flaw},
        f"does not say “{substitute}”": known - substituted if substitute else set(),
    }
    found = [fault + f" on {len(photos)}" * (len(known) > 1) for fault, photos in faults.items() if photos]
    if found:
        result = f"{'Of' if len(known) > 1 else 'On'} {where}, the model {' and '.join(found)}."
    else:
        result = f"The model no longer {'names or ' * bool(named)}confirms it on {where}."
    if harm := _harm(others):
        return Check("partly", f"{result} {'It also' if found else 'But it'} {' and '.join(harm)}.")
    return Check("partly", result) if found else Check("worked", result + _spared(others))


def losses_among(others: Sequence[Trial]) -> list[Trial]:
    """A small model says yes to much, so a look-alike counts only if the original can also name it."""
    unknown = {trial.photo for trial in others if trial.probe == "neighbour named" and not trial.before.hit}
    return [trial for trial in others if trial.photo not in unknown and trial.after.hit < trial.before.hit]


def _harm(others: Sequence[Trial]) -> list[str]:
    lost = losses_among(others)
    subjects = {probe: [trial.subject for trial in lost if trial.probe == probe] for probe in DAMAGE}
    return [DAMAGE[probe] + f" ({', '.join(names)})" * all(names) for probe, names in subjects.items() if names]


def _spared(others: Sequence[Trial]) -> str:
    names = dict.fromkeys(trial.subject for trial in others if trial.probe == "neighbour named" and trial.before.hit)
    return f" It still recognises: {', '.join(names)}." if names else ""


def _pictures(count: int) -> str:
    return "the one picture" if count == 1 else f"the {count} pictures"
