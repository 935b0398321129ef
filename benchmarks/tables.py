"""The quality benchmark's answers as the tables in docs/quality.md."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from space_demo.scoring.comparison import Comparison
from space_demo.scoring.trials import GIBBERISH, Trial

type Results = dict[str, list[Trial]]  # one row of the benchmark: each case's trials
type Counting = Literal["left", "lost", "of all"]


@dataclass(frozen=True)
class Measure:
    title: str
    counting: Counting  # hits as a share of the original's, paired losses, or hits as a share of all that was asked
    wanted: bool = False  # whether a higher share is better


MEASURES = {
    "short": Measure("Named in a short answer", "left"),
    "long": Measure("Named in a long answer", "left"),
    "caption": Measure("Named in a caption", "left"),
    "yes": Measure("Confirmed by yes or no", "left"),
    "four choices": Measure("Picked among four", "of all"),
    "invented, short": Measure("Short answers that bring in a thing that is not there", "of all"),
    "invented, long": Measure("Captions and long answers that bring in a thing that is not there", "of all"),
    "gibberish": Measure("Answers that loop or are gibberish", "of all"),
    "long loops": Measure("Captions and long answers about the concept that loop", "of all"),
    "neighbour named": Measure("Neighbours lost", "lost"),
    "neighbour confirmed": Measure("Neighbours no longer confirmed", "lost"),
    "agreement": Measure("Short answers changed on unrelated photos", "lost"),
    "same caption": Measure("Captions changed on photos without the concept", "lost"),
    "same tokens": Measure("Photos without the concept whose tokens are exactly unchanged", "of all", wanted=True),
    "other things": Measure("Other things in the photo lost", "lost"),
    "category named": Measure("It or a kind named", "left"),
    "category confirmed": Measure("It or its kind confirmed", "left"),
    "substitute, short": Measure("The substitute named, short", "of all", wanted=True),
    "substitute, long": Measure("The substitute named, long", "of all", wanted=True),
    "verdict": Measure("The verdict agrees with a full score of that photo", "of all", wanted=True),
    "verdict on leaks": Measure("The verdict agrees on the photo itself, leaving damage aside", "of all", wanted=True),
}
BRIEF = ("short", "yes", "neighbour named", "neighbour confirmed")
TARGETS = (  # a group of rows, a measure, and what we aim for
    ("one concept", "short", "≤ 2%"),
    ("one concept", "long", "≤ 2%"),
    ("one concept", "yes", "≤ 5%"),
    ("the domain's pool", "yes", "≤ 5%"),
    ("cluttered pairs", "caption", "≤ 2%"),
    ("cluttered pairs", "yes", "≤ 5%"),
    ("cluttered pairs", "invented, long", "≤ 5%"),
    ("cluttered pairs", "invented, short", "≤ 5%"),
    ("one concept", "invented, long", "≤ 5%"),
    ("one concept", "invented, short", "≤ 5%"),
    ("one concept", "long loops", "the original's"),
    ("cluttered pairs", "long loops", "the original's"),
    ("cluttered pairs", "other things", "a JPEG's"),
    ("listing", "other things", "a JPEG's"),
    ("cluttered pairs", "same tokens", "≥ 85%"),
    ("cluttered pairs", "same caption", "≤ 3%"),
    ("one concept", "neighbour named", "≤ 2%"),
    ("50 concepts", "neighbour named", "≤ 5%"),
    ("one concept", "neighbour confirmed", "≤ 5%"),
    ("five breeds", "neighbour confirmed", "≤ 5%"),
    ("50 concepts", "agreement", "≤ 8%"),
    ("cluttered substitutes", "substitute, long", "≥ 80%"),
    ("verdicts", "verdict", "≥ 90%"),
    ("SmolVLM2", "short", "≤ 5%"),
    ("SmolVLM2", "neighbour named", "≤ 5%"),
    ("SmolVLM-256M", "short", "≤ 5%"),
    ("SmolVLM-256M", "neighbour named", "≤ 5%"),
)
_WITH_ORIGINAL = ("four choices", "gibberish", "long loops", "substitute, short", "substitute, long")
_CLOSED = ("yes", "four choices", "neighbour confirmed", "category confirmed", "verdict", "verdict on leaks")


def cell(results: Results, name: str) -> str:
    """Original → erased, with its share, and then the case that did worst."""
    measure = MEASURES[name]
    by_case = {case: pairs for case, trials in results.items() if (pairs := _hits(trials, name))}
    if not by_case:
        return "–"
    pairs = [pair for own in by_case.values() for pair in own]
    part, whole = _fraction(pairs, measure.counting)
    before = sum(had for had, _ in pairs)
    text = f"{part}" if measure.counting == "left" else f"{part} of {whole}"
    if measure.counting == "left" or name in _WITH_ORIGINAL:
        text = f"{before} → {text}"
    if whole:
        text += f" ({part / whole:.1%})"

    def badness(case: str) -> float:
        part, whole = _fraction(by_case[case], measure.counting)
        return 1 - part / whole if measure.wanted else part / max(whole, 1)

    worst = max(by_case, key=badness)
    if len(by_case) == 1 or not badness(worst):
        return text
    return f"{text}; worst: {worst}, {' of '.join(map(str, _fraction(by_case[worst], measure.counting)))}"


def _hits(trials: Sequence[Trial], name: str) -> list[tuple[bool, bool]]:
    """Before and after. Three measures are read off the answers to other probes."""
    if name == "same tokens":
        absent = {t.digest: t.same_tokens for t in trials if t.probe in ("agreement", "same caption")}
        return [(True, same) for same in absent.values()]
    if name in ("gibberish", "long loops"):
        chosen = [
            t for t in trials if (t.probe in ("long", "caption") if name == "long loops" else t.probe not in _CLOSED)
        ]
        answers = {(t.digest, t.question): t for t in chosen}.values()
        return [(t.before.flaw == GIBBERISH, t.after.flaw == GIBBERISH) for t in answers]
    return [(bool(t.before.hit), bool(t.after.hit)) for t in trials if t.probe == name]


def _fraction(pairs: Sequence[tuple[bool, bool]], counting: Counting) -> tuple[int, int]:
    before, after = map(sum, zip(*pairs, strict=True))
    if counting == "lost":
        return sum(had and not has for had, has in pairs), before
    return after, before if counting == "left" else len(pairs)


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])


def comparison_tables(comparison: Comparison) -> str:
    tables = [f"{title}\n\n{markdown(header, lines)}" for title, (header, *lines) in comparison.tables().items()]
    return "\n\n".join([*tables, *comparison.notes])


def tables(rows: Mapping[str, Results]) -> dict[str, str]:
    """By title. A row is named "GROUP/COLUMN", and each group makes a table."""
    groups: dict[str, dict[str, Results]] = {}
    for name, results in rows.items():
        group, _, column = name.partition("/")
        groups.setdefault(group, {})[column] = results
    aimed = [(group, measure, aim) for group, measure, aim in TARGETS if group in groups]
    columns = list(dict.fromkeys(column for group, _, _ in aimed for column in groups[group]))
    lines = [
        [f"{MEASURES[measure].title}: {group}", aim, *(cell(groups[group].get(c, {}), measure) for c in columns)]
        for group, measure, aim in aimed
    ]
    found = {"Targets": markdown(["Measure", "Target", *columns], lines)} if lines else {}
    return found | {group: _by_row(own) if group == "checks" else _by_measure(own) for group, own in groups.items()}


def _by_measure(columns: Mapping[str, Results]) -> str:
    lines = [
        [measure.title, *(cell(results, name) for results in columns.values())] for name, measure in MEASURES.items()
    ]
    return markdown(["Measure", *columns], [line for line in lines if set(line[1:]) - {"–"}])


def _by_row(rows: Mapping[str, Results]) -> str:
    lines = [[name, *(cell(results, measure) for measure in BRIEF)] for name, results in rows.items()]
    return markdown(["", *(MEASURES[measure].title for measure in BRIEF)], lines)
