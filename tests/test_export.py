"""Whatever an erasure is handed over as, it stays the same edit."""

import json
import shutil
from dataclasses import replace

import gguf
import numpy as np
import pytest
import torch
from markdown_it import MarkdownIt
from peft import PeftModel
from PIL import Image
from skimage import data
from transformers import AutoModelForImageTextToText, AutoProcessor, pipeline

from space_demo import Erasure, Scope, Settings, Space, SpaceError, export_gguf, export_merged, model_card, push_erasure
from space_demo.naming.concepts import GENERAL_QUESTION
from space_demo.saved.card import add_scores
from space_demo.vlm.edit import Edit, Lora


@pytest.fixture(scope="module", params=["idefics3", "smolvlm", "llava", "internvl"])
def loud(request, models, pool):
    """A model, and an erasure of the real shape whose random values change every answer."""
    space = Space(models[request.param], retriever=models["retriever"], dtype="float32")
    erasure = space.erase("mango", pool, settings=Settings("instant"))
    torch.manual_seed(0)
    layers = {
        path: Lora(torch.randn_like(lora.key), torch.randn_like(lora.write), torch.randn(len(lora.write)))
        for path, lora in erasure.edit.layers.items()
    }
    return space, replace(erasure, edit=Edit(layers))


def load(folder):
    return AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)


def run_snippet(card):
    exec(card.split("```python")[1].split("```")[0], scope := {})
    return scope


def test_peft_load_adapter_pipeline_and_the_merged_model_all_apply_the_edit(loud, photo, tmp_path):
    space, erasure = loud
    erasure.save(tmp_path / "run")
    export_merged(erasure, tmp_path / "merged")
    base, image = erasure.record.model, Image.open(photo)
    processor = AutoProcessor.from_pretrained(base)
    pixels = processor.image_processor([[image]], return_tensors="pt", **space.vlm.family.untiled).pixel_values
    adapted = load(base)
    adapted.load_adapter(str(tmp_path / "run"))
    ways = {
        "peft": PeftModel.from_pretrained(load(base), tmp_path / "run"),
        "load_adapter": adapted,
        "pipeline": pipeline(
            "image-text-to-text", str(tmp_path / "run"), processor=processor, dtype=torch.float32
        ).model,
        "merged": load(tmp_path / "merged"),
    }
    features = space.vlm.features([image])
    original, edited = (space.vlm.tokens(features, edit)[0] for edit in (None, erasure.edit))
    for way, model in ways.items():
        tokens = model.get_image_features(pixel_values=pixels).pooler_output[0]
        allowed = 0.05 if way == "merged" else 0.02  # merging rounds a gate's threshold to sixteen bits
        assert (tokens - edited).norm() < allowed * (original - edited).norm(), way


def test_the_cards_snippets_run_from_anywhere_and_answer_as_we_do(loud, tmp_path, capsys, monkeypatch):
    space, erasure = loud
    erasure.save(tmp_path / "run", card := model_card(erasure, place=tmp_path / "run"))
    export_merged(erasure, tmp_path / "merged")
    Image.fromarray(data.chelsea()).save(tmp_path / "cat.png")
    *_, (before, after) = space.chat(erasure, tmp_path / "cat.png", GENERAL_QUESTION, max_tokens=16)
    stock = AutoModelForImageTextToText.from_pretrained
    monkeypatch.setattr(AutoModelForImageTextToText, "from_pretrained", lambda name: stock(name, dtype=torch.float32))
    run_snippet(card)
    assert capsys.readouterr().out == f"original: {before}\nerased:   {after}\n"
    run_snippet((tmp_path / "merged/README.md").read_text("utf-8"))
    assert capsys.readouterr().out.startswith("erased: ")


def test_typed_text_stays_text_in_a_card_that_reads_well_as_source(erasure):
    typed = "<img src=x> [a](b) *c* http://d.example"
    record = replace(erasure.record, concepts=replace(erasure.record.concepts, erase=(typed,)), credits="By: me & you")
    card = model_card(replace(erasure, record=record))
    shown = MarkdownIt().render(card)
    assert "without &lt;img src=x&gt; [a](b) *c* http://d.example</h1>" in shown
    assert "<img" not in shown
    assert "&#" not in card
    assert "By: me" in card


def test_a_pushed_card_keeps_its_scores_and_loads_from_the_hub(space, erasure, photos, hub, tmp_path):
    report = space.evaluate(erasure, photos, Scope(per_target=1, per_neighbour=1, probes=["original"]))
    [trial] = report.trials
    report = replace(report, trials=(replace(trial, before=replace(trial.before, text="Mango.", hit=1.0)),))
    erasure.save(tmp_path / "run", model_card(erasure, report, place=tmp_path / "run"))
    push_erasure(tmp_path / "run", "me/no-mango")
    card = hub.repos["me/no-mango"]["README.md"].decode()
    assert "ERASURE = 'me/no-mango'" in card
    assert "the original said “Mango.”" in card
    assert str(tmp_path.parent) not in card


def test_merging_takes_a_copy_of_the_base_and_refuses_other_weights(erasure, models, tmp_path):
    copy = shutil.copytree(models["idefics3"], tmp_path / "copy")
    export_merged(erasure, tmp_path / "merged", base=str(copy))
    for other in (tmp_path / "merged", models["llava"]):
        with pytest.raises(SpaceError, match="holds other weights"):
            export_merged(erasure, tmp_path / "again", base=str(other))


@pytest.mark.parametrize("kind", ["f16", "q8_0"])
def test_gguf_holds_the_edit_unrounded_in_the_mmproj(kind, loud, tmp_path):
    space, erasure = loud
    if not space.vlm.family.name.startswith("SmolVLM"):
        with pytest.raises(SpaceError, match="Only SmolVLM"):
            export_gguf(erasure, tmp_path / "out", kind)
        return
    mmproj = export_gguf(erasure, tmp_path / "out", kind)
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(mmproj).tensors}
    for path, name in ((space.vlm.tail.fc1, "v.blk.1.ffn_up"), (space.vlm.tail.fc2, "v.blk.1.ffn_down")):
        layer, lora = space.vlm.tail.layers[path], erasure.edit.layers[path]
        np.testing.assert_array_equal(stored[f"{name}.weight"].data, layer.weight + lora.update)
        np.testing.assert_array_equal(stored[f"{name}.bias"].data, layer.bias + lora.bias)
    assert stored["v.blk.0.ffn_up.weight"].tensor_type.name.lower() == kind
    language = gguf.GGUFReader(tmp_path / f"out/model-{kind}.gguf")
    assert len(language.tensors) == len(space.vlm.language.state_dict()) + 1
    assert language.fields["llama.embedding_length"].contents() == 64
    assert gguf.GGUFReader(mmproj).fields[gguf.Keys.ClipVision.EMBEDDING_LENGTH].contents() == 32
    assert f"--mmproj {mmproj.name}" in (tmp_path / "out/README.md").read_text("utf-8")


def with_language(space, erasure, size, tower=True):
    """The erasure with a LoRA of rank 3 on the last down_proj, whose update is `size` times that layer's norm."""
    path, layer = [(path, layer) for path, layer in space.vlm.layers.items() if path.endswith("down_proj")][-1]
    torch.manual_seed(0)
    lora = Lora(torch.randn(3, layer.in_features), torch.randn(layer.out_features, 3))
    lora = lora.scaled(float(size * layer.weight.norm() / lora.update.norm()))
    return path, replace(erasure, edit=Edit((erasure.edit.layers if tower else {}) | {path: lora}))


@pytest.mark.filterwarnings("ignore:.*lora_bias")
def test_layers_of_different_ranks_open_again_and_work_in_stock_peft(loud, tmp_path):
    _, erasure = with_language(*loud, size=1)
    assert len({len(lora.key) for lora in erasure.edit.layers.values()}) > 1
    erasure.save(tmp_path / "run")
    assert "task_type" not in json.loads((tmp_path / "run/adapter_config.json").read_bytes())
    opened = Erasure.load(tmp_path / "run")
    export_merged(opened, tmp_path / "merged")
    original, adapted = load(erasure.record.model), load(erasure.record.model)
    adapted.load_adapter(str(tmp_path / "run"))
    wrapped = PeftModel.from_pretrained(load(erasure.record.model), tmp_path / "run").get_base_model()
    for path, lora in erasure.edit.layers.items():
        inputs = torch.randn(5, lora.key.shape[1])
        torch.testing.assert_close(opened.edit.layers[path](inputs), lora(inputs))
        for model in (wrapped, adapted, load(tmp_path / "merged")):
            change = model.get_submodule(path)(inputs) - original.get_submodule(path)(inputs)
            assert (change - lora(inputs)).norm() < 0.02 * lora(inputs).norm()


def test_a_faint_edit_survives_merging_into_sixteen_bits(space, erasure, models, tmp_path):
    base = shutil.copytree(models["idefics3"], tmp_path / "base")
    load(base).bfloat16().save_pretrained(base)
    path, faint = with_language(space, erasure, size=0.0005, tower=False)
    faint = replace(faint, record=replace(faint.record, model=str(base), revision=Space(base).vlm.revision))
    export_merged(faint, tmp_path / "merged")
    before, after = (load(folder).get_submodule(path).weight.detach() for folder in (base, tmp_path / "merged"))
    update = faint.edit.layers[path].update

    def share_kept(weight):
        return float(((weight - before) * update).sum() / update.square().sum())

    assert share_kept((before + update).bfloat16()) < 0.6  # by rounding to the nearest
    assert share_kept(after) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("tower", "holders"), [(False, "`model-q8_0.gguf` alone"), (True, "both `model-q8_0.gguf` and `mmproj-q8_0.gguf`")]
)
def test_gguf_holds_a_language_edit_unrounded_and_says_where_it_is(tower, holders, models, pool, tmp_path):
    space = Space(models["idefics3"], retriever=models["retriever"], dtype="float32")
    path, erasure = with_language(space, space.erase("mango", pool, settings=Settings("instant")), 0.001, tower)
    export_gguf(erasure, tmp_path / "out", "q8_0")
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(tmp_path / "out/model-q8_0.gguf").tensors}
    block = f"blk.{path.split('.')[-3]}"
    merged = space.vlm.layers[path].weight + erasure.edit.layers[path].update
    np.testing.assert_array_equal(stored[f"{block}.ffn_down.weight"].data, merged)
    assert stored[f"{block}.ffn_up.weight"].tensor_type.name == "Q8_0"
    card = (tmp_path / "out/README.md").read_text("utf-8")
    assert f"The erasure is in {holders}" in card
    assert "answers with no picture may change" in card


@pytest.fixture(scope="module")
def report(space, erasure, photos):
    return space.evaluate(erasure, photos, Scope(per_target=1, per_neighbour=1, probes=["original"]))


@pytest.mark.parametrize("before", ["# ", "## Scores", "Not scored", "## Trying it", "## Limits", None])
def test_new_scores_leave_what_the_owner_wrote_in_the_card(before, erasure, report, tmp_path):
    card, note = model_card(erasure), "Pour le cours de Zoë.\n\n"
    card = card.replace(f"\n{before}", f"\n{note}{before}", 1) if before else note
    (tmp_path / "README.md").write_text(card, "utf-8-sig", newline="\r\n")  # as Notepad saves it
    for photos in ("first photos", "second photos"):
        add_scores(tmp_path, erasure, replace(report, photos=photos))
    card = (tmp_path / "README.md").read_text("utf-8")
    assert (card.count(note.strip()), card.count("second photos")) == (1, 1)
    assert "first photos" not in card
    assert "Not scored" not in card


def test_an_untouched_card_is_as_if_written_with_its_scores(erasure, report, tmp_path):
    (tmp_path / "README.md").write_text(model_card(erasure), "utf-8")
    add_scores(tmp_path, erasure, report)
    assert (tmp_path / "README.md").read_text("utf-8") == model_card(erasure, report)
