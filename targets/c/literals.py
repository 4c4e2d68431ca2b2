"""Spells finite numbers so that C reads back the same value and type."""

from __future__ import annotations

import numpy as np

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar


def spell_number(literal: ir.Literal, long_suffix: str, loose: bool) -> str:
    """A `loose` number is converted by its context, so a small 64-bit one needs no suffix."""
    value, type = literal.value, literal.type
    if type is Scalar.BOOL:
        return "true" if value else "false"
    if type is Scalar.FLOAT32:
        shortest = np.format_float_scientific(np.float32(value), unique=True, trim="-")
        # Written out, a large one would end in zeros that are not its digits.
        return f"{shortest if abs(value) > 1 << 24 else float(shortest)}f"
    if type is Scalar.FLOAT64:
        return repr(float(value))
    value = int(value)
    suffix = "u" if type.is_unsigned and type.bits >= 32 else ""
    if type.bits == 64 and not (loose and abs(value) < 1 << 31):
        suffix = suffix.upper() + long_suffix
    if type.bits >= 32 and value == -(1 << type.bits - 1):
        return f"({value + 1}{suffix} - 1)"  # its digits alone do not fit the type
    if literal.hexadecimal:
        return f"{'-' if value < 0 else ''}0x{abs(value):X}{suffix}"
    return f"{value}{suffix}"


def spell_string(text: str) -> str:
    """In UTF-8. A question mark is escaped, since two could begin a trigraph."""
    escapes = {ord("\n"): "\\n", **{ord(character): f"\\{character}" for character in '"\\?'}}
    data = text.encode(errors="surrogateescape")
    spelled = (escapes.get(b) or (chr(b) if 0x20 <= b < 0x7F else f"\\{b:03o}") for b in data)
    return f'"{"".join(spelled)}"'
