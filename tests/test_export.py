"""Whatever an erasure is handed over as, it stays the same edit."""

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

from space_demo import Scope, Settings, Space, SpaceError, export_gguf, export_merged, model_card, push_erasure
from space_demo.naming.concepts import GENERAL_QUESTION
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
        assert (tokens - edited).norm() < 0.02 * (original - edited).norm(), way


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
