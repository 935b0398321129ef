"""The main job on real weights. The photos are the ones that our dependencies ship."""

import os
import shutil
import subprocess
import sys

import httpx
import pytest
from peft import PeftModel

from benchmarks.stock import Stock
from space_demo import Space, export_merged
from space_demo.concepts import GENERAL_QUESTION
from space_demo.erase.looks import AGREEMENT, agreement
from space_demo.names import mentions
from space_demo.pool.cache import features_of
from space_demo.pool.starter import example_photos, starter_photos
from space_demo.progress import finish
from space_demo.scoring.judge import endpoint_judge, judged, local_judge
from space_demo.scoring.trials import Outcome, Trial
from space_demo.storage import cache_root
from tests.helpers import free_port, loopback, send

pytestmark = pytest.mark.real
CAT, LION, _, MOTORCYCLE = example_photos()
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


def test_the_key_fires_on_the_concept_and_hardly_on_anything_else(real, no_cat):
    features = finish(features_of(real.vlm, example_photos(), cache_root()))
    cat, *others = (features.float() @ no_cat.edit.key[0]).mean(1).tolist()
    assert cat > 4 * max(map(abs, others))


def test_the_retriever_reads_smolvlms_features(real):
    selection = real.anchors("cat")
    features = finish(features_of(real.vlm, selection.pictures, cache_root())).float()
    assert agreement(features, selection.embeddings, real.retriever.readout) > 2 * AGREEMENT
    assert abs(agreement(features.roll(1, -1), selection.embeddings, real.retriever.readout)) < AGREEMENT / 2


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
        assert not [path for path in asked if "SmolVLM" in path or "siglip" in path]
        missing = subprocess.run([*command, "--out", tmp_path / "b", "--model", "nobody/nothing"], **options)
    assert "“nobody/nothing” could not be loaded" in missing.stderr
    assert "Traceback" not in missing.stderr
