"""What the panels under the stage show. Each is about the selected erasure, photo and test set."""

from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from markupsafe import Markup

from space_demo.erase.methods import METHODS
from space_demo.erase.settings import ABLATIONS, Settings
from space_demo.erase.spectra import spectral_entropy
from space_demo.hosting.state import Testing
from space_demo.hosting.studies import attack_file, report_file
from space_demo.hosting.visitors import StoredErasure, Visitor, read_json
from space_demo.pictures import Picture
from space_demo.scoring.comparison import Comparison
from space_demo.scoring.report import Report
from space_demo.scoring.trials import Trial
from space_demo.ui.documents import report_card
from space_demo.ui.stage import StageView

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
    "no L_iso": "Removes the loss that keeps the model’s states from collapsing into a few directions.",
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
class Row:
    fact: str
    first: str
    second: str
    beyond_chance: bool = False  # whether the two intervals lie apart


@dataclass(frozen=True)
class WhatIf:
    sides: tuple[StoredErasure, StoredErasure]
    rows: list[Row]
    notes: tuple[str, ...]
    original_spectrum: list[float]
    spectra: dict[str, list[float]]  # by the letter of each erasure that has one


@dataclass(frozen=True)
class PanelsView:
    """What the panels and lessons read from the visitor's folder."""

    stage: StageView

    @cached_property
    def rows(self) -> list[StoredErasure]:
        return self.stage.visitor.rows()

    def attack(self) -> list[list[Trial]] | None:
        """The trials of the erased model, and those of a word ban."""
        selected = self.stage.selected
        return read_json(attack_file(selected, self.stage.photo), list[list[Trial]]) if selected else None

    def report_card(self) -> Markup | None:
        path = self.stage.selected and report_file(self.stage.selected, self.stage.testing)
        return _report_card(path, path.stat().st_mtime_ns) if path and path.exists() else None

    def comparison(self) -> WhatIf | None:
        stage = self.stage
        return comparison_of(stage.visitor, stage.selected, stage.testing) if stage.selected else None

    @cached_property
    def compared(self) -> list[StoredErasure]:
        return list(dict.fromkeys(one for one in (self.stage.selected, self.stage.paper) if one))

    @cached_property
    def turning_anchors(self) -> list[tuple[str, Picture | None]]:
        """A name for each column of the paper's `turning`, with its picture if the pool is still here."""
        if not self.stage.paper:
            return []
        record = self.stage.paper.erasure.record
        anchors = [source for source in record.pictures if record.concepts.erase[0] in source.anchor_of]
        return [(source.label or source.file, self.stage.picture_of(source.digest)) for source in anchors]


def comparison_of(visitor: Visitor, stored: StoredErasure, testing: Testing) -> WhatIf | None:
    """The last What if of an erasure, if both sides have been scored in this way."""
    if not (rival := visitor.find(read_json(stored.result("rival"), str) or "")):
        return None
    paths = [report_file(one, testing) for one in (stored, rival)]
    if not all(path.exists() for path in paths):
        return None
    return _comparison(stored, rival, testing, max(path.stat().st_mtime_ns for path in paths))


def changed_settings(settings: Settings) -> dict[str, Any]:
    """Those that differ from the defaults, but for the method."""
    values = vars(settings)
    return {f.name: values[f.name] for f in fields(settings) if values[f.name] != f.default and f.name != "method"}


@lru_cache(maxsize=8)
def _report_card(path: Path, _written: int) -> Markup | None:
    report = read_json(path, Report)
    return Markup(report_card(report)) if report else None


@lru_cache(maxsize=8)
def _comparison(stored: StoredErasure, rival: StoredErasure, testing: Testing, _written: int) -> WhatIf | None:
    report, rival_report = (read_json(report_file(one, testing), Report) for one in (stored, rival))
    if not report or not rival_report:
        return None
    ours, theirs = _facts(stored, report), _facts(rival, rival_report)
    rows = [Row(fact, ours.get(fact, "–"), theirs.get(fact, "–")) for fact in ours | theirs]
    scores = Comparison({"A": [report], "B": [rival_report]})
    for probe, figure in (report.figures | rival_report.figures).items():
        first, second = (str(scores.score(side, probe) or "–") for side in "AB")
        rows.append(Row(figure.title, first, second, scores.differs("A", "B", probe)))
    measured = {letter: s for letter, one in (("A", stored), ("B", rival)) for s in one.erasure.record.spectra.values()}
    original = next((spectra.before for spectra in measured.values()), [])
    return WhatIf((stored, rival), rows, report.notes, original, {letter: s.after for letter, s in measured.items()})


def _facts(stored: StoredErasure, report: Report) -> dict[str, str]:
    facts = {f"Verdict on {concept}": report.verdict(concept) for concept in report.concepts}
    for spectra in list(stored.erasure.record.spectra.values())[-1:]:
        cut = spectra.chosen
        facts["Spectral entropy"] = f"{spectral_entropy(spectra.before):.3f} → {spectral_entropy(spectra.after):.3f}"
        facts["Protected axes"] = str(cut.protected)
        facts["Change on retained inputs, by an edit of size 1"] = (
            f"{cut.at_unit_size(cut.seen):,.3g} (bound {cut.epsilon:,.3g})"
        )
    return facts
