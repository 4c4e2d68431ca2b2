"""The functions of `math`, NumPy's ufuncs and `operator`, and Python's numeric built-ins."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from polykern.transpiler import language
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins import (
    complex_functions,
    prelude_calls,
)
from polykern.transpiler.frontend.builtins.intrinsics import popcount
from polykern.transpiler.frontend.builtins.prelude_calls import float_operation
from polykern.transpiler.frontend.builtins.rule_table import Rule, lowers, rule_for
from polykern.transpiler.frontend.builtins.ufuncs import applying, numeric, on_complex, real
from polykern.transpiler.frontend.builtins.ufuncs import takes_numbers as takes_numbers
from polykern.transpiler.frontend.core import conversions, numbers, primitives
from polykern.transpiler.frontend.core.choices import select
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.primitives import narrowed, operate, truth, widened
from polykern.transpiler.frontend.core.values import (
    NONE,
    Number,
    Static,
    Strength,
    Tuple,
    Value,
    is_none,
)
from polykern.transpiler.frontend.operators import arithmetic, quotients
from polykern.transpiler.frontend.operators.arithmetic import binary, common_type
from polykern.transpiler.frontend.operators.requirements import valid
from polykern.transpiler.ir.operations import (
    OPERATIONS,
    plain_shl,
    plain_shr,
    truncated_div,
    truncated_rem,
)
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.library.prelude import floats, integers


def _define(arity: int, rule: Rule, first: Any, *functions: Any) -> None:
    real(*functions)(applying(arity, rule, first))


def _define_for_all(arity: int, rule: Rule, first: Any, *functions: Any) -> None:
    numeric(*functions)(applying(arity, rule, first))


def _float_prelude(frame: Frame, function: Any, *operands: Number) -> Value:
    return prelude_calls.call(frame, function, operands, numbers.floating(frame.widths, *operands))


def _integer_prelude(frame: Frame, function: Any, *operands: Number) -> Value:
    for operand in operands:
        numbers.as_integer(operand, f"{function.__name__}()")
    return prelude_calls.call(frame, function, operands, common_type(frame, *operands))


# Operators by other names.

for _symbol, _functions in {
    "+": (operator.add, np.add),
    "-": (operator.sub, np.subtract),
    "*": (operator.mul, np.multiply),
    "/": (operator.truediv, np.divide),
    "//": (operator.floordiv, np.floor_divide),
    "%": (operator.mod, np.remainder),
    "**": (operator.pow, np.power),
    "&": (operator.and_, np.bitwise_and),
    "|": (operator.or_, np.bitwise_or),
    "^": (operator.xor, np.bitwise_xor),
    "<<": (operator.lshift, np.left_shift),
    ">>": (operator.rshift, np.right_shift),
}.items():
    _define_for_all(2, binary, _symbol, *_functions)
for _symbol, _functions in {
    "<": (operator.lt, np.less),
    "<=": (operator.le, np.less_equal),
    ">": (operator.gt, np.greater),
    ">=": (operator.ge, np.greater_equal),
    "==": (operator.eq, np.equal),
    "!=": (operator.ne, np.not_equal),
}.items():
    _define_for_all(2, arithmetic.compare, _symbol, *_functions)
_define_for_all(1, arithmetic.unary, "-", operator.neg, np.negative)
_define_for_all(1, arithmetic.unary, "+", operator.pos, np.positive)
_define_for_all(1, arithmetic.unary, "~", operator.invert, np.invert)
_define_for_all(2, arithmetic.extreme, "min", np.minimum)
_define_for_all(2, arithmetic.extreme, "max", np.maximum)
numeric(abs, operator.abs, np.absolute)(lambda frame, x, /: arithmetic.absolute(frame, x))
numeric(operator.not_, np.logical_not)(lambda frame, x, /: primitives.negation(x))


def _logical(frame: Frame, name: str, x: Number, y: Number) -> Number:
    return operate(name, (truth(x), truth(y)), numbers.placeholder(Scalar.BOOL, Strength.TYPED))


_define_for_all(2, _logical, "logical_and", np.logical_and)
_define_for_all(2, _logical, "logical_or", np.logical_or)
_define_for_all(2, _logical, "ne", np.logical_xor)


def _truncating(frame: Frame, name: str, x: Number, y: Number) -> Number:
    common, y = common_type(frame, x, y), valid(frame, y, "divisor", x)
    return (
        numbers.constant(0, common.type, common.strength)
        if y.value == 0
        else operate(name, (x, y), common)
    )


_define(2, _truncating, "div", truncated_div)
_define(2, _truncating, "rem", truncated_rem)
numeric(plain_shl)(lambda frame, a, count, /: operate("shl", (a, count), a))
numeric(plain_shr)(lambda frame, a, count, /: operate("shr", (a, count), a))

# Functions of the prelude.

_define(1, _float_prelude, floats.modf, math.modf, np.modf)
_define(2, _float_prelude, floats.heaviside, np.heaviside)
_define(2, _float_prelude, floats.logaddexp, np.logaddexp)
_define(2, _float_prelude, floats.logaddexp2, np.logaddexp2)
_define(1, _integer_prelude, integers.isqrt, math.isqrt)
_define(2, _integer_prelude, integers.gcd, np.gcd)
_define(2, _integer_prelude, integers.lcm, np.lcm)


def _last_bit(frame: Frame, function: Any, x: Number) -> Value:
    """These are about the type itself, so a half stays one."""
    if x.type.is_half:
        return prelude_calls.compiled(frame, function, (x,))
    return _float_prelude(frame, function, x)


_define(1, _last_bit, floats.ulp, math.ulp)
_define(1, _last_bit, floats.spacing, np.spacing)


@real(math.frexp, np.frexp)
def _frexp(frame: Frame, x: Number, /) -> Value:
    parts = _float_prelude(frame, floats.frexp, widened(x, x))
    assert isinstance(parts, Tuple)
    fraction, exponent = (numbers.as_number(part, "frexp()") for part in parts.items)
    return Tuple((narrowed(fraction, x), numbers.convert(exponent, Scalar.INT32)))


def _combined(function: Any, identity: int, frame: Frame, /, *given: Number) -> Value:
    operands = [frame.weak(identity)] * (2 - len(given)) + list(given)
    result: Any = operands[0]
    for operand in operands[1:]:
        result = _integer_prelude(frame, function, result, operand)
    return numbers.as_number(result, f"{function.__name__}()")


real(math.gcd)(functools.partial(_combined, integers.gcd, 0))
real(math.lcm)(functools.partial(_combined, integers.lcm, 1))


def _counting(frame: Frame, function: Any, n: Number, k: Number) -> Value:
    """In 64 bits, since 13! already outgrows 32."""
    wide = [
        numbers.runtime(numbers.as_integer(x, f"{function.__name__}()").spell(Scalar.INT64))
        for x in (n, k)
    ]
    return prelude_calls.call(frame, function, wide, numbers.held_in(wide[0], Scalar.INT64))


_define(2, _counting, integers.comb, math.comb)


@real(math.perm, math.factorial)
def _perm(frame: Frame, n: Number, k: Number | None = None, /) -> Value:
    n = frame.reusable(n, "n") if k is None else n
    return _counting(frame, integers.perm, n, k or n)


@real(math.isclose)
def _isclose(
    frame: Frame,
    a: Number,
    b: Number,
    *,
    rel_tol: Number | None = None,
    abs_tol: Number | None = None,
) -> Value:
    tolerances = rel_tol or frame.weak(1e-9), abs_tol or frame.weak(0.0)
    common = numbers.floating(frame.widths, a, b)
    return _float_prelude(
        frame, floats.isclose, widened(a, common), widened(b, common), *tolerances
    )


@real(np.sign)
def _sign(frame: Frame, x: Number, /) -> Value:
    x = numbers.counted(x, frame.widths)
    if x.type.is_unsigned:
        return numbers.convert(truth(x), x.type, x.strength)
    return prelude_calls.call(frame, floats.sign, (x,), x)


# Those with a rule of their own.


def _rounded_to_int(frame: Frame, name: str, x: Number) -> Number:
    if not x.type.is_float:
        return conversions.to_int(frame, x)
    if exact := quotients.rounded(frame, name, x):
        return exact
    x = widened(x, x)
    return conversions.to_int(frame, x if name == "trunc" else operate(name, (x,), x))


_define(1, _rounded_to_int, "floor", math.floor)
_define(1, _rounded_to_int, "ceil", math.ceil)
_define(1, _rounded_to_int, "trunc", math.trunc, int)
numeric(bool, operator.truth)(lambda frame, x, /: truth(x))


def _rounded_in_own_type(frame: Frame, name: str, x: Number) -> Number:
    if not x.type.is_float:
        return replace(x, flags=None)
    quotient = x.quotient and x.quotient._replace(rounding=x.quotient.rounding or name)
    return replace(float_operation(frame, name, x), quotient=quotient)


_define(1, _rounded_in_own_type, "floor", np.floor)
_define(1, _rounded_in_own_type, "ceil", np.ceil)
_define(1, _rounded_in_own_type, "trunc", np.trunc, np.fix)


@lowers(float)
def _float(frame: Frame, x: Value, /) -> Value:
    if isinstance(x, Static) and isinstance(x.value, str):
        with contextlib.suppress(ValueError):
            return frame.weak(float(x.value))
    return conversions.to_float(frame, numbers.as_real(x, "float()"))


@numeric(pow)
def _pow(frame: Frame, base: Number, exp: Number, mod: Number | None = None) -> Value:
    if mod is None:
        return binary(frame, "**", base, exp)
    operands = [numbers.as_integer(n, "pow() with a modulus") for n in (base, exp, mod)]
    common = common_type(frame, *operands)
    wide = numbers.placeholder(
        Scalar.UINT64 if common.type is Scalar.UINT64 else Scalar.INT64, Strength.TYPED
    )
    if mod.value == 0 or (exp.value is not None and exp.value.real < 0):
        raise CompileError(
            "pow() with a modulus needs one that is not zero, and no negative exponent",
            hint="for an inverse modulo a prime p, write pow(a, p - 2, p)",
        )
    operands = [base, valid(frame, exp, "exponent"), valid(frame, mod, "divisor")]
    result = prelude_calls.number(frame, integers.modular_pow, operands, wide)
    return numbers.convert(result, common.type, common.strength)


@real(round)
def _round(frame: Frame, number: Number, ndigits: Number | None = None) -> Value:
    if ndigits is None:
        return _rounded_to_int(frame, "rint", number)
    if number.type.is_half:
        rounded = _round(frame, widened(number, number), ndigits)
        return narrowed(numbers.as_number(rounded, "round()"), number)
    digits = numbers.constant_integer(ndigits, "the number of digits")
    if not (number.type.is_float and 0 < digits <= np.finfo(number.type.dtype).precision + 3):
        return _round_to_decimals(frame, number, ndigits)
    operands = [numbers.runtime(n.spell(number.type)) for n in (number, frame.weak(10**digits))]
    return prelude_calls.call(frame, floats.round_decimals, operands, number)


@real(np.round, np.around)
def _round_to_decimals(frame: Frame, a: Number, decimals: Number | None = None) -> Value:
    digits = numbers.constant_integer(decimals, "the number of digits") if decimals else 0
    if not a.type.is_float:
        if digits >= 0:
            return a
        a = numbers.counted(a, frame.widths)
        unit = frame.weak(10 ** min(-digits, 20))
        return prelude_calls.call(frame, integers.round_to_multiple, (a, unit), a)
    if digits == 0:
        return operate("rint", (a,), a)
    scale = frame.weak(10.0 ** min(abs(digits), 308))
    there, back = ("*", "/") if digits > 0 else ("/", "*")
    return binary(frame, back, operate("rint", (binary(frame, there, a, scale),), a), scale)


on_complex(np.round, np.around)(functools.partial(complex_functions.by_parts, _round_to_decimals))


@real(divmod, np.divmod)
def _divmod(frame: Frame, x: Number, y: Number, /) -> Value:
    x, y = frame.reusable(x, "dividend"), frame.reusable(y, "divisor")
    return Tuple((binary(frame, "//", x, y), binary(frame, "%", x, y)))


@real(math.log)
def _log(frame: Frame, x: Number, base: Number | None = None, /) -> Number:
    if base is None:
        return float_operation(frame, "log", x)
    common = numbers.floating(frame.widths, x, base)
    if common.type.is_half:
        return narrowed(_log(frame, widened(x, common), widened(base, common)), common)
    logs = [operate("log", (n,), n if n.weak and n.type.is_float else common) for n in (x, base)]
    return operate("div", logs, common)


@real(math.ldexp, np.ldexp)
def _ldexp(frame: Frame, x: Number, i: Number, /) -> Value:
    exponent = numbers.counted(numbers.as_integer(i, "ldexp()"), frame.widths)
    if exponent.type is Scalar.INT and exponent.value is None:
        exponent = numbers.fitted(exponent, Scalar.INT32)
    elif exponent.type.bits == 64 or exponent.type is Scalar.UINT32:
        limit = frame.weak(1 << 16)  # past every float's range
        exponent = arithmetic.extreme(frame, "min", exponent, limit)
        if exponent.type.is_signed:
            exponent = arithmetic.extreme(frame, "max", exponent, frame.weak(-(1 << 16)))
    exponent = numbers.convert(exponent, Scalar.INT32)
    return operate("ldexp", (x, exponent), numbers.floating(frame.widths, x))


def _scaled(frame: Frame, factor: float, x: Number) -> Number:
    return narrowed(float_operation(frame, "mul", widened(x, x), frame.weak(factor)), x)


_define(1, _scaled, 180 / math.pi, math.degrees, np.degrees, np.rad2deg)
_define(1, _scaled, math.pi / 180, math.radians, np.radians, np.deg2rad)
numeric(np.square)(lambda frame, x, /: binary(frame, "**", x, frame.weak(2)))


@numeric(np.reciprocal)
def _reciprocal(frame: Frame, x: Number, /) -> Value:
    return (
        _truncating(frame, "div", frame.weak(1), x)
        if x.type.is_integer
        else binary(frame, "/", frame.weak(1), x)
    )


@real(np.fmod)
def _fmod(frame: Frame, x: Number, y: Number, /) -> Value:
    common = common_type(frame, x, y)
    return (
        operate("fmod", (x, y), common) if common.type.is_float else _truncating(frame, "rem", x, y)
    )


def _ignoring_nan(frame: Frame, name: str, x: Number, y: Number) -> Number:
    common = numbers.promote(frame.widths, x, y)
    if common.type.is_float:
        return operate(f"f{name}", (x, y), common)
    return arithmetic.extreme(frame, name, x, y)


_define_for_all(2, _ignoring_nan, "min", np.fmin)
_define_for_all(2, _ignoring_nan, "max", np.fmax)


def _has_size(frame: Frame, is_normal: bool, x: Number) -> Value:
    """Whether a float is normal, or else whether it is subnormal."""
    size = frame.reusable(float_operation(frame, "fabs", x), "size")
    least = frame.weak(2.0 ** (1 - size.type.exponent_bias))
    size = widened(size, size) if size.type.bits == 8 else size  # which may have no infinity
    low, high = (least, frame.weak(math.inf)) if is_normal else (frame.weak(0), least)
    above = arithmetic.compare(frame, ">=" if is_normal else ">", size, low)
    return primitives.both("logical_and", above, arithmetic.compare(frame, "<", size, high))


if sys.version_info >= (3, 15):
    _define(1, _has_size, True, math.isnormal)
    _define(1, _has_size, False, math.issubnormal)


@real(np.bitwise_count)
def _bitwise_count(frame: Frame, x: Number, /) -> Value:
    if x.value is None and x.type.is_signed and x.type.bits >= 32:  # abs() could overflow
        x = frame.reusable(x, "x")
        bits = numbers.convert(x, Scalar.UINT32 if x.type is Scalar.INT32 else Scalar.UINT64)
        negative = arithmetic.compare(frame, "<", x, frame.weak(0))
        x = select(frame, negative, arithmetic.unary(frame, "-", bits), bits)
    return numbers.convert(popcount(frame, arithmetic.absolute(frame, x)), Scalar.UINT8)


@numeric(np.where)
def _where(frame: Frame, condition: Number, x: Number, y: Number, /) -> Value:
    return select(frame, truth(condition), x, y)


def as_clip(rule: Callable[[Frame, Value, Value, Value], Value]) -> Rule:
    """With the parameters of `np.clip`, which has two names for each bound."""

    def clip(
        frame: Frame,
        a: Value,
        a_min: Value = NONE,
        a_max: Value = NONE,
        *,
        min: Value | None = None,
        max: Value | None = None,
    ) -> Value:
        return rule(frame, a, min or a_min, max or a_max)

    return clip


@lowers(np.clip)
@as_clip
def _clip(frame: Frame, a: Value, low: Value, high: Value) -> Value:
    clipped = numbers.as_real(a, "clip()")
    for name, bound in (("max", low), ("min", high)):
        if is_none(bound):
            continue
        limit = numbers.as_real(bound, "clip()")
        beyond = arithmetic.compare(frame, ">=" if name == "max" else "<=", clipped, limit)
        if not (limit.weak and beyond.value and limit.type.is_integer):  # as 300 is for a uint8
            clipped = arithmetic.extreme(frame, name, clipped, limit)
    return clipped


# Each operation on floats is the function of its name in `math`, NumPy and polykern, unless that
# has a rule of its own: `math.floor` gives an int, and `np.remainder` is Python's `%`.

for _name, _row in OPERATIONS.items():
    for _function in (vars(_module).get(_name) for _module in (math, np, language)):
        if _row.kinds == "f" and _function and not rule_for(_function):
            _define(_row.arity, float_operation, _name, _function)
_define(2, float_operation, "pow", np.float_power)
_define(1, float_operation, "tgamma", math.gamma)
