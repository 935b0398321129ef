import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from space_demo import Erasure
from space_demo.cli import main

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def tiny(models, monkeypatch):
    monkeypatch.setenv("SPACE_MODEL", models["idefics3"])
    monkeypatch.setenv("SPACE_RETRIEVER", models["retriever"])


def run(*words):
    main([str(word) for word in words])


def test_erase_evaluate_chat_and_export(pool, photos, photo, tmp_path, capsys):
    out = tmp_path / "run"
    run("erase", "mango", "Passion Fruit", "--keep", "pear", "--pool", pool, "--out", out, "--seed", 3, "--steps", 2)
    record = Erasure.load(out).record
    assert (record.concepts.erase, record.concepts.keep, record.settings.seed) == (
        ("mango", "passion fruit"),
        ("pear",),
        3,
    )
    assert "Left out as showing “mango”: 5" in capsys.readouterr().err

    files = ["--csv", tmp_path / "a.csv", "--html", tmp_path / "a.html"]
    run("evaluate", out, "--photos", photos, "--per-label", 1, "--json", "--card", *files)
    report = json.loads(capsys.readouterr().out)
    assert report["figures"]["neighbour named"]["before"]["total"] == 7
    assert "Neighbours named" in (out / "README.md").read_text()
    assert 'src="http' not in (tmp_path / "a.html").read_text().split("<script")[0]

    run("chat", out, "--photo", photo, "--message", "One?", "--message", "Two?")
    assert capsys.readouterr().out.count("erased:  ") == 2
    run("export", out, "--out", tmp_path / "merged")
    assert (tmp_path / "merged/model.safetensors").exists()


def test_a_domain_fills_in_the_rest(pool, tmp_path):
    run("erase", "banana", "--domain", "fruit", "--pool", pool, "--method", "ban", "--out", tmp_path / "run")
    concepts = Erasure.load(tmp_path / "run").record.concepts
    assert (concepts.erase, len(concepts.keep)) == (("banana",), 35)


def test_prepare_leaves_nothing_for_the_vision_tower(pool, photos, tmp_path, monkeypatch):
    from space_demo.vlm.model import VLM

    monkeypatch.setenv("SPACE_CACHE", str(tmp_path / "cache"))
    run("prepare", "--pools", pool, "--photos", photos)
    monkeypatch.setattr(VLM, "features", None)
    run("erase", "durian", "--pool", pool, "--method", "instant", "--out", tmp_path / "run")
    assert Erasure.load(tmp_path / "run").edit


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([" "], "Type a concept"),
        (["mango", "--pool", "nowhere"], "no folder"),
        (["mango", "--epsilon", "7"], "must be from"),
    ],
)
def test_failures_are_plain_and_write_nothing(words, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        run("erase", *words, "--out", tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_built_wheel_runs_outside_the_checkout(pool, tmp_path):
    shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    install = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site", tmp_path / "source"]
    subprocess.run([sys.executable, *install], check=True)
    shutil.rmtree(tmp_path / "source")
    script = "import sys, space_demo.cli, space_demo.assets as a; print(a.ASSETS); space_demo.cli.main(sys.argv[1:])"
    command = [sys.executable, "-c", script, "erase", "mango", "--method", "instant", "--pool", pool, "--out", "run"]
    said = subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, text=True
    )
    assert said.startswith(str(tmp_path / "site"))
    assert (tmp_path / "site/space_demo/data/style.css").exists()
    assert (tmp_path / "run/adapter_model.safetensors").exists()
