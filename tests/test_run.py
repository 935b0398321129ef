"""What run.py asks of the installers, and when."""

import shutil

import pytest

import run


@pytest.fixture
def set_up(tmp_path, monkeypatch):
    for name in (".python-version", "requirements.txt", "pyproject.toml"):
        shutil.copy(run.ROOT / name, tmp_path)
    monkeypatch.setattr(run, "ROOT", tmp_path)
    monkeypatch.setattr(run, "VENV", tmp_path / ".venv")
    monkeypatch.setattr(shutil, "which", lambda _: None)

    def asked_of_uv(package=run.APP, build="", failing=None):
        asked = []

        def succeeds(program, *words):
            words = [str(word) for word in words if word != run.VENV]
            if program != run.program(run.VENV) and "--system-certs" in words:
                asked.append("venv" if "venv" in words else " ".join(words[words.index("--editable") + 1 :]))
            if "--clear" in words:
                shutil.rmtree(run.VENV, ignore_errors=True)
                run.program(run.VENV).parent.mkdir(parents=True)
                run.program(run.VENV).touch()
            return not (failing and failing in " ".join(words))

        monkeypatch.setenv("SPACE_TORCH", build)
        monkeypatch.setattr(run, "succeeds", succeeds)
        run.set_up(package)
        return asked

    return asked_of_uv


def test_it_installs_once_and_adds_the_checks_to_the_same_environment(set_up):
    assert set_up() == ["venv", ". --torch-backend=cpu"]
    assert set_up() == []
    assert set_up(run.CHECKS) == [".[dev] --torch-backend=cpu"]
    assert set_up(run.CHECKS) == set_up() == []


def test_torch_comes_in_the_machines_build_or_else_from_pypi(set_up, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name == "nvidia-smi")
    assert set_up(failing="--torch-backend") == ["venv", ". --torch-backend=auto", "."]


def test_a_build_that_was_asked_for_is_never_swapped_and_what_failed_is_made_anew(set_up):
    with pytest.raises(SystemExit):
        set_up(build="cu126", failing="--torch-backend")
    assert set_up(build="pip") == ["venv", "."]


@pytest.mark.parametrize("changed", [".python-version", "requirements.txt", "pyproject.toml", None])
def test_a_stale_environment_is_replaced(changed, set_up, tmp_path):
    set_up()
    if changed:
        (tmp_path / changed).write_text("3.99")
    else:
        run.program(run.VENV).unlink()  # its Python was uninstalled
    assert set_up()[0] == "venv"


def test_with_no_network_the_old_environment_is_left_alone(set_up, tmp_path):
    set_up()
    (tmp_path / "requirements.txt").write_text("more")
    with pytest.raises(SystemExit):
        set_up(failing="uv>=")
    assert run.stamp(run.APP).exists()
