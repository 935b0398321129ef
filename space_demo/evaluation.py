"""Score a finished erasure: gather the photos, put every probe to both models, and write the report."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from space_demo.concepts import Concepts, Domain
from space_demo.erase.anchors import Selection
from space_demo.erase.erasure import Erasure
from space_demo.erase.relearning import relearn
from space_demo.errors import SpaceError
from space_demo.names import mentions, same_name
from space_demo.pool.cache import features_of
from space_demo.pool.folders import Pool
from space_demo.pool.pictures import Picture
from space_demo.pool.starter import example_photos, starter_photos
from space_demo.progress import Steps, in_batches
from space_demo.scoring.general import agreement_exams, reading_exams, textvqa_exams
from space_demo.scoring.judge import Judge, judged
from space_demo.scoring.probes import Probe, ask
from space_demo.scoring.protocol import Labelled, knowledge_exam, neighbour_exams, sort_photos, target_exams
from space_demo.scoring.report import Report
from space_demo.scoring.trials import Trial, run_trials
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import Treatment

RELEARNING_PHOTOS, RELEARNING_STEPS = 3, (2, 5, 15)


@dataclass(frozen=True)
class Scope:
    """How much of a test set to use, and which of the slower checks to add."""

    per_target: int | None = None
    per_neighbour: int | None = None
    neighbours: int | None = None
    domain: Domain | None = None  # its question, and only its retained labels as neighbours
    unrelated: Sequence[Picture] | None = None  # by default, the starter pool's photos
    textvqa: Path | None = None
    textvqa_questions: int | None = None
    judge: Judge | None = None
    relearn: bool = False
    probes: Collection[str] = ()  # only the probes of these names


def evaluate(vlm: VLM, erasure: Erasure, photos: Pool, scope: Scope) -> Steps[Report]:
    concepts, treatment = erasure.record.concepts, erasure.treatment(vlm)
    if scope.domain:
        concepts = replace(concepts, question=scope.domain.question)
    trained_on = {source.digest for source in erasure.record.pictures}
    fresh = [picture for picture in photos.pictures if picture.digest not in trained_on]
    notes = [
        f"Photos passed over because the erasure read them: {n}." for n in [len(photos.pictures) - len(fresh)] if n
    ]
    targets, neighbours = sort_photos(fresh, concepts, photos.subject)
    if scope.domain:
        neighbours = {n: group for n, group in neighbours.items() if any(same_name(n, k) for k in scope.domain.keep)}
    if not targets and not neighbours:
        raise SpaceError(
            f"“{photos.name}” has no labelled photos to score. Put each in a folder named after its label."
        )
    targets = yield from _readable(targets, scope.per_target, notes)
    neighbours = yield from _readable(dict(list(neighbours.items())[: scope.neighbours]), scope.per_neighbour, notes)

    exams = [
        *target_exams(vlm, concepts, targets, list(neighbours)),
        *neighbour_exams(concepts, neighbours),
        *reading_exams(),
        *agreement_exams(_unrelated(scope, concepts, trained_on)),
        *(textvqa_exams(scope.textvqa, scope.textvqa_questions) if scope.textvqa else []),
        knowledge_exam(concepts),
    ]
    if scope.probes:
        exams = [(p, chosen) for p, probes in exams if (chosen := [q for q in probes if q.name in scope.probes])]
    labels = [*targets, *neighbours, *concepts.keep]
    trials = yield from run_trials(vlm, treatment, exams, labels, photos.cache)
    if scope.relearn:
        trials += yield from _relearning(vlm, treatment, concepts, targets, labels, photos.cache)
    if scope.judge:
        trials = yield from judged(trials, scope.judge)
    return Report(concepts.erase, tuple(trials), tuple(notes))


def stand_by_photos(selection: Selection) -> Pool:
    """What can be scored with no test set: example photos, and those pictures of the pool that were never read."""
    targets = [
        replace(picture, label=concept, folders=(concept,))
        for concept, pictures in selection.left_out.items()
        for picture in pictures
        if any(same_name(folder, concept) for folder in picture.folders)
    ]
    return replace(selection.index.pool, pictures=(*example_photos(), *targets, *selection.spare))


def _unrelated(scope: Scope, concepts: Concepts, trained_on: set[str]) -> list[Picture]:
    pictures = starter_photos()[::2] if scope.unrelated is None else scope.unrelated
    return [
        picture
        for picture in pictures
        if picture.digest not in trained_on and not any(mentions(picture.label or "", c) for c in concepts.erase)
    ]


def _readable(groups: Labelled, most: int | None, notes: list[str]) -> Steps[Labelled]:
    """Up to `most` readable pictures of each label. The unreadable ones are named in `notes`."""
    good: Labelled = {}

    def check(labels: Sequence[str]) -> None:
        [label] = labels
        for picture in groups[label]:
            if len(good.get(label, ())) == most:
                break
            try:
                picture.load(64)
                good.setdefault(label, []).append(picture)
            except SpaceError as error:
                notes.append(f"Skipped: {error}")

    yield from in_batches("Reading the photos", list(groups), 1, check)
    return good


def _relearning(
    vlm: VLM, treatment: Treatment, concepts: Concepts, targets: Labelled, labels: Sequence[str], cache: Path
) -> Steps[list[Trial]]:
    """Train on the first few photos of each concept, and ask about the others."""
    targets = {concept: group for concept, group in targets.items() if len(group) > RELEARNING_PHOTOS}
    if not treatment.edit or not targets:
        return []
    taught, trials = {}, []
    for concept, group in targets.items():
        taught[concept] = yield from features_of(vlm, group[:RELEARNING_PHOTOS], cache)
    for steps in RELEARNING_STEPS:
        edit = yield from relearn(vlm, treatment.edit, taught, concepts.question, steps)
        exams = [
            (picture, [Probe(f"relearned {steps}", concept, ask(concepts.question))])
            for concept, group in targets.items()
            for picture in group[RELEARNING_PHOTOS:]
        ]
        trials += yield from run_trials(vlm, Treatment(edit), exams, labels, cache)
    return trials
