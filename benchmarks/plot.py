"""Every method as a point, in an SVG that needs no browser to draw."""

from html import escape

WIDTH, HEIGHT, MARGIN, LINE = 640, 440, 64, 14


def plot(points: dict[str, tuple[float, float]]) -> str:
    """Each point is the share of targets still named, and the share of neighbours still named."""
    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>', *_axes()]
    labels: list[tuple[float, float]] = []
    for name, shares in sorted(points.items(), key=lambda point: -point[1][1]):
        x, y = _place(*shares)
        level = y + 4
        while any(abs(x - other_x) < 60 and abs(level - other_level) < LINE for other_x, other_level in labels):
            level += 2
        labels.append((x, level))
        parts.append(f'<path d="M{x:.0f} {y:.0f}L{x + 14:.0f} {level - 4:.0f}" stroke="#999"/>')
        parts.append(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="4" fill="#2563eb"/>')
        parts.append(_text(x + 16, level, name, "start"))
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13"'
    return "\n".join([f"<svg {frame}>", *parts, "</svg>\n"])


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
    return MARGIN + across * (WIDTH - 2 * MARGIN), HEIGHT - MARGIN - up * (HEIGHT - 2 * MARGIN)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'
