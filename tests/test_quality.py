"""The quality benchmark's arithmetic, and its way from a folder of photos to the tables."""

import json
from dataclasses import replace

import pytest

from benchmarks import cases, quality
from benchmarks.invention import inventions, nouns
from benchmarks.tables import cell
from space_demo.scoring.trials import Outcome, Trial
from tests.helpers import blotches, make_pool
from tests.test_scoring import HIT, MISS, neighbours, trials


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Rope.", "rope"),
        ("In the image there is a bed covered in snow.", "bed|snow"),
        ("A man is holding a big piece of wood.", "man|wood"),
        ("A black and white object is laying on a keyboard.", "object|keyboard"),
        ("The image shows a teddy bear sitting next to a doohickey in the background.", "teddy bear|doohickey"),
    ],
)
def test_the_nouns_of_a_caption(text, expected):
    assert set(nouns(text)) == set(expected.split("|"))


def test_an_invention_is_a_new_noun_that_the_original_denies():
    class Witness:
        def originals(self, asked):
            return [
                "No" if "log" in question.turns[0] or "road" in question.turns[0] else "Yes" for _, question in asked
            ]

    def caption(text):
        return Trial("caption", "bus", "", "?", Outcome("A bus on a road.", 1, "", 0), Outcome(text, 0, "", 0), "a")

    made = [caption("A log on a road."), caption("An object on a road.")]
    found = inventions(Witness(), {"bus": made}, {"a": None})
    assert [(trial.subject, trial.after.hit) for trial in found["bus"]] == [("log", 1), ("", 0)]
    assert cell(found, "invented, long") == "1 of 2 (50.0%)"


def test_a_cell_gives_the_worst_concept_and_counts_losses_in_pairs():
    results = {
        "mango": trials("short", HIT, MISS) + neighbours(HIT, MISS, [0]) + neighbours(MISS, HIT, [1]),
        "kiwi": trials("short", HIT, HIT, photos=[0]) + trials("short", HIT, MISS, photos=[1]) + neighbours(HIT, HIT),
    }
    assert cell(results, "short") == "10 → 1 (10.0%); worst: kiwi, 1 of 2"
    assert cell(results, "neighbour named") == "1 of 9 (11.1%); worst: mango, 1 of 1"
    [touched] = trials("agreement", HIT, HIT, photos=[0])
    results = {"mango": [replace(touched, same_tokens=True)], "kiwi": [touched]}
    assert cell(results, "same tokens") == "1 of 2 (50.0%); worst: kiwi, 0 of 1"


@pytest.fixture
def benchmark(models, tmp_path, monkeypatch):
    """A model with random weights names nothing, so every label is taken as known."""
    labels = {"fruit": "kiwi lime mango pear", "dogs": "beagle pug", "objects": "camera chair", "scenes": "bar kitchen"}
    for seed, (domain, names) in enumerate(labels.items()):
        make_pool(tmp_path / domain / "test", names.split(), each=2, seed=seed)
        make_pool(tmp_path / domain / "pool", names.split(), each=2, seed=seed + 9)
    for number, (folder, table, header, cells) in enumerate(
        [("everyday", "credits.csv", "file,label", "teapot"), ("busy", "objects.csv", "file,object,area", "{},0.3")]
    ):
        (tmp_path / folder).mkdir()
        lines = [f"{n}.jpg,{cells.format(thing)}" for n, thing in enumerate(["bus", "bus", "cat", "cat"])]
        (tmp_path / folder / table).write_text("\n".join([header, *lines, *["1.jpg,bench,0.001"] * number]))
        for n in range(4):
            blotches([99, number, n]).save(tmp_path / folder / f"{n}.jpg")
    monkeypatch.setattr(cases, "PER_LABEL", 1)
    monkeypatch.setattr(cases, "mentions", lambda *_: True)
    options = ["--out", str(tmp_path / "out"), "--model", models["idefics3"], "--retriever", models["retriever"]]
    return lambda only: quality.main([str(tmp_path), *options, "--per-label", "1", "--only", only])


def test_the_benchmark_writes_its_tables_and_resumes(benchmark, tmp_path):
    benchmark("cluttered pairs/(instant|JPEG)|verdicts/instant")
    saved = tmp_path / "out/cluttered pairs/instant.json"
    answers, written = json.loads(saved.read_bytes()), saved.stat().st_mtime_ns
    assert {case: {t["picture"] for t in own if t["probe"] == "caption"} for case, own in answers.items()} == {
        "bus": {"1.jpg"},
        "cat": {"3.jpg"},
    }
    benchmark("cluttered pairs/instant|compare/starter")
    assert saved.stat().st_mtime_ns == written
    text = (tmp_path / "out/tables.md").read_text("utf-8")
    assert all(part in text for part in ("| Target | instant | JPEG |", "The verdict agrees", "Neighbours (RA)"))
