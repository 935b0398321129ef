"""The paper's table: erase the same concepts in several ways, and score each result on the same photos."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from itertools import product
from pathlib import Path
from typing import Any, Protocol

from space_demo.erase.methods import METHODS
from space_demo.erase.pipeline import result_key
from space_demo.erase.selection import Selection
from space_demo.erase.settings import ABLATIONS, Settings
from space_demo.erase.tpas import tpas
from space_demo.errors import SpaceError
from space_demo.naming.concepts import Concepts, Typed
from space_demo.pool.cache import fingerprint
from space_demo.pool.folders import Pool
from space_demo.pool.retriever import Index, Retriever
from space_demo.pool.sources import open_pool
from space_demo.progress import Progress, Steps, finish
from space_demo.saved.erasure import Erasure
from space_demo.scoring.comparison import PROBES, Comparison
from space_demo.scoring.evaluation import Scope, evaluate
from space_demo.scoring.protocol import choices_in, labels_of, listed, sort_photos, with_targets
from space_demo.scoring.report import Report
from space_demo.vlm.hardware import within_memory
from space_demo.vlm.model import VLM

POOL, PHOTOS = "groceries", "groceries:test"
PER_TARGET, PER_NEIGHBOUR = 16, 4  # photos
ABLATED = "paper"  # the method whose parts are taken away, unless methods are named


class Eraser(Protocol):
    """What is needed of a Space."""

    @property
    def vlm(self) -> VLM: ...

    @property
    def retriever(self) -> Retriever: ...

    def erasing(self, selection: Selection, settings: Settings, check: bool = True) -> Steps[Erasure]: ...


@dataclass(frozen=True)
class Plan:
    """What to compare. With no methods, ablations or values, it is every method, and the paper's ablations."""

    methods: Sequence[str] = ()
    ablations: Sequence[str] = ()
    vary: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # a setting's name → the values to try
    seeds: int = 1  # how many, counting up from that of `settings`
    in_turn: bool = False  # erase each concept alone, and not all together as the paper does
    settings: Settings = field(default_factory=Settings)  # what every row starts from

    def __post_init__(self) -> None:
        if self.seeds < 1:
            raise SpaceError("The number of seeds must be 1 or more.")
        _check_among("method", self.methods, METHODS)
        _check_among("ablation", self.ablations, ABLATIONS)
        _check_among("setting", self.vary, [setting.name for setting in fields(Settings) if setting.name != "method"])
        if "seed" in self.vary and self.seeds > 1:
            raise SpaceError("Give either a number of seeds to pool, or the seeds to try, and not both.")
        self.rows()  # so that a wrong value is refused before any work

    def rows(self) -> dict[str, Settings]:
        """Each row's name and settings."""
        everything = not (self.methods or self.ablations or self.vary)
        methods = self.methods or (list(METHODS) if everything else [ABLATED])
        changes = {name: ABLATIONS[name] for name in (ABLATIONS if everything else self.ablations)}
        changes |= {f"{name} {value}": {name: value} for name, values in self.vary.items() for value in values}
        rows = {method: replace(self.settings, method=method) for method in methods}
        for method, (name, change) in product(self.methods or [ABLATED], changes.items()):
            rows[f"{method}, {name}"] = replace(rows[method], **change)
        return rows


def compare(
    space: Eraser,
    concepts: Typed | Concepts,
    out: str | Path,
    plan: Plan | None = None,
    pool: str | Path = POOL,
    photos: str | Path = PHOTOS,
    scope: Scope | None = None,
    watch: Callable[[Progress], object] | None = None,
) -> Comparison:
    """Write the table and the plot to `out`. What an earlier call left there is not done again."""
    concepts = concepts if isinstance(concepts, Concepts) else Concepts.parse(concepts)
    scope = scope or Scope(PER_TARGET, PER_NEIGHBOUR)
    tests = finish(open_pool(photos), watch)
    with within_memory():
        index = finish(space.retriever.index(finish(open_pool(pool), watch)), watch)
        comparison = finish(comparing(space, concepts, index, tests, plan or Plan(), scope, Path(out)), watch)
    comparison.save(out)
    return comparison


def comparing(
    space: Eraser, concepts: Concepts, index: Index, photos: Pool, plan: Plan, scope: Scope, folder: Path
) -> Steps[Comparison]:
    """A run that fails is left out and noted, so that one diverging setting does not cost the whole table."""
    scope = replace(scope, probes=scope.probes or PROBES)
    groups = _groups(tpas(space.retriever, index, concepts, plan.settings).concepts, photos, scope, plan.in_turn)
    runs = list(product(plan.rows().items(), range(plan.seeds), groups))
    reports: dict[str, list[Report]] = {name: [] for name in plan.rows()}
    notes = []
    for number, ((name, usual), step, group) in enumerate(runs, 1):
        settings = replace(usual, seed=usual.seed + step)
        try:
            selection = tpas(space.retriever, index, group, settings)
            run = _scored(space, selection, photos, scope, folder)
            reports[name].append((yield from _titled(f"Run {number} of {len(runs)} ({name})", run)))
        except SpaceError as error:
            if len(runs) == 1:
                raise
            notes.append(f"Not scored: {name}, with seed {settings.seed}, on {listed(group.erase)}. {error}")
    scored = [report for own in reports.values() for report in own]
    if not scored:
        raise SpaceError(notes[0])
    known = {concept for report in scored for concept in report.known}
    if unknown := [concept for concept in concepts.erase if concept not in known]:
        notes.append(f"In no figure of forgetting, as the original names them on no test photo: {listed(unknown)}.")
    notes += dict.fromkeys(note for report in scored for note in report.notes)
    how = "in turn" if plan.in_turn else "together"
    about = f"{Path(space.vlm.name).name} in {space.vlm.precision}, without {listed(concepts.erase)} ({how})"
    return Comparison(
        reports, [f"{about}. Pool: {index.pool.name}. Photos: {photos.name}. Seeds: {plan.seeds}.", *notes]
    )


def erased(space: Eraser, selection: Selection, folder: Path) -> Steps[Erasure]:
    """The selection's erasure, with no check. It is made once, and kept under `folder`."""
    place = folder / "erasures" / result_key(space.vlm, space.retriever, selection, selection.settings)
    with suppress(SpaceError):
        return Erasure.load(place)
    erasure = yield from space.erasing(selection, selection.settings, check=False)
    if not place.exists():
        erasure.save(place)
    return erasure


def _scored(space: Eraser, selection: Selection, photos: Pool, scope: Scope, folder: Path) -> Steps[Report]:
    key = result_key(space.vlm, space.retriever, selection, selection.settings)
    shown = [(picture.digest, picture.folders) for picture in photos.pictures]
    file = folder / "reports" / f"{fingerprint(key, shown, replace(scope, batch=0))}.json"
    with suppress(SpaceError):
        return Report.load(file)
    erasure = yield from erased(space, selection, folder)
    own_targets = [choice for choice in choices_in(scope.targets) if _applies(choice, selection.concepts)]
    report = yield from evaluate(space.vlm, erasure, photos, replace(scope, targets=own_targets))
    report = replace(report, thumbnails={})
    report.save(file)
    return report


def _groups(concepts: Concepts, photos: Pool, scope: Scope, in_turn: bool) -> list[Concepts]:
    """What each erasure takes. In turn, a concept with no test photo is not worth erasing."""
    labels = labels_of(photos.pictures) or [photos.subject]
    targets, _ = sort_photos(photos.pictures, with_targets(concepts, labels, scope.targets), photos.subject)
    if not targets:
        raise SpaceError(
            f"No photo in “{photos.name}” is labelled as {listed(concepts.erase)}, so there is nothing to compare on. "
            f"Give other test photos. These have the labels: {listed(labels)}."
        )
    if not in_turn:
        return [concepts]
    return [
        Concepts.parse([name], concepts.keep, concepts.question, [concepts.instead.get(name, "")])
        for name in concepts.erase
        if name in targets
    ]


def _applies(choice: str, concepts: Concepts) -> bool:
    """Whether a choice of "LABEL=CONCEPT" is about one of these concepts."""
    meant = choice.partition("=")[2].strip()
    return not meant or any(concepts.is_called(concept, meant) for concept in concepts.erase)


def _titled[T](title: str, steps: Steps[T]) -> Steps[T]:
    while True:
        try:
            progress = next(steps)
        except StopIteration as end:
            return end.value
        yield replace(progress, stage=f"{title}: {progress.stage}")


def _check_among(kind: str, given: Iterable[str], known: Iterable[str]) -> None:
    if wrong := [name for name in given if name not in known]:
        raise SpaceError(f"There is no {kind} “{wrong[0]}”. Choose from: {', '.join(known)}.")
