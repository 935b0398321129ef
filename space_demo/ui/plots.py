"""Plotly figures. Blue is always the original and orange the erased model, and a dash or a pattern says so too."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import plotly.graph_objects as go

from space_demo.erase.spectra import Cut, Spectra, spectral_entropy

BLUE, ORANGE, GREEN, GREY = "#2b8ad1", "#e69f00", "#009e73", "#8a93a3"
_LINES = ({"color": BLUE}, {"color": ORANGE, "dash": "dash"}, {"color": GREEN, "dash": "dot"})


def figure(title: str, x: str, y: str, traces: Sequence[Any], height: int = 320, **layout: Any) -> go.Figure:
    axis = {"gridcolor": "rgba(128,128,128,.2)", "zeroline": False, "automargin": True, "exponentformat": "none"}
    look = {
        "template": "none",
        "title": {"text": title, "font": {"size": 14}, "x": 0.02},
        "xaxis": axis | {"title": {"text": x}},
        "yaxis": axis | {"title": {"text": y}},
        "height": height,
        "margin": {"l": 55, "r": 15, "t": 40, "b": 45},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "legend": {"orientation": "h", "y": 0, "yref": "container", "yanchor": "bottom"},
        "hoverlabel": {"bgcolor": "#1e293b"},
        "dragmode": False,
    }
    return go.Figure(list(traces), look).update_layout(**layout)


def loss_curves(losses: Sequence[Mapping[str, float]]) -> go.Figure:
    steps = list(range(1, len(losses) + 1))
    traces = [
        go.Scatter(x=steps, y=[step.get(name) for step in losses], name=escape(name), line=line, mode="lines+markers")
        for name, line in zip(sorted(losses[0]) if losses else (), _LINES, strict=False)
    ]
    return figure("Losses: each step sees other pictures", "Training step", "Loss", traces, 260, showlegend=True)


def retained_spectrum(spectra: Spectra, cut: Cut) -> go.Figure:
    ranks, values, split = list(range(1, len(spectra.retained) + 1)), spectra.retained, cut.protected
    traces = [
        go.Scatter(x=ranks[:split], y=values[:split], name="protected", mode="markers", marker_color=BLUE),
        go.Scatter(x=ranks[split:], y=values[split:], name="null space", line_color=GREEN, mode="lines"),
        go.Scatter(x=[1, ranks[-1]], y=[cut.epsilon] * 2, name=f"ε = {cut.epsilon:.3g}", line=_LINES[1], mode="lines"),
    ]
    x = f"Direction (the top {len(values)} of {spectra.dimensions:,})"
    plot = figure("Retained covariance Σ", x, "Eigenvalue λ", traces, yaxis_type="log", yaxis_dtick=1)
    return plot.add_vrect(split + 0.5, ranks[-1], fillcolor=GREEN, opacity=0.1, line_width=0)


def bound_and_measured(spectra: Spectra, cut: Cut) -> go.Figure:
    protected, traces = [str(c.protected) for c in spectra.cuts], []
    for (field, name), line in zip({"seen": "seen", "bound": "bound", "unseen": "unseen"}.items(), _LINES, strict=True):
        sizes = [12 if c == cut else 4 for c in spectra.cuts]
        values = [getattr(c, field) for c in spectra.cuts]
        traces.append(go.Scatter(x=protected, y=values, name=name, line=line, mode="lines+markers", marker_size=sizes))
    title = "Change on retained pictures (Theorem A.1)"
    plot = figure(title, "Protected directions", "E‖Δy‖²", traces, xaxis_type="category")
    return plot.update_yaxes(type="log", dtick=1, exponentformat="power")


def feature_spectra(spectra: Mapping[str, list[float]]) -> go.Figure:
    traces = [
        go.Scatter(
            x=list(range(1, len(values) + 1)),
            y=values,
            name=f"{escape(name)}: entropy {spectral_entropy(values):.3f}",
            line=line,
            mode="lines",
        )
        for (name, values), line in zip(spectra.items(), _LINES, strict=False)
    ]
    title = "The features' spectrum (Theorem A.2)"
    plot = figure(title, "Direction", "Share of the variance", traces, xaxis_type="log", yaxis_type="log")
    return plot.update_yaxes(range=[-6, 0], dtick=2).update_xaxes(dtick=1)


def answer_bars(chances: Mapping[str, tuple[float, float]]) -> go.Figure:
    ranked = sorted(chances.items(), key=lambda item: item[1][0] - item[1][1])
    names = [escape(name) for name, _ in ranked]
    sides = (("original", {"color": BLUE}), ("erased", {"color": ORANGE, "pattern": {"shape": "/"}}))
    traces = [
        go.Bar(y=names, x=[pair[i] for _, pair in ranked], name=name, marker=marker, orientation="h")
        for i, (name, marker) in enumerate(sides)
    ]
    plot = figure("The likeliest answers", "Chance of opening with it", "", traces, yaxis_type="category")
    return plot.update_traces(texttemplate="%{x:.0%}", textposition="outside").update_xaxes(
        range=[0, 1.12], tickformat=".0%"
    )
