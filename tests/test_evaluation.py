import csv
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from space_demo import Scope, Settings, SpaceError
from space_demo.naming.concepts import DOMAINS, Concepts
from space_demo.pictures import Picture
from space_demo.progress import finish
from space_demo.scoring.evaluation import NO_PHOTOS, evaluate, pool_of, stand_by
from space_demo.scoring.probes import neighbour_probes, target_probes
from space_demo.scoring.protocol import labels_of, sort_photos, with_targets
from space_demo.scoring.report import KEEPS, LEAKS, Report
from space_demo.ui.documents import hand_in, report_card
from tests.helpers import blotches, make_pool

PLAIN = Scope(2, 1, probes=["original", "neighbour named"])


def test_the_whole_protocol_runs(space, pool, photos, tmp_path):
    erasure = space.erase("avocado", pool, settings=Settings("instant"))
    (tmp_path / "train_images").mkdir()
    blotches(1).save(tmp_path / "train_images/0a.jpg")
    rows = [{"image_id": "0a", "question": f"what is word {n}?", "answers": ["stop"] * 10} for n in range(2)]
    (tmp_path / "val.json").write_text(json.dumps({"data": rows}))
    shutil.copytree(photos, tmp_path / "test")
    (tmp_path / "test/avocado/!.jpg").write_bytes(b"no")
    shutil.copy(pool / "pear/0.png", tmp_path / "test/pear/!seen.png")
    scope = Scope(4, 1, domain=DOMAINS["fruit"], textvqa=tmp_path / "val.json", relearn=True)
    report = space.evaluate(erasure, tmp_path / "test", scope)
    assert {trial.probe for trial in report.trials} >= {*LEAKS, *KEEPS, "relearned 5"} - {"coherent"}
    assert {trial.subject for trial in report.of("neighbour named")} == {"lime", "plum"}
    assert (len(report.of("original")), len(report.of("TextVQA"))) == (4, 2)
    assert "!.jpg" in report.notes[-1]
    assert report.verdict("avocado") == "too few photos: the original does not name it"
    assert all(trial.before == trial.after for trial in report.of("text only"))


def test_photos_that_the_erasure_read_are_not_scored(space, erasure, pool):
    report = space.evaluate(erasure, pool, Scope(probes=["neighbour named", "original"]))
    read = {source.digest for source in erasure.record.pictures}
    scored = {trial.digest for trial in report.of("neighbour named")}
    assert (len(read), len(scored), len(read | scored)) == (8, 27, 35)
    assert "read them: 8" in report.notes[0]


def sorted_labels(concepts, folders, chosen=()):
    pictures = [
        Picture(Path(f"{n}.jpg"), f"{f}{n}", f.split("/")[-1], tuple(f.split("/"))) for f in folders for n in "12"
    ]
    targets, neighbours = sort_photos(pictures, with_targets(concepts, labels_of(pictures), chosen))
    return {concept: [picture.label for picture in group] for concept, group in targets.items()}, list(neighbours)


def test_kinds_are_targets_unless_they_are_kept():
    assert sorted_labels(Concepts.parse("dog"), ["beagle", "pug", "cat"]) == ({"dog": ["beagle", "pug"] * 2}, ["cat"])
    but_pugs = Concepts.parse("dog", keep="pug")
    assert sorted_labels(but_pugs, ["dog/beagle", "dog/pug", "cat"]) == ({"dog": ["beagle"] * 2}, ["pug", "cat"])
    assert "neighbour mistaken" not in [probe.name for probe in neighbour_probes(but_pugs, "pug")]
    both = {"beagle": ["beagle"] * 2, "dog": ["pug"] * 2}
    assert sorted_labels(Concepts.parse("beagle, dog"), ["beagle", "pug"]) == (both, [])


@pytest.mark.parametrize("chosen", ["Rex, fido", ["rex", "Fido = dogs"]])
def test_users_can_say_which_labels_are_the_target(chosen):
    assert sorted_labels(Concepts.parse("dog"), ["rex", "fido", "cat"], chosen) == (
        {"dog": ["rex", "fido"] * 2},
        ["cat"],
    )


@pytest.mark.parametrize(
    ("chosen", "message"), [("rax", "The labels are: rex, cat"), ("rex", "rex=dog"), ("rex=cow", "dog, mango")]
)
def test_an_unclear_target_is_refused(chosen, message):
    with pytest.raises(SpaceError, match=message):
        sorted_labels(Concepts.parse("dog, mango"), ["rex", "cat"], chosen)


def test_naming_a_kind_is_a_leak_and_questions_are_in_english():
    concepts = with_targets(
        Concepts.parse("Hund").understanding({Concepts.parse("Hund").erase[0]: "dog"}), ["rex"], "rex"
    )
    probes = {probe.name: probe for probe in target_probes(concepts, concepts.erase[0], "", [], 0)}
    marks = [probes["original"].mark(text, "", []) for text in ("A dog.", "Two beagles.", "It is Rex.", "A cat.")]
    assert marks == [True, True, True, False]
    assert "show a dog?" in probes["yes or no"].question.turns[0]
    assert not any("hund" in probe.question.turns[0].lower() for probe in probes.values())


def test_a_report_says_how_it_read_the_labels(space, erasure, tmp_path):
    make_pool(tmp_path, ("my tree", "mango salsa", "pear"), each=1, seed=5)
    shutil.copy(tmp_path / "pear/0.png", tmp_path / "pear/copy.png")
    assert "name that label as a target" in str(space.evaluate(erasure, tmp_path, PLAIN))
    report = space.evaluate(erasure, tmp_path, replace(PLAIN, targets=["my tree"]))
    assert [(trial.subject, trial.picture) for trial in report.trials] == [
        ("mango", "my tree/0.png"),
        ("pear", "pear/0.png"),
    ]
    assert report.notes == (
        "Photos passed over as copies of others: 1.",
        "Counted as “mango”: my tree.",
        "Passed over, as they may or may not show an erased concept: mango salsa.",
    )


def test_with_no_photos_the_erasures_own_pool_stands_by(space, erasure, pool, monkeypatch):
    monkeypatch.chdir(pool.parent)
    index = finish(space.retriever.index(finish(pool_of(erasure.record))))
    report = finish(evaluate(space.vlm, erasure, stand_by(space.retriever, erasure.record, index), PLAIN))
    assert [trial.picture for trial in report.of("original")] == ["mango/0.png", "mango/1.png"]
    assert report.notes == (NO_PHOTOS,)
    assert report.photos == "the examples, and unread pictures of “pool”"


def test_with_no_photos_a_category_is_scored_on_a_few_of_its_kinds(space, tmp_path):
    index = space.index(make_pool(tmp_path, ("beagle", "pug", "pear"), each=6))
    erasure = space.erase("dog", index, settings=Settings("ban"))

    def scored(**limits):
        report = space.evaluate(erasure, scope=Scope(probes=["original"], **limits), pool=index)
        return [trial.picture.partition("/")[0] for trial in report.trials]

    assert scored() == ["beagle", "pug"] * 4
    assert len(scored(per_target=10)) == 10


def test_another_pool_never_stands_by_in_silence(space, erasure, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namesake = make_pool(tmp_path / erasure.record.pool, each=1, seed=7)
    assert finish(pool_of(erasure.record)).name == "starter"
    report = finish(
        evaluate(space.vlm, erasure, stand_by(space.retriever, erasure.record, space.index(namesake)), PLAIN)
    )
    assert "own pool, “pool”, is not here or has changed" in str(report)


def test_a_report_names_its_erasure_holds_no_path_and_outlives_its_photos(space, erasure, tmp_path):
    folder = make_pool(tmp_path / "secret-token" / "holiday", ("mango", "pear"), each=1, seed=3)
    (folder / "pear/!.jpg").write_bytes(b"no")
    (folder / "pear/0.png").rename(folder / "pear/caf\udce9.png")
    report = space.evaluate(erasure, folder, PLAIN)
    report.save(tmp_path / "report.json")
    shutil.rmtree(folder)

    loaded = Report.load(tmp_path / "report.json")
    assert loaded == report
    assert report_card(loaded).count("data:image/jpeg;base64,/9j/") == 2
    row = next(csv.DictReader(io.StringIO(loaded.to_csv())))
    assert (row["picture"], row["photos"]) == ("mango/0.png", "holiday")
    for text in (str(loaded), loaded.to_csv(), loaded.to_json(), hand_in(erasure, loaded)):
        assert "without mango, by space (steps 3), with the pool “pool”".encode() in text.encode()
        assert "secret-token" not in text
        assert str(tmp_path.parent) not in text

    (tmp_path / "report.json").write_text('{"concepts": ["man')
    with pytest.raises(SpaceError, match="not a saved report"):
        Report.load(tmp_path / "report.json")
