"""What operations require of their operands, and a checked kernel tests."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace

from polykern.transpiler.checks import Requirement
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.frame import AnyValue, Frame
from polykern.transpiler.frontend.core.values import Column, Number, Value, View, is_known, leaves
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.traversal import expressions
from polykern.transpiler.ir.types import Scalar

_FORGIVEN_IN_ARRAYS = ("divisor", "shift")  # NumPy has a result for these


def valid(frame: Frame, number: Number, requirement: Requirement, *others: Number) -> Number:
    """Of one operand, beside `others`. A constant that fails is tested too, since its line may
    never run."""
    is_own = frame.is_trusted or frame.home.reference is None
    in_arrays = frame.is_fused and any(each.typed for each in (number, *others))
    if is_own or not frame.is_checked or (in_arrays and requirement in _FORGIVEN_IN_ARRAYS):
        return number
    number, span = numbers.counted(number, frame.widths), frame.call.span
    wants_nonzero = requirement in ("divisor", "step")
    if number.value is not None:
        holds = number.value != 0 if wants_nonzero else number.value.real >= 0
    else:
        holds = number.type.is_unsigned and not wants_nonzero
    if holds:
        return number

    def spell(to: Scalar) -> ir.Expr:
        # A cast could hide a sign, and could make a zero.
        operand = number.spell(to) if wants_nonzero and to.is_integer else number.expr
        return numbers.cast(ir.Valid(operand, requirement, span=span), to)

    return replace(number, spell=spell, value=None, named=False)


def refuse_if(frame: Frame, is_wrong: Number, problem: str) -> None:
    """Where NumPy's function raises, a checked launch does, at the line of the call."""
    if frame.is_checked and is_wrong.value is not False:
        holds = primitives.negation(is_wrong).expr
        frame.block.append(ir.Assert(holds, problem, span=frame.call.span))


def applied(frame: Frame, operation: Callable[[], AnyValue], *operands: Value) -> AnyValue:
    """The result of an operation, with its operands' tests even if it has no use for them, as in
    `len(a[k])` or `x[k] ** 0`."""
    emitted = len(frame.block)
    result = operation()
    if frame.is_checked and len(frame.block) == emitted:
        if all(map(is_known, leaves(result))):
            keep_tests(frame, *operands)
        elif views := [each for each in operands if isinstance(each, View | Column)]:
            sizes = [leaf for view in views for leaf in leaves(view) if isinstance(leaf, Number)]
            if all(leaf in sizes for leaf in leaves(result)):
                keep_tests(frame, *views)
    return result


def keep_tests(frame: Frame, *unused: Value) -> None:
    """Evaluates what may fail in values that are thrown away."""
    if frame.is_checked and not frame.is_trusted:
        for leaf in (leaf for value in unused for leaf in leaves(value) if not is_known(leaf)):
            with contextlib.suppress(CompileError):  # it may fit only the types that it meets
                if any(
                    isinstance(e, ir.Bounded | ir.Valid | ir.Call) for e in expressions(leaf.expr)
                ):
                    frame.emit(ir.Assign, builder.temporary("unused", leaf.type), leaf.expr)
