"""What the panels under the stage show. Each is about the selected erasure, photo and test set."""

from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from markupsafe import Markup

from space_demo.erase.settings import ABLATIONS, METHODS, Settings
from space_demo.erase.spectra import spectral_entropy
from space_demo.erase.tpas import Selection
from space_demo.hosting.desk import Desk
from space_demo.hosting.jobs import Job
from space_demo.hosting.orders import Order, Request
from space_demo.hosting.visitors import Kept, stored
from space_demo.naming.concepts import Concepts
from space_demo.progress import Steps
from space_demo.scoring.report import Report
from space_demo.scoring.trials import Trial
from space_demo.ui.anchor_map import Spot, anchor_map, far_similarity
from space_demo.ui.documents import report_card
from space_demo.ui.lessons import Experiments

PANELS = {
    "spectra": "Eigenspectra",
    "chances": "Likeliest answers",
    "map": "Anchor map",
    "attack": "Bring it back",
    "report": "Report card",
    "what_if": "What if",
    "settings": "Pool and settings",
    "erasures": "Your erasures",
}
REMOVED = {
    "no projector": "Removes the null space: the edit may read any direction, even those that other pictures use.",
    "no L_orth": "Removes the loss that pushes away from the concept’s name.",
    "no L_iso": "Removes the loss that keeps the patches from collapsing into a few directions.",
    "random anchors": "Removes the search for look-alikes (TPAS): training gets any pictures of the pool.",
    "one anchor": "Removes all the anchors but the nearest.",
}


@dataclass(frozen=True)
class Variant:
    """A switch of What if."""

    changes: dict[str, Any]  # to the settings
    about: str


VARIANTS = {name: Variant(changes, REMOVED.get(name, "")) for name, changes in ABLATIONS.items()} | {
    f"method: {name}": Variant({"method": name}, f"Replaces the whole method ({method.summary}).")
    for name, method in METHODS.items()
    if not method.needs_photos
}


@dataclass(frozen=True)
class Comparison:
    rival: Kept
    rows: list[tuple[str, str, str]]
    notes: tuple[str, ...]
    original_spectrum: list[float]
    spectra: dict[str, list[float]]  # by the letter of each erasure that has one


class Panels:
    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self.state = desk.state
        self.kept = desk.kept
        self.experiments = Experiments(desk, self.kept) if self.kept else None

    @cached_property
    def rows(self) -> list[Kept]:
        return self.desk.visitor.rows()

    def map(self, order: Order | None = None, concept: str = "") -> Job:
        """Of a concept in an order, or else of what is typed in the lesson."""
        studio, visitor, typed = self.desk.studio, self.desk.visitor, self.state.dials.mapped

        def work() -> Steps[tuple[str, Selection, list[Spot], float]]:
            request = (order and order.request) or Request(Concepts.parse(typed), studio.default_pool, Settings())
            selection = yield from studio.select(visitor, request)
            name = concept or request.concepts.erase[0]
            retriever = studio.space.retriever
            return name, selection, anchor_map(retriever, selection, name), far_similarity(retriever)

        return self.desk.jobs.need("map", (order, concept or typed), work)

    def attack(self) -> list[list[Trial]] | None:
        """The trials of the erased model, and those of a word ban."""
        return stored(self.desk.attack_of(self.kept, self.desk.photo), list[list[Trial]]) if self.kept else None

    def report_card(self) -> Markup | None:
        path = self.desk.report_of(self.kept) if self.kept else None
        return _report_card(path) if path and path.exists() else None

    def comparison(self) -> Comparison | None:
        rival = self.kept and self.desk.visitor.find(stored(self.kept.result("rival"), str) or "")
        if not self.kept or not rival:
            return None
        paths = [self.desk.report_of(kept) for kept in (self.kept, rival)]
        return _comparison(self.kept, rival, *paths) if all(path.exists() for path in paths) else None


def changed_settings(settings: Settings) -> dict[str, Any]:
    """Those that differ from the defaults, but for the method."""
    values = vars(settings)
    return {f.name: values[f.name] for f in fields(settings) if values[f.name] != f.default and f.name != "method"}


@lru_cache(maxsize=8)
def _report_card(path: Path) -> Markup | None:
    report = stored(path, Report)
    return Markup(report_card(report)) if report else None


@lru_cache(maxsize=8)
def _comparison(kept: Kept, rival: Kept, path: Path, rival_path: Path) -> Comparison | None:
    report, rival_report = stored(path, Report), stored(rival_path, Report)
    if not report or not rival_report:
        return None
    ours, theirs = _facts(kept, report), _facts(rival, rival_report)
    rows = [(fact, ours.get(fact, "–"), theirs.get(fact, "–")) for fact in ours | theirs]
    measured = {letter: s for letter, one in (("A", kept), ("B", rival)) if (s := one.erasure.record.spectra)}
    original = next((spectra.before for spectra in measured.values()), [])
    return Comparison(rival, rows, report.notes, original, {letter: s.after for letter, s in measured.items()})


def _facts(kept: Kept, report: Report) -> dict[str, str]:
    facts = {f"Verdict on {concept}": report.verdict(concept) for concept in report.concepts}
    if spectra := kept.erasure.record.spectra:
        cut = spectra.chosen
        facts["Spectral entropy"] = f"{spectral_entropy(spectra.before):.3f} → {spectral_entropy(spectra.after):.3f}"
        facts["Protected axes"] = str(cut.protected)
        facts["Change on retained patches, by an edit of size 1"] = (
            f"{cut.at_unit_size(cut.seen):,.1f} (bound {cut.epsilon:,.1f})"
        )
    for figure in report.figures.values():
        facts[figure.title] = f"{figure.before.hits:g} → {figure.after.hits:g} of {figure.after.total}: {figure.change}"
    return facts
