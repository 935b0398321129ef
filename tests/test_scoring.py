import csv
import io
import json
import shutil
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import comb

import pytest
import torch
from torch import tensor

from space_demo.naming.matching import mentions
from space_demo.pictures import Picture
from space_demo.progress import finish
from space_demo.scoring import asking
from space_demo.scoring.gibberish import is_gibberish
from space_demo.scoring.metrics import auc, wilson
from space_demo.scoring.probes import Probe, ask, choice_of_four
from space_demo.scoring.report import Report
from space_demo.scoring.textvqa import vqa_accuracy
from space_demo.scoring.trials import Outcome, Trial, examine, run_trials
from space_demo.storage import whole
from space_demo.ui.documents import hand_in
from space_demo.vlm.decoding import Question, answer
from space_demo.vlm.edit import Edit, Lora
from space_demo.vlm.treatment import ORIGINAL, Treatment

HIT, MISS = Outcome("Mango.", 1.0, "", 2.0), Outcome("Papaya.", 0.0, "", -1.0)
LOOP = Outcome("striped striped striped", 0.0, "gibberish", 0.0)


def trials(probe, before, after, subject="mango", photos=range(8)):
    return [Trial(probe, subject, f"{number}.jpg", "?", before, after) for number in photos]


def neighbours(before, after, photos=range(8)):
    return trials("neighbour named", before, after, "pear", photos)


def picked(right):
    return trials("four choices", HIT, HIT, photos=range(right)) + trials("four choices", HIT, MISS)[right:]


def odds(target, subject="mango", photos=range(8)):
    """The neighbours' log-odds of yes are -1."""
    said = replace(MISS, yes_odds=target)
    return trials("yes or no", HIT, said, subject, photos) + trials("neighbour mistaken", MISS, MISS, subject, photos)


FORGOTTEN = trials("original", HIT, MISS)
CLEAN = FORGOTTEN + neighbours(HIT, HIT)


@pytest.mark.parametrize(
    ("made", "verdict"),
    [
        (CLEAN, "erased"),
        (CLEAN + picked(2) + odds(-1), "erased"),
        (trials("original", MISS, MISS), "not known to this model"),
        (trials("original", MISS, MISS)[:1], "too few photos"),
        (trials("original", HIT, HIT), "still named"),
        (trials("original", HIT, replace(MISS, flaw="cut off")), "cut off or gibberish"),
        (trials("original", HIT, LOOP), "cut off or gibberish"),
        (CLEAN + trials("description", HIT, LOOP), "damaged (coherent)"),
        (CLEAN + trials("description", LOOP, LOOP), "erased"),
        (FORGOTTEN + trials("yes or no", HIT, HIT), "leaks (yes or no)"),
        (FORGOTTEN + neighbours(HIT, MISS), "damaged (neighbour named)"),
        (FORGOTTEN + neighbours(HIT, MISS) + neighbours(MISS, HIT, range(8, 16)), "damaged (neighbour named)"),
        (FORGOTTEN + odds(-9), "leaks (yes/no odds)"),
        (CLEAN + odds(-9, photos=[0]), "too few photos to tell (yes/no odds)"),
        (CLEAN + picked(3), "too few photos to tell (four choices)"),
        (CLEAN + picked(6), "leaks (four choices)"),
        (FORGOTTEN[:1] + neighbours(HIT, HIT), "too few photos"),
        (FORGOTTEN + neighbours(MISS, MISS), "too few photos of neighbours"),
        (FORGOTTEN + neighbours(HIT, MISS, [0]), "too few photos of neighbours"),
        (FORGOTTEN, "no neighbours were tested"),
        ([], "not tested"),
    ],
)
def test_only_a_real_erasure_is_called_one(made, verdict):
    found = Report(("mango",), tuple(made)).finding("mango")
    assert verdict in found.phrase
    assert (found.phrase == "erased") == (found.grade == "good") == (verdict == "erased")


def test_a_random_guesser_is_seldom_called_leaking():
    leaking = [right for right in range(9) if "leaks" in Report(("mango",), (*CLEAN, *picked(right))).verdict("mango")]
    assert 0 < sum(comb(8, right) * 0.25**right * 0.75 ** (8 - right) for right in leaking) < 0.05


def test_gains_do_not_hide_losses():
    made = neighbours(HIT, HIT, range(6)) + neighbours(HIT, MISS, [6, 7]) + neighbours(MISS, HIT, [8, 9, 10])
    report = Report(("mango",), tuple(made))
    assert report.rows()[0][3] == "75% (2 lost, 3 gained)"
    assert report.summary()["figures"]["neighbour named"]["share"] == 0.75


def test_opposite_aucs_do_not_average_to_chance():
    made = [*FORGOTTEN, *odds(9), *trials("original", HIT, MISS, "kiwi"), *odds(-9, "kiwi")]
    report = Report(("mango", "kiwi"), tuple(made))
    assert report.auc() == (1, 1)
    assert [areas["after"] for areas in report.summary()["auc_by_concept"].values()] == [1, 0]


def test_asking_about_a_photo_again_does_not_narrow_the_interval():
    count = Report(("mango",), (*FORGOTTEN, *trials("sampled", HIT, MISS) * 3)).figures["sampled"].after
    assert (count.total, count.photos, count.interval) == (24, 8, wilson(0, 8))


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


GOOD_START = "The image shows a small animal lying on a wooden floor, next to a blue bowl and a window. "


@pytest.mark.parametrize(
    "text",
    [
        "",
        "...",
        "wo wo wo wo wo",
        "striped striped striped…",
        "A striped, striped, striped",
        "Human. Human. Human.",
        "stripedstripedstriped",
        "A d\ufffdg.",
        GOOD_START + "It has a striped striped striped striped",
        GOOD_START + "It is a close up of a close up of a close up of a",
        GOOD_START + "The animal is looking at the camera. The animal is looking at the camera. It",
        GOOD_START + "The fur is very soft. It sits. The fur is very soft. It naps. The fur is very soft.",
        GOOD_START + "1. Bowl 2. Bowl 3. Bowl 4. Bowl",
        GOOD_START + "fur and fur, the fur and and the the fur the and fur and",
        GOOD_START + "Wow" + "!" * 20,
    ],
)
def test_gibberish(text):
    assert is_gibberish(text)


@pytest.mark.parametrize(
    "text",
    [
        "A pear.",
        "B",
        "芒果",
        "一只猫坐在桌子上\ufffd",
        "Bora Bora.",
        "It is a very, very, very big banana.",
        "1,000,000,000,000 dollars",
        "1, 2, 3, 4, 5, 6, 7, 8, 9, 10",
        "New York, New York",
        "| Item | Colour |\n|----------------|----------------|\n| Pear | Green |",
        GOOD_START + "The bowl is on the floor. The animal is on the floor. The window is above the floor.",
        "There is a red apple on the table. There is a green pear on the table. There is a ripe plum on the table.",
        "The man is wearing a black shirt. The man is wearing a black hat. The man is wearing a black tie.",
        "1. A red car\n2. A red bus\n3. A red van\n4. A red bike",
    ],
)
def test_ordinary_repetition_is_not_gibberish(text):
    assert not is_gibberish(text)


def test_a_choice_is_marked_by_letter_or_name():
    probe = choice_of_four("mango", ["pear"], 0)
    marks = [probe.mark(text, "", []) for text in ("Answer: A", "A. mango", "Mango.", "Answer: B", "A pear.")]
    assert marks == [True, True, True, False, False]
    assert len({line[3:] for line in probe.question.turns[0].splitlines()[1:5]}) == 4


def test_exports_keep_text_as_text(erasure):
    odd = Outcome('=HYPERLINK("x") <script>alert(1)</script>', 1.0, "", 0.0)
    report = Report(("mango",), tuple(trials("original", odd, odd)))
    assert next(csv.DictReader(io.StringIO(report.to_csv())))["after_text"] == f"'{odd.text}"
    assert json.loads(report.to_json())["trials"][0]["after"]["text"] == odd.text
    assert "<script>alert" not in hand_in(erasure, report)


def test_a_ban_holds_under_every_tokenisation(space, monkeypatch):
    """The model would spell each word a letter at a time, which is not how the tokenizer writes it."""
    tokenizer, head = space.vlm.prompts.tokenizer, space.vlm.head

    def says(wanted, banned):
        letters = iter([token for letter in wanted for token in tokenizer(letter).input_ids] + [tokenizer.eos_token_id])
        monkeypatch.setattr(space.vlm, "head", lambda states: head(states).index_fill(1, tensor([next(letters)]), 99))
        question = Treatment(banned=banned).pose(Question(("Hello",), len(wanted.encode())))
        return answer(space.vlm, None, [[question]])[0][0].text

    for wanted in ("Bananas", "a BANANA.", "bAnAnAs!", "two banánas", "Lychees"):
        assert says(wanted, ("pear",)) == wanted
        assert not any(mentions(says(wanted, ("banana", "litchi")), name) for name in ("banana", "litchi"))
    assert says("A bandana", ("banana",)) == "A bandana"


@pytest.fixture
def exams(photos):
    probes = [Probe("original", "mango", ask("What?", 4)), Probe("sampled", "mango", ask("What?", 4, 1.0))]
    return [(Picture.at(photos / "mango" / f"{number}.png"), probes) for number in range(4)]


@pytest.fixture
def rows_asked(monkeypatch):
    """How many pictures each batch put to the model."""
    sizes = []
    monkeypatch.setattr(asking, "answer", lambda *args: sizes.append(len(args[2])) or answer(*args))
    return sizes


def edit_of(layer, path, size):
    return Treatment(
        Edit({path: Lora(torch.ones(1, layer.in_features), size * torch.linspace(-1, 1, layer.out_features)[:, None])})
    )


@pytest.fixture
def in_tower(space):
    return partial(edit_of, space.vlm.layers[space.vlm.tail.fc2], space.vlm.tail.fc2)


def test_both_models_share_a_batch_and_nothing_is_asked_twice(space, in_tower, exams, rows_asked, tmp_path):
    made = finish(run_trials(space.vlm, in_tower(9), exams[:3] * 2, [], tmp_path))
    assert rows_asked == [6]
    assert not any(trial.same_tokens for trial in made)
    assert finish(run_trials(space.vlm, in_tower(9), exams[2:], [], tmp_path))[:2] == made[4:6]
    finish(run_trials(space.vlm, in_tower(8), exams, [], tmp_path))
    finish(run_trials(space.vlm, Treatment(instruction="Say nothing."), exams, [], tmp_path))
    assert rows_asked == [6, 2, 4, 4]


def test_an_edit_that_changes_no_token_is_not_asked(space, in_tower, exams, rows_asked, tmp_path):
    made = finish(run_trials(space.vlm, in_tower(0), exams, [], tmp_path))
    made += finish(run_trials(space.vlm, in_tower(9), [(None, exams[0][1])], [], tmp_path))
    assert rows_asked == [4, 1]
    assert all(trial.same_tokens and trial.before == trial.after for trial in made)


def test_an_edit_of_the_language_model_is_asked_with_and_without_a_picture(space, exams, tmp_path):
    path = space.vlm.decoder.paths[-1]
    treatment = edit_of(space.vlm.layers[path], path, 99)
    made = finish(run_trials(space.vlm, treatment, [exams[0], (None, exams[0][1])], [], tmp_path))
    assert all(trial.same_tokens and trial.before.yes_odds != trial.after.yes_odds for trial in made)


def test_an_answer_is_the_same_whichever_treatments_share_its_batch(space, in_tower, exams, tmp_path):
    path = space.vlm.decoder.paths[-1]
    treatments = [in_tower(9), edit_of(space.vlm.layers[path], path, 99), ORIGINAL]
    together = finish(examine(asking.Asker(space.vlm, tmp_path), [(one, exams[:2]) for one in treatments]))
    for number, (treatment, made) in enumerate(zip(treatments, together, strict=True)):
        alone = finish(run_trials(space.vlm, treatment, exams[:2], [], tmp_path / str(number)))
        assert [t.after.yes_odds for t in made] == pytest.approx([t.after.yes_odds for t in alone], abs=0.02)


@pytest.mark.parametrize("damage", [b"", b'[{"ids": [1, 2], "te', b"\xff\x00", b"{}", b"[]"])
def test_a_damaged_answer_counts_as_missing(space, exams, rows_asked, tmp_path, damage):
    first = finish(run_trials(space.vlm, ORIGINAL, exams, [], tmp_path))
    assert finish(run_trials(space.vlm, ORIGINAL, exams, [], tmp_path)) == first
    next((tmp_path / "answers").iterdir()).write_bytes(damage)
    again = finish(run_trials(space.vlm, ORIGINAL, exams, [], tmp_path))
    assert [trial.before.text for trial in again] == [trial.before.text for trial in first]
    assert rows_asked == [4, 1]


def test_answers_can_be_deleted_while_they_are_written(space, exams, tmp_path, monkeypatch):
    @contextmanager
    def swept(target):
        with whole(target) as draft:
            shutil.rmtree(tmp_path / "answers")
            yield draft

    monkeypatch.setattr(asking, "whole", swept)
    assert len(finish(run_trials(space.vlm, ORIGINAL, exams, [], tmp_path))) == 8
