"""The main job on real weights. The photos are the ones that our dependencies ship."""

import os
import shutil
import subprocess
import sys

import httpx
import pytest
import torch
from peft import PeftModel
from space_demo.erase.background import background_of, background_pictures, shipped_file

from benchmarks.stock import Stock
from space_demo import Settings, Space, export_merged
from space_demo.erase.gate.preview import firing
from space_demo.naming.concepts import GENERAL_QUESTION
from space_demo.naming.matching import mentions
from space_demo.pool.cache import features_of
from space_demo.pool.starter import example_photos, starter_photos
from space_demo.progress import finish
from space_demo.scoring.gibberish import is_gibberish
from space_demo.scoring.judge import endpoint_judge, judged, local_judge
from space_demo.scoring.trials import Outcome, Trial
from space_demo.storage import cache_root
from tests.helpers import free_port, loopback, send

pytestmark = pytest.mark.real
CAT, LION, MOTORCYCLE = example_photos()[:3]
JUDGE = "HuggingFaceTB/SmolLM2-360M-Instruct"


@pytest.fixture(scope="module")
def no_cat(real):
    return real.erase("cat")


def test_the_concept_goes_and_its_neighbours_stay(real, no_cat):
    for photo, stays in ((CAT, False), (LION, True), (MOTORCYCLE, True)):
        *_, (before, after) = real.chat(no_cat, photo.path, GENERAL_QUESTION)
        assert mentions(before, photo.label)
        assert mentions(after, photo.label) == stays
    assert not any(mentions(source.label, "cat") for source in no_cat.record.pictures)
    assert 0 < no_cat.record.spectra.chosen.seen <= no_cat.record.spectra.chosen.bound


def test_training_lowers_the_loss_and_the_check_agrees(no_cat):
    first, *_, last = no_cat.record.losses
    assert last["L_orth"] < first["L_orth"] - 0.2
    assert last["L_task"] < 0.9 * first["L_task"]
    assert no_cat.record.checks["cat"].verdict == "worked"


@pytest.mark.parametrize("question", ["Describe this picture in detail.", "What do you see?"])
def test_long_answers_neither_leak_nor_loop_nor_see_a_person(question, real, no_cat):
    *_, (before, after) = real.chat(no_cat, CAT.path, question, max_tokens=32)
    assert mentions(before, "cat")
    assert not any(mentions(after, name) for name in ("cat", "tabby", "person"))
    assert not is_gibberish(after)


def test_the_gate_fires_on_the_concept_and_hardly_on_anything_else(real):
    features = finish(features_of(real.vlm, [CAT, LION, MOTORCYCLE], cache_root()))
    cat, *others = (float(firing(real.vlm, real.retriever, real.anchors("cat"), one).mean()) for one in features)
    assert cat > 4 * max(others)


def test_the_papers_method_turns_the_anchors_and_takes_the_name(real):
    erasure = real.erase("cat", settings=Settings("paper", steps=2, learning_rate=0.18))
    before, *_, after = erasure.record.turning
    assert max(after) < min(before)
    for photo, stays in ((CAT, False), (MOTORCYCLE, True)):
        *_, (_, said) = real.chat(erasure, photo.path, GENERAL_QUESTION)
        assert mentions(said, photo.label) == stays


def test_a_chosen_substitute_is_seen(real):
    erasure = real.erase("cat", settings=Settings("instant"), instead="toaster")
    *_, (_, after) = real.chat(erasure, CAT.path, GENERAL_QUESTION)
    assert mentions(after, "toaster")


def test_the_shipped_background_is_this_models_view_of_the_starter_pool(real):
    assert shipped_file(real.vlm).exists()
    background, pictures = finish(background_of(real.vlm, real.retriever)), background_pictures(direct=True)
    assert background.labels == [picture.label for picture in pictures]
    shipped, [computed] = background.features[-1], real.vlm.features([pictures[-1].load()]).float()
    spread = (computed - computed.mean(0)).norm(dim=1).median()
    assert torch.cdist(shipped, computed).amin(1).median() < 0.2 * spread


def test_stock_peft_and_the_merged_model_agree(real, no_cat, tmp_path):
    no_cat.save(tmp_path / "run")
    export_merged(no_cat, tmp_path / "merged")
    adapted, merged = Stock(real.vlm), Stock(Space(str(tmp_path / "merged"), "none").vlm)
    adapted.model = PeftModel.from_pretrained(adapted.model, tmp_path / "run")
    for stock in (adapted, merged):
        named = [mentions(stock.answer(p.load(), [GENERAL_QUESTION]), p.label) for p in (CAT, LION, MOTORCYCLE)]
        assert named == [False, True, True]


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
    with subprocess.Popen(command) as server:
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
