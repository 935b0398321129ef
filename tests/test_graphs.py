"""Chats that share the recorded graphs answer as they do alone without them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from space_demo.pictures import Picture
from space_demo.vlm import graphs
from space_demo.vlm.chat import Chats
from space_demo.vlm.loading import load_vlm
from space_demo.vlm.treatment import Treatment
from tests.test_cuda import needs_a_card
from tests.test_decoder import random_edit


class PretendGraphs(graphs.Graphs):
    """As a real graph does, a replay reads only the tensors that were there at recording."""

    def _record(self, workspace, paths, inputs):
        fixed = [tensor.clone() for tensor in inputs]
        output = self._step(workspace, paths, fixed)
        recording = SimpleNamespace(replay=lambda: output.copy_(self._step(workspace, paths, fixed)))
        return graphs._Graph(recording, fixed, output)


@pytest.mark.parametrize(
    ("device", "quantize"),
    [("cpu", "none"), *(pytest.param("cuda", quantize, marks=needs_a_card) for quantize in ("none", "4bit"))],
)
def test_chats_on_many_threads_keep_their_own_memory_and_edit(device, quantize, models, photos, monkeypatch):
    monkeypatch.setattr(graphs, "SLOTS_A_BLOCK", 16)  # so that the workspace grows in the middle of answers
    vlm = load_vlm(models["idefics3"], quantize, device, "float32")
    vlm.end_ids = set()
    if device == "cpu":
        for name in ("Stream", "graph_pool_handle", "device"):
            monkeypatch.setattr(torch.cuda, name, nullcontext)
        vlm.graphs = PretendGraphs(vlm.decoder)
    pictures = [Picture.at(file) for file in sorted(photos.rglob("*.png"))[:4]]

    def chat(number):
        treatment, history = Treatment(random_edit(vlm, seed=number) if number else None), []
        for message in ("What is this?", "Go on."):
            *_, answers = chats.reply(treatment, pictures[number], history, message, 18 + number)
            history.append((message, *answers))
        return history

    chats = Chats(vlm)
    with ThreadPoolExecutor(len(pictures)) as threads:
        together = list(threads.map(chat, range(len(pictures))))
    assert vlm.graphs._graphs
    chats, vlm.graphs = Chats(vlm), None
    assert together == [chat(number) for number in range(len(pictures))]
