"""Plotly figures. Blue is always the original and orange the erased model, and a dash or a pattern says so too."""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from threading import Lock
from typing import Any

import plotly.graph_objects as go
from cachetools import LRUCache, cached

from space_demo.erase.spectra import Cut, Spectra
from space_demo.pool.cache import fingerprint

BLUE, ORANGE, GREEN, GREY = "#2b8ad1", "#e69f00", "#009e73", "#8a93a3"
_LINES = ({"color": BLUE}, {"color": ORANGE, "dash": "dash"}, {"color": GREEN, "dash": "dot"}, {"color": GREY})
_BARS = ({"color": ORANGE}, {"color": GREEN, "pattern": {"shape": "/"}})
HEIGHT = 300  # as .plot in style.css
SINGLE_AXES = 5  # of a spectrum; the smaller ones are added up in groups
SLIDER_POINTS = 40  # what it spans under a slider, so that the scale holds still from one stop or photo to the next
LEAST_POINTS = 5  # the least that a spectrum's plot spans, so that a tiny difference looks tiny


def figure(title: str, x: str, y: str, traces: Sequence[Any], **layout: Any) -> go.Figure:
    axis = {"gridcolor": "rgba(128,128,128,.2)", "zeroline": False, "automargin": True, "exponentformat": "none"}
    look = {
        "template": "none",
        "title": {"text": title, "font": {"size": 14}, "x": 0.02},
        "xaxis": axis | {"title": {"text": x}},
        "yaxis": axis | {"title": {"text": y}},
        "height": HEIGHT,
        "margin": {"l": 55, "r": 15, "t": 32, "b": 45},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "legend": {"orientation": "h", "y": 0, "yref": "container", "yanchor": "bottom"},
        "hoverlabel": {"bgcolor": "#1e293b"},
        "dragmode": False,
    }
    return go.Figure(list(traces), look).update_layout(**layout)


@cached(LRUCache(64), key=lambda draw, *data: (draw, fingerprint(*data)), lock=Lock())
def as_json(draw: Callable[..., go.Figure], *data: object) -> str:
    """Plotly is slow to build a figure, and the page is drawn again at every change."""
    return draw(*data).to_json()


def loss_curve(losses: Sequence[Mapping[str, float]], name: str) -> go.Figure:
    """Each loss has a plot of its own, from zero, since their sizes differ too much to share an axis."""
    steps = list(range(1, len(losses) + 1))
    curve = go.Scatter(x=steps, y=[step.get(name) for step in losses], line_color=ORANGE, mode="lines+markers")
    return figure(escape(name), "Training step", "Loss", [curve], yaxis_rangemode="tozero")


def retained_spectrum(spectra: Spectra, cut: Cut) -> go.Figure:
    ranks, values, split = list(range(1, len(spectra.retained) + 1)), spectra.retained, cut.protected
    traces = [
        go.Scatter(x=ranks[:split], y=values[:split], name="protected", mode="markers", marker_color=BLUE),
        go.Scatter(x=ranks[split:], y=values[split:], name="null space", line_color=GREEN, mode="lines"),
        go.Scatter(x=[1, ranks[-1]], y=[cut.epsilon] * 2, name="ε", line=_LINES[1], mode="lines"),
    ]
    x = f"Axis (the first {len(values)} of {spectra.dimensions:,})"
    plot = figure("The retained inputs’ covariance Σ", x, "Eigenvalue", traces, yaxis_type="log", yaxis_dtick=1)
    return plot.add_vrect(split + 0.5, ranks[-1], fillcolor=GREEN, opacity=0.1, line_width=0)


def bound_and_measured(spectra: Spectra, cut: Cut) -> go.Figure:
    cuts = spectra.cuts
    curves = {
        "retained inputs": [one.at_unit_size(one.seen) for one in cuts],
        "bound, ε": [one.epsilon for one in cuts],
        "anchors": [one.at_unit_size(one.unseen) for one in cuts if one.unseen is not None],
    }
    return _energies("Change by an edit of size 1", [one.protected for one in cuts], curves, cuts.index(cut))


def spectrum_changes(before: list[float], afters: Mapping[str, list[float]], points: float = 0) -> go.Figure:
    """How much of the spectrum each axis has gained or lost. The plot spans at least `points` either way."""
    bars = []
    for (name, after), marker in zip(afters.items(), _BARS, strict=False):
        changes = grouped_changes(before, after)
        bars.append(go.Bar(x=list(changes), y=list(changes.values()), name=escape(name), marker=marker))
        points = max(points, LEAST_POINTS, *map(abs, changes.values()))
    plot = figure("The spectrum, erased less original", "Axes, largest first", "Percentage points", bars)
    plot.update_traces(texttemplate="%{y:+.1f}", textposition="outside").update_xaxes(type="category")
    return plot.update_yaxes(range=[-1.25 * points, 1.25 * points], zeroline=True, zerolinecolor=GREY)


def grouped_changes(before: list[float], after: list[float]) -> dict[str, float]:
    """In percentage points, which add up to zero."""
    changes = [100 * (new - old) for old, new in zip(before, after, strict=False)]
    groups = {str(place + 1): change for place, change in enumerate(changes[:SINGLE_AXES])}
    middle = 4 * SINGLE_AXES
    return groups | {f"{SINGLE_AXES + 1}–{middle}": sum(changes[SINGLE_AXES:middle]), "the rest": sum(changes[middle:])}


def _energies(title: str, protected: list[int], curves: Mapping[str, list[float]], place: int) -> go.Figure:
    """ε grows to the right, as on the sliders. The chosen one is marked."""
    traces = [
        go.Scatter(x=list(map(str, protected)), y=values, name=name, line=line, mode="lines+markers", marker_size=4)
        for (name, values), line in zip(curves.items(), _LINES, strict=False)
        if values
    ]
    plot = figure(title, "Protected axes", "Energy", traces, yaxis_type="log", yaxis_dtick=1)
    plot.update_xaxes(type="category", autorange="reversed", tickangle=0)
    return plot.add_vrect(place - 0.4, place + 0.4, fillcolor=GREY, opacity=0.25, line_width=0)
