"""The page's chart: a bar for each comparison, as long as tf-host's speed over its peer's."""

import math
from typing import Any
from xml.sax.saxutils import escape

WIDTH, LABELS, BARS = 860, 470, 330
TOP, ROW = 44, 26


def svg(comparisons: list[dict[str, Any]]) -> str:
    most = max(2, math.ceil(max(each["speed"] for each in comparisons)))
    bottom = TOP + ROW * len(comparisons)

    def x(speed: float) -> str:
        return f"{LABELS + BARS * speed / most:.1f}"

    def text(at: object, y: int, anchor: str, words: str) -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}" width="{WIDTH}"'
        ' font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(WIDTH // 2, 22, "middle", "tf-host's speed over its peer's, on the same device and stand-in weights"),
    ]
    for tick in range(0, most + 1, math.ceil(most / 8)):
        parts.append(f'<path d="M{x(tick)} {TOP - 4}V{bottom}" stroke="#ddd"/>')
        parts.append(text(x(tick), bottom + 18, "middle", f"{tick}x"))
    for index, each in enumerate(comparisons):
        y, speed = TOP + ROW * index, each["speed"]
        colour = "#2b7bba" if speed >= 1 else "#d9822b"
        parts.append(text(LABELS - 10, y + 14, "end", f"{each['label']}: {each['peer']}"))
        parts.append(f'<path d="M{LABELS} {y + 9}H{x(speed)}" stroke="{colour}" stroke-width="18"/>')
        parts.append(text(f"{float(x(max(speed, 1))) + 6:.1f}", y + 14, "start", f"{speed:.2f}x"))
    parts.append(f'<path d="M{x(1)} {TOP - 4}V{bottom}" stroke="#222" stroke-dasharray="4 3"/>')
    return "\n".join([*parts, "</svg>\n"])
