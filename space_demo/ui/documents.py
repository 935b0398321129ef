"""The report card as HTML, for the page and as one file to hand in."""

from html import escape
from pathlib import Path

from space_demo.assets import ASSETS
from space_demo.erase.erasure import Erasure
from space_demo.scoring.report import Report
from space_demo.ui import plots
from space_demo.ui.markup import Html, marked, notice, table

SHOWN = 120  # answers behind each figure; the exports hold them all


def report_card(report: Report) -> str:
    """Each figure opens to the photos and answers behind it."""
    figures, rows = list(report.figures.values()), report.rows()
    styles = "".join(
        f".photo-{digest}{{background-image:url(data:image/jpeg;base64,{jpeg})}}"
        for digest, jpeg in report.thumbnails.items()
    )
    parts = [
        f"<style>{styles}</style>",
        notice(*(Html(f"<b>{escape(c)}</b>: {escape(report.verdict(c))}") for c in report.concepts)),
        notice(*report.remarks(), kind="quiet"),
        f'<div class="figure head">{_cells(["Measure", "Original (95% interval)", "Erased", "Share"])}</div>',
    ]
    for figure, row in zip(figures, rows, strict=False):
        hit = "leak" if figure.goal == "lower" else "kept"
        answers = [
            [
                Html(f'<div class="thumb photo-{t.digest}"></div>{escape(t.subject)}'),
                t.question,
                marked(t.before, "hit"),
                marked(t.after, hit),
            ]
            for t in figure.trials[:SHOWN]
        ]
        behind = table(["Photo", "Question", "Original", "Erased"], answers)
        parts.append(f'<details class="figure"><summary>{_cells(row)}</summary>{behind}</details>')
    for row in rows[len(figures) :]:  # the AUC, which is made of log-odds and not of answers
        odds = [
            [
                t.subject,
                t.probe == "yes or no",
                Path(t.picture).name,
                f"{t.before.yes_odds:.2f}",
                f"{t.after.yes_odds:.2f}",
            ]
            for t in (*report.of("yes or no")[:SHOWN], *report.of("neighbour mistaken")[:SHOWN])
        ]
        behind = table(["Asked about", "Shows it", "Photo", "Original's log-odds of yes", "Erased"], odds)
        parts.append(f'<details class="figure"><summary>{_cells(row)}</summary>{behind}</details>')
    return "".join(parts)


def hand_in(erasure: Erasure, report: Report) -> str:
    """A whole run in one file that needs no network."""
    record, spectra = erasure.record, erasure.record.spectra
    title = escape(f"Erasing {', '.join(record.concepts.erase)}")
    figures = [plots.loss_curves(record.losses)] if record.losses else []
    if spectra:
        figures += [
            plots.retained_spectrum(spectra, spectra.chosen),
            plots.bound_and_measured(spectra, spectra.chosen),
            plots.feature_spectra({"before": spectra.before, "after": spectra.after}),
        ]
    anchors = [[c, s.label or s.file, f"{value:.3f}"] for s in record.pictures for c, value in s.anchor_of.items()]
    body = [
        f"<h1>{title}</h1>",
        notice(f"{record.model}, {record.precision}. Pool: {record.pool}.", record.credits),
        "<h2>Report card</h2>" + report_card(report),
        "<h2>Anchors</h2>" + table(["Concept", "Anchor", "Similarity"], anchors),
        *(plot.to_html(full_html=False, include_plotlyjs=i == 0) for i, plot in enumerate(figures)),
        "<h2>Settings</h2>" + table(["Setting", "Value"], vars(record.settings).items()),
    ]
    style = "body{font-family:system-ui;max-width:70em;margin:auto;padding:1em}" + (ASSETS / "style.css").read_text(
        "utf-8"
    )
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{style}</style>'
    return head + "".join(body)


def _cells(row: list[str]) -> str:
    return "".join(f"<span>{escape(cell)}</span>" for cell in row)
