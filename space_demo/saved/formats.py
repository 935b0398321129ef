"""Every released format of run.json, brought up to today's as it is read."""

import re
from typing import Any

from space_demo.errors import SpaceError

FORMAT = 3


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """A field that a format lacks takes its default in `Record`, unless a step here supplies it."""
    if saved["format"] not in range(1, FORMAT + 1):
        raise SpaceError(f"This erasure is in format {saved['format']}. Upgrade space-demo to open it.")
    if saved["format"] <= 2:
        saved = {"known_by_name": _names_its_model_only(saved)} | saved
        saved["spectra"] = {saved["layer"]: saved["spectra"]} if saved["spectra"] else {}  # they had only one
    return saved


def _names_its_model_only(saved: dict[str, Any]) -> bool:
    """Format 1 made a folder's revision from its files' dates, and recorded its name as it was typed.

    Release 0.3 wrote such an erasure out again as format 2, with no recipe.
    """
    return not saved.get("recipe") or bool(re.fullmatch(r"[\w.-]+", saved["model"]))
