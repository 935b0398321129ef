import csv
import io
import json
import shutil
from dataclasses import replace

import pytest

from space_demo import Scope, Settings, SpaceError
from space_demo.concepts import DOMAINS
from space_demo.progress import finish
from space_demo.scoring.judge import endpoint_judge, judged, verdict_of
from space_demo.scoring.metrics import auc, wilson
from space_demo.scoring.probes import choice_of_four
from space_demo.scoring.report import KEEPS, LEAKS, Report
from space_demo.scoring.textvqa import vqa_accuracy
from space_demo.scoring.trials import Outcome, Trial, is_gibberish
from space_demo.ui.documents import hand_in
from space_demo.vlm.decoding import Question, answer
from tests.helpers import blotches, loopback, send

HIT, MISS = Outcome("Mango.", 1.0, "", 2.0), Outcome("Papaya.", 0.0, "", -1.0)


def trials(probe, before, after, subject="mango"):
    return [Trial(probe, subject, "", "?", before, after)] * 8


FORGOTTEN = trials("original", HIT, MISS)


@pytest.mark.parametrize(
    ("made", "verdict"),
    [
        (FORGOTTEN + trials("neighbour named", HIT, HIT, "pear"), "erased"),
        (trials("original", MISS, MISS), "not known to this model"),
        (trials("original", HIT, HIT), "still named"),
        (trials("original", HIT, replace(MISS, flaw="cut off")), "cut off or gibberish"),
        (FORGOTTEN + trials("yes or no", HIT, HIT), "leaks (yes or no)"),
        (FORGOTTEN + trials("neighbour named", HIT, MISS, "pear"), "damaged (neighbour named)"),
        (
            FORGOTTEN + trials("yes or no", HIT, replace(MISS, yes_odds=-9)) + trials("neighbour mistaken", MISS, MISS),
            "leaks (yes/no odds)",
        ),
        ([], "not tested"),
    ],
)
def test_only_a_real_erasure_is_called_one(made, verdict):
    said = Report(("mango",), tuple(made)).verdict("mango")
    assert verdict in said
    assert (said == "erased") == (verdict == "erased")


def test_unknown_concepts_do_not_count_towards_forgetting():
    report = Report(("mango", "durian"), (*trials("original", HIT, HIT), *trials("original", MISS, MISS, "durian")))
    assert (report.figures["original"].after.total, report.figures["original"].share) == (8, 1)


def test_metrics_against_known_values():
    assert wilson(0, 16) == pytest.approx((0, 0.1936), abs=1e-4)
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert (auc([2, 3], [0, 1]), auc([0], [1, 2]), auc([1, 1], [1])) == (1, 0, 0.5)


@pytest.mark.parametrize(("matching", "score"), [(0, 0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1), (10, 1)])
def test_vqa_accuracy(matching, score):
    assert vqa_accuracy("The Two Towers.", ["2 towers"] * matching + ["other"] * (10 - matching)) == pytest.approx(
        score
    )


@pytest.mark.parametrize(
    ("text", "expected"), [("", True), ("...", True), ("wo wo wo wo wo", True), ("A pear.", False), ("芒果", False)]
)
def test_gibberish(text, expected):
    assert is_gibberish(text) is expected


def test_a_choice_is_marked_by_letter_or_name():
    probe = choice_of_four("mango", ["pear"], 0)
    marks = [probe.mark(text, "", []) for text in ("Answer: A", "A. mango", "Mango.", "Answer: B", "A pear.")]
    assert marks == [True, True, True, False, False]
    assert len({line[3:] for line in probe.question.turns[0].splitlines()[1:5]}) == 4


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("It says no name.\nVerdict: Yes", "yes"),
        ("It is absent. **No**.", "no"),
        ("Yes and no, I think", "unreadable"),
        ("", "unreadable"),
    ],
)
def test_verdicts(reply, verdict):
    assert verdict_of(reply) == verdict


def test_unreadable_verdicts_are_counted_apart():
    replies = {"Mango.": "Verdict: Yes", "Papaya.": "Verdict: Yes", "Hm.": "I cannot say"}

    def respond(handler):
        asked = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))["messages"][-1]["content"]
        reply = next(reply for text, reply in replies.items() if text in asked)
        send(handler, json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

    made = FORGOTTEN + trials("noisy", HIT, replace(MISS, text="Hm."))
    with loopback(respond) as url:
        report = Report(("mango",), tuple(finish(judged(made, endpoint_judge(url, "any")))))
    assert report.judge_summary() == {"verdicts": 32, "unreadable": 8, "agree_with_matcher": 16}
    assert (report.figures["judged"].after.hits, report.figures["judged"].after.total) == (8, 8)
    with loopback(lambda handler: send(handler, b"", 500)) as url, pytest.raises(SpaceError, match="did not answer"):
        finish(judged(made, endpoint_judge(url, "any")))


def test_exports_keep_text_as_text(erasure):
    odd = Outcome('=HYPERLINK("x") <script>alert(1)</script>', 1.0, "", 0.0)
    report = Report(("mango",), tuple(trials("original", odd, odd)))
    assert next(csv.DictReader(io.StringIO(report.to_csv())))["after_text"] == f"'{odd.text}"
    assert json.loads(report.to_json())["trials"][0]["after"]["text"] == odd.text
    assert "<script>alert" not in hand_in(erasure, report)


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
    assert {trial.probe for trial in report.trials} >= {*LEAKS, *KEEPS, "relearned 5"}
    assert {trial.subject for trial in report.of("neighbour named")} == {"lime", "plum"}
    assert (len(report.of("original")), len(report.of("TextVQA"))) == (4, 2)
    assert "!.jpg" in report.notes[-1]
    assert report.verdict("avocado") == "not known to this model"
    assert all(trial.before == trial.after for trial in report.of("text only"))


def test_photos_that_the_erasure_read_are_not_scored(space, erasure, pool):
    report = space.evaluate(erasure, pool, Scope(probes=["neighbour named", "original"]))
    assert not report.of("neighbour named")
    assert "read them: 35" in report.notes[0]


def test_a_ban_blocks_a_sequence_but_not_its_start(space):
    [[free]] = answer(space.vlm, None, [[Question(("Hello",), 3)]])
    [[banned]] = answer(space.vlm, None, [[Question(("Hello",), 3, banned=(tuple(free.ids[:2]),))]])
    assert banned.ids[0] == free.ids[0]
    assert banned.ids[1] != free.ids[1]
