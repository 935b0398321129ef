"""Erasures on disk."""

import json
import shutil
import stat
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from peft import PeftModel

from benchmarks.stock import Stock
from space_demo import Erasure, Space, SpaceError, export_merged, load_erasure
from space_demo.pictures import Picture
from space_demo.saved.export import save_zip, without_paths
from space_demo.saved.formats import FORMAT
from space_demo.vlm.checkpoints import Checkpoint
from space_demo.vlm.edit import Edit, Lora
from tests.helpers import make_zip

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_each_released_format_opens_whole_and_answers_as_in_stock_peft(number, models, photo, tmp_path):
    folder = SAVED / f"format-{number}"
    saved = Erasure.load(folder)
    saved.save(tmp_path / "again")
    written, rewritten = (json.loads((one / "run.json").read_bytes()) for one in (folder, tmp_path / "again"))
    assert written.pop("format") == number
    assert written.pop("concepts").items() <= rewritten["concepts"].items()
    assert written.pop("settings").items() <= rewritten["settings"].items()
    spectra = written.pop("spectra")
    assert rewritten["spectra"] == (spectra if number > 2 else {written["layer"]: spectra})
    assert written.items() <= rewritten.items()

    space = Space(models["idefics3"], dtype="float32")
    space.vlm.revision = saved.record.revision  # the tiny model is drawn afresh for each run of the tests
    stock, image = Stock(space.vlm), Picture.at(photo).load()
    stock.model = PeftModel.from_pretrained(stock.model, folder)
    pixels = stock.inputs(image, ["?"]).pixel_values
    expected = stock.model.get_image_features(pixel_values=pixels).pooler_output[0][None]
    features = space.vlm.features([image])
    assert not torch.allclose(space.vlm.tokens(features), expected)
    for erasure in (saved, Erasure.load(tmp_path / "again")):
        torch.testing.assert_close(space.vlm.tokens(features, erasure.edit), expected, atol=1e-4, rtol=1e-3)
        *_, (_, after) = space.chat(erasure, photo, "What is this?", max_tokens=6)
        assert after == stock.answer(image, ["What is this?"], 6)


def test_results_are_never_overwritten_or_half_written(erasure, tmp_path, monkeypatch):
    erasure.save(tmp_path / "run")
    with pytest.raises(SpaceError, match="already exists"):
        erasure.save(tmp_path / "run")
    monkeypatch.setattr(json, "dumps", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        erasure.save(tmp_path / "other")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_saved_files_are_as_readable_as_any_other(erasure, tmp_path):
    erasure.save(tmp_path / "run")
    (tmp_path / "plain").touch()
    assert len({stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "plain", *tmp_path.glob("run/*"))}) == 1


def test_a_zip_holds_no_path_and_still_fits_its_model(erasure, space, models, tmp_path):
    with zipfile.ZipFile(save_zip(erasure, tmp_path / "run.zip")) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    home = Path(models["idefics3"]).parent.name  # of the retriever too
    assert not [name for name, content in files.items() if home.encode() in content]
    assert b"base_model:" not in files["README.md"]  # which would name a repository on the Hub
    load_erasure(tmp_path / "run.zip").check_fits(space.vlm)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_opened_adapter_is_not_mapped_since_windows_could_not_delete_it(erasure, tmp_path):
    opened = load_erasure(save_zip(erasure, tmp_path / "unmapped.zip"))
    assert "unmapped.zip" not in Path("/proc/self/maps").read_text("utf-8")
    assert opened.edit


def test_an_erasure_for_another_model_is_refused_by_name(erasure, models, photo):
    with pytest.raises(SpaceError, match=r"made for .*idefics3, and the model in use is .*llava"):
        next(Space(models["llava"]).chat(erasure, photo, "Hello"))


def test_a_model_folder_is_known_by_its_content_and_not_by_its_name(erasure, models, tmp_path):
    erasure.check_fits(Space(shutil.copytree(models["idefics3"], tmp_path / "copy")).vlm)
    namesake = shutil.copytree(models["idefics3"], tmp_path / "idefics3")
    weights = bytearray((namesake / "model.safetensors").read_bytes())
    weights[-2] ^= 1
    (namesake / "model.safetensors").write_bytes(weights)
    for one in (erasure, without_paths(erasure)):
        with pytest.raises(SpaceError, match="was made for"):
            one.check_fits(Space(namesake).vlm)


def test_an_adapter_for_other_layers_or_shapes_is_refused(erasure, space):
    lora = erasure.edit.layers[space.vlm.tail.fc1]
    for layers in ({"lm_head": lora}, {space.vlm.tail.fc1: Lora(lora.key[:, 1:], lora.write)}):
        with pytest.raises(SpaceError, match="was made for"):
            replace(erasure, edit=Edit(layers)).check_fits(space.vlm)


def test_only_safetensors_and_known_formats_are_loaded(erasure, tmp_path):
    erasure.save(tmp_path / "run")
    record = (tmp_path / "run/run.json").read_text("utf-8")
    future = json.dumps(json.loads(record) | {"format": FORMAT + 1})
    with pytest.raises(SpaceError, match="safetensors"):
        load_erasure(make_zip(tmp_path / "a.zip", {"run.json": record, "adapter_model.bin": b"pickle"}))
    with pytest.raises(SpaceError, match=f"format {FORMAT + 1}"):
        load_erasure(make_zip(tmp_path / "b.zip", {"run.json": future}))
    with pytest.raises(SpaceError, match="not an erasure"):
        load_erasure(make_zip(tmp_path / "c.zip", {"run.json": '{"format": 1}'}))


def test_a_folder_stands_for_a_hub_model_only_if_it_holds_its_weights(erasure, models, hub, tmp_path):
    hub.add("maker/tiny", Path(models["idefics3"]))
    record = replace(erasure.record, model="maker/tiny", revision=hub.commit("maker/tiny"))
    copy, namesake = (shutil.copytree(models["idefics3"], tmp_path / name / "tiny") for name in ("copy", "namesake"))
    weights = bytearray((namesake / "model.safetensors").read_bytes())
    weights[-2] ^= 1
    (namesake / "model.safetensors").write_bytes(weights)
    for known_by_name in (False, True):
        published = replace(erasure, record=replace(record, known_by_name=known_by_name))
        with pytest.raises(SpaceError, match="holds other weights"):
            export_merged(published, tmp_path / "merged", base=str(namesake))
    export_merged(published, tmp_path / "merged", base=str(copy))
    hub.repos.clear()
    published.check_fits(Space(copy).vlm)  # the Hub is asked once
    with pytest.raises(SpaceError, match="could not confirm"):
        published.check_fits(Space(namesake).vlm)


@pytest.mark.parametrize("number", [1, 2])
def test_format_one_knows_a_folder_by_its_path_even_after_being_saved_again(number, tmp_path):
    old = shutil.copytree(SAVED / "format-1", tmp_path / "old")
    saved = json.loads((old / "run.json").read_bytes()) | {"format": number, "model": str(tmp_path / "tiny")}
    (old / "run.json").write_text(json.dumps(saved), "utf-8")
    Erasure.load(old).save(tmp_path / "again")
    record = Erasure.load(tmp_path / "again").record
    assert record.is_for(Checkpoint(str(tmp_path / "tiny"), "today's revision"))
    assert not record.is_for(Checkpoint(str(tmp_path / "other/tiny"), "today's revision"))


def test_an_empty_recipe_no_longer_loosens_the_check(erasure):
    record = replace(erasure.record, recipe={})
    assert not record.is_for(Checkpoint(record.model, "other weights"))


def test_an_erasure_with_empty_spectra_is_refused(tmp_path):
    folder = shutil.copytree(SAVED / "format-2", tmp_path / "run")
    saved = json.loads((folder / "run.json").read_bytes())
    for emptied in ("retained", "cuts", "before", "after"):
        (folder / "run.json").write_text(json.dumps(saved | {"spectra": saved["spectra"] | {emptied: []}}), "utf-8")
        with pytest.raises(SpaceError, match="damaged"):
            Erasure.load(folder)
