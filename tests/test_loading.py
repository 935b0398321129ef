"""Finding, refusing and placing models."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from transformers import LlavaConfig

from space_demo import Space, SpaceError
from space_demo.vlm import loading
from space_demo.vlm.checkpoints import revision_of
from space_demo.vlm.decoding import Question, answer
from space_demo.vlm.hardware import GIB, best_device, within_memory
from space_demo.vlm.likelihood import Ask, read
from space_demo.vlm.loading import load_vlm
from space_demo.vlm.memory import bytes_needed


def test_a_local_model_is_known_by_its_place_and_its_content(models, tmp_path, monkeypatch):
    one, other = (shutil.copytree(models["llava"], tmp_path / run / "checkpoint-500") for run in "ab")
    monkeypatch.chdir(one.parent)
    vlm = load_vlm("checkpoint-500")
    assert vlm.name == str(one)
    os.utime(weights := other / "model.safetensors", (0, 0))
    assert revision_of(other) == vlm.revision
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    assert revision_of(other) != vlm.revision
    with pytest.raises(SpaceError, match="no model folder"):
        load_vlm(str(tmp_path / "moved"))


@pytest.mark.parametrize("kind", ["qwen2_vl", "its_own"])
def test_other_models_are_refused_from_their_config_with_no_prompt(kind, hub, monkeypatch):
    config = {"model_type": kind, "auto_map": {"AutoConfig": "code.Config"}}
    hub.repos["some/model"] = {"config.json": json.dumps(config).encode(), "model.safetensors": b"x", "code.py": b"x"}
    monkeypatch.setattr("builtins.input", pytest.fail)
    with pytest.raises(SpaceError, match=f"“{kind}” are not supported"):
        load_vlm("some/model")
    assert {Path(path).name for path in hub.asked if "some/model" in path} == {"config.json"}


def test_a_retriever_with_its_own_code_is_refused_with_no_prompt(tmp_path, monkeypatch):
    config = {"model_type": "its_own", "auto_map": {"AutoConfig": "code.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr("builtins.input", pytest.fail)
    with pytest.raises(SpaceError, match="could not be loaded"):
        Space(retriever=tmp_path).index(tmp_path)


def test_a_model_too_big_is_refused_before_its_download(hub):
    config = LlavaConfig(text_config={"model_type": "llama", "num_hidden_layers": 2, "vocab_size": 10**9})
    hub.repos["some/model"] = {"config.json": config.to_json_string().encode(), "model.safetensors": b"x"}
    with pytest.raises(SpaceError, match="GiB of memory"):
        load_vlm("some/model")
    assert not [path for path in hub.asked if "safetensors" in path]


def test_a_huge_timeout_in_the_environment_still_downloads(hub):
    script = "import sys; from space_demo.vlm.checkpoints import fetching; print(fetching(sys.argv[1]).__enter__())"
    hub.repos["owner/model"] = {"config.json": b"{}", "model.safetensors": b""}
    env = {"HF_HUB_ETAG_TIMEOUT": "1500000000", "HF_ENDPOINT": hub.url, "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    said = subprocess.check_output([sys.executable, "-c", script, "owner/model"], env=os.environ | env, text=True)
    assert "snapshots" in said


def test_cached_models_cause_no_request_at_all(hub, models, pool, tmp_path):
    for name in ("idefics3", "retriever"):
        hub.add(f"some/{name}", Path(models[name]))
    space = Space("some/idefics3", retriever="some/retriever")
    assert (space.vlm.revision, space.retriever.revision) == (hub.commit("some/idefics3"), hub.commit("some/retriever"))
    hub.asked.clear()
    script = """
import ctypes, sys
from space_demo.cli import main

class WithBfloat16(ctypes.LibraryLoader):  # only on such a CPU does bitsandbytes want a kernel
    def LoadLibrary(self, name):
        library = super().LoadLibrary(name)
        library.has_avx512bf16_cpu = lambda: True
        return library

ctypes.cdll = WithBfloat16(ctypes.CDLL)
main(sys.argv[1:])
assert sys.modules["bitsandbytes.backends.cpu.ops"].gemm_4bit_forward_kernel is None
"""
    words = ["erase", "mango", "--method", "instant", "--quantize", "4bit", "--pool", pool, "--out", tmp_path / "run"]
    names = {"SPACE_MODEL": "some/idefics3", "SPACE_RETRIEVER": "some/retriever"}
    env = os.environ | names | {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path / "hub")}
    del env["LOCAL_KERNELS"]
    subprocess.run([sys.executable, "-c", script, *words], env=env, check=True)
    assert hub.asked == []


def test_devices_and_number_types_by_name(models):
    vlm = Space(models["llava"], device="cpu", dtype="float16").vlm
    assert (vlm.device.type, vlm.dtype) == ("cpu", torch.float16)
    for device, dtype, message in [("gpu", None, "must be cpu"), ("cuda:99", None, "no device"), (None, "x", "one of")]:
        with pytest.raises(SpaceError, match=message):
            load_vlm(models["llava"], None, device, dtype)


def test_a_card_too_old_for_torch_gives_a_message_and_the_cpu(monkeypatch, caplog):
    card = {"is_available": True, "device_count": 1, "get_device_name": "GTX 1080", "get_device_capability": (6, 1)}
    card["get_arch_list"] = ["sm_75", "sm_90a", "sm_120", "compute_120"]
    for name in card:
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name: card[name])
    assert best_device().type != "cuda"
    assert "GTX 1080 is too old" in caplog.text
    with pytest.raises(SpaceError, match=r"is 6\.1, and this build needs 7\.5"):
        best_device("cuda")
    card["get_device_capability"] = (7, 5)
    assert best_device().type == "cuda"


def test_an_overflow_in_float16_is_an_error_and_not_an_empty_answer(models):
    vlm = load_vlm(models["idefics3"], dtype_name="float16")
    vlm.language.layers[0].mlp.down_proj.weight.fill_(60_000)
    with pytest.raises(SpaceError, match=r"overflowed.*--dtype"):
        answer(vlm, None, [[Question(("Hello?",))]])


def test_running_out_of_memory_on_a_cpu_or_apple_silicon_is_a_message():
    with pytest.raises(SpaceError, match="ran out of memory"), within_memory():
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(SpaceError, match="ran out of memory"), within_memory():
        raise RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GB)")
    with pytest.raises(RuntimeError, match="size"), within_memory():
        torch.ones(2) @ torch.ones(3)


def test_llava_7b_fits_an_8_gb_card_only_by_recomputing():
    config = LlavaConfig()  # whose defaults are LLaVA-1.5-7B's
    assert 6 * GIB < bytes_needed(config, torch.float16, four_bit=True) < 7 * GIB
    assert bytes_needed(config, torch.float16, four_bit=True, recomputing=False) > 8 * GIB


@pytest.mark.parametrize("quantize", ["none", "4bit"])
def test_with_little_memory_training_keeps_less_and_gets_the_same_gradient(quantize, models, monkeypatch):
    def train(vlm):
        shape = (1, vlm.prompts.prefix.count(vlm.model.config.image_token_id), vlm.language.config.hidden_size)
        tokens, kept = torch.randn(shape, generator=torch.Generator().manual_seed(0)).requires_grad_(), []
        with torch.autograd.graph.saved_tensors_hooks(lambda saved: kept.append(saved.nbytes) or saved, lambda x: x):
            [[reading]] = read(vlm, tokens, [[Ask("What is it?", "A pear")]])
        reading.log_prob.backward()
        return tokens.grad, sum(kept)

    roomy = load_vlm(models["llava"], quantize)
    monkeypatch.setattr(
        loading, "free_bytes", lambda _: bytes_needed(roomy.model.config, roomy.dtype, quantize == "4bit")
    )
    (expected, much), (gradient, little) = train(roomy), train(load_vlm(models["llava"], quantize))
    torch.testing.assert_close(gradient, expected)
    assert gradient.any()
    assert little < 0.7 * much


@pytest.mark.skipif(sys.platform != "linux", reason="Spaces run on Linux")
def test_a_model_loads_under_zerogpus_own_emulation(models, hub):
    script = """
import spaces, sys
from space_demo import Space
print(Space(sys.argv[1], "none").vlm)
"""
    env = os.environ | {"SPACES_ZERO_GPU": "true", "SPACES_ZERO_DEVICE_API_URL": hub.url}
    said = subprocess.check_output([sys.executable, "-c", script, models["idefics3"]], env=env, text=True)
    assert said.strip().endswith("on CUDA, bfloat16")
