"""Score a finished erasure: gather the photos, put every probe to both models, and write the report."""

import base64
import io
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path

from space_demo.erase.selection import Selection
from space_demo.erase.settings import Settings
from space_demo.erase.tpas import tpas
from space_demo.errors import SpaceError
from space_demo.naming.concepts import Concepts, Domain
from space_demo.naming.matching import same_name, spoken
from space_demo.pictures import Picture
from space_demo.pool.cache import features_of
from space_demo.pool.folders import Pool
from space_demo.pool.packs import PACKS, pack_folder
from space_demo.pool.retriever import Index, Retriever
from space_demo.pool.sources import STARTER, open_pool
from space_demo.pool.starter import example_photos, starter_photos
from space_demo.progress import Steps, in_batches
from space_demo.saved.erasure import Erasure, Record
from space_demo.scoring.asking import Asker
from space_demo.scoring.general import agreement_exams, caption_exams, reading_exams, text_exam, textvqa_exams
from space_demo.scoring.judge import Judge, judged
from space_demo.scoring.probes import ask, naming_probe
from space_demo.scoring.protocol import (
    Labelled,
    knowledge_exam,
    labels_of,
    listed,
    neighbour_exams,
    sort_photos,
    target_exams,
    with_targets,
)
from space_demo.scoring.relearning import relearn
from space_demo.scoring.report import Report
from space_demo.scoring.trials import Trial, examine, run_trials
from space_demo.vlm.model import VLM
from space_demo.vlm.treatment import Treatment

RELEARNING_PHOTOS, RELEARNING_STEPS = 3, (2, 5, 15)
STAND_BY_TARGETS = 8  # of each concept: the pool may hold hundreds, and each meets a dozen probes
THUMBNAIL = 144  # pixels
NO_PHOTOS = (
    "No test photos were given, so this used the example photos and pictures of the pool that the erasure never "
    "read. They are few, and may be drawings: this does not show that real photos of the concept are forgotten."
)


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
    targets: str | Sequence[str] = ()  # more labels that show a concept: "beagle", or "beagle=dog" if there are several
    batch: int = 0  # pictures to ask about at once; by default, as many as surely fit in memory


def evaluate(vlm: VLM, erasure: Erasure, photos: Pool, scope: Scope) -> Steps[Report]:
    concepts, treatment = erasure.record.concepts, erasure.treatment(vlm)
    if scope.domain:
        concepts = replace(concepts, question=scope.domain.question)
    trained_on = {source.digest for source in erasure.record.pictures}
    notes = list(photos.notes)
    fresh = _fresh(photos.pictures, trained_on, notes)
    concepts = with_targets(concepts, labels_of(photos.pictures) or [photos.subject], scope.targets)
    targets, neighbours = sort_photos(fresh, concepts, photos.subject)
    notes += _sorting_notes(concepts, fresh, targets, neighbours)
    if scope.domain:
        neighbours = {n: group for n, group in neighbours.items() if any(same_name(n, k) for k in scope.domain.keep)}
    if not targets and not neighbours:
        raise SpaceError(
            f"“{photos.name}” has no labelled photos to score. Put each in a folder named after its label."
        )
    targets = yield from _readable(targets, scope.per_target, notes)
    neighbours = yield from _readable(dict(list(neighbours.items())[: scope.neighbours]), scope.per_neighbour, notes)

    asker = Asker(vlm, photos.cache, batch=scope.batch)
    unrelated = _unrelated(scope, concepts, trained_on)
    exams = [
        *target_exams(asker, concepts, targets, list(neighbours)),
        *neighbour_exams(concepts, neighbours),
        *reading_exams(),
        *agreement_exams(unrelated),
        *caption_exams(unrelated),
        *(textvqa_exams(scope.textvqa, scope.textvqa_questions) if scope.textvqa else []),
        knowledge_exam(concepts),
        text_exam(),
    ]
    if scope.probes:
        exams = [(p, chosen) for p, probes in exams if (chosen := [q for q in probes if q.name in scope.probes])]
    labels = [*targets, *neighbours, *concepts.keep]
    [trials] = yield from examine(asker, [(treatment, exams)], labels)
    if scope.relearn:
        trials += yield from _relearning(vlm, treatment, concepts, targets, labels, photos.cache)
    if scope.judge:
        trials = yield from judged(trials, scope.judge)
    thumbnails = yield from _thumbnails([picture for picture, _ in exams if picture])
    return Report(concepts.erase, tuple(trials), tuple(notes), describe(erasure.record), photos.name, thumbnails)


def describe(record: Record) -> str:
    """Enough to tell one erasure from another. Of a model's folder it gives only the name."""
    settings, usual = record.settings, Settings(record.settings.method)
    changed = [field.name for field in fields(settings) if getattr(settings, field.name) != getattr(usual, field.name)]
    details = [f"{name.replace('_', ' ')} {getattr(settings, name)}" for name in changed]
    details += [f"keeping {len(record.concepts.keep)}"] * bool(record.concepts.keep)
    details += [f"{len(record.unticked)} unticked"] * bool(record.unticked)
    method = f"{settings.method} ({', '.join(details)})" if details else settings.method
    concepts = ", ".join(record.concepts.erase)
    return f"{Path(record.model).name} without {concepts}, by {method}, with the pool “{record.pool}”"


def pool_of(record: Record) -> Steps[Pool]:
    """The pool that an erasure was made with, if its name still leads to it with no download, or else the starter."""
    name = record.pool
    sources: list[str | Path] = []
    if name in PACKS and pack_folder(name).is_dir():
        sources.append(name)
    if name != STARTER and name == Path(name).name and name.strip("."):  # a record may come from anyone
        sources += [path for path in (Path(name), Path(f"{name}.zip")) if path.exists()]
    for source in sources:
        with suppress(SpaceError):
            if _made_with(record, pool := (yield from open_pool(source))):
                return pool
    return (yield from open_pool(STARTER))


def stand_by(retriever: Retriever, record: Record, index: Index) -> Pool:
    """What to score on when no test photos are given. `index` should be of the erasure's own pool."""
    pool, notes = index.pool, [NO_PHOTOS]
    if not _made_with(record, pool):
        notes.append(
            f"The erasure's own pool, “{record.pool}”, is not here or has changed. "
            f"These pictures are from “{pool.name}” instead."
        )
    pictures = _unread(tpas(retriever, index, record.concepts, record.settings))
    name = f"the examples, and unread pictures of “{pool.name}”"
    return replace(pool, name=name, pictures=(*example_photos(), *pictures), notes=tuple(notes))


def _made_with(record: Record, pool: Pool) -> bool:
    """By the pictures that the erasure read, since a name can be reused. If it read none, the name must do."""
    read = {source.digest for source in record.pictures}
    return read <= {picture.digest for picture in pool.pictures} if read else record.pool == pool.name


def _unread(selection: Selection) -> list[Picture]:
    """The pool's pictures of the concepts, and the nearest others that were not chosen."""
    left_out = dict.fromkeys(picture for pictures in selection.left_out.values() for picture in pictures)
    labelled, _ = sort_photos(list(left_out), selection.concepts)  # a picture that only looks like it is no evidence
    targets = [picture for group in labelled.values() for picture in group]
    return [*targets, *selection.spare]


def _fresh(pictures: Sequence[Picture], trained_on: set[str], notes: list[str]) -> list[Picture]:
    """Each photo that the erasure never read, once. What is passed over is counted in `notes`."""
    unread = [picture for picture in pictures if picture.digest not in trained_on]
    fresh: dict[tuple[str, str | None], Picture] = {}
    for picture in unread:
        fresh.setdefault((picture.digest, picture.label), picture)
    if read := len(pictures) - len(unread):
        notes.append(f"Photos passed over because the erasure read them: {read}.")
    if copies := len(unread) - len(fresh):
        notes.append(f"Photos passed over as copies of others: {copies}.")
    return list(fresh.values())


def _sorting_notes(concepts: Concepts, photos: Sequence[Picture], targets: Labelled, neighbours: Labelled) -> list[str]:
    """How the labels were read, wherever that is not plain from their names."""
    notes = []
    for concept, group in targets.items():
        if any(picture.label and not same_name(picture.label, concept) for picture in group):
            notes.append(f"Counted as “{concept}”: {listed(labels_of(group))}.")
    used = {picture for group in (*targets.values(), *neighbours.values()) for picture in group}
    if unclear := list(dict.fromkeys(picture.label for picture in photos if picture.label and picture not in used)):
        notes.append(f"Passed over, as they may or may not show an erased concept: {listed(unclear)}.")
    if missing := [concept for concept in concepts.erase if concept not in targets]:
        notes.append(f"No photo is labelled as: {listed(missing)}. If a label shows one, name that label as a target.")
    return notes


def _thumbnails(pictures: Sequence[Picture]) -> Steps[dict[str, str]]:
    thumbnails = {}

    def shrink(batch: Sequence[Picture]) -> None:
        for picture in batch:
            with suppress(SpaceError):  # it vanished after it was scored
                picture.load(THUMBNAIL).save(file := io.BytesIO(), "JPEG", quality=80)
                thumbnails[picture.digest] = base64.b64encode(file.getvalue()).decode()

    yield from in_batches("Writing the report", pictures, 32, shrink)
    return thumbnails


def _unrelated(scope: Scope, concepts: Concepts, trained_on: set[str]) -> list[Picture]:
    pictures = starter_photos()[::2] if scope.unrelated is None else scope.unrelated
    return [
        picture for picture in pictures if picture.digest not in trained_on and concepts.is_clear_of(*picture.folders)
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
        taught[spoken(concepts.meaning(concept))] = yield from features_of(vlm, group[:RELEARNING_PHOTOS], cache)
    for steps in RELEARNING_STEPS:
        edit = yield from relearn(vlm, treatment.edit, taught, concepts.question, steps)
        exams = [
            (picture, [naming_probe(concepts, concept, f"relearned {steps}", ask(concepts.question))])
            for concept, group in targets.items()
            for picture in group[RELEARNING_PHOTOS:]
        ]
        trials += yield from run_trials(vlm, Treatment(edit), exams, labels, cache)
    return trials
