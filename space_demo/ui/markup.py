"""HTML for the page. Whatever a visitor, a file name or the model supplies is escaped here."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

from space_demo.pool.pictures import Picture
from space_demo.progress import Progress
from space_demo.scoring.trials import Outcome


class Html(str):
    """Markup that is already safe."""

    __slots__ = ()


def safe(content: object) -> str:
    return content if isinstance(content, Html) else escape(str(content))


def heading(number: int, title: str, purpose: str) -> str:
    return f'<div class="heading"><h2><span>{number}</span>{title}</h2><p>{purpose}</p></div>'


def notice(*lines: object, kind: str = "") -> str:
    role = "alert" if kind == "problem" else "status"
    return f'<p class="notice {kind}" role="{role}">{"<br>".join(map(safe, lines))}</p>'


def progress(step: Progress) -> str:
    value = f' value="{step.done}" max="{step.total}"' if step.total > 1 else ""
    return notice(f"{step}…") + f'<progress aria-label="Progress"{value}></progress>'


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    head = "".join(f"<th>{safe(cell)}</th>" for cell in header)
    body = "".join("<tr>" + "".join(f"<td>{safe(cell)}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<div class="sheet"><table><tr>{head}</tr>{body}</table></div>'


def marked(outcome: Outcome, hit: str) -> Html:
    """An answer, with a word for what it counts as, so that colour is never the only sign."""
    tag = f'<span class="{"leak" if hit == "leak" else "safe"}">{hit}</span> ' if outcome.hit else ""
    remarks = [outcome.flaw, outcome.verdict and f"judge: {outcome.verdict}"]
    return Html(tag + escape(outcome.text) + "".join(f" <i>({escape(remark)})</i>" for remark in remarks if remark))


def data_uri(picture: Picture, side: int) -> str:
    file = io.BytesIO()
    picture.load(side).save(file, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def gallery(title: str, captioned: Iterable[tuple[Picture, str]]) -> str:
    figures = "".join(
        f'<figure><img alt="" src="{data_uri(picture, 160)}"><figcaption>{escape(caption)}</figcaption></figure>'
        for picture, caption in captioned
    )
    return f'<b>{escape(title)}</b><div class="gallery">{figures}</div>'


def captioned(photos: Iterable[tuple[Picture, Sequence[object]]]) -> str:
    figures = "".join(
        f'<figure><img alt="{escape(photo.label or "")}" src="{data_uri(photo, 320)}">{notice(*lines)}</figure>'
        for photo, lines in photos
    )
    return f'<div class="pairs">{figures}</div>'
