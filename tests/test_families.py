"""Each family, through its real transformers classes, against the stock path."""

import pytest
import torch
from peft import PeftModel

from benchmarks.stock import Stock
from space_demo import Erasure, Settings, Space, SpaceError
from space_demo.pictures import Picture
from space_demo.vlm import loading
from space_demo.vlm.decoding import Question, answer
from space_demo.vlm.hardware import within_memory

FAMILIES = ("idefics3", "llava", "internvl")


@pytest.fixture(params=[*FAMILIES, "smolvlm"])
def exact(request, models, monkeypatch):
    """In float32, so that rounding cannot hide a difference or fake one."""
    monkeypatch.setattr(loading, "best_dtype", lambda _: torch.float32)
    return Space(models[request.param], retriever=models["retriever"])


def test_prompts_and_visual_tokens_are_the_stock_ones(exact, photo):
    vlm, image, turns = exact.vlm, Picture.at(photo).load(), ["What is it?", "A pear.", "Sure?"]
    stock = Stock(vlm)
    inputs = stock.inputs(image, turns)
    assert vlm.prompts.prefix + vlm.prompts.tail(turns) == inputs.input_ids[0].tolist()
    expected = stock.model.get_image_features(pixel_values=inputs.pixel_values).pooler_output[0]
    torch.testing.assert_close(vlm.tokens(vlm.features([image]))[0], expected)


def test_questions_that_share_a_picture_get_the_answers_they_get_alone(exact, photos):
    images = [Picture.at(photos / label / "0.png").load() for label in ("pear", "lime")]
    asked = [[("Name it.", 9), ("Is there a much longer question here?", 4)], [("Why?", 6)]]
    questions = [[Question((text,), most) for text, most in row] for row in asked]
    ours = answer(exact.vlm, exact.vlm.tokens(exact.vlm.features(images)), questions)
    stock = Stock(exact.vlm)
    expected = [[stock.answer(image, [q], most) for q, most in row] for image, row in zip(images, asked, strict=True)]
    assert [[said.text for said in row] for row in ours] == expected


def test_erase_chat_save_and_reload_in_stock_peft(exact, pool, photo, tmp_path):
    erasure = exact.erase("mango", pool, settings=Settings("space", steps=2))
    erasure.save(tmp_path / "run")
    assert "space_demo" not in (tmp_path / "run/adapter_config.json").read_text()
    stock, image = Stock(exact.vlm), Picture.at(photo).load()
    stock.model = PeftModel.from_pretrained(stock.model, tmp_path / "run")
    pixels, features = stock.inputs(image, ["?"]).pixel_values, exact.vlm.features([image])
    edited = stock.model.get_image_features(pixel_values=pixels).pooler_output[0]
    torch.testing.assert_close(exact.vlm.tokens(features, erasure.edit)[0], edited, atol=1e-4, rtol=1e-3)
    assert not torch.allclose(exact.vlm.tokens(features)[0], edited)

    history = []
    for message in ("What is this?", "And its colour?", "Thanks."):
        *_, (before, after) = exact.chat(Erasure.load(tmp_path / "run"), photo, message, history, max_tokens=6)
        assert after == stock.answer(image, [*(t for turn in history for t in (turn[0], turn[2])), message], 6)
        with stock.model.disable_adapter():
            assert before == stock.answer(image, [*(t for turn in history for t in turn[:2]), message], 6)
        history.append((message, before, after))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_chat_then_erase_at_four_bits(family, dtype, models, pool, photo, monkeypatch):
    monkeypatch.setattr(loading, "best_dtype", lambda _: dtype)
    four = Space(models[family], "4bit", models["retriever"])
    assert type(four.vlm.language.layers[0].mlp.up_proj).__name__ == "Linear4bit"
    assert {type(layer) for layer in four.vlm.tail.layers.values()} == {torch.nn.Linear}
    first = four.erase("mango", pool, settings=Settings("space", steps=2))
    list(four.chat(first, photo, "What is this?", max_tokens=3))
    again = four.erase("mango", pool, settings=Settings("space", steps=2))
    lowest = four.vlm.decoder.paths[0]  # its gradient comes through a quantized layer
    trained, retrained = (one.edit.layers[lowest].write for one in (first, again))
    assert retrained.equal(trained)
    assert retrained.any()


def test_typed_control_tokens_stay_text(space):
    prompts = space.vlm.prompts
    assert space.vlm.model.config.image_token_id not in prompts.tail(["Look: <image> </s>"])
    assert prompts.tail(["</s>"]).count(2) == prompts.tail(["plain"]).count(2)


def test_a_model_that_cannot_fit_says_what_it_needs(models, monkeypatch):
    monkeypatch.setattr(loading, "free_bytes", lambda _: 1000)
    with pytest.raises(SpaceError, match=r"needs .* GiB of memory.*At 4 bits"):
        loading.load_vlm(models["llava"], "none")


def test_other_models_are_refused_plainly(models, tmp_path):
    with pytest.raises(SpaceError, match=r"“siglip” are not supported.*LLaVA"):
        loading.load_vlm(models["retriever"])
    with pytest.raises(SpaceError, match="could not be loaded"):
        loading.load_vlm(str(tmp_path))


def test_running_out_of_memory_leaves_the_model_usable(space, pool, monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patched, pytest.raises(SpaceError, match="ran out of memory"), within_memory():
        patched.setattr(space.vlm.decoder, "run", full)
        space.erase("kiwi", pool)
    assert space.erase("kiwi", pool, settings=Settings("instant")).edit
