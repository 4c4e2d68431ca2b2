"""Prints the user's own code for a target."""

from __future__ import annotations

import textwrap

from polykern.targets.names import Names
from polykern.targets.rendering import VERBATIM, mark
from polykern.targets.wrapping import INDENT
from polykern.transpiler import ir


def body(function: ir.Function, native: ir.Native, names: Names) -> str:
    """Indented once, and otherwise as it was written."""
    text = "".join(part if isinstance(part, str) else names[part] for part in native.code)
    text = textwrap.dedent(text).strip()
    if native.is_expression:
        end = "\n;" if "//" in text.rpartition("\n")[2] else ";"
        text = f"{'return ' if function.results else ''}{text}{end}"
    lines: list[str] = []
    for line in text.split("\n"):
        continues = lines and lines[-1].endswith("\\")  # perhaps within a string
        lines.append(f"{mark(function.span)}{VERBATIM}{'' if continues else INDENT}{line}")
    return "\n".join(lines)
