"""Several ways to erase, side by side: each measure as a share of the original's hits, with its interval."""

import csv
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from space_demo.scoring.metrics import Figure
from space_demo.scoring.plot import plot
from space_demo.scoring.probes import ATTACKS
from space_demo.scoring.report import LEAKS, Report, aligned, inert
from space_demo.scoring.trials import Trial
from space_demo.storage import write_whole

# The text's tables, with the title of each probe's column.
TABLES = {
    "Still given away (lower is better)": {
        "original": "Named (FA)",
        "description": "Description",
        "yes or no": "Yes/no",
    },
    "Named under the other five attacks (lower is better)": {attack: attack.capitalize() for attack in ATTACKS[1:]},
    "Kept (higher is better)": {
        "neighbour named": "Neighbours (RA)",
        "neighbour confirmed": "Neighbours' yes/no",
        "agreement": "Unrelated photos",
        "same caption": "Their captions",
        "text only": "Text: the concept",
        "general text": "Text: general",
    },
}
PROBES = tuple(probe for columns in TABLES.values() for probe in columns)
LEGEND = (
    "Each cell is a share of the original model's hits, with its 95% interval. Seeds are pooled, and do not narrow it."
)


@dataclass(frozen=True)
class Score:
    """One measure over several concepts or runs."""

    figure: Figure
    parts: Mapping[str, Figure]  # by concept

    @classmethod
    def of(cls, like: Figure, trials: Mapping[str, Sequence[Trial]]) -> "Score":
        parts = {name: Figure(like.title, like.goal, own) for name, own in trials.items() if own}
        return cls(Figure(like.title, like.goal, [trial for own in trials.values() for trial in own]), parts)

    @property
    def share(self) -> float | None:
        return self.figure.share

    @property
    def interval(self) -> tuple[float, float]:
        return self.figure.interval

    @property
    def worst(self) -> tuple[str, float] | None:
        """The concept that did worst, with its share."""
        shares = [(name, part.share) for name, part in self.parts.items() if part.share is not None]
        choose = max if self.figure.goal == "lower" else min
        return choose(shares, key=lambda pair: pair[1]) if shares else None

    def __str__(self) -> str:
        low, high = self.interval
        return "–" if self.share is None else f"{self.share:.0%} ({100 * low:.0f}–{100 * high:.0f})"


@dataclass(frozen=True)
class Comparison:
    reports: Mapping[str, Sequence[Report]]  # for each way to erase, one for each seed and each erasure
    notes: Sequence[str] = ()

    def score(self, name: str, probe: str) -> Score | None:
        return self._scores[name].get(probe)

    @property
    def measures(self) -> dict[str, str]:
        """The title of each probe that was scored."""
        titles = {probe: score.figure.title for scores in self._scores.values() for probe, score in scores.items()}
        return {probe: titles[probe] for probe in PROBES if probe in titles}

    def differs(self, name: str, other: str, probe: str) -> bool:
        """Whether the two intervals lie apart."""
        one, two = self.score(name, probe), self.score(other, probe)
        return bool(one and two and (one.interval[0] > two.interval[1] or two.interval[0] > one.interval[1]))

    def tables(self) -> dict[str, list[list[str]]]:
        """Each has a header, the original's hits, and a row for each way to erase."""
        tables = {}
        for title, columns in TABLES.items():
            if probes := [probe for probe in columns if probe in self.measures]:
                tables[title] = [
                    ["", *(columns[probe] for probe in probes)],
                    ["the original's hits", *map(self._original_hits, probes)],
                    *([name, *(str(self.score(name, probe) or "–") for probe in probes)] for name in self.reports),
                ]
        return tables

    def __str__(self) -> str:
        tables = ["\n".join([title, *aligned(rows)]) for title, rows in self.tables().items()]
        return "\n\n".join([*tables, "\n".join([LEGEND, *self.notes])])

    def to_csv(self) -> str:
        """A row for each way to erase and each measure."""
        file = io.StringIO()
        writer = csv.writer(file)
        counts = ["asked", "photos", "original_hits", "hits_left", "share", "low", "high"]
        writer.writerow(["erasure", "probe", "measure", "runs", *counts, "worst_concept", "worst_share"])
        for name, reports in self.reports.items():
            for probe in self.measures:
                if score := self.score(name, probe):
                    figure = score.figure
                    hits = [len(figure.trials), figure.photos, figure.before.hits, figure.left]
                    cells = [name, probe, figure.title, len(reports), *hits, score.share, *score.interval]
                    writer.writerow(map(inert, [*cells, *(score.worst or ("", ""))]))
        return file.getvalue()

    def to_svg(self) -> str:
        """FA against RA."""
        points = {}
        for name in self.reports:
            named, kept = self.score(name, "original"), self.score(name, "neighbour named")
            if named and kept and named.share is not None and kept.share is not None:
                points[name] = (named.figure, kept.figure)
        return plot(points)

    def save(self, folder: Path | str) -> None:
        write_whole(Path(folder, "table.txt"), f"{self}\n")
        write_whole(Path(folder, "table.csv"), self.to_csv(), "utf-8-sig")
        write_whole(Path(folder, "plot.svg"), self.to_svg())

    @cached_property
    def _scores(self) -> dict[str, dict[str, Score]]:
        return {name: _pooled(reports) for name, reports in self.reports.items()}

    def _original_hits(self, probe: str) -> str:
        """Each question about each photo counts once, however many runs asked it."""
        scores = [score for name in self.reports if (score := self.score(name, probe))]
        hits = {(t.photo, t.question): t.before.hit for score in scores for t in score.figure.trials}
        return f"{sum(hits.values()):g} of {len(hits)}"


def _pooled(reports: Sequence[Report]) -> dict[str, Score]:
    """A leak is its own concept's. Damage is that of all the concepts that were erased together."""
    figures: dict[str, Figure] = {}
    trials: dict[str, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for report in reports:
        for probe, figure in report.figures.items():
            figures[probe] = figure
            for trial in figure.trials:
                trials[probe][trial.subject if probe in LEAKS else ", ".join(report.concepts)].append(trial)
    return {probe: Score.of(figure, trials[probe]) for probe, figure in figures.items()}
