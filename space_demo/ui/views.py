"""The page's regions, each drawn by the macro of its name in assets/templates. Jinja escapes all that they insert."""

from dataclasses import fields
from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from latex2mathml.converter import convert
from markupsafe import Markup

from space_demo.assets import ASSETS, asset
from space_demo.erase.settings import METHODS, Settings
from space_demo.erase.spectra import iso_loss, spectral_entropy
from space_demo.errors import SpaceError
from space_demo.hosting.desk import Desk
from space_demo.hosting.experiments import CAPTION
from space_demo.hosting.offers import title_of
from space_demo.hosting.state import STRENGTHS
from space_demo.limits import LIMITS
from space_demo.naming.concepts import DOMAINS
from space_demo.naming.matching import mentions
from space_demo.pictures import SUFFIXES
from space_demo.pool.starter import example_photos
from space_demo.scoring.probes import SHORT
from space_demo.ui import anchor_map, drawing, panels, plots
from space_demo.ui.lessons import SCREENS, captions, with_terms
from space_demo.ui.stage import Stage

HEADER = ("places", "jobs", "notice")
STEPS = ("instead", "chips", "kinds", "anchors", "training", "answers", "prompts", "strength")
PHOTO = ("photo", "glow", "hints", "thumbnails")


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
    "STRENGTHS": STRENGTHS,
    "SUFFIXES": sorted(SUFFIXES),
    "VARIANTS": panels.VARIANTS,
    "captions": captions,
    "example_photos": example_photos,
    "plots": plots,
}


def frame() -> str:
    """The part of the page that never changes, with a place for each region."""
    return _templates.get_template("frame.html").render()


def regions(desk: Desk) -> dict[str, str]:
    """All from one state, so that no two of them can disagree."""
    with desk.lock:
        try:
            return _drawn(Stage(desk), panels.Panels(desk))
        except SpaceError as error:  # the selected erasure is damaged, or over a limit that has since been lowered
            desk.select(None)
            desk.tell(str(error))
            return _drawn(Stage(desk), panels.Panels(desk))


def _drawn(stage: Stage, depth: panels.Panels) -> dict[str, str]:
    """During a lesson the stage is left empty, since drawing it would set the model to work unseen."""
    on_stage = HEADER if stage.state.lesson else (*HEADER, *STEPS, *PHOTO)
    drawn = dict.fromkeys((*STEPS, *PHOTO), "") | {name: _macro("stage.html", name, stage) for name in on_stage}
    drawn |= {name: _macro("panels.html", name, stage, depth) for name in ("tabs", "panel")}
    return drawn | {"learn": _macro("learn.html", "learn", stage, depth)}


def _macro(template: str, name: str, *arguments: object) -> str:
    return str(getattr(_templates.get_template(template).module, name)(*arguments)).strip()
