"""The data files that ship with the package."""

import json
from functools import cache
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent
ASSETS = next(p for p in (_PACKAGE / "data", _PACKAGE.parent / "assets") if p.is_dir())  # a wheel, or a checkout


@cache
def asset(name: str) -> Any:
    return json.loads((ASSETS / f"{name}.json").read_text(encoding="utf-8"))
