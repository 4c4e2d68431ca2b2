"""Python's operators on numbers."""

from __future__ import annotations

import operator
from dataclasses import replace
from enum import IntFlag

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins import prelude_calls
from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.choices import select
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.primitives import operate
from polykern.transpiler.frontend.core.values import Flags, Number, Quotient, Strength
from polykern.transpiler.frontend.operators import complex_operators
from polykern.transpiler.frontend.operators.requirements import valid
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.library.prelude import floats, integers

_PLAIN = {"+": "add", "-": "sub", "*": "mul"}
_BITWISE = {"&": "bit_and", "|": "bit_or", "^": "bit_xor"}
COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_LONGEST_PRODUCT = 4  # x ** 4 is written as a product, x ** 5 is not


def common_type(frame: Frame, *operands: Number) -> Number:
    return numbers.promote(frame.widths, *(numbers.counted(n, frame.widths) for n in operands))


def binary(frame: Frame, symbol: str, a: Number, b: Number) -> Number:
    if a.type.is_complex or b.type.is_complex:
        return complex_operators.binary(frame, symbol, a, b)
    if symbol in ("*", "<<", "**") and None in (a.value, b.value):
        frame.multiplies_weakly |= all(n.weak and n.type.is_integer for n in (a, b))
    if symbol == "-" and (a.is_unsigned_int or b.is_unsigned_int):
        return _difference(frame, a, b)
    if symbol in _PLAIN:
        return operate(_PLAIN[symbol], (a, b), common_type(frame, a, b))
    if symbol == "/":
        return _divide(frame, a, b)
    if symbol in ("//", "%"):
        return _floor_divide(frame, symbol, a, b)
    if symbol == "**":
        return _power(frame, a, b)
    for operand in (a, b):
        numbers.as_integer(operand, f"`{symbol}`")
    if symbol in _BITWISE:
        result = operate(_BITWISE[symbol], (a, b), numbers.promote(frame.widths, a, b))
        return _as_flags(frame, symbol, result, a, b)
    return _shift(frame, "shl" if symbol == "<<" else "shr", a, b)


def unary(frame: Frame, symbol: str, operand: Number) -> Number:
    if operand.type.is_complex:
        return complex_operators.unary(frame, symbol, operand)
    if symbol == "~" and operand.type is Scalar.BOOL:
        return primitives.negation(operand)
    operand = numbers.counted(operand, frame.widths)
    if symbol == "~" and operand.flags:
        return _other_flags(frame, operand, operand.flags)
    if symbol == "~":
        return operate("bit_not", (numbers.as_integer(operand, "`~`"),), operand)
    if symbol == "-" and operand.is_unsigned_int:
        return _difference(frame, frame.weak(0), operand)
    return operate("neg", (operand,), operand) if symbol == "-" else replace(operand, flags=None)


def _difference(frame: Frame, a: Number, b: Number) -> Number:
    """Of Python's ints it may be negative, though `int` of a `uint64` is held unsigned. It keeps
    all 64 bits where it meets a `uint64` at once, as in `bits & (bits - 1)`."""
    operands = [numbers.counted(n, frame.widths) for n in (a, b)]
    if not all(n.is_unsigned_int or _is_pythons_int(n) for n in operands):
        return operate("sub", (a, b), common_type(frame, a, b))
    if a.value is not None and b.value is not None:
        return frame.weak(a.value - b.value)

    def spell(to: Scalar) -> ir.Expr:
        if to is Scalar.UINT64:
            terms = (numbers.convert(n, Scalar.INT) if n.weak else n for n in operands)
            return ir.Op("sub", tuple(term.spell(to) for term in terms), to)
        signed = (numbers.stored_int(n, Scalar.INT64) if n.typed else n for n in operands)
        return numbers.cast(
            ir.Op("sub", tuple(term.spell(Scalar.INT) for term in signed), Scalar.INT), to
        )

    return Number(Scalar.INT, Strength.INDEX, spell)


def _is_pythons_int(number: Number) -> bool:
    is_held = number.type in (Scalar.INT, Scalar.INT64) and not number.has_64_bits
    return is_held and all(map(Scalar.INT.holds, bounds(number)))


def _as_flags(frame: Frame, symbol: str, bits: Number, a: Number, b: Number) -> Number:
    """`&`, `|` and `^` of an `IntFlag` and a Python int give that class, which has no negatives."""
    flags = a.flags or b.flags
    if not (flags and bits.weak):
        return bits
    if isinstance(bits.value, int):
        return replace(bits, flags=flags) if bits.value >= 0 else frame.weak(flags(bits.value))
    stays_within = symbol == "&" or a.flags is b.flags
    return replace(bits, flags=flags if stays_within else IntFlag)


def _other_flags(frame: Frame, operand: Number, flags: Flags) -> Number:
    """`~` of an `IntFlag` flips only the bits of its class."""
    if flags is IntFlag:
        raise CompileError(
            "`~` of an IntFlag needs one that is made of its class's members on every path",
            hint="to flip all of its bits, write `~int(v)`",
        )
    if isinstance(operand.value, int):
        return replace(frame.weak(~flags(operand.value)), named=True)
    return binary(frame, "^", operand, frame.weak(~flags(0)))


def _divide(frame: Frame, a: Number, b: Number) -> Number:
    result = operate("div", (a, b), numbers.floating(frame.widths, a, b))
    if a.type.is_float or b.type.is_float or (result.weak and result.value is not None):
        return result
    return replace(result, quotient=Quotient(a, b))


def _floor_divide(frame: Frame, symbol: str, a: Number, b: Number) -> Number:
    common = common_type(frame, a, b)
    if common.type.is_float:
        function = floats.float_floor_div if symbol == "//" else floats.float_floor_mod
        return prelude_calls.number(frame, function, (a, b), common)
    if b.value == 0 and a.value is not None:
        raise CompileError("this divides a constant by zero", hint="check the divisor")
    name, b = "floor_div" if symbol == "//" else "floor_mod", valid(frame, b, "divisor", a)
    zero = numbers.constant(0, common.type, common.strength)
    if b.value is None and common.typed and frame.is_fused:  # by zero, NumPy's arrays give 0
        b = frame.reusable(b, "divisor")
        return select(frame, primitives.truth(b), operate(name, (a, b), common), zero)
    return zero if b.value == 0 else operate(name, (a, b), common)


def _shift(frame: Frame, name: str, a: Number, count: Number) -> Number:
    a, count = numbers.counted(a, frame.widths), numbers.counted(count, frame.widths)
    if count.value is None:
        count = valid(frame, count, "shift", a)
        return operate("shift_left" if name == "shl" else "shift_right", (a, count), a)
    if count.value.real < 0:
        raise CompileError("a shift count cannot be negative", hint="shift the other way")
    if not a.weak and count.value.real >= a.type.bits:  # C's compilers warn; NumPy shifts all out
        if name == "shl" or a.type.is_unsigned:
            return numbers.constant(0, a.type, a.strength)
        count = frame.weak(a.type.bits - 1)
    return operate(name, (a, count), a)


def _power(frame: Frame, base: Number, exponent: Number) -> Number:
    common = common_type(frame, base, exponent)
    n = exponent.value
    if common.type.is_integer and _is_negated(exponent):
        common = numbers.floating(frame.widths, base, exponent)
    if common.type.is_half and n != 2:  # a longer product would round more than once
        wide = [primitives.widened(operand, common) for operand in (base, exponent)]
        return primitives.narrowed(_power(frame, *wide), common)
    if base.value is not None and n is not None:
        if common.type.is_float:
            return operate("pow", (base, exponent), common)
        return _constant_power(base, exponent, common)
    if n is not None and (n in range(_LONGEST_PRODUCT + 1) or n in (0.5, -1)):
        x = numbers.convert(base, common.type, common.strength)
        if n == 0.5:
            return operate("sqrt", (x,), common)
        if n == -1:
            return _divide(frame, frame.weak(1), x)
        if n == 0:
            return numbers.convert(frame.weak(1), common.type, common.strength)
        product = x = frame.reusable(x, "base") if n != 1 else x
        for _ in range(int(n.real) - 1):
            product = operate("mul", (product, x), common)
        return product
    if common.type.is_float:
        return operate("pow", (base, exponent), common)
    function = integers.pow_by_squaring if common.type.is_unsigned else integers.int_pow
    return prelude_calls.number(frame, function, (base, valid(frame, exponent, "exponent")), common)


def _is_negated(exponent: Number) -> bool:
    """Whether an integer power is meant to be a fraction, as `2 ** -k` is."""
    if exponent.value is not None:
        return exponent.value.real < 0
    return isinstance(expr := exponent.expr, ir.Op) and expr.name == "neg"


def _constant_power(base: Number, exponent: Number, common: Number) -> Number:
    x, n = (primitives.fold_operand(operand, common) for operand in (base, exponent))
    if common.weak and (abs(x).bit_length() - 1) * n > limits.CONSTANT_BITS:
        raise numbers.too_large()
    value = pow(x, n) if common.weak else pow(x, n, 1 << common.type.bits)
    return numbers.constant(value, common.type, common.strength, named=base.named or exponent.named)


def compare(frame: Frame, symbol: str, a: Number, b: Number) -> Number:
    if a.type.is_complex or b.type.is_complex:
        return complex_operators.compare(frame, symbol, a, b)
    name = COMPARISONS[symbol]
    are_exact = all(n.weak or not n.type.is_float for n in (a, b))
    if a.value is not None and b.value is not None and are_exact:
        return numbers.boolean(getattr(operator, name)(a.value, b.value))
    if a.type.is_float or b.type.is_float or a.type is b.type is Scalar.BOOL:
        return operate(name, (a, b), numbers.promote(frame.widths, a, b))
    return _compare_integers(frame, name, a, b)


def bounds(number: Number) -> tuple[int, int]:
    if number.value is not None:
        return int(number.value.real), int(number.value.real)
    return (0, 1) if number.type is Scalar.BOOL else number.type.bounds


def _compare_integers(frame: Frame, name: str, a: Number, b: Number) -> Number:
    """By value, in a type that holds both."""
    for shifted, other in ((a, b), (b, a)):
        if shifted.shifted and not other.weak and other.type is Scalar.UINT64:
            return operate(name, (a, b), other)
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    test = getattr(operator, name)
    apart = a_high < b_low or b_high < a_low
    settled = name not in ("eq", "ne") and test(a_low, b_high) == test(a_high, b_low)
    if (apart or settled) and not (a.shifted or b.shifted):
        return numbers.boolean(test(a_low, b_high))
    own = [n.type for n in (a, b) if n.value is None and n.type.is_integer]
    for scalar in (*own, Scalar.INT32, Scalar.INT64, Scalar.UINT64):
        if scalar.holds(min(a_low, b_low)) and scalar.holds(max(a_high, b_high)):
            held = [n if n.value is not None else _held(n) for n in (a, b)]
            return operate(name, held, numbers.placeholder(scalar, Strength.TYPED))

    # A signed value with a uint64: a negative one settles it, and any other converts.
    signed = frame.reusable(_held(a if a_low < 0 else b), "signed")
    pair = (signed, b) if a_low < 0 else (a, signed)
    unsigned = operate(name, pair, numbers.placeholder(Scalar.UINT64, Strength.TYPED))
    if test(-1, 0) if a_low < 0 else test(0, -1):
        return primitives.both("logical_or", compare(frame, "<", signed, frame.weak(0)), unsigned)
    return primitives.both("logical_and", compare(frame, ">=", signed, frame.weak(0)), unsigned)


def _held(number: Number) -> Number:
    return numbers.runtime(number.expr)


def extreme(frame: Frame, name: str, a: Number, b: Number) -> Number:
    """`min` or `max`, which propagate NaN."""
    common = numbers.promote(frame.widths, a, b)
    if common.type.is_complex:
        raise complex_operators.unordered(f"{name}()")
    if common.type is Scalar.BOOL:
        return operate("bit_and" if name == "min" else "bit_or", (a, b), common)
    if common.type.is_float:
        function = floats.minimum if name == "min" else floats.maximum
        return prelude_calls.number(frame, function, (a, b), common)
    if common.type.is_unsigned and any(
        n.strength is Strength.INDEX and n.value is None for n in (a, b)
    ):
        a, b = frame.reusable(a, "first"), frame.reusable(b, "second")  # the index may be negative
        return select(frame, compare(frame, "<" if name == "min" else ">", a, b), a, b)
    return operate(name, (a, b), common)


def absolute(frame: Frame, number: Number) -> Number:
    if number.type.is_complex:
        return complex_operators.absolute(frame, number)
    number = numbers.counted(number, frame.widths)
    if number.type.is_unsigned:
        return number
    return operate("fabs" if number.type.is_float else "abs", (number,), number)


def ceiling_divide(frame: Frame, a: Number, b: Number) -> Number:
    common = common_type(frame, a, b)
    if b.value == 0:
        return binary(frame, "//", a, b)
    small = (
        common.strength is Strength.INDEX and b.value is not None and 0 < b.value.real <= 1 << 20
    )
    if small and a.value is None:  # an index has room, so the usual spelling cannot overflow
        padding = primitives.minus(frame.widths, b, frame.weak(1))
        return binary(frame, "//", primitives.plus(frame.widths, a, padding), b)
    return prelude_calls.number(frame, integers.ceil_div, (a, b), common)
