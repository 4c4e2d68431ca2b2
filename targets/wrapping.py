"""Breaks long lines of C-family code where they bind least."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

WIDTH = 100
INDENT = "    "

# From the weakest binding to the strongest. A line breaks after the first three, before the rest.
_ASSIGNMENTS = "= += -= *= /= %= &= |= ^= <<= >>="
_LEVELS = (";", ",", _ASSIGNMENTS, "? :", "||", "&&", "|", "^", "&", "== != < <= > >=", "<< >>")
_STRENGTH = {
    symbol: strength
    for strength, level in enumerate((*_LEVELS, "+ -", "* / %"))
    for symbol in level.split()
}
_ASSIGNMENT = _STRENGTH["="]
_TOKEN = re.compile(
    r'//.*|/\*.*?\*/|"(?:\\.|[^"\\])*"|[][(){}]|[,;](?= )|(?<= )[-+*/%<>=!&|^?:]+(?= )'
)


class _Break(NamedTuple):
    """A space at which a line may break."""

    depth: int
    strength: int
    position: int


def indent(text: str) -> str:
    return "\n".join([INDENT + line if line else "" for line in text.split("\n")])


def wrap(line: str) -> list[str]:
    text = line.lstrip()
    if len(line) <= WIDTH or text.startswith(("#", "//")):
        return [line]
    margin = line[: -len(text)]
    code, comment, breaks = _scan(text)
    # A condition's continuation must not line up with the block that it opens.
    further = margin + INDENT * (2 if code.endswith("{") else 1)
    pieces = _lay_out(code, 0, len(code), breaks, margin, further)
    lines = [line for piece in pieces for line in _after_brackets(piece)]
    if not comment:
        return lines
    if code.startswith("}"):  # above, the comment would be in the block that this line ends
        return [*lines[:-1], f"{lines[-1]}  {comment}"]
    return [margin + comment, *lines]


def _after_brackets(line: str) -> list[str]:
    """Nested calls may have no space to break at, so this breaks where one of them opens."""
    if len(line) <= WIDTH:
        return [line]
    margin = line[: -len(line.lstrip())] + INDENT
    opens = [
        token.end()
        for token in _TOKEN.finditer(line)
        if token[0] == "(" and line[: token.start()][-1:].isalnum()
        if len(margin) < token.end() <= WIDTH and line[token.end() :][:1] not in ")"
    ]
    if not opens:
        return [line]
    at = next((at for at in opens if len(margin) + len(line) - at <= WIDTH), opens[-1])
    return [line[:at], *_after_brackets(margin + line[at:])]


def _scan(text: str) -> tuple[str, str, list[_Break]]:
    breaks: list[_Break] = []
    depth = 0
    for token in _TOKEN.finditer(text):
        symbol = token[0]
        if symbol.startswith("//"):
            code = text[: token.start()].rstrip()
            return code, symbol, [at for at in breaks if at.position < len(code)]
        if symbol in _STRENGTH:
            strength = _STRENGTH[symbol]
            position = token.end() if strength <= _ASSIGNMENT else token.start() - 1
            breaks.append(_Break(depth, strength, position))
        else:
            depth += (symbol in "([{") - (symbol in ")]}")
    return text, "", breaks


def _lay_out(
    code: str, start: int, end: int, breaks: Sequence[_Break], margin: str, further: str
) -> list[str]:
    """Fills lines with the pieces between the weakest breaks; a piece too long is split in turn."""
    if len(margin) + end - start <= WIDTH or not breaks:
        return [margin + code[start:end]]
    weakest = min(breaks)
    if weakest.strength == _ASSIGNMENT:
        rest = [at for at in breaks if at.position > weakest.position]
        value_fits = len(further) + end - weakest.position - 1 <= WIDTH
        start_fits = not rest or len(margin) + rest[0].position - start <= WIDTH
        if not value_fits and start_fits and len(margin) + weakest.position - start < WIDTH // 2:
            return _lay_out(code, start, end, rest, margin, further)
    deeper = further + INDENT if len(further) < WIDTH // 2 else further
    lines: list[str] = []
    inside: list[_Break] = []
    may_join = False
    for at in (*breaks, weakest._replace(position=end)):
        if at[:2] != weakest[:2]:
            inside.append(at)
            continue
        if may_join and len(lines[-1]) + 1 + at.position - start <= WIDTH:
            lines[-1] += " " + code[start : at.position]
        else:
            # Nothing follows a value, so its lines need not set themselves apart.
            inner = further if lines and weakest.strength == _ASSIGNMENT else deeper
            piece = _lay_out(code, start, at.position, inside, further if lines else margin, inner)
            lines += piece
            may_join = len(piece) == 1
        start, inside = at.position + 1, []
    return lines
