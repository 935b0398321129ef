"""The report card as HTML, for the page and as one file to hand in."""

from collections import Counter
from dataclasses import asdict, dataclass

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from space_demo.assets import ASSETS
from space_demo.saved.erasure import Erasure, Record
from space_demo.scoring.metrics import Figure
from space_demo.scoring.report import LEAKS, Report
from space_demo.scoring.trials import Trial
from space_demo.scoring.verdicts import Grade, Verdict
from space_demo.storage import shared_name
from space_demo.ui import plots

SHOWN = 120  # answers behind each figure; the exports hold them all
SIGNS = {"bad": "✕", "mixed": "!", "open": "?", "good": "✓"}  # the grades, worst first; colour is never the only sign
_TALLY: dict[Grade, str] = {"good": "erased", "mixed": "leaking", "bad": "failed", "open": "undecided"}

_TEMPLATES = Environment(
    loader=FileSystemLoader(ASSETS), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


@dataclass(frozen=True)
class Bars:
    """A measure in the chart: a bar for each model."""

    title: str
    figure: Figure
    remark: str = ""


def report_card(report: Report) -> str:
    """A verdict and one chart. Every measure is a click away, and opens to the photos and answers behind it."""
    figures = report.figures
    findings = {concept: report.finding(concept) for concept in report.concepts}
    answers = {probe: _worst_first(figure)[:SHOWN] for probe, figure in figures.items()}
    unknown = report.of("original", list(set(report.concepts) - set(report.known)))[:SHOWN]
    odds = [*report.of("yes or no", report.known)[:SHOWN], *report.of("neighbour mistaken", report.known)[:SHOWN]]
    pictured = {trial.digest for trials in (*answers.values(), unknown, odds) for trial in trials}
    return _TEMPLATES.get_template("templates/report_card.html").render(
        report=report,
        findings=findings,
        headline=_headline(findings),
        signs=SIGNS,
        chart=_chart(figures),
        figures=figures,
        answers=answers,
        unknown=unknown,
        odds=odds,
        areas={concept: found.areas for concept in report.known if (found := report.odds(concept))},
        thumbnails={digest: jpeg for digest, jpeg in report.thumbnails.items() if digest in pictured},
    )


def hand_in(erasure: Erasure, report: Report, what_if: str = "") -> str:
    """A whole run in one file that needs no network. `what_if` is the table of a comparison, as markup."""
    record = erasure.record
    figures = [plots.loss_curve(record.losses, name) for name in sorted(record.losses[0])] if record.losses else []
    for spectra in list(record.spectra.values())[-1:]:
        figures += [
            plots.retained_spectrum(spectra, spectra.chosen),
            plots.bound_and_measured(spectra, spectra.chosen),
            plots.spectrum_changes(spectra.before, {"erased": spectra.after}),
        ]
    return _TEMPLATES.get_template("templates/report_to_hand_in.html").render(
        record=record,
        model=shared_name(record.model),
        card=report_card(report),
        plots=[plot.to_html(full_html=False, include_plotlyjs=i == 0) for i, plot in enumerate(figures)],
        what_if=what_if,
        settings=settings_in_force(record),
    )


def settings_in_force(record: Record) -> dict[str, object]:
    """With the method's own value wherever a zero asked for it, and no schedule where nothing was trained."""
    settings = record.settings
    anchors = Counter(concept for source in record.pictures for concept in source.anchor_of)
    values = asdict(settings) | {"anchors": max(anchors.values(), default=0)}
    values["steps"] = len(record.losses)
    values["learning_rate"] = record.recipe.get("learning_rate", settings.learning_rate)
    return {name: value for name, value in values.items() if record.losses or name not in ("steps", "learning_rate")}


def _headline(findings: dict[str, Verdict]) -> Verdict:
    """One concept's verdict, or a tally of several, graded by the worst."""
    if len(findings) == 1:
        [(concept, found)] = findings.items()
        return Verdict(found.grade, f"{concept}: {found.phrase}", found.reason)
    grades = Counter(found.grade for found in findings.values())
    tally = ", ".join(f"{grades[grade]} {word}" for grade, word in _TALLY.items() if grades[grade])
    return Verdict(min(grades, key=list(SIGNS).index), f"{len(findings)} concepts: {tally}", "")


def _chart(figures: dict[str, Figure]) -> dict[str, list[Bars]]:
    """The plain question and the neighbours, each beside the measure of its kind that did worst."""
    fall, stay = [], []
    if "original" in figures:
        fall.append(Bars("Names the concept", figures["original"]))
    if tricks := [probe for probe in LEAKS if probe in figures and probe != "original"]:
        worst = max(tricks, key=lambda probe: _over_chance(probe, figures[probe]))
        guess = "; a guess gets one in four" if worst == "four choices" else ""
        fall.append(Bars("Falls for the best trick", figures[worst], figures[worst].title + guess))
    if "neighbour named" in figures:
        stay.append(Bars("Names its neighbours", figures["neighbour named"]))
    skills = [f for probe, f in figures.items() if f.goal == "keep" and f.before.hits and probe != "neighbour named"]
    if skills:
        weakest = min(skills, key=lambda figure: (figure.share, -figure.photos))
        stay.append(Bars("Its weakest other skill", weakest, weakest.title))
    return {goal: bars for goal, bars in (("Should fall", fall), ("Should stay", stay)) if bars}


def _over_chance(probe: str, figure: Figure) -> float:
    return figure.after.hits / figure.after.total - (1 / 4 if probe == "four choices" else 0)


def _worst_first(figure: Figure) -> list[Trial]:
    if figure.goal == "lower":
        return sorted(figure.trials, key=lambda trial: -trial.after.hit)
    return sorted(figure.trials, key=lambda trial: trial.after.hit - trial.before.hit)
