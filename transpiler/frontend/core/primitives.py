"""One IR operation on numbers: folded if they are constants, else emitted."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.values import Number, PythonNumber, Strength, Widths
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Scalar

# Constants combined by these are written as the user wrote them, where that is exact.
_SYMBOLIC = ("add", "sub", "mul", "neg", "div", "floor_div", "floor_mod", "shl", "shr")
_RING = ("add", "sub", "mul")
_BITWISE = ("bit_and", "bit_or", "bit_xor")
_SHIFTS = ("shl", "shr", "shift_left", "shift_right")


def operate(name: str, operands: Sequence[Number], common: Number) -> Number:
    """Applies an operation in the type of `common`, to which its operands are converted."""
    row = OPERATIONS[name]
    if common.type.is_complex:
        assert name == "uniform"
        real, imag = (operate(name, (part,), part) for part in numbers.parts(operands[0]))
        return numbers.from_parts(real, imag)
    if common.type.is_half and not row.halves:
        floats = operands if row.last == "same" else operands[:-1]
        wide = [*(widened(x, common) for x in floats), *operands[len(floats) :]]
        return narrowed(operate(name, wide, wide[0]), common)
    wraps = name in _BITWISE or (name in _RING and common.type is not Scalar.INT32)
    if row.result == row.last == "same" and not wraps:
        operands = [numbers.fitted(operand, common.type) for operand in operands]
    result, strength = common.type, common.strength
    if row.result != "same":
        result, strength = Scalar(row.result), Strength.TYPED

    def build(scalar: Scalar) -> ir.Expr:
        exprs = [_spelled(operand, scalar, operands) for operand in operands[:-1]]
        last = operands[-1]
        if row.last == "same":
            exprs.append(_spelled(last, scalar, operands))
        else:
            exprs.append(last.spell(Scalar.INT32) if last.value is not None else last.expr)
        spelled = _spelling(name, scalar, common.weak)
        return ir.Op(spelled, tuple(exprs), scalar if row.result == "same" else result)

    if folds(name, operands):
        value = _folded(name, [fold_operand(operand, common) for operand in operands])
        named = any(operand.named for operand in operands)
        symbolic = _symbolic(name, operands, value, common, build) if named else None
        return numbers.constant(value, result, strength, symbolic, named=named)

    shifted = name in _SHIFTS or any(operand.shifted for operand in operands)
    if shifted and strength is Strength.WEAK and result.is_integer:

        def spell(to: Scalar) -> ir.Expr:
            return numbers.cast(build(to if to is Scalar.UINT64 and name != "abs" else result), to)

        return Number(result, strength, spell, shifted=True)
    return numbers.runtime(build(common.type), strength)


def _spelled(operand: Number, scalar: Scalar, operands: Sequence[Number]) -> ir.Expr:
    """A constant too large for `float32` is an error only if the host does not take it over."""
    if scalar is Scalar.FLOAT32 and operand.weak and operand.value is not None:
        exact = numbers.converted(operand.value, Scalar.FLOAT64, wrap=False).real
        held = numbers.converted(exact, scalar, wrap=True).real if abs(exact) > 1e38 else exact
        if (
            held != exact
            and math.isinf(held)
            and not any(n.typed and n.type.is_float for n in operands)
        ):
            return ir.Literal(held, scalar, exact=exact)
    return operand.spell(scalar)


def _spelling(name: str, scalar: Scalar, weak: bool) -> str:
    """The IR's name for an operation in this type."""
    row = OPERATIONS[name]
    if name == "shift_left" and weak and scalar.is_signed:
        return "shl"  # a Python int keeps its bits, so losing them is an overflow
    return row.plain if row.plain and scalar.kind not in row.kinds else name


def widened(operand: Number, common: Number) -> Number:
    """An operand in the type that computes for `common`, which for a half is `float32`."""
    if not common.type.is_half:
        return operand
    return numbers.convert(numbers.convert(operand, common.type), Scalar.FLOAT32)


def narrowed(result: Number, common: Number) -> Number:
    """What was computed from `widened` operands, rounded to their own type."""
    rounds = common.type.is_half and result.type.is_float
    return numbers.convert(result, common.type) if rounds else result


def folds(name: str, operands: Sequence[Number]) -> bool:
    """Whether an operation leaves nothing to do at run time."""
    return bool(OPERATIONS[name].fold) and all(operand.value is not None for operand in operands)


def fold_operand(operand: Number, common: Number) -> Any:
    """A constant as Python computes with it: an exact int, or a NumPy float."""
    assert operand.value is not None
    scalar = common.type
    if scalar.is_float or scalar.is_complex:
        if common.weak:
            scalar = Scalar.FLOAT64 if scalar.is_float else Scalar.COMPLEX128
        return scalar.dtype.type(numbers.converted(operand.value, scalar, wrap=not operand.weak))
    if common.weak:
        return operand.value if scalar is Scalar.BOOL else int(operand.value.real)
    return numbers.converted(operand.value, scalar, wrap=not operand.weak)


def _folded(name: str, arguments: Sequence[Any]) -> PythonNumber:
    fold = OPERATIONS[name].fold
    assert fold
    try:
        with np.errstate(all="ignore"):
            value = fold(*arguments)
    except OverflowError:
        raise numbers.too_large() from None
    result: PythonNumber = value.item() if isinstance(value, np.generic) else value
    return result


def _symbolic(
    name: str,
    operands: Sequence[Number],
    value: PythonNumber,
    common: Number,
    build: Callable[[Scalar], ir.Expr],
) -> numbers.Symbolic | None:
    if name not in _SYMBOLIC:
        return None
    values: list[Any] = [operand.value for operand in operands]

    def of_floats(to: Scalar) -> ir.Expr | None:
        if not to.is_float or to.is_half or not (common.weak or to is common.type):
            return None
        *rounded, expected = (numbers.converted(v, to, wrap=True) for v in (*values, value))
        computed = _folded(name, [to.dtype.type(v) for v in rounded])
        exact = computed == expected != 0 and all(map(cmath.isfinite, (*rounded, expected)))
        return build(to) if exact else None

    def of_integers(to: Scalar) -> ir.Expr | None:
        scalar = Scalar.INT32 if common.weak or common.type is Scalar.INT else common.type
        plain = name in ("add", "sub", "mul", "neg") or min(values) >= 0
        plain &= name not in ("shl", "shr") or values[1] < 31
        if not (plain and scalar.is_signed and all(map(scalar.holds, (*values, int(value.real))))):
            return None
        expr = build(scalar)
        assert isinstance(expr, ir.Op)
        if all(isinstance(operand, ir.Literal) for operand in expr.operands):
            return None
        return numbers.cast(ir.Op(OPERATIONS[name].plain or name, expr.operands, scalar), to)

    return of_floats if common.type.is_float else of_integers


def truth(number: Number) -> Number:
    if number.value is not None:
        return numbers.boolean(bool(number.value))
    if number.type is Scalar.BOOL:
        return number
    if number.type.is_complex:
        return numbers.convert(number, Scalar.BOOL)
    zero = numbers.constant(0, number.type, Strength.WEAK)
    return operate("ne", (number, zero), number)


def negation(condition: Number) -> Number:
    return operate("logical_not", (truth(condition),), numbers.boolean(True))


def both(name: str, a: Number, b: Number) -> Number:
    """`logical_and` or `logical_or` of two bools, leaving out a constant one."""
    for known, other in ((a, b), (b, a)):
        if known.value is not None:
            return other if bool(known.value) == (name == "logical_and") else known
    return operate(name, (a, b), a)


def plus(widths: Widths, a: Number, b: Number) -> Number:
    """For index arithmetic that the user did not write, which must not show `+ 0`."""
    if a.value == 0 or b.value == 0:
        return b if a.value == 0 else a
    if b.value is not None and b.value.real < 0 and not b.named:
        return minus(widths, a, numbers.weak(-b.value, widths))
    return operate("add", (a, b), numbers.promote(widths, a, b))


def minus(widths: Widths, a: Number, b: Number) -> Number:
    if b.value is not None and b.value.real <= 0 and not b.named:
        return plus(widths, a, numbers.weak(-b.value, widths))
    return operate("sub", (a, b), numbers.promote(widths, a, b))


def times(widths: Widths, a: Number, b: Number) -> Number:
    for known, other in ((a, b), (b, a)):
        if known.value in (0, 1):
            return other if known.value else known
        if known.value == -1:
            return operate("neg", (other,), other)
    return operate("mul", (a, b), numbers.promote(widths, a, b))
