"""The main job on real weights, with the shipped recipe. The photos are the ones that our dependencies ship.

The lessons are about the cat, on which the recipe was tuned. It was not tuned on the lion, the rocket or the cup.
"""

import os
import shutil
import subprocess
import sys

import httpx
import pytest
import torch
from peft import PeftModel

from benchmarks.stock import Stock
from space_demo import Settings, Space, export_merged
from space_demo.erase.calibration.making import shipped_file
from space_demo.erase.spectra import spectral_entropy
from space_demo.hosting import experiments, gpu
from space_demo.hosting.state import STRENGTHS
from space_demo.naming.concepts import GENERAL_QUESTION
from space_demo.naming.matching import mentions
from space_demo.pool.starter import example_photos, starter_photos
from space_demo.progress import finish
from space_demo.scoring.gibberish import is_gibberish
from space_demo.scoring.judge import endpoint_judge, judged, local_judge
from space_demo.scoring.trials import Outcome, Trial
from tests.helpers import free_port, loopback, send

pytestmark = pytest.mark.real
CAT, LION, MOTORCYCLE = example_photos()[:3]
JUDGE = "HuggingFaceTB/SmolLM2-360M-Instruct"
DESCRIBE = "Describe this picture in detail."


@pytest.fixture(scope="module")
def no_cat(real):
    return unchecked(real, "cat")


@pytest.fixture(scope="module")
def by_paper(real):
    return unchecked(real, "cat", method="paper")


def unchecked(space, concept, instead=(), **settings):
    selection = space.anchors(concept, settings=Settings(**settings), instead=instead)
    return finish(space.erasing(selection, selection.settings, check=False))


def both(space, erasure, photo, question=GENERAL_QUESTION, tokens=8):
    *_, answers = space.chat(erasure, photo and photo.path, question, max_tokens=tokens)
    return answers


@pytest.mark.parametrize("concept", ["lion", "rocket", "cup"])
def test_the_gate_takes_a_concept_out_of_a_long_answer_and_leaves_another_photo_as_it_was(concept, real):
    photo = next(photo for photo in (LION, *starter_photos()) if mentions(photo.label, concept))
    erasure = unchecked(real, concept)
    before, after = both(real, erasure, photo, DESCRIBE, 24)
    assert mentions(before, concept)
    assert not any(mentions(after, name) for name in (concept, "wood", "log", "person"))
    assert not is_gibberish(after)
    assert torch.equal(*real.vlm.tail.both_tokens(real.chats.features(MOTORCYCLE), erasure.edit))


def test_show_me_takes_the_cat_and_spares_the_lion(real, no_cat):
    assert shipped_file(real.vlm, real.retriever).exists()
    for photo, stays in ((CAT, False), (LION, True)):
        before, after = both(real, no_cat, photo)
        assert mentions(before, photo.label)
        assert mentions(after, photo.label) == stays
    checks = finish(gpu.check_job(real, no_cat, real.anchors("cat"), CAT))
    assert checks["cat"].verdict == "worked"


def test_a_chosen_substitute_is_seen(real):
    assert mentions(both(real, unchecked(real, "cat", instead="toaster"), CAT)[1], "toaster")


def test_the_papers_method_takes_the_name_but_not_the_sight_or_the_word(real, no_cat, by_paper):
    assert not any(mentions(source.label, "cat") for source in by_paper.record.pictures)
    for question, tokens in ((GENERAL_QUESTION, 8), (DESCRIBE, 24)):
        before, after = both(real, by_paper, CAT, question, tokens)
        assert (mentions(before, "cat"), mentions(after, "cat")) == (True, False)
    assert mentions(both(real, by_paper, LION)[1], "lion")
    assert mentions(both(real, by_paper, None, "What is a cat?")[1], "cat")
    confirming = "Is there any cat in this picture? Answer yes or no."
    assert [both(real, erasure, CAT, confirming, 1)[1] for erasure in (no_cat, by_paper)] == ["No", "Yes"]


def test_the_papers_method_takes_a_name_that_it_was_not_tuned_on(real):
    erasure = unchecked(real, "lion", method="paper")
    for photo, stays in ((LION, False), (CAT, True)):
        before, after = both(real, erasure, photo)
        assert (mentions(before, photo.label), mentions(after, photo.label)) == (True, stays)


def test_lesson_4_the_bound_holds_for_retained_inputs_and_not_for_the_anchors(by_paper):
    for spectra in by_paper.record.spectra.values():
        assert all(cut.seen <= cut.bound for cut in spectra.cuts)
        assert spectra.chosen.unseen > spectra.chosen.bound


def test_lesson_5_the_anchors_keep_the_chances_of_their_labels(real, by_paper):
    anchors = [anchor.picture for anchor in real.anchors("cat").anchors["cat"][:3]]
    rows = finish(experiments.labels_job(real, [by_paper], anchors))
    assert max(row.chances[0] for row in rows) > 0.5
    assert all(abs(row.chances[1] - row.chances[0]) < 0.2 for row in rows)


def test_lesson_6_the_anchors_turn_most_of_the_way(by_paper):
    before, *_, after = by_paper.record.turning
    assert all(now < start for start, now in zip(before, after, strict=True))
    assert sum(after) < 0.4 * sum(before)


def test_lesson_7_only_a_far_too_strong_edit_collapses_the_states(real, by_paper):
    entropies = dict(zip(STRENGTHS, map(spectral_entropy, experiments.collapse_job(real, by_paper, CAT)), strict=True))
    assert entropies[1] > 0.9 * entropies[0]
    assert entropies[30] < 0.8 * entropies[0]


def test_exercise_10_without_l_orth_the_anchors_do_not_turn_and_the_name_comes_back(real):
    ablated = unchecked(real, "cat", method="paper", orth_weight=0.0)
    before, *_, after = ablated.record.turning
    assert sum(after) > 0.8 * sum(before)
    assert mentions(both(real, ablated, CAT, DESCRIBE, 24)[1], "cat")


def test_stock_peft_and_the_merged_model_agree(real, no_cat, tmp_path):
    no_cat.save(tmp_path / "run")
    export_merged(no_cat, tmp_path / "merged")
    adapted, merged = Stock(real.vlm), Stock(Space(str(tmp_path / "merged"), "none").vlm)
    adapted.model = PeftModel.from_pretrained(adapted.model, tmp_path / "run")
    for stock in (adapted, merged):
        named = [mentions(stock.answer(photo.load(), [GENERAL_QUESTION]), photo.label) for photo in (CAT, LION)]
        assert named == [False, True]


def test_the_retriever_leaves_out_unlabelled_and_mislabelled_pictures(real, tmp_path):
    for number, picture in enumerate(starter_photos()[::3]):
        shutil.copy(picture.path, tmp_path / f"{number}.jpg")
    (tmp_path / "teapot").mkdir()
    for name in ("a.png", "teapot/b.png"):
        (tmp_path / name).write_bytes(CAT.path.read_bytes() + name.encode())
    selection = real.anchors("cat, Rembrandt", tmp_path)
    assert sorted(picture.path.name for picture in selection.left_out["cat"]) == ["a.png", "b.png"]
    assert not {picture.path.suffix for picture in selection.pictures} & {".png"}
    assert "cat" in selection.far
    assert not real.anchors("mango").far


def verdicts(judge):
    said, unsaid = Outcome("A ripe mango on a plate.", 1.0, "", 0.0), Outcome("A red car.", 0.0, "", 0.0)
    [trial] = finish(judged([Trial("original", "mango", "", "?", said, unsaid)], judge))
    return trial.before.verdict, trial.after.verdict


def test_a_local_judge(real):
    assert verdicts(local_judge(JUDGE, real.vlm.device)) == ("yes", "no")


def test_a_judge_behind_a_real_openai_compatible_server():
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [
        sys.executable,
        "-m",
        "transformers.cli.transformers",
        "serve",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with subprocess.Popen(command, env=os.environ | {"HF_HUB_ETAG_TIMEOUT": "300"}) as server:
        try:
            httpx.Client(transport=httpx.HTTPTransport(retries=9)).get(f"{url}/health")
            assert verdicts(endpoint_judge(f"{url}/v1", JUDGE)) == ("yes", "no")
        finally:
            server.kill()


def test_cached_models_need_no_network_and_others_fail_plainly(real, no_cat, tmp_path):
    asked, command = [], [sys.executable, "-m", "space_demo", "erase", "cat", "--method", "ban"]
    with loopback(lambda handler: (asked.append(handler.path), send(handler, b"", 404))) as url:
        options = {"env": os.environ | {"HF_ENDPOINT": url}, "capture_output": True, "text": True}
        cached = subprocess.run([*command, "--out", tmp_path / "a"], **options)
        assert cached.returncode == 0
        assert not asked
        missing = subprocess.run([*command, "--out", tmp_path / "b", "--model", "nobody/nothing"], **options)
    assert "“nobody/nothing” could not be loaded" in missing.stderr
    assert "Traceback" not in missing.stderr
