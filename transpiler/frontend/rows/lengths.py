"""Asking for a length to be a constant."""

from __future__ import annotations

from polykern.transpiler.conditions import Given
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import MismatchError, Number
from polykern.transpiler.frontend.rows.axes import Window
from polykern.transpiler.frontend.rows.origins import origins
from polykern.transpiler.ir import nodes as ir

_LONGEST = {1: 16, 2: 6}  # of each axis, by an array's rank, to be worth its registers


class LengthError(MismatchError):
    """Two axes that meet differ, whatever the launch's own axes are."""


def constant(frame: Frame, user: str, *lengths: Number) -> tuple[int, ...]:
    """Their values. One that shapes and windows decide will be a constant in the next attempt at
    the kernel, so the error that this raises meanwhile is never seen."""
    varying = [length for length in lengths if length.value is None]
    if not varying:
        return tuple(int(length.value.real) for length in lengths if length.value is not None)
    deciding = [_deciding(frame, length) for length in varying]
    problem = f"{user} needs a length that is known when the kernel is compiled"
    if not all(deciding):
        raise CompileError(
            problem,
            hint="use constants, an array's shape or a parameter annotated pk.constexpr; "
            "operators, ufuncs and reductions take any length, if stored or reduced at once",
        )
    for each in (each for some in deciding for each in some):
        if isinstance(each, Given) and not frame.program.captures.axes.is_known(each):
            raise CompileError(
                f"{problem}, and the type of `{each.reference}` has none for axis {each.axis}",
                hint="give an array, or a type with that length: `float32[:, 3]` on the command "
                "line, and `pk.Array2D[pk.float32][:, 3]` in Python",
            )
        frame.program.captures.axes.fix(each)
    raise CompileError(problem, hint="use arrays of one length on every path")


def fix_if_possible(frame: Frame, length: Number) -> None:
    """For one that meets a constant, and so has few values that are not errors."""
    axes, deciding = frame.program.captures.axes, _deciding(frame, length)
    if all(isinstance(each, Window) or axes.is_known(each) for each in deciding):
        for each in deciding:
            axes.fix(each)


def prefer_constant(frame: Frame, *lengths: Number) -> None:
    """Makes an array's lengths constants in the next attempt, where short axes decide them."""
    longest = _LONGEST.get(sum(length.value != 1 for length in lengths), 4)
    for length in lengths:
        for each in _deciding(frame, length) if length.value is None else ():
            if isinstance(each, Given):
                frame.program.captures.axes.fix_if_short(each, longest)


def may_exceed(frame: Frame, length: Number, limit: int) -> bool:
    """Whether an axis or a window that it is taken from does in this launch. An axis of a type may,
    and so may several short ones that `ravel` has merged."""
    if length.value is not None:
        return length.value.real > limit
    axes = frame.program.captures.axes
    sources = origins(frame, length.expr)
    windows = (axes.windows[id(each)] for each in sources if id(each) in axes.windows)
    if axes.are_merged or any(window.width > limit for window in windows):
        return True
    found = map(axes.by_var.get, sources)
    return any([axes.exceeds(axis, limit) for axis in found if axis])  # noqa: C419 (asks of each)


def require(frame: Frame, holds: Number, problem: str, *lengths: Number) -> None:
    """Of these lengths. A checked kernel tests it, since it would go out of bounds otherwise."""
    if frame.is_checked and not holds.value:
        # The text of a helper may serve other arrays too.
        deciding = (each for n in lengths if frame.is_kernel for each in _deciding(frame, n))
        axes = sorted(
            {f"`{a.reference}.shape[{a.axis}]`" for a in deciding if isinstance(a, Given)}
        )
        problem += f": check {' and '.join(axes)}" if axes else ""
        frame.block.append(ir.Assert(holds.expr, problem, False, span=frame.call.span))


def _deciding(frame: Frame, length: Number) -> list[Given | Window]:
    """None, if anything else has a part in it."""
    axes = frame.program.captures.axes
    found = [axes.windows.get(id(e)) or axes.by_var.get(e) for e in origins(frame, length.expr)]
    return [each for each in found if each] if all(found) else []
