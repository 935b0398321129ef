"""Set up a private environment in .venv, then open the app or, given "test", run every check."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
APP, CHECKS = ".", ".[dev]"


def program(environment: Path, name: str = "python") -> Path:
    return environment / (f"Scripts/{name}.exe" if sys.platform == "win32" else f"bin/{name}")


def succeeds(*command: str | Path) -> bool:
    return subprocess.call(command, cwd=ROOT) == 0


def run(*command: str | Path) -> None:
    if not succeeds(*command):
        sys.exit(1)


def recipe() -> str:
    """All that the environment depends on. It holds paths, so a clone that has moved needs a new one too."""
    files = (ROOT / name for name in (".python-version", "requirements.txt", "pyproject.toml"))
    return "\n".join([str(ROOT), *(file.read_text("utf-8") for file in files)])


def stamp(package: str) -> Path:
    """Written last, so a half-made environment has none."""
    return VENV / f"installed{package}"


def has(package: str) -> bool:
    is_current = stamp(package).exists() and stamp(package).read_bytes() == recipe().encode()
    return is_current and program(VENV).exists() and succeeds(program(VENV), "-c", "")


def set_up(package: str) -> None:
    """Install once, and again only when the environment is stale, so that later starts need no network."""
    if has(package):
        return
    with tempfile.TemporaryDirectory() as scratch:
        run(sys.executable, "-m", "venv", scratch)
        run(program(Path(scratch)), "-m", "pip", "install", "--quiet", "uv>=0.14")
        uv = (program(Path(scratch), "uv"), "--system-certs")
        if not has(APP):
            run(*uv, "venv", "--clear", "--force", "--seed", VENV)  # with the Python that .python-version names
        install(package, *uv, "pip", "install", "--python", VENV, "--editable")
    for installed in (APP, package):
        stamp(installed).write_bytes(recipe().encode())


def install(package: str, *command: str | Path) -> None:
    """PyPI has one build of torch a system: 5 GB of CUDA on Linux, and no CUDA on Windows. uv finds the right one."""
    chosen = os.environ.get("SPACE_TORCH")
    if chosen == "pip":
        run(*command, package)
    elif chosen:
        run(*command, package, f"--torch-backend={chosen}")
    else:
        has_gpu = shutil.which("nvidia-smi") or shutil.which("rocminfo")  # "auto" would take Intel's build too
        if not succeeds(*command, package, f"--torch-backend={'auto' if has_gpu else 'cpu'}"):
            print("PyTorch's own builds could not be had, so PyPI's will do.", file=sys.stderr)
            run(*command, package)


def main(options: list[str]) -> None:
    python = program(VENV)
    if options[:1] == ["test"]:
        set_up(CHECKS)
        run(python, "-m", "ruff", "check")
        run(python, "-m", "ruff", "format", "--check")
        run(python, "-m", "mypy")
        run(program(VENV, "lint-imports"))
        run(python, "-m", "pytest", "--numprocesses=2", "--dist=loadfile", "--no-loadscope-reorder", *options[1:])
    else:
        set_up(APP)
        run(python, "app.py", "--open", *options)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
