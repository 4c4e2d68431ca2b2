"""The errors that users catch, and the source positions that they point at."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple


class Span(NamedTuple):
    """A stretch of one source line. Lines count from 1; columns count characters from 0."""

    file: str
    line: int
    column: int
    end_column: int
    text: str  # the whole line, so that an error never reads a file that may have changed

    def show(self) -> str:
        """The position, then the line with this stretch underlined."""
        margin = len(self.text) - len(self.text.lstrip())
        before = _cells(self.text[margin : self.column])
        marks = "^" * max(1, _cells(self.text[self.column : self.end_column]))
        return (
            f"  {self.file}:{self.line}:{self.column + 1}\n"
            f"    {self.text.strip().expandtabs(1)}\n"
            f"    {' ' * before}{marks}"
        )


def _cells(text: str) -> int:
    """The width of text on a terminal."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


class Error(Exception):
    """The base of every polykern error."""


class CompileError(Error):
    """The Python of a kernel cannot be compiled."""

    def __init__(
        self,
        message: str,
        span: Span | None = None,
        hint: str | None = None,
        related: Sequence[tuple[str, Span]] = (),
    ) -> None:
        super().__init__(message)
        self.message = message
        self.span = span
        self.hint = hint  # what to write instead
        self.related = list(related)  # other places that explain it, each with a caption

    def __str__(self) -> str:
        parts = [self.message]
        if self.span:
            parts.append(self.span.show())
        parts += [f"{caption}\n{span.show()}" for caption, span in self.related]
        if self.hint:
            parts.append(f"hint: {self.hint}")
        return "\n".join(parts)


class UnsupportedError(CompileError):
    """The kernel is valid, but needs something that this target lacks."""


class LaunchError(Error):
    """The arguments or the range of a launch are wrong. Nothing has been written."""


class ArgumentError(LaunchError, CompileError):
    """The kernel does not compile for this launch's arguments or axes; either may be at fault."""


class FitError(LaunchError, OverflowError):
    """A number that was passed does not fit the type that it must take."""


class StructError(LaunchError, CompileError, TypeError):
    """A class or a structured dtype is not one that kernels have."""


class SharedSizeError(LaunchError, CompileError):
    """The kernel wants more shared memory than any device has."""

    size = 0  # in bytes


class KernelError(Error):
    """A running kernel did something wrong."""


class KernelIndexError(KernelError, IndexError):
    """A running kernel's index was out of bounds."""


class DeviceError(Error):
    """A device, or the compiler that it needs, is missing or has failed."""


class OutOfMemoryError(DeviceError, MemoryError):
    """An allocation failed. Nothing else is harmed."""


class ArrayError(Error, ValueError):
    """An array cannot be made, reshaped or copied as asked."""


class ArrayIndexError(Error, IndexError):
    """An array cannot be indexed as asked."""


class ArrayTypeError(Error, TypeError):
    """An array lacks what was asked of it."""


class InternalError(Error):
    """A bug in polykern, not in the user's kernel."""
