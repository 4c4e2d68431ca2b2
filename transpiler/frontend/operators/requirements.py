"""What an operation requires of an integer, and a checked kernel tests."""

from __future__ import annotations

from dataclasses import replace

from polykern.transpiler.checks import Requirement
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import Number
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar

_FORGIVEN_IN_ARRAYS = ("divisor", "shift")  # NumPy has a result for these


def valid(frame: Frame, number: Number, requirement: Requirement) -> Number:
    """A constant that fails is tested too, since its line may never run."""
    is_own = frame.is_trusted or frame.home.reference is None
    if is_own or not frame.is_checked or (frame.is_fused and requirement in _FORGIVEN_IN_ARRAYS):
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
