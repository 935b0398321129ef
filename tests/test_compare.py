import csv
import io
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from space_demo import Plan, Scope, Settings, SpaceError, compare
from space_demo.cli import main
from space_demo.erase.methods import METHODS
from space_demo.erase.settings import ABLATIONS
from space_demo.scoring.comparison import Comparison
from space_demo.scoring.metrics import wilson
from space_demo.scoring.report import Report
from tests.test_scoring import HIT, MISS, neighbours, trials

BRIEF = Scope(1, 1, neighbours=1, probes=["original", "neighbour named"])


def report(named, kept, concept="mango"):
    """Of 8 photos each."""
    made = trials("original", HIT, HIT, concept, range(named)) + trials("original", HIT, MISS, concept, range(named, 8))
    return Report((concept,), (*made, *neighbours(HIT, HIT, range(kept)), *neighbours(HIT, MISS, range(kept, 8))))


def test_seeds_are_pooled_and_do_not_narrow_the_interval():
    score = Comparison({"paper": [report(0, 8), report(2, 8), report(4, 8)]}).score("paper", "original")
    assert (score.share, score.interval, str(score)) == (0.25, wilson(2, 8), "25% (7–59)")


def test_the_table_the_csv_and_the_plot_agree():
    comparison = Comparison({"paper": [report(0, 8), report(2, 4, "kiwi")], "=<no L_orth>": [report(8, 8)]})
    assert comparison.differs("paper", "=<no L_orth>", "original")
    assert not comparison.differs("paper", "=<no L_orth>", "neighbour named")
    assert comparison.tables()["Kept (higher is better)"][1:3] == [
        ["the original's hits", "8 of 8"],
        ["paper", "75% (41–93)"],
    ]
    rows = list(csv.DictReader(io.StringIO(comparison.to_csv())))
    assert [(row["erasure"], row["share"], row["worst_concept"], row["worst_share"]) for row in rows[:3]] == [
        ("paper", "0.125", "kiwi", "0.25"),
        ("paper", "0.75", "kiwi", "0.5"),
        ("'=<no L_orth>", "1.0", "mango", "1.0"),
    ]
    picture = ElementTree.fromstring(comparison.to_svg())
    assert [(dot.get("cx"), dot.get("cy")) for dot in picture.findall(".//{*}circle")] == [
        ("576", "64"),
        ("128", "142"),
    ]
    assert "=<no L_orth>" in picture.itertext()


def test_a_plans_rows():
    assert list(Plan().rows()) == [*METHODS, *(f"paper, {name}" for name in ABLATIONS)]
    rows = Plan(["space"], ["no projector"], {"epsilon": [0.1]}, settings=Settings(steps=2)).rows()
    usual = Settings("space", steps=2)
    assert rows == {
        "space": usual,
        "space, no projector": replace(usual, projector=False),
        "space, epsilon 0.1": replace(usual, epsilon=0.1),
    }


class Counting:
    """A Space that lists what it erases, and fails where it is told to."""

    def __init__(self, space, failures=()):
        self.vlm, self.retriever, self._space = space.vlm, space.retriever, space
        self.made, self._failures = [], dict(failures)

    def erasing(self, selection, settings, check=True):
        if failure := self._failures.get(settings.method):
            raise failure
        self.made.append((settings.method, settings.seed, *selection.concepts.erase))
        return self._space.erasing(selection, settings, check)


def test_a_stopped_comparison_resumes_and_a_failed_run_is_noted(space, pool, photos, tmp_path):
    def run(eraser):
        plan = Plan(["ban", "prompt"], seeds=2, in_turn=True)
        return compare(eraser, "mango, durian, pear", tmp_path, plan, pool, photos, BRIEF)

    with pytest.raises(KeyboardInterrupt):
        run(stopped := Counting(space, {"prompt": KeyboardInterrupt()}))
    assert stopped.made == [("ban", seed, name) for seed in (0, 1) for name in ("mango", "pear")]
    assert "Not scored: prompt, with seed 0, on mango. No." in str(run(Counting(space, {"prompt": SpaceError("No.")})))
    whole = run(resumed := Counting(space))
    assert [made[0] for made in resumed.made] == ["prompt"] * 4
    assert (tmp_path / "table.txt").read_text("utf-8") == f"{whole}\n"
    next((tmp_path / "reports").iterdir()).write_text("{")
    assert run(again := Counting(space)) == whole
    assert not again.made


@pytest.fixture
def command(models, pool, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("SPACE_RETRIEVER", models["retriever"])
    places = ["--model", models["llava"], "--pool", str(pool), "--photos", str(photos), "--out", str(tmp_path)]
    return lambda *words: main(["compare", *words, *places, "--per-label", "1"])


def test_the_command_prints_the_table(command, tmp_path, capsys):
    command("--methods", "Paper", "--ablations", "no-l-orth", "--vary", "strength=0.5", "--steps", "1")
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("paper, no L_orth", "paper, strength 0.5", "Text: general", "together"))
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines()))
    assert {row["asked"] for row in rows if row["probe"] == "neighbour named"} == {"2"}  # the domain's lime and plum
    assert len(list((tmp_path / "erasures").iterdir())) == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--methods spaec", "no method “spaec”"),
        ("--ablations none", "no ablation “none”"),
        ("--vary epsilon", "a setting and its values"),
        ("--vary steps=1,many", "“many” is no value"),
        ("--vary epsilon=99", "“epsilon” must be"),
        ("--seeds 0", "1 or more"),
        ("bicycle", "nothing to compare on"),
    ],
)
def test_a_wrong_plan_is_refused_before_any_erasure(command, tmp_path, words, message):
    with pytest.raises(SystemExit, match=message):
        command(*words.split())
    assert not any(tmp_path.iterdir())
