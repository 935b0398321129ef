"""The page's regions, each drawn by the macro of its name in assets/templates. Jinja escapes all that they insert."""

import logging
from dataclasses import fields
from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from latex2mathml.converter import convert
from markupsafe import Markup

from space_demo.assets import ASSETS, asset
from space_demo.erase.methods import METHODS
from space_demo.erase.settings import Settings
from space_demo.erase.spectra import iso_loss, spectral_entropy
from space_demo.errors import SpaceError
from space_demo.hosting.offers import title_of
from space_demo.hosting.session import Session
from space_demo.hosting.state import STAGE_METHODS, STRENGTHS
from space_demo.limits import LIMITS
from space_demo.naming.concepts import DOMAINS
from space_demo.naming.matching import mentions
from space_demo.pictures import SUFFIXES
from space_demo.pool.cache import fingerprint
from space_demo.pool.starter import example_photos
from space_demo.scoring.probes import CAPTION, SHORT
from space_demo.ui import anchor_map, drawing, panels, plots
from space_demo.ui.lessons import SCREENS, with_terms
from space_demo.ui.plan import plan
from space_demo.ui.stage import StageView

HEADER = ("places", "jobs", "notice")
STEPS = ("instead", "chips", "kinds", "anchors", "training", "answers", "prompts", "strength")
PHOTO = ("photo", "glow", "hints", "thumbnails")
UNDRAWABLE = "That could not be shown, so the page has started over. Your erasures are under Your erasures."


@cache
def _equation(latex: str) -> Markup:
    return Markup(convert(latex, display="block"))


_templates = Environment(
    loader=FileSystemLoader(ASSETS / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "thumbnail": drawing.thumbnail_uri,
    "photo_uri": drawing.photo_uri,
    "differences": drawing.differences,
    "sparkline": drawing.sparkline,
    "rounded": drawing.rounded,
    "percent": drawing.percent,
    "place_among": drawing.place_among,
    "across": anchor_map.across,
    "entropy": spectral_entropy,
    "iso_loss": iso_loss,
    "equation": _equation,
    "with_terms": with_terms,
    "title_of": title_of,
    "changed_settings": panels.changed_settings,
    "mentions": mentions,
    "fingerprint": fingerprint,
}
_templates.globals |= {
    "CAPTION": CAPTION,
    "DOMAINS": DOMAINS,
    "LESSONS": asset("lessons"),
    "LIMITS": LIMITS,
    "MAP_TICKS": anchor_map.TICKS,
    "METHODS": METHODS,
    "PANELS": panels.PANELS,
    "SCREENS": SCREENS,
    "SETTINGS": fields(Settings),
    "SHORT": SHORT,
    "STAGE_METHODS": STAGE_METHODS,
    "STRENGTHS": STRENGTHS,
    "SUFFIXES": sorted(SUFFIXES),
    "VARIANTS": panels.VARIANTS,
    "example_photos": example_photos,
    "plots": plots,
}


def frame() -> str:
    """The part of the page that never changes, with a place for each region."""
    return _templates.get_template("frame.html").render()


def regions(session: Session) -> dict[str, str]:
    """All from one state, so that no two of them can disagree. A state that cannot be drawn must not last."""
    with session.lock:
        try:
            return drawn(plan(session))
        except Exception as error:  # an opened erasure is damaged, say, or over a limit that has since been lowered
            logging.getLogger(__name__).exception("A page could not be drawn.")
            session.reset()
            session.tell(str(error) if isinstance(error, SpaceError) else UNDRAWABLE)
            return drawn(plan(session))


def what_if_table(comparison: panels.WhatIf) -> Markup:
    return Markup(_macro("panels.html", "compared", comparison))


def drawn(stage: StageView) -> dict[str, str]:
    """During a lesson the stage is left empty."""
    depth = panels.PanelsView(stage)
    on_stage = HEADER if stage.state.lesson else (*HEADER, *STEPS, *PHOTO)
    html = dict.fromkeys((*STEPS, *PHOTO), "") | {name: _macro("stage.html", name, stage) for name in on_stage}
    html |= {name: _macro("panels.html", name, stage, depth) for name in ("tabs", "panel")}
    return html | {"learn": _macro("learn.html", "learn", stage, depth)}


def _macro(template: str, name: str, *arguments: object) -> str:
    return str(getattr(_templates.get_template(template).module, name)(*arguments)).strip()
