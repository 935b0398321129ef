"""Files that come from a visitor, and files that go to one."""

import re
import secrets
from pathlib import Path

from gradio.utils import get_upload_folder

from space_demo.errors import SpaceError
from space_demo.hosting.visitors import StoredErasure
from space_demo.saved.export import save_zip
from space_demo.scoring.report import Report
from space_demo.ui.documents import hand_in


def uploaded(path: str) -> Path:
    """The only paths that a visitor may name are those of their uploads."""
    found = Path(path).resolve()
    if not found.is_relative_to(Path(get_upload_folder()).resolve()) or not found.is_file():
        raise SpaceError("That file has expired or was never uploaded. Upload it again.")
    return found


def public_folder() -> Path:
    """A place for a download, at an address that nobody can guess. The file expires like an upload."""
    return Path(get_upload_folder(), secrets.token_hex(16))


def write_download(
    folder: Path, kind: str, stored: StoredErasure, report: Report | None = None, what_if: str = ""
) -> Path:
    """The adapter as a "zip", or its report as "html", "csv" or "json", named after the erasure."""
    erasure = stored.erasure
    concepts = re.sub(r"\W+", "-", " ".join(erasure.record.concepts.erase))[:40].strip("-")
    name = f"no-{concepts}-{erasure.record.settings.method}-{stored.run[:4]}"
    if kind == "zip":
        return save_zip(erasure, folder / f"{name}.zip", report)
    if not report:
        raise SpaceError("Score this erasure first.")
    text = (
        hand_in(erasure, report, what_if) if kind == "html" else report.to_csv() if kind == "csv" else report.to_json()
    )
    path = folder / f"{name}-report.{kind}"
    path.write_text(text, "utf-8-sig" if kind == "csv" else "utf-8", newline="")
    return path
