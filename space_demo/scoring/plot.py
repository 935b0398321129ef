"""Every way to erase as a point, in an SVG that needs no browser to draw."""

from html import escape

from space_demo.scoring.metrics import Figure

WIDTH, HEIGHT, MARGIN, LINE = 640, 440, 64, 14
LEGEND_WIDTH = 200


def plot(points: dict[str, tuple[Figure, Figure]]) -> str:
    """Each point is the share of targets still named, and that of neighbours. Its cross spans their intervals."""
    height = max(HEIGHT, 2 * MARGIN + LINE * len(points))
    parts = ['<rect width="100%" height="100%" fill="white"/>', *_axes()]
    ranked = sorted(points.items(), key=lambda point: -(point[1][1].share or 0))
    for number, (name, (named, kept)) in enumerate(ranked):
        x, y = _place(named.share or 0, kept.share or 0)
        (left, bottom), (right, top) = map(_place, named.interval, kept.interval)
        colour = f"hsl({360 * number // len(points)} 70% 35%)"
        level, side = MARGIN + LINE * number, WIDTH - MARGIN / 2
        parts += [
            f'<g stroke="{colour}" fill="{colour}">',
            f'<path d="M{left:.0f} {y:.0f}H{right:.0f}M{x:.0f} {bottom:.0f}V{top:.0f}" opacity=".45"/>',
            f'<path d="M{x:.0f} {y:.0f}L{side:.0f} {level}" stroke-dasharray="1 4" opacity=".6"/>',
            f'<circle cx="{x:.0f}" cy="{y:.0f}" r="4"/>',
            f'<g stroke="none">{_text(side + 4, level + 4, name, "start")}</g></g>',
        ]
    frame = f'viewBox="0 0 {WIDTH + LEGEND_WIDTH} {height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def _axes() -> list[str]:
    (left, bottom), (right, top) = _place(0, 0), _place(1, 1)
    parts = [
        _text(WIDTH / 2, bottom + 44, "Photos of the concept still named (fewer is better)"),
        _text(left - 40, top - 24, "Neighbours still named (more is better)", "start"),
    ]
    for share in (0, 0.25, 0.5, 0.75, 1):
        x, y = _place(share, share)
        parts.append(f'<path d="M{x} {top}V{bottom}M{left} {y}H{right}" stroke="#ddd"/>')
        parts += [_text(x, bottom + 20, f"{share:.0%}"), _text(left - 10, y + 4, f"{share:.0%}", "end")]
    return parts


def _place(across: float, up: float) -> tuple[float, float]:
    return MARGIN + min(across, 1) * (WIDTH - 2 * MARGIN), HEIGHT - MARGIN - up * (HEIGHT - 2 * MARGIN)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'
