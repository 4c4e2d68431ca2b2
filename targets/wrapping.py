"""Breaks long lines of C-family code where they bind least."""

from __future__ import annotations

import re
from typing import NamedTuple

WIDTH = 100
INDENT = "    "

# From the weakest binding to the strongest. A line breaks after a separator, before an operator.
_LEVELS = (
    ";",
    ",",
    "? :",
    "||",
    "&&",
    "|",
    "^",
    "&",
    "== !=",
    "< <= > >=",
    "<< >>",
    "+ -",
    "* / %",
)
_STRENGTH = {symbol: k for k, level in enumerate(_LEVELS) for symbol in level.split()}
_TOKEN = re.compile(r'//.*|/\*.*?\*/|"[^"]*"|[][(){}]|[,;](?= )|(?<= )[-+*/%<>=!&|^?:]+(?= )')


class _Break(NamedTuple):
    position: int
    depth: int
    strength: int


def indent(text: str) -> str:
    return "\n".join([INDENT + line if line else "" for line in text.split("\n")])


def wrap(line: str) -> list[str]:
    if len(line) <= WIDTH or line.lstrip().startswith("#"):
        return [line]
    breaks, end = _breaks(line)
    margin = line[: len(line) - len(line.lstrip())]
    # A condition's continuation must not line up with the block that it opens.
    margin += INDENT * (2 if line[:end].endswith("{") else 1)
    lines, start, lead, first = [], 0, "", 0
    while len(lead) + end - start > WIDTH and first < len(breaks):
        last = first + 1
        while last < len(breaks) and len(lead) + breaks[last].position - start <= WIDTH:
            last += 1
        best = min(range(first, last), key=lambda k: _cost(breaks[k], start, len(lead)))
        position = breaks[best].position
        lines.append(lead + line[start:position])
        start, lead, first = position + 1, margin, best + 1
    return [*lines, lead + line[start:]]


def _cost(at: _Break, start: int, lead: int) -> tuple[bool, int, int, int]:
    return lead + at.position - start < WIDTH // 4, at.depth, at.strength, -at.position


def _breaks(line: str) -> tuple[list[_Break], int]:
    """The spaces at which a line may break, and where its code ends."""
    breaks: list[_Break] = []
    depth = 0
    for token in _TOKEN.finditer(line):
        text = token[0]
        if text.startswith("//"):
            end = len(line[: token.start()].rstrip())
            return [at for at in breaks if at.position < end], end
        if text in _STRENGTH:
            position = token.end() if text in ",;" else token.start() - 1
            if line[:position].strip():
                breaks.append(_Break(position, depth, _STRENGTH[text]))
        else:
            depth += (text in "([{") - (text in ")]}")
    return breaks, len(line)
