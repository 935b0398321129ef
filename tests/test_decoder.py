"""Edits of the language model, row by row, against stock peft."""

import pytest
import torch
from peft import PeftModel

from benchmarks.random_models import save_vlm
from benchmarks.stock import Stock
from space_demo import SpaceError
from space_demo.pictures import Picture
from space_demo.saved.adapter import save_edit
from space_demo.vlm import loading
from space_demo.vlm.chat import Chats
from space_demo.vlm.context import Context
from space_demo.vlm.decoding import Question, answer
from space_demo.vlm.edit import Edit, Lora
from space_demo.vlm.likelihood import Ask, read
from space_demo.vlm.loading import load_vlm
from space_demo.vlm.packed import weights_in
from space_demo.vlm.sides import Sides
from space_demo.vlm.treatment import Treatment

ASK = Ask("What is it?", "A pear")
needs_bfloat16 = pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="This CPU has no bfloat16.")
needs_x86 = pytest.mark.skipif(torch.backends.quantized.engine != "x86", reason="These kernels are for x86.")


def random_lora(layer, rank=2, seed=0):
    dice = torch.Generator().manual_seed(seed)
    shapes = (rank, layer.in_features), (layer.out_features, rank)
    return Lora(*(0.2 * torch.randn(shape, generator=dice) for shape in shapes))


def random_edit(vlm, rank=2, seed=0):
    return Edit({path: random_lora(vlm.layers[path], rank, seed + i) for i, path in enumerate(vlm.decoder.paths)})


@pytest.mark.parametrize("family", ["idefics3", "smolvlm", "llava", "internvl", "qwen3"])
def test_each_row_answers_as_stock_peft_does_with_that_row_s_adapter(family, models, photo, tmp_path):
    folder = models.get(family) or save_vlm(tmp_path / "model", "internvl", language_type=family)
    vlm = load_vlm(folder, "none", dtype_name="float32")
    edit, picture, stock = random_edit(vlm), Picture.at(photo), Stock(vlm)
    save_edit(edit, tmp_path, folder, None)
    stock.model = PeftModel.from_pretrained(stock.model, tmp_path)
    chats = Chats(vlm)
    for shown in (picture, None):
        image, history = shown and shown.load(), []
        for message in ("What is this?", "Sure?"):
            *_, (before, after) = chats.reply(Treatment(edit), shown, history, message, 6)
            assert after == stock.answer(image, [*(t for turn in history for t in (turn[0], turn[2])), message], 6)
            with stock.model.disable_adapter():
                assert before == stock.answer(image, [*(t for turn in history for t in turn[:2]), message], 6)
            history.append((message, before, after))
        assert any(before != after for _, before, after in history)


def test_rows_with_different_edits_read_as_they_do_alone(models):
    vlm = load_vlm(models["llava"], "none", dtype_name="float32")
    edits = [random_edit(vlm, rank=3), None, random_edit(vlm, rank=1, seed=1)]
    together = [row[0].log_probs for row in read(vlm, None, [[ASK]] * 3, edits)]
    alone = [read(vlm, None, [[ASK]], [edit])[0][0].log_probs for edit in edits]
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(together[0], together[1], atol=0.01)


def test_the_top_layers_can_be_replayed_from_the_states_beneath(space):
    vlm, ids = space.vlm, [{0: [20, 30, 40]}]
    decoder, context = vlm.decoder, Context(vlm, None, [random_edit(vlm)], remember=False)
    slots, inputs = context.lay_out(ids), {}
    hidden = context.embed(slots)
    for layers in (slice(1), slice(1, None)):
        hidden = decoder.run(hidden, slots.positions, slots.mask, None, context.updates, layers, inputs)
    [whole] = Context(vlm, None, [random_edit(vlm)]).feed(ids)
    assert decoder.norm(hidden)[0].equal(whole[0])
    assert {path: read.shape[-1] for path, read in inputs.items()} == dict.fromkeys(decoder.paths, 128)


@pytest.mark.parametrize("quantize", ["none", "4bit"])
def test_gradients_reach_an_edit_after_an_answer_with_or_without_recomputing(models, quantize):
    vlm = load_vlm(models["idefics3"], quantize)
    answer(vlm, None, [[Question(("Hello?",), 2)]])
    edit = random_edit(vlm)
    factors = [factor.requires_grad_() for lora in edit.layers.values() for factor in (lora.key, lora.write)]
    gradients = []
    for vlm.decoder.recomputing in (False, True):
        gradients.append(torch.autograd.grad(read(vlm, None, [[ASK]], [edit])[0][0].log_prob, factors))
    torch.testing.assert_close(*gradients)
    assert all(gradient.any() for gradient in gradients[0])


def test_one_row_serves_both_sides_only_where_the_edit_changes_nothing(space, photo):
    vlm = space.vlm
    features, layer = vlm.features([Picture.at(photo).load()]), vlm.layers[vlm.tail.fc2]
    lora = Lora(torch.ones(1, layer.in_features), torch.arange(layer.out_features)[:, None].float())
    edits = [None, Edit({vlm.tail.fc2: lora.scaled(0)}), Edit({vlm.tail.fc2: lora}), random_edit(vlm)]
    sides = [Sides(vlm, vlm.tail.both_tokens(features, edit), edit) for edit in edits]
    assert [len(one.fed) for one in sides] == [1, 1, 2, 2]


@pytest.mark.parametrize("family", ["idefics3", "internvl"])
def test_eight_bit_weights_leave_the_first_token_exact_and_later_ones_close(models, family):
    vlm, logits = load_vlm(models[family], "none", "cpu", "bfloat16"), []
    for vlm.rounds in (False, True):
        sides = Sides(vlm, None, random_edit(vlm))
        for ids in ([20, 30, 40], [50]):
            logits.append(sides.logits(torch.stack([row[0][-1] for row in sides.feed([{0: ids}] * 2)])).float())
    first, later, first_rounded, later_rounded = logits
    assert first_rounded.equal(first)
    assert 0 < (later_rounded - later).norm() < 0.05 * later.norm()


def test_a_chat_is_read_again_when_the_edit_has_changed(models, photo):
    vlm = load_vlm(models["idefics3"], "none", dtype_name="float32")
    chats, picture, other = Chats(vlm), Picture.at(photo), Treatment(random_edit(vlm, seed=1))
    *_, first = chats.reply(Treatment(random_edit(vlm)), picture, [], "What is this?", 6)
    later, fresh = (
        list(one.reply(other, picture, [("What is this?", *first)], "So?", 6)) for one in (chats, Chats(vlm))
    )
    assert later == fresh


def test_a_language_model_of_another_shape_is_refused(tmp_path):
    with pytest.raises(SpaceError, match="“gemma2” are not supported"):
        load_vlm(save_vlm(tmp_path, "llava", language_type="gemma2"))


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(loading, "FITS_IN_CACHE", 0)


@pytest.mark.parametrize("dtype", ["float32", pytest.param("bfloat16", marks=needs_bfloat16)])
@pytest.mark.parametrize("family", ["idefics3", "smolvlm", "llava", "internvl"])
@needs_x86
def test_quick_features_are_close_and_leave_the_usual_ones_as_they_were(models, family, dtype, photo, as_if_large):
    vlm, images = load_vlm(models[family], "none", "cpu", dtype), [Picture.at(photo).load()]
    usual, quick = vlm.features(images), vlm.features(images, quick=True)
    assert (quick - usual).float().norm() < 0.05 * usual.float().norm()
    vlm.has_quick_tower = False
    unrounded = vlm.features(images, quick=True)
    assert 0 < (quick - unrounded).float().norm() < 0.05 * usual.float().norm()
    assert vlm.features(images).equal(usual)


@pytest.mark.parametrize("family", ["idefics3", "llava", "internvl"])
@needs_x86
def test_packed_weights_give_the_same_answers_and_gradients(models, family, monkeypatch):
    plain = load_vlm(models[family], "none", "cpu", "float32")
    monkeypatch.setattr(loading, "FITS_IN_CACHE", 0)
    packed = load_vlm(models[family], "none", "cpu", "float32")
    assert packed.language.num_parameters() < weights_in(packed.language) == weights_in(plain.language)

    def outcome(vlm):
        edit = random_edit(vlm)
        with torch.inference_mode():
            vlm.head.weight.sum()  # a chat may be the first to unpack it
            [[answered]] = read(vlm, None, [[ASK]], [edit])
        factors = [factor.requires_grad_() for lora in edit.layers.values() for factor in (lora.key, lora.write)]
        [[trained]] = read(vlm, None, [[ASK]], [edit])
        return answered.log_probs, torch.autograd.grad(trained.log_prob, factors)

    torch.testing.assert_close(outcome(packed), outcome(plain), atol=1e-4, rtol=1e-3)
