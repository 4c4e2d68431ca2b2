"""Prints the user's own code for a target."""

from __future__ import annotations

import textwrap

from polykern.targets.c.expressions import Printer
from polykern.targets.rendering import VERBATIM, mark
from polykern.targets.wrapping import INDENT
from polykern.transpiler.errors import Span, UnsupportedError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Pointer, Scalar


def places(kernel: ir.Kernel) -> tuple[tuple[str, Span], ...]:
    functions = traversal.functions(kernel.function)
    return tuple({(f.name, f.span): 0 for f in functions if isinstance(f.meaning, ir.Native)})


def body(function: ir.Function, native: ir.Native, printer: Printer) -> str:
    """Indented once, and otherwise as it was written. A half that is only bits comes as a float."""
    text = "".join(part if isinstance(part, str) else _value(part, printer) for part in native.code)
    text = textwrap.dedent(text).strip()
    stored = [var.type for var in function.results if printer.halves.is_stored(var.type)]
    if native.is_expression:
        text += "\n" if "//" in text.rpartition("\n")[2] else ""
        if stored:
            assert isinstance(stored[0], Scalar)
            text = printer.text(ir.Cast(printer.verbatim(text, Scalar.FLOAT32), stored[0]))
        text = f"{'return ' if function.results else ''}{text};"
    elif stored:
        raise UnsupportedError(
            f"this target has no {stored[0]} type for the statements of {function.name} to return",
            function.span,
            hint="annotate the result as pk.float32, or write the code as one expression",
        )
    lines: list[str] = []
    for line in text.split("\n"):
        continues = lines and lines[-1].endswith("\\")  # perhaps within a string
        lines.append(f"{mark(function.span)}{VERBATIM}{'' if continues else INDENT}{line}")
    return "\n".join(lines)


def _value(var: ir.Var, printer: Printer) -> str:
    is_mask = isinstance(var.type, Pointer) and var.type.element is Scalar.BOOL
    if is_mask and printer.dialect.references:  # in C++, vendor code sees bools and not bytes
        pointer = printer.type(var.type).replace(printer.stored_type(Scalar.BOOL), "bool")
        return f"(({pointer}){printer.text(var)})"
    return printer.text(ir.Cast(var, Scalar.FLOAT32) if printer.halves.is_stored(var.type) else var)
