"""The gate and its calibration, and what becomes of its adapter in other hands."""

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForImageTextToText, BitsAndBytesConfig

from benchmarks.stock import Stock
from space_demo import Settings, Space, SpaceError
from space_demo.erase.calibration import making
from space_demo.erase.calibration.writes import is_held_out, renamed, things_in
from space_demo.erase.gate.gates import Gates
from space_demo.erase.gate.neurons import neurons_for
from space_demo.erase.gate.preview import firing
from space_demo.pictures import Picture
from space_demo.progress import finish
from tests.helpers import task_for

INSTANT = Settings("instant")


@pytest.fixture(scope="module")
def images(photos):
    return [Picture.at(path).load() for path in sorted(photos.glob("*/0.png"))]


def visual_tokens(stock, images):
    pixels = [stock.inputs(image, ["?"]).pixel_values.to(stock.model.dtype) for image in images]
    with torch.no_grad():
        return torch.stack([stock.model.get_image_features(pixel_values=one).pooler_output[0] for one in pixels])


def test_a_broad_category_gets_gates_for_its_kinds_and_spares_only_what_is_not_one(space, pool):
    names = Gates.of(task_for(space, "person", pool, keep="woman")).names
    assert names[:2] == ["person", "man"]
    assert "people" not in names
    assert "woman" not in names
    assert "people" in Gates.of(task_for(space, "person", pool, keep="dog")).names
    rivals = task_for(space, "fruit", "starter", keep="pear").rivals("fruit")
    assert "pear" in rivals
    assert not {"mango", "apple", "banana"} & set(rivals)
    assert "beagle" in task_for(space, "Doberman", pool, keep="beagle").rivals("Doberman")
    assert "boy" not in task_for(space, "woman", pool).rivals("woman")


def test_the_adapter_writes_where_the_preview_glows_and_in_proportion(space, pool, images):
    selection = space.anchors("mango", pool)
    edit = space.erase(selection, settings=INSTANT).edit
    assert all(lora.bias is None for lora in edit.layers.values())
    gates, features = Gates.of(task_for(space, "mango", pool)), space.vlm.features(images)
    wanted = gates.excess(features) @ gates.writes
    tail, chosen = space.vlm.tail, edit.layers[space.vlm.tail.fc2].key
    retired = tail.neurons(features) @ chosen.T @ chosen @ tail.layers[tail.fc2].weight.T
    change = tail.change(features, edit) + retired
    assert (change - wanted).norm() < 0.2 * wanted.norm()
    assert 0.3 < (tail.change(features, edit.scaled(0.5)) + retired).norm() / change.norm() < 0.8
    glow = torch.stack([firing(space.vlm, space.retriever, selection, one).flatten() for one in features])
    assert 0 < glow.count_nonzero() < glow.numel()
    assert (glow > 0).equal(wanted.any(-1))
    assert space.vlm.tokens(features, edit.scaled(0)).equal(space.vlm.tokens(features))


def test_a_name_takes_the_same_neuron_in_any_company_and_no_two_share_one():
    idle, names = torch.arange(3072), [f"thing {number}" for number in range(100)]
    together = neurons_for(names, 100, idle, 0)
    assert len(together.unique()) == 100
    assert together[0] == neurons_for(names[:1], 1, idle, 0)
    assert not set(neurons_for(["cat", *names[:32]], 1, idle, 0)[1:].tolist()) & set(range(64))


@pytest.mark.parametrize("joined", [False, True])
def test_two_adapters_together_each_do_what_they_do_alone(joined, models, pool, images, tmp_path):
    space = Space(models["idefics3"], retriever=models["retriever"], dtype="float32")
    features, changes = space.vlm.features(images), []
    for name in ("mango", "pear"):
        erasure = space.erase(name, pool, settings=INSTANT)
        erasure.save(tmp_path / name)
        changes.append(space.vlm.tail.change(features, erasure.edit))
    stock = Stock(space.vlm)
    stock.model = PeftModel.from_pretrained(stock.model, tmp_path / "mango", "mango")
    stock.model.load_adapter(tmp_path / "pear", "pear")
    if joined:
        stock.model.add_weighted_adapter(["mango", "pear"], [1, 1], "both", combination_type="cat")
    stock.model.base_model.set_adapter("both" if joined else ["mango", "pear"])
    expected = space.vlm.tail.tokens(space.vlm.tail.patches(features) + sum(changes))
    torch.testing.assert_close(visual_tokens(stock, images), expected, atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize("family", ["idefics3", "smolvlm", "llava", "internvl"])
def test_the_gate_holds_where_the_tower_is_quantized_too(family, models, pool, images, tmp_path):
    space = Space(models[family], "none", models["retriever"], dtype="float32")
    space.erase("mango", pool, settings=INSTANT).save(tmp_path / "run")
    effects = []
    for quantization in (None, BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")):
        stock = Stock(space.vlm)
        options = {"dtype": torch.float32, "quantization_config": quantization}
        stock.model = AutoModelForImageTextToText.from_pretrained(models[family], **options)
        for module in stock.model.modules():
            module.support_avx512bf16_for_cpu = False
        stock.model = PeftModel.from_pretrained(stock.model, tmp_path / "run")
        with stock.model.disable_adapter():
            before = visual_tokens(stock, images)
        effects.append(visual_tokens(stock, images) - before)
    exact, rounded = effects
    assert (rounded - exact).norm() < 0.5 * exact.norm()


@pytest.mark.parametrize(
    ("caption", "said", "expected"),
    [
        ("A panda eats a leaf.", "panda", "An object eats a leaf."),
        ("Two butterflies on a flower.", "butterflies", "Two objects on a flower."),
        ("We see an otter and its glass.", "glass", "We see an otter and its object."),
    ],
)
def test_a_thing_in_a_caption_becomes_an_object(caption, said, expected):
    assert said in things_in(caption)
    assert renamed(caption, said, "object") == expected


def test_what_we_report_on_is_never_trained_on():
    assert all(map(is_held_out, ["German shepherd", "bananas", "kitchen", "woman", "school bus", "cup"]))
    assert not any(map(is_held_out, ["panda", "piano", "bridge"]))


def test_a_model_is_calibrated_once_and_says_what_it_lacks(models, pool, tmp_path, monkeypatch):
    def calibration():
        space = Space(models["idefics3"], retriever=models["retriever"])
        return finish(making.calibration_of(space.vlm, space.retriever))

    first = calibration()
    monkeypatch.setattr(making, "calibrate", None)
    assert calibration().looks.to_key.equal(first.looks.to_key)
    monkeypatch.setenv("SPACE_CALIBRATION", str(tmp_path / "missing"))
    with pytest.raises(SpaceError, match=r"calibrated once.*SPACE_CALIBRATION"):
        calibration()
