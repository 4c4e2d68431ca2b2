"""Asking for a length to be a constant."""

from __future__ import annotations

from polykern.transpiler.conditions import Given
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import Number
from polykern.transpiler.frontend.rows.origins import origins


def constant(frame: Frame, user: str, *lengths: Number) -> tuple[int, ...]:
    """Their values. One that the shapes of the kernel's arrays decide will be a constant in the
    next attempt at the kernel, so the error that this raises meanwhile is never seen."""
    varying = [length for length in lengths if length.value is None]
    if not varying:
        return tuple(int(length.value.real) for length in lengths if length.value is not None)
    axes, deciding = frame.program.captures.axes, [_deciding(frame, n) for n in varying]
    problem = f"{user} needs a length that is known when the kernel is compiled"
    if not all(deciding):
        raise CompileError(
            problem,
            hint="use constants, an array's shape or a parameter annotated pk.constexpr; "
            "an expression that is stored or reduced at once may have any length",
        )
    for axis in (axis for some in deciding for axis in some):
        if not axes.is_known(axis):
            raise CompileError(
                f"{problem}, and the type of `{axis.reference}` has none for axis {axis.axis}",
                hint="give an array, or a type with that length: `float32[:, 3]` on the command "
                "line, and `pk.Array2D[pk.float32][:, 3]` in Python",
            )
        axes.fix(axis)
    raise CompileError(problem, hint="use arrays of one length on every path")


def prefer_constant(frame: Frame, *lengths: Number) -> None:
    """Makes them constants in the next attempt at the kernel, if short axes decide them."""
    for length in lengths:
        for axis in _deciding(frame, length) if length.value is None else ():
            frame.program.captures.axes.fix_if_short(axis)


def _deciding(frame: Frame, length: Number) -> list[Given]:
    """None, if anything but axes has a part in it."""
    by_var = frame.program.captures.axes.by_var
    found = origins(frame, length.expr)
    return [by_var[each] for each in found] if all(each in by_var for each in found) else []
