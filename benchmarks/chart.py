"""A bar for each workload: how many times faster or slower than its best peer polykern is."""

import math
from html import escape
from typing import NamedTuple

WIDTH, LEFT, RIGHT, TOP, ROW = 760, 230, 740, 64, 26
LABEL_ROOM = 165
# The chart brings its own background, so it reads the same on any page.
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title, .mean { font-weight: 600 } .page { fill: #ffffff } .axis { stroke: #59636e }
.win { fill: #0969da } .loss { fill: #d1600f }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .page { fill: #0d1117 } .axis { stroke: #9198a1 }
  .win { fill: #4493f8 } .loss { fill: #f0883e }
}
"""


class Bar(NamedTuple):
    title: str
    speed: float  # polykern's, over the peer's
    peer: str = ""  # none for a mean


def draw(bars: list[Bar]) -> str:
    logs = [0, *(math.log(bar.speed) for bar in bars)]
    scale = (RIGHT - LEFT - LABEL_ROOM) / max(max(logs) - min(logs), math.log(2))
    level, height = LEFT - min(logs) * scale, TOP + ROW * len(bars) + 14
    title = "polykern's speed over that of the fastest of NumPy, numba, Taichi and Warp"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}">',
        f"<title>{title}</title><style>{STYLE}</style>",
        f'<rect class="page" width="{WIDTH}" height="{height}" rx="6"/>',
        f'<text class="title" x="16" y="26">{title}</text>',
        f'<text x="{level:.0f}" y="{TOP - 10}" text-anchor="middle">level</text>',
    ]
    for row, bar in enumerate(bars):
        y, end = TOP + ROW * row, level + math.log(bar.speed) * scale
        kind, word = ("win", "faster") if bar.speed >= 1 else ("loss", "slower")
        label = f"{max(bar.speed, 1 / bar.speed):.2f}\N{MULTIPLICATION SIGN} {word}"
        label += f" than {bar.peer}" if bar.peer else ""
        text = f'<text class="{"row" if bar.peer else "mean"}" y="{y + 16}"'
        parts += [
            f'{text} x="16">{escape(bar.title)}</text>',
            f'<rect class="{kind}" x="{min(level, end):.1f}" y="{y + 3}" '
            f'width="{abs(end - level):.1f}" height="{ROW - 8}"/>',
            f'{text} x="{max(level, end) + 6:.0f}">{escape(label)}</text>',
        ]
    parts.append(f'<path class="axis" d="M{level:.1f} {TOP - 4}V{height - 12}"/></svg>\n')
    return "\n".join(parts)
