import errno
import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from space_demo import Erasure, Settings
from space_demo.cli import main, parser
from space_demo.cli.common import concepts_of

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
    said = capsys.readouterr()
    assert "Left out as showing “mango”: 5" in said.err
    assert f"mango: {record.checks['mango'].verdict}. {record.checks['mango'].reason}\n" in said.out

    files = ["--csv", tmp_path / "a.csv", "--html", tmp_path / "a.html"]
    run("evaluate", out, "--photos", photos, "--per-label", 1, "--json", "--card", *files)
    report = json.loads(capsys.readouterr().out)
    assert report["figures"]["neighbour named"]["before"]["total"] == 7
    assert "Neighbours named" in (out / "README.md").read_text("utf-8")
    assert 'src="http' not in (tmp_path / "a.html").read_text("utf-8").split("<script")[0]

    run("chat", out, "--photo", photo, "--message", "One?", "--message", "Two?")
    assert capsys.readouterr().out.count("erased:  ") == 2
    run("export", out, "--out", tmp_path / "merged")
    assert (tmp_path / "merged/model.safetensors").exists()


@pytest.fixture
def saved(erasure, tmp_path):
    erasure.save(tmp_path / "run", "The old card")
    return tmp_path / "run"


def test_chat_takes_lines_with_no_photo_and_evaluate_needs_no_photos(saved, pool, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", ["What is a mango?\n", "\n", "A pi\udcf1a?\n"])
    run("chat", saved, "--no-photo")
    said = capsys.readouterr()
    assert "Ask anything" in said.err
    assert said.out.count("erased:  ") == 2
    run("evaluate", saved, "--pool", pool, "--per-label", 1)
    assert "No test photos" in capsys.readouterr().out


def test_a_full_disk_leaves_the_card_as_it_was(saved, photos, monkeypatch):
    write_text = Path.write_text

    def full(path, text, *args, **options):
        write_text(path, text[:5] if "## Scores" in text else text, *args, **options)
        if "## Scores" in text:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(SystemExit, match="disk is full"):
        run("evaluate", saved, "--photos", photos, "--per-label", 1, "--card")
    assert (saved / "README.md").read_text() == "The old card"


def test_a_relative_model_is_found_from_another_folder(models, pool, photo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(Path(models["llava"]).parent)
    run("erase", "mango", "--model", "llava", "--method", "ban", "--pool", pool, "--out", tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    run("chat", "run", "--photo", photo, "--message", "One?", "--device", "cpu", "--dtype", "float32")
    assert "erased:  " in capsys.readouterr().out


def test_help_survives_a_windows_code_page(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252", write_through=True))
    with pytest.raises(SystemExit, match="0"):
        run("erase", "--help")
    assert "ε" in written.getvalue().decode()


@pytest.mark.parametrize(("platform", "keys"), [("win32", "Ctrl-Z, then Enter"), ("linux", "Ctrl-D")])
def test_chat_names_the_keys_that_end_it(platform, keys, saved, capsys, monkeypatch):
    monkeypatch.setattr("space_demo.cli.chat.sys", SimpleNamespace(platform=platform, stdin=[], stderr=sys.stderr))
    run("chat", saved)
    assert f"End with {keys}." in capsys.readouterr().err


def test_push_is_private_and_its_name_then_serves_as_a_run(saved, hub, models, photo, tmp_path, capsys):
    (saved / "diary.txt").write_text("Not for sharing")
    run("push", saved, "me/no-mango")
    files = hub.repos["me/no-mango"]
    assert hub.private["me/no-mango"]
    assert set(files) == {".gitattributes", "README.md", "run.json", "adapter_config.json", "adapter_model.safetensors"}
    home = Path(models["idefics3"]).parent.name  # of the retriever too
    assert not [name for name, content in files.items() if home.encode() in content]
    capsys.readouterr()
    for source in (saved, "me/no-mango"):
        run("chat", source, "--photo", photo, "--message", "One?", "--model", models["idefics3"])
    local, fetched = capsys.readouterr().out.split("original:")[1:]
    assert fetched == local
    with pytest.raises(SystemExit, match=r"no model folder “\./idefics3”.*--model"):
        run("chat", "me/no-mango", "--message", "One?")
    with pytest.raises(SystemExit, match="no folder or zip “me/no-pear”"):
        run("chat", "me/no-pear")


def test_push_neither_publishes_nor_overwrites_unasked(saved, hub):
    hub.repos |= {"me/open": {}, "me/other": {"README.md": b"Mine"}}
    hub.private |= {"me/open": False, "me/other": True}
    for name, message in [("me/open", "is public"), ("me/other", "something else"), ("open", "OWNER/NAME")]:
        with pytest.raises(SystemExit, match=message):
            run("push", saved, name)
    assert hub.repos == {"me/open": {}, "me/other": {"README.md": b"Mine"}}
    run("push", saved, "me/open", "--public")
    assert "run.json" in hub.repos["me/open"]


def test_push_replaces_another_erasure_only_when_asked(saved, erasure, space, pool, hub, tmp_path):
    run("push", saved, "me/run")
    (saved / "README.md").write_text("A better card", "utf-8")
    run("push", saved, "me/run")
    assert hub.repos["me/run"]["README.md"] == b"A better card"
    pushed = dict(hub.repos["me/run"])
    replace(erasure, edit=erasure.edit.scaled(2)).save(tmp_path / "other weights")
    space.erase("pear", pool, settings=Settings("ban")).save(tmp_path / "no weights")
    for other in ("other weights", "no weights"):
        with pytest.raises(SystemExit, match=r"holds another erasure\. Add --replace"):
            run("push", tmp_path / other, "me/run")
    assert hub.repos["me/run"] == pushed
    run("push", tmp_path / "no weights", "me/run", "--replace")
    assert set(hub.repos["me/run"]) == {".gitattributes", "README.md", "run.json"}


@pytest.mark.parametrize(
    ("words", "erased", "kept"),
    [
        ("mango avocado", ("mango", "avocado"), ()),
        ("passion fruit", ("passion fruit",), ()),
        ("dogs except poodles", ("dog",), ("poodle",)),
        ("dogs other than poodles", ("dog",), ("poodle",)),
        ("all fruit apart from bananas", ("fruit",), ("banana",)),
    ],
)
def test_unquoted_words_are_read_as_they_were_meant(words, erased, kept):
    concepts = concepts_of(parser().parse_args(["erase", *words.split(), "--out", "run"]))
    assert (concepts.erase, concepts.keep) == (erased, kept)


def test_out_can_be_the_empty_working_folder(saved, pool, tmp_path, monkeypatch):
    for words, file in [
        (["erase", "mango", "--method", "ban", "--pool", pool], "run.json"),
        (["export", saved], "config.json"),
    ]:
        (tmp_path / words[0]).mkdir()
        monkeypatch.chdir(tmp_path / words[0])
        run(*words, "--out", ".")
        assert file in os.listdir()
        assert not [name for name in os.listdir() if name.startswith(".")]


def test_a_substitute_is_recorded_and_each_warning_is_printed_once(space, pool, tmp_path, capsys, caplog, monkeypatch):
    monkeypatch.setattr("space_demo.erase.selection._warnings", lambda _: ["Mind the gap."])
    run("erase", "mango", "--instead", "pear", "--pool", pool, "--method", "ban", "--out", tmp_path / "run")
    assert Erasure.load(tmp_path / "run").record.concepts.instead == {"mango": "pear"}
    assert capsys.readouterr().err.count("Mind the gap.") == 1
    assert "Mind the gap." not in caplog.text
    with caplog.at_level("WARNING", "space_demo.api"):
        space.anchors("mango", pool)
    assert caplog.text.count("Mind the gap.") == 1


def test_a_domain_fills_in_the_rest(pool, tmp_path):
    run("erase", "banana", "--domain", "fruit", "--pool", pool, "--method", "ban", "--out", tmp_path / "run")
    concepts = Erasure.load(tmp_path / "run").record.concepts
    assert (concepts.erase, len(concepts.keep)) == (("banana",), 35)


def test_a_domains_target_can_be_kept_when_another_is_named(pool, tmp_path):
    run("erase", "banana", "--domain", "fruit", "--keep", "mango", "--pool", pool, "--method", "ban", "--out", tmp_path)
    assert "mango" in Erasure.load(tmp_path).record.concepts.keep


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


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("[!.]*.*") if path.suffix != ".pyc"}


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
    for source, installed in (("assets", "space_demo/data"), ("space_demo", "space_demo")):
        assert files_in(ROOT / source) <= files_in(tmp_path / "site" / installed)
    assert (tmp_path / "run/adapter_model.safetensors").exists()
