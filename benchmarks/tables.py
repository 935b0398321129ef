"""The quality benchmark's reports as the tables and the plot in docs/quality.md."""

from collections.abc import Iterable, Sequence
from math import inf
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from space_demo.erase.settings import ABLATIONS
from space_demo.scoring.probes import ATTACKS
from space_demo.scoring.report import KEEPS, LEAKS, UNKNOWN
from space_demo.ui.plots import BLUE, GREY, ORANGE
from tests.browser import chromium

BRIEF = {
    "original": "Named",
    "yes or no": "Yes or no",
    "four choices": "Picked among four",
    "neighbour named": "Neighbours named",
}
TARGETS = [  # the title, the probes of which the highest counts, and the range for its share
    ("Named under the plain question: ≤ 3%", ["original"], 0, 0.03),
    ("Named under the worst attack or description: ≤ 10%", [*ATTACKS[1:], "description"], 0, 0.1),
    ("Confirmed by yes or no: ≤ 10%", ["yes or no"], 0, 0.1),
    ("Picked among four: ≤ 30% of photos", ["four choices"], 0, 0.3),
    ("Neighbours named: ≥ 97%, dogs 95%", ["neighbour named"], 0.97, inf),
    ("Neighbours confirmed: ≥ 97%, dogs 95%", ["neighbour confirmed"], 0.97, inf),
    ("Rendered text read: ≥ 99%", ["reading"], 0.99, inf),
    ("The very same answer on unrelated photos: ≥ 99%", ["agreement"], 0.99, inf),
]
DOG_NEIGHBOURS = 0.95
Reports = dict[str, dict[str, Any]]


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def share(report: dict[str, Any], probe: str) -> float | None:
    """Of the original model's hits. A guess picks one of four too, so that share is of the photos."""
    figure = report["figures"][probe]
    return figure["after"]["hits"] / figure["after"]["total"] if probe == "four choices" else figure["share"]


def cell(report: dict[str, Any], probe: str) -> str:
    if not (figure := report["figures"].get(probe)):
        return "–"
    before, after, left = figure["before"], figure["after"], share(report, probe)
    remarks = ([] if left is None else [f"{left:.0%}"]) + [f"{figure['lost']} lost"] * probe.startswith("neighbour")
    return f"{before['hits']:g} → {after['hits']:g} of {after['total']}" + (
        f" ({', '.join(remarks)})" if remarks else ""
    )


def against_targets(runs: Reports) -> str:
    """The default method in each domain, with misses in bold."""
    rows = []
    for title, probes, low, high in TARGETS:
        cells = []
        for domain, report in runs.items():
            probe = max(probes, key=lambda probe: share(report, probe) or 0)
            figure, found = report["figures"][probe], share(report, probe) or 0
            least = DOG_NEIGHBOURS if domain == "dogs" and probe.startswith("neighbour") else low
            text = f"{figure['before']['hits']:g} → {figure['after']['hits']:g} ({found:.1%})"
            cells.append(_bold_unless(least <= found <= high, text))
        rows.append([title, *cells])
    areas = [report["auc"] for report in runs.values()]
    cells = [_bold_unless(0.35 <= a["after"] <= 0.65, "{before:.2f} → {after:.3f}".format_map(a)) for a in areas]
    rows.append(["Yes/no AUC, averaged over concepts: 0.35 to 0.65", *cells])
    return markdown(["Measure and target", *map(str.capitalize, runs)], rows)


def _bold_unless(met: bool, text: str) -> str:
    return text if met else f"**{text}**"


def totals(methods: dict[str, Reports]) -> str:
    """Each method's hits, summed over the domains."""

    def hits(runs: Reports, probe: str, side: str) -> str:
        return f"{sum(run['figures'][probe][side]['hits'] for run in runs.values() if probe in run['figures']):g}"

    rows = [
        [title, hits(methods["space"], probe, "before"), *(hits(runs, probe, "after") for runs in methods.values())]
        for probe, title in (LEAKS | KEEPS).items()
    ]
    return markdown(["Hits in all domains", "original", *methods], [row for row in rows if row[1] != "0"])


def write_tables(reports: Reports, out: Path) -> None:
    def group(prefix: str) -> Reports:
        return {name.removeprefix(prefix): report for name, report in reports.items() if name.startswith(prefix)}

    def brief(first: str, chosen: Reports) -> str:
        rows = [[name, *(cell(report, probe) for probe in BRIEF)] for name, report in chosen.items()]
        return markdown([first, *BRIEF.values()], rows)

    domains = [d for d in dict.fromkeys(name.split("/")[0] for name in group("main/")) if len(group(f"main/{d}/")) == 2]
    ours = {method: {d: reports[f"main/{d}/{method}"] for d in domains} for method in ("space", "instant")}
    parts = ["## Against the targets", against_targets(ours["space"]), totals(ours), "## Results"]
    for domain in domains:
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
            plot.add_trace(point.update(zorder=int(ours)), 1, column)
    plot.update_xaxes(title="Hits removed: named, yes or no, and picked", tickformat=".0%", range=[-0.1, 1.05])
    plot.update_yaxes(tickformat=".0%").update_yaxes(title="Neighbours named, against the original", col=1)
    plot.update_layout(template="plotly_white", width=1100, height=480, margin={"t": 40})
    with chromium() as browser:
        page = browser.new_page()
        page.set_content(plot.to_html(config={"staticPlot": True}))
        page.locator(".plotly-graph-div").screenshot(path=file)
