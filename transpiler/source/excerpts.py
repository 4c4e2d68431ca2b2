"""A function's own lines, which its code carries to a process that has no copy of its file.

They ride as one more constant of the code, made only of strings and numbers. So they survive any
number of hops, and a process needs no polykern to load the function or to pass it on.
"""

from __future__ import annotations

from types import CodeType
from typing import NamedTuple

_MARK = "polykern: the source of this function"


class Extent(NamedTuple):
    """Where a function is in its file, less its decorators. The names are those of `ast`."""

    lineno: int
    col_offset: int
    end_lineno: int
    end_col_offset: int
    is_lambda: bool


class Excerpt(NamedTuple):
    """The sender has proved that these lines are what Python compiled, or else says why not."""

    file: str
    first_line: int
    text: str = ""
    extent: tuple[int, int, int, int, bool] = (0, 0, 0, 0, False)
    class_name: str = ""
    refusal: tuple[str, str | None] | None = None  # a message and a hint

    @staticmethod
    def carried_by(code: CodeType) -> Excerpt | None:
        match code.co_consts[-1:]:
            case [(str(mark), *fields)] if mark == _MARK:
                return Excerpt(*fields)
        return None

    def as_constant(self) -> tuple[object, ...]:
        return _MARK, *self

    @property
    def line_numbers(self) -> range:
        return range(self.first_line, self.first_line + self.text.count("\n") + 1)

    @property
    def file_text(self) -> str:
        """With empty lines before it, so that each line keeps its number."""
        return "\n" * (self.first_line - 1) + self.text
