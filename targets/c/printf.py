"""Turns a `Print` into the formats and arguments of `printf`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from polykern.transpiler.ir.types import Scalar

Piece = tuple[str, list[str]]  # part of a format, as it goes between quotes, and its arguments

_ESCAPES = {"%": "%%", '"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
# The most digits at which a short decimal, such as 0.1, still reads as it was written.
DIGITS = {Scalar.FLOAT32: 7, Scalar.FLOAT64: 15} | {half: 6 for half in Scalar if half.is_half}


def conversion(type: Scalar, long_suffix: str, specification: str = "d") -> str:
    """For a format specification that an `ir.Print` may have."""
    flags, kind = specification[:-1].replace("<", "-"), specification[-1]
    if kind == "d" and type.is_unsigned and type.bits >= 32:
        kind = "u"
    # OpenCL's printf shows a double as a float without the `l`, which means nothing in C.
    length = "" if type.bits < 64 else "l" if type.is_float else long_suffix.lower()
    return f"%{flags}{length}{kind}"


def words(text: str) -> Iterator[Piece]:
    """Text that prints as itself, in UTF-8."""
    for part in filter(None, re.split("(\0)", text)):
        if part == "\0":  # which would end the format
            yield "%c", ["0"]
        else:
            yield "".join(map(_escape, part.encode(errors="backslashreplace"))), []


def _escape(byte: int) -> str:
    return _ESCAPES.get(chr(byte), chr(byte) if 0x20 <= byte < 0x7F else f"\\{byte:03o}")


def calls(pieces: Iterable[Piece], most_arguments: int) -> Iterator[Piece]:
    """Quoted formats with their arguments: as few as can be, so that lines do not interleave."""
    format = ""
    arguments: list[str] = []
    for more, values in pieces:
        if len(arguments) + len(values) > most_arguments:
            yield _quoted(format), arguments
            format, arguments = "", []
        format, arguments = format + more, arguments + values
    if format:
        yield _quoted(format), arguments


def _quoted(format: str) -> str:
    without_trigraphs = re.sub(r"(?<=\?)\?", r"\\?", format)
    return f'"{without_trigraphs}"'
