"""Set up a private environment in .venv, then open the app or, given "test", run every check."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def call(*args: str) -> int:
    return subprocess.call([PYTHON, *args], cwd=ROOT)


def python(*args: str) -> None:
    if code := call(*args):
        sys.exit(code)


def install_torch(build: str) -> None:
    """PyPI has one build a system: 5 GB of CUDA on Linux, and no CUDA on Windows. uv finds the right one."""
    python("-m", "pip", "install", "--quiet", "uv>=0.8")
    requirements = (ROOT / "requirements.txt").read_text("utf-8").split()
    wanted = [line for line in requirements if line.startswith("torch")]
    if code := call("-m", "uv", "pip", "install", "--python", str(PYTHON), f"--torch-backend={build}", *wanted):
        if build != "auto":
            sys.exit(code)
        print("PyTorch's own builds could not be had, so pip's will do.", file=sys.stderr)


def set_up(package: str) -> None:
    """Install once, and again only when the dependencies change, so that later starts need no network."""
    wanted = b"".join((ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml"))
    stamp = ROOT / ".venv" / f"installed{package}"
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    if not stamp.exists() or stamp.read_bytes() != wanted:
        if (build := os.environ.get("SPACE_TORCH") or "auto") != "pip":
            install_torch(build)
        python("-m", "pip", "install", "--editable", package)
        stamp.write_bytes(wanted)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("SPACE demo needs Python 3.11 or later.")
    if sys.argv[1:2] == ["test"]:
        set_up(".[dev]")
        python("-m", "ruff", "check")
        python("-m", "ruff", "format", "--check")
        python("-m", "mypy")
        python("-m", "pytest", *sys.argv[2:])
    else:
        set_up(".")
        python("app.py", "--open", *sys.argv[1:])
