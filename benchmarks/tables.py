"""The quality benchmark's reports as the tables and the plot in docs/quality.md."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from space_demo.erase.settings import ABLATIONS
from space_demo.scoring.report import KEEPS, LEAKS, UNKNOWN
from space_demo.ui.plots import BLUE, GREY, ORANGE
from tests.browser import chromium

BRIEF = {
    "original": "Named",
    "yes or no": "Yes or no",
    "four choices": "Picked among four",
    "neighbour named": "Neighbours named",
}
Reports = dict[str, dict[str, Any]]


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def cell(report: dict[str, Any], probe: str) -> str:
    if not (figure := report["figures"].get(probe)):
        return "–"
    before, after = figure["before"], figure["after"]
    share = after["hits"] / after["total"] if probe == "four choices" else figure["share"]
    remarks = [f"{share:.0%}"] * (share is not None) + [f"{figure['lost']} lost"] * probe.startswith("neighbour")
    return f"{before['hits']:g} → {after['hits']:g} of {after['total']}" + (
        f" ({', '.join(remarks)})" if remarks else ""
    )


def write_tables(reports: Reports, out: Path) -> None:
    def group(prefix: str) -> Reports:
        return {name.removeprefix(prefix): report for name, report in reports.items() if name.startswith(prefix)}

    def brief(first: str, chosen: Reports) -> str:
        rows = [[name, *(cell(report, probe) for probe in BRIEF)] for name, report in chosen.items()]
        return markdown([first, *BRIEF.values()], rows)

    parts = []
    for domain in dict.fromkeys(name.split("/")[0] for name in group("main/")):
        runs = group(f"main/{domain}/")
        verdicts = next(iter(runs.values()))["verdicts"]
        names = ", ".join(name + f" ({UNKNOWN})" * (verdict == UNKNOWN) for name, verdict in verdicts.items())
        rows = [[title, *(cell(run, probe) for run in runs.values())] for probe, title in (LEAKS | KEEPS).items()]
        rows = [row for row in rows if set(row[1:]) != {"–"}]
        rows.append(["Yes/no AUC", *("{before:.2f} → {after:.2f}".format_map(run["auc"]) for run in runs.values())])
        parts += [f"### {domain.capitalize()}", f"Erased together: {names}.", markdown(["Measure", *runs], rows)]
    parts += ["### Other conditions", brief("`space` with", group("check/"))]
    extras = [
        [figure["title"], cell(report, probe)]
        for report in group("extra/").values()
        for probe, figure in report["figures"].items()
        if probe.startswith(("relearned", "judged"))
    ]
    extras += [
        [f"Judge: {k.replace('_', ' ')}", str(n)] for r in group("extra/judge").values() for k, n in r["judge"].items()
    ]
    parts += ["### Relearning and the judge, on objects", markdown(["Measure", "Result"], extras)]
    methods = {domain: group(f"methods/{domain}/") for domain in ("fruit", "dogs")}
    for domain, runs in methods.items():
        parts += [f"### Baselines and ablations on {domain}", brief("Method", runs)]
    (out / "tables.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    if all(methods.values()):
        plot_methods(methods, out / "methods.png")


def plot_methods(methods: dict[str, Reports], file: Path) -> None:
    """Forgetting against retention. Forgetting pools the three probes, so that hiding the word alone scores a third."""
    plot = make_subplots(cols=len(methods), subplot_titles=list(methods), horizontal_spacing=0.07)
    symbols = ["star", "circle", "square", "diamond", "cross", "x", "triangle-up", "triangle-down", "pentagon"]
    for column, runs in enumerate(methods.values(), 1):
        for i, (name, report) in enumerate(runs.items()):
            *leaks, kept = (report["figures"][probe] for probe in BRIEF)
            left = sum(f["after"]["hits"] for f in leaks) / sum(f["before"]["hits"] for f in leaks)
            ours = name in ("space", "instant", "paper")
            colour = GREY if name in ABLATIONS else ORANGE if ours else BLUE
            marker = {"color": colour, "size": 13, "symbol": symbols[i % len(symbols)], "line": {"width": 1}}
            point = go.Scatter(
                x=[1 - left], y=[kept["share"]], name=name, marker=marker, mode="markers", showlegend=column == 1
            )
            plot.add_trace(point, 1, column)
    plot.update_xaxes(title="Hits removed: named, yes or no, and picked", tickformat=".0%", range=[-0.1, 1.05])
    plot.update_yaxes(tickformat=".0%").update_yaxes(title="Neighbours named, against the original", col=1)
    plot.update_layout(template="plotly_white", width=1100, height=480, margin={"t": 40})
    with chromium() as browser:
        page = browser.new_page()
        page.set_content(plot.to_html(config={"staticPlot": True}))
        page.locator(".plotly-graph-div").screenshot(path=file)
