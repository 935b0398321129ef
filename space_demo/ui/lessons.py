"""The lessons of assets/lessons.json, as a row of screens."""

import re
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup, escape

from space_demo.assets import asset


@dataclass(frozen=True)
class Screen:
    """A lesson has one or two: the picture first, and then the same on the visitor's own erasure."""

    number: int  # from 1, through all the lessons
    lesson: dict[str, Any]
    content: dict[str, Any]


def _screens() -> list[Screen]:
    pairs = [(lesson, content) for lesson in asset("lessons") for content in lesson["screens"]]
    return [Screen(number, lesson, content) for number, (lesson, content) in enumerate(pairs, 1)]


SCREENS = _screens()


def with_terms(text: str) -> Markup:
    """A *term* between stars is being defined."""
    return Markup(re.sub(r"\*(.+?)\*", r"<dfn>\1</dfn>", str(escape(text))))
