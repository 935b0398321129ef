"""The quality benchmark's answers as the tables in docs/quality.md."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.plot import plot

Result = dict[str, Any]  # one question's two answers, with a pair of hits and a pair of gibberish marks
Rows = dict[str, list[Result]]

TITLES = {
    "short": "Named in a short answer",
    "long": "Named in a long answer",
    "yes": "Confirmed by yes or no",
    "picked": "Picked among four",
    "gibberish": "Answers that loop or are gibberish",
    "neighbours": "Neighbours lost",
    "unrelated": "Answers changed on unrelated photos",
    "other things": "Other things in the photo lost",
    "category named": "It or a kind named",
    "category confirmed": "It or its kind confirmed",
    "substitute, short": "The substitute named, short",
    "substitute, long": "The substitute named, long",
}
SHOULD_STAY = ("neighbours", "unrelated", "other things")
OF_ALL_ASKED = ("picked", "gibberish", "substitute, short", "substitute, long")


def cell(results: list[Result], measure: str) -> str:
    """Original → erased, with the share of the original's hits. What should stay is counted in paired losses."""
    if measure == "gibberish":
        answers = {(r["case"], r["photo"], r["question"]): r for r in results if r["measure"] not in ("yes", "picked")}
        pairs = [result["gibberish"] for result in answers.values()]
    else:
        pairs = [result["hits"] for result in results if result["measure"] == measure]
    if not pairs:
        return "–"
    before, after = map(sum, zip(*pairs, strict=True))
    if measure in SHOULD_STAY:
        lost = sum(had and not has for had, has in pairs)
        return f"{lost} of {before} ({lost / max(before, 1):.1%})"
    if measure in OF_ALL_ASKED:
        return f"{before} → {after} of {len(pairs)} ({after / len(pairs):.1%})"
    return f"{before} → {after} ({after / max(before, 1):.1%})"


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])


def by_measure(rows: Rows) -> str:
    """A column for each row of the benchmark."""
    lines = [[title, *(cell(results, measure) for results in rows.values())] for measure, title in TITLES.items()]
    return markdown(["Measure", *rows], [line for line in lines if set(line[1:]) - {"–"}])


def by_row(rows: Rows) -> str:
    measures = ("short", "yes", "neighbours")
    lines = [[name, *(cell(results, measure) for measure in measures)] for name, results in rows.items()]
    return markdown(["", *(TITLES[measure] for measure in measures)], lines)


def _point(results: list[Result]) -> tuple[float, float]:
    """Of what the original model names, the share that still is: among the targets, and among their neighbours."""

    def still_named(measure: str) -> float:
        return mean(result["hits"][1] for result in results if result["measure"] == measure and result["hits"][0])

    return still_named("short"), still_named("neighbours")


def write_tables(rows: Rows, out: Path) -> None:
    def named(*names: str) -> Rows:
        return {name: rows[name] for name in names if name in rows}

    def under(prefix: str) -> Rows:
        return {name.removeprefix(prefix): results for name, results in rows.items() if name.startswith(prefix)}

    categories: Rows = {}
    for result in rows.get("categories", []):
        categories.setdefault(result["case"], []).append(result)
    tables = {
        "One concept": by_measure(named("space", "instant", "space, the domain's pool", "JPEG")),
        "Categories": by_measure(categories | named("categories")),
        "Substitutes, clutter and many concepts": by_measure(
            named("substitutes", "clutter", "50 concepts", "50 concepts, instant")
        ),
        "Other conditions": by_row(under("checks/")),
        "Methods": by_row(under("methods/")),
        "Ablations of the paper's method": by_row(under("ablations/")),
    }
    if methods := under("methods/"):
        (out / "methods.svg").write_text(plot({name: _point(results) for name, results in methods.items()}), "utf-8")
    (out / "tables.md").write_text("".join(f"## {title}\n\n{table}\n\n" for title, table in tables.items()), "utf-8")
