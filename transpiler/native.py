"""Functions that have vendor code: the object that holds it, and the reading of its text.

Light to import: a launch from the cache needs only the object.
"""

from __future__ import annotations

import re
from collections.abc import Container
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from polykern.transpiler.source.wrappers import Wrapper


class NativeFunction(Wrapper):
    """A Python function, and the code that stands in for its body on some targets."""

    def __init__(
        self, function: FunctionType, versions: tuple[tuple[str, str, tuple[str, ...]], ...]
    ) -> None:
        super().__init__(function)
        self._versions = versions  # each a target, its code and its includes

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


class Placeholder(NamedTuple):
    name: str
    part: str  # what follows the name: "", ".shape[0]", ".x"

    def __str__(self) -> str:
        return f"{{{self.name}{self.part}}}"


_PLACEHOLDER = r"\{(?P<name>[^\W\d]\w*)(?P<part>(?:\.[^\W\d]\w*(?:\[-?\d+\])?)*)\}"
_QUOTED = r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
_LITERALS = ("true", "false", "nullptr")  # as in `bool done{false};`


def split(code: str, parameters: Container[str]) -> list[str | Placeholder]:
    """Text and placeholders. Braces that are all doubled, as for `str.format`, count once."""
    escaped = re.compile(r"\{\{|\}\}|" + _PLACEHOLDER)
    doubled = not re.search("[{}]", escaped.sub("", code)) and not any(
        name in parameters for name in re.findall(r"(?<!\{)\{\{(\w+)\}\}", code)
    )
    quoted = [found.span() for found in re.finditer(_QUOTED, code, re.DOTALL)]
    pieces: list[str | Placeholder] = []
    end = 0
    for found in re.finditer(escaped if doubled else _PLACEHOLDER, code):
        name = found["name"]
        in_quotes = any(start <= found.start() < stop for start, stop in quoted)
        if name and name not in parameters and (in_quotes or name in _LITERALS):
            continue
        pieces += [
            code[end : found.start()],
            Placeholder(name, found["part"]) if name else found[0][0],
        ]
        end = found.end()
    return [piece for piece in (*pieces, code[end:]) if piece]


def skeleton(pieces: list[str | Placeholder]) -> str:
    """The code's own punctuation and keywords, with no comment, string or placeholder."""
    text = "".join(piece if isinstance(piece, str) else "_" for piece in pieces)
    return re.sub(_QUOTED, " ", text, flags=re.DOTALL).strip()


def is_expression(skeleton: str) -> bool:
    if re.search(r"^\s*#", skeleton, re.MULTILINE) or re.match(r"return\b", skeleton):
        return False
    depth = 0
    for character in skeleton:
        depth += (character in "([{") - (character in ")]}")
        if character == ";" and depth == 0:
            return False
    return not (skeleton.endswith("}") and ";" in skeleton)
