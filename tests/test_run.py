"""What run.py asks of the installers."""

import shutil

import pytest

import run


@pytest.fixture
def set_up(tmp_path, monkeypatch):
    for name in ("requirements.txt", "pyproject.toml"):
        shutil.copy(run.ROOT / name, tmp_path)
    (tmp_path / ".venv").mkdir()
    monkeypatch.setattr(run, "ROOT", tmp_path)
    monkeypatch.setattr(run, "PYTHON", tmp_path)

    def commands(build="", uv_fails=False):
        called = []
        monkeypatch.setenv("SPACE_TORCH", build)
        monkeypatch.setattr(run, "call", lambda *args: called.append(" ".join(args)) or (uv_fails and args[1] == "uv"))
        run.set_up(".")
        return called

    return commands


@pytest.mark.parametrize("uv_fails", [False, True])
def test_torch_comes_first_in_the_machines_build_or_else_from_pip_and_only_once(uv_fails, set_up):
    *_, torch, rest = set_up(uv_fails=uv_fails)
    assert torch.endswith("--torch-backend=auto torch>=2.8 torchvision")
    assert rest == "-m pip install --editable ."
    assert set_up() == []


def test_a_build_that_was_asked_for_is_never_swapped_for_another(set_up):
    with pytest.raises(SystemExit):
        set_up("cu126", uv_fails=True)
    assert set_up("pip") == ["-m pip install --editable ."]
