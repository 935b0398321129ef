"""Every job, with both models on a pretend CUDA card, and on a real one if there is one."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

from space_demo import Erasure, Scope, Settings, Space
from space_demo.erase.gate.preview import firing
from space_demo.erase.methods import METHODS
from space_demo.hosting import experiments, gpu
from space_demo.hosting.live import Frame, frame_job
from space_demo.pictures import Picture
from space_demo.progress import finish
from space_demo.vlm import hardware, loading
from space_demo.vlm.model import VLM
from tests.pretend_cuda import PretendCuda, mark


def test_the_pretence_refuses_what_a_card_refuses():
    with PretendCuda():
        there = torch.ones(2, device="cuda")
        assert (there[torch.tensor([0])] * torch.tensor(2.0)).device.type == "cuda"
        assert (there.cpu() + torch.ones(2)).numpy().tolist() == [2, 2]
        for mistake in (lambda: there + torch.ones(2), there.numpy, lambda: torch.ones(2)[there.long()]):
            with pytest.raises((RuntimeError, TypeError), match="device"):
                mistake()


needs_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA card.")
REAL = [("idefics3", "none", "float16"), ("llava", "4bit", "bfloat16"), ("internvl", "4bit", "float16")]


@pytest.fixture(params=[None, *(pytest.param(real, marks=needs_a_card) for real in REAL)], ids=str)
def card(request, models, tmp_path, monkeypatch):
    monkeypatch.setenv("SPACE_CACHE", str(tmp_path / "cache"))
    if request.param:
        family, quantize, dtype = request.param
        yield Space(models[family], quantize, models["retriever"], device="cuda", dtype=dtype)
        return
    monkeypatch.setattr(hardware, "free_bytes", lambda _: 8 * hardware.GIB)

    def onto_the_card(model):
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.data = mark(tensor.data.clone())
        return model

    space = Space(models["idefics3"], "none", models["retriever"], device="cpu")
    onto_the_card(space.retriever.model)
    with monkeypatch.context() as patched:
        patched.setattr(loading, "VLM", lambda model, *rest: (onto_the_card(model), *rest))
        parts = loading.load_vlm(models["idefics3"], "none", "cpu", "float16")  # as on a T4
    with PretendCuda():
        space.vlm = VLM(*parts)
        assert space.vlm.device.type == space.vlm.tail.device.type == space.retriever.model.device.type == "cuda"
        yield space


def test_every_job_keeps_its_tensors_together_and_returns_none_on_the_card(card, pool, photos, photo, tmp_path):
    index = card.index(pool)
    selection = card.anchors("mango", index)
    made = {method: card.erase("mango", index, settings=Settings(method, anchors=2, steps=1)) for method in METHODS}
    made["space"].save(tmp_path / "run")
    erasure, picture = Erasure.load(tmp_path / "run"), Picture.at(photo)
    scope = Scope(per_target=4, per_neighbour=1, neighbours=1, relearn=True, probes=["original", "yes or no"])
    results = [
        made,
        list(card.chat(erasure, photo, "What is it?", max_tokens=2, strength=0.5)),
        list(card.chat(erasure, None, "What is it?", max_tokens=2)),
        report := card.evaluate(erasure, photos, scope),
        firing(card.vlm, card.retriever, selection, card.chats.features(picture)),
        experiments.captions_job(card, [picture]),
        finish(experiments.strengths_job(card, erasure, picture)),
        experiments.collapse_job(card, erasure, picture),
        finish(experiments.labels_job(card, [erasure], [picture])),
        finish(experiments.odds_job(card, erasure, selection, "mango")),
        finish(gpu.check_job(card, erasure, selection)),
        list(frame_job(card, Frame(picture.load(), erasure=erasure))),
        list(frame_job(card, Frame(picture.load(), typed=selection))),
        gpu.touched_job(card, erasure, picture, 0.5),
        finish(gpu.attack_job(card, erasure, picture, tmp_path)),
    ]
    assert any("relearned" in trial.probe for trial in report.trials)
    # ZeroGPU hangs on a result that holds a CUDA tensor.
    assert not any(tensor.is_cuda for tensor in tensors_in(results))


def tensors_in(value):
    for leaf in tree_leaves(value):
        if isinstance(leaf, torch.Tensor):
            yield leaf
        elif hasattr(leaf, "__dataclass_fields__"):
            yield from tensors_in(vars(leaf))
