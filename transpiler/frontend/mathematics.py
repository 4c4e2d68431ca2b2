"""The functions of `math`, NumPy's ufuncs and `operator`, and Python's numeric built-ins."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from polykern.transpiler import language, prelude
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend import arithmetic, conversions, numbers, primitives, sequences
from polykern.transpiler.frontend.arithmetic import binary, common_type
from polykern.transpiler.frontend.choices import select
from polykern.transpiler.frontend.frame import Frame
from polykern.transpiler.frontend.helpers import call_prelude
from polykern.transpiler.frontend.intrinsics import popcount
from polykern.transpiler.frontend.library import AnyRule, lowers
from polykern.transpiler.frontend.primitives import operate, truth
from polykern.transpiler.frontend.values import Number, Static, Strength, Tuple, Value, is_none
from polykern.transpiler.operations import OPERATIONS
from polykern.transpiler.types import Scalar

_ON_NUMBERS: set[int] = set()


def takes_numbers(function: object) -> bool:
    """Whether every argument must be a number, which the caller checks."""
    return id(function) in _ON_NUMBERS


def _numeric(*functions: Any) -> Callable[[AnyRule], AnyRule]:
    _ON_NUMBERS.update(map(id, functions))
    return lowers(*functions)


def _define(arity: int, rule: Callable[..., Value], first: Any, *functions: Any) -> None:
    """Registers `rule(frame, first, *operands)` with a signature that checks their count."""
    signatures: dict[int, Callable[..., Value]] = {
        1: lambda frame, x, /: rule(frame, first, x),
        2: lambda frame, x, y, /: rule(frame, first, x, y),
        3: lambda frame, x, y, z, /: rule(frame, first, x, y, z),
    }
    _numeric(*functions)(signatures[arity])


def _float_operation(frame: Frame, name: str, *operands: Number) -> Number:
    return operate(name, operands, numbers.floating(frame.widths, *operands))


def _float_prelude(frame: Frame, function: Any, *operands: Number) -> Value:
    return call_prelude(frame, function, operands, numbers.floating(frame.widths, *operands))


def _integer_prelude(frame: Frame, function: Any, *operands: Number) -> Value:
    for operand in operands:
        numbers.as_integer(operand, f"{function.__name__}()")
    return call_prelude(frame, function, operands, common_type(frame, *operands))


# One IR operation each.

for _name in [
    "fabs",
    "sqrt",
    "cbrt",
    "exp",
    "exp2",
    "expm1",
    "log2",
    "log10",
    "log1p",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
    "atan2",
    "copysign",
    "nextafter",
    "isnan",
    "isinf",
    "isfinite",
]:
    _define(
        OPERATIONS[_name].arity, _float_operation, _name, getattr(math, _name), getattr(np, _name)
    )
for _function, _name in {
    **{
        getattr(np, name): name
        for name in ["log", "floor", "ceil", "trunc", "rint", "signbit", "hypot"]
    },
    **{getattr(math, name): name for name in ["erf", "erfc", "lgamma", "pow", "fmod", "remainder"]},
    np.fix: "trunc",
    np.float_power: "pow",
    math.gamma: "tgamma",
    language.rsqrt: "rsqrt",
    language.fma: "fma",
    getattr(math, "fma", language.fma): "fma",
}.items():
    _define(OPERATIONS[_name].arity, _float_operation, _name, _function)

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
    _define(2, binary, _symbol, *_functions)
for _symbol, _functions in {
    "<": (operator.lt, np.less),
    "<=": (operator.le, np.less_equal),
    ">": (operator.gt, np.greater),
    ">=": (operator.ge, np.greater_equal),
    "==": (operator.eq, np.equal),
    "!=": (operator.ne, np.not_equal),
}.items():
    _define(2, arithmetic.compare, _symbol, *_functions)
_define(1, arithmetic.unary, "-", operator.neg, np.negative)
_define(1, arithmetic.unary, "+", operator.pos, np.positive, np.conjugate)
_define(1, arithmetic.unary, "~", operator.invert, np.invert)
_define(2, arithmetic.extreme, "min", np.minimum)
_define(2, arithmetic.extreme, "max", np.maximum)
_numeric(abs, operator.abs, np.absolute)(lambda frame, x, /: arithmetic.absolute(frame, x))
_numeric(operator.not_, np.logical_not)(lambda frame, x, /: primitives.negation(x))


def _logical(frame: Frame, name: str, x: Number, y: Number) -> Number:
    return operate(name, (truth(x), truth(y)), numbers.placeholder(Scalar.BOOL, Strength.TYPED))


_define(2, _logical, "logical_and", np.logical_and)
_define(2, _logical, "logical_or", np.logical_or)
_define(2, _logical, "ne", np.logical_xor)


def _truncating(frame: Frame, name: str, x: Number, y: Number) -> Number:
    common = common_type(frame, x, y)
    return (
        numbers.constant(0, common.type, common.strength)
        if y.value == 0
        else operate(name, (x, y), common)
    )


_define(2, _truncating, "div", primitives.truncated_div)
_define(2, _truncating, "rem", primitives.truncated_rem)

# Functions of the prelude.

_define(1, _float_prelude, prelude.modf, math.modf, np.modf)
_define(1, _float_prelude, prelude.ulp, math.ulp)
_define(1, _float_prelude, prelude.spacing, np.spacing)
_define(2, _float_prelude, prelude.heaviside, np.heaviside)
_define(2, _float_prelude, prelude.logaddexp, np.logaddexp)
_define(2, _float_prelude, prelude.logaddexp2, np.logaddexp2)
_define(1, _integer_prelude, prelude.isqrt, math.isqrt)
_define(2, _integer_prelude, prelude.gcd, np.gcd)
_define(2, _integer_prelude, prelude.lcm, np.lcm)


@_numeric(math.frexp, np.frexp)
def _frexp(frame: Frame, x: Number, /) -> Value:
    parts = _float_prelude(frame, prelude.frexp, x)
    assert isinstance(parts, Tuple)
    exponent = numbers.convert(numbers.as_number(parts.items[1], "frexp()"), Scalar.INT32)
    return Tuple((parts.items[0], exponent))


def _combined(function: Any, identity: int, frame: Frame, /, *integers: Number) -> Value:
    operands = [frame.weak(identity)] * (2 - len(integers)) + list(integers)
    result: Any = operands[0]
    for operand in operands[1:]:
        result = _integer_prelude(frame, function, result, operand)
    return numbers.as_number(result, f"{function.__name__}()")


_numeric(math.gcd)(functools.partial(_combined, prelude.gcd, 0))
_numeric(math.lcm)(functools.partial(_combined, prelude.lcm, 1))


def _counting(frame: Frame, function: Any, n: Number, k: Number) -> Value:
    """In 64 bits, since 13! already outgrows 32."""
    wide = [
        numbers.runtime(numbers.as_integer(x, f"{function.__name__}()").spell(Scalar.INT64))
        for x in (n, k)
    ]
    return call_prelude(frame, function, wide, wide[0])


_define(2, _counting, prelude.comb, math.comb)


@_numeric(math.perm, math.factorial)
def _perm(frame: Frame, n: Number, k: Number | None = None, /) -> Value:
    n = frame.reusable(n, "n") if k is None else n
    return _counting(frame, prelude.perm, n, k or n)


@_numeric(math.isclose)
def _isclose(
    frame: Frame,
    a: Number,
    b: Number,
    *,
    rel_tol: Number | None = None,
    abs_tol: Number | None = None,
) -> Value:
    tolerances = rel_tol or frame.weak(1e-9), abs_tol or frame.weak(0.0)
    return _float_prelude(frame, prelude.isclose, a, b, *tolerances)


@_numeric(np.sign)
def _sign(frame: Frame, x: Number, /) -> Value:
    x = numbers.counted(x, frame.widths)
    if x.type.is_unsigned:
        return numbers.convert(truth(x), x.type, x.strength)
    return call_prelude(frame, prelude.sign, (x,), x)


# Those with a rule of their own.


def _rounded_to_int(frame: Frame, name: str, x: Number) -> Number:
    if not x.type.is_float:
        return conversions.to_int(frame, x)
    return conversions.to_int(frame, x if name == "trunc" else operate(name, (x,), x))


_define(1, _rounded_to_int, "floor", math.floor)
_define(1, _rounded_to_int, "ceil", math.ceil)
_define(1, _rounded_to_int, "trunc", math.trunc, int)
_numeric(bool, operator.truth)(lambda frame, x, /: truth(x))


@lowers(float)
def _float(frame: Frame, x: Value, /) -> Value:
    if isinstance(x, Static) and isinstance(x.value, str):
        with contextlib.suppress(ValueError):
            return frame.weak(float(x.value))
    return conversions.to_float(frame, numbers.as_number(x, "float()"))


@_numeric(pow)
def _pow(frame: Frame, base: Number, exp: Number, mod: Number | None = None) -> Value:
    if mod is None:
        return arithmetic.power(frame, base, exp)
    operands = [numbers.as_integer(n, "pow() with a modulus") for n in (base, exp, mod)]
    common = common_type(frame, *operands)
    wide = numbers.placeholder(
        Scalar.UINT64 if common.type is Scalar.UINT64 else Scalar.INT64, Strength.TYPED
    )
    if mod.value == 0 or (exp.value is not None and exp.value < 0):
        raise CompileError(
            "pow() with a modulus needs one that is not zero, and no negative exponent",
            hint="for an inverse modulo a prime p, write pow(a, p - 2, p)",
        )
    result = arithmetic.prelude_number(frame, prelude.modular_pow, operands, wide)
    return numbers.convert(result, common.type, common.strength)


@_numeric(round)
def _round(frame: Frame, number: Number, ndigits: Number | None = None) -> Value:
    if ndigits is None:
        return _rounded_to_int(frame, "rint", number)
    digits = numbers.constant_integer(ndigits, "the number of digits")
    if not (number.type.is_float and 0 < digits <= np.finfo(number.type.dtype).precision + 3):
        return _round_to_decimals(frame, number, ndigits)
    operands = [numbers.runtime(n.spell(number.type)) for n in (number, frame.weak(10**digits))]
    return call_prelude(frame, prelude.round_decimals, operands, number)


@_numeric(np.round, np.around)
def _round_to_decimals(frame: Frame, a: Number, decimals: Number | None = None) -> Value:
    digits = numbers.constant_integer(decimals, "the number of digits") if decimals else 0
    if not a.type.is_float:
        if digits >= 0:
            return a
        a = numbers.counted(a, frame.widths)
        unit = frame.weak(10 ** min(-digits, 20))
        return call_prelude(frame, prelude.round_to_multiple, (a, unit), a)
    if digits == 0:
        return operate("rint", (a,), a)
    scale = frame.weak(10.0 ** min(abs(digits), 308))
    there, back = ("*", "/") if digits > 0 else ("/", "*")
    return binary(frame, back, operate("rint", (binary(frame, there, a, scale),), a), scale)


@_numeric(divmod, np.divmod)
def _divmod(frame: Frame, x: Number, y: Number, /) -> Value:
    x, y = frame.reusable(x, "dividend"), frame.reusable(y, "divisor")
    return Tuple((binary(frame, "//", x, y), binary(frame, "%", x, y)))


@_numeric(math.log)
def _log(frame: Frame, x: Number, base: Number | None = None, /) -> Value:
    if base is None:
        return _float_operation(frame, "log", x)
    common = numbers.floating(frame.widths, x, base)
    logs = [operate("log", (n,), n if n.weak and n.type.is_float else common) for n in (x, base)]
    return operate("div", logs, common)


@_numeric(math.hypot)
def _hypot(frame: Frame, /, *coordinates: Number) -> Value:
    if len(coordinates) < 2:
        return _float_operation(frame, "fabs", *(coordinates or [frame.weak(0)]))
    return functools.reduce(lambda a, b: _float_operation(frame, "hypot", a, b), coordinates)


@lowers(math.dist)
def _dist(frame: Frame, p: Value, q: Value, /) -> Value:
    points = [numbers_in(frame, point, "dist()") for point in (p, q)]
    if len(points[0]) != len(points[1]):
        raise CompileError("dist() needs two points of one length", hint="pass two equal tuples")
    steps = [_float_operation(frame, "sub", a, b) for a, b in zip(*points, strict=True)]
    return _hypot(frame, *steps)


@_numeric(math.ldexp, np.ldexp)
def _ldexp(frame: Frame, x: Number, i: Number, /) -> Value:
    exponent = numbers.counted(numbers.as_integer(i, "ldexp()"), frame.widths)
    if exponent.type.bits == 64 or exponent.type is Scalar.UINT32:
        limit = frame.weak(1 << 16)  # past every float's range
        exponent = arithmetic.extreme(frame, "min", exponent, limit)
        if exponent.type.is_signed:
            exponent = arithmetic.extreme(frame, "max", exponent, frame.weak(-(1 << 16)))
    exponent = numbers.convert(exponent, Scalar.INT32)
    return operate("ldexp", (x, exponent), numbers.floating(frame.widths, x))


def _scaled(frame: Frame, factor: float, x: Number) -> Number:
    return _float_operation(frame, "mul", x, frame.weak(factor))


_define(1, _scaled, 180 / math.pi, math.degrees, np.degrees, np.rad2deg)
_define(1, _scaled, math.pi / 180, math.radians, np.radians, np.deg2rad)
_numeric(np.square)(lambda frame, x, /: arithmetic.power(frame, x, frame.weak(2)))


@_numeric(np.reciprocal)
def _reciprocal(frame: Frame, x: Number, /) -> Value:
    return (
        _truncating(frame, "div", frame.weak(1), x)
        if x.type.is_integer
        else binary(frame, "/", frame.weak(1), x)
    )


@_numeric(np.fmod)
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


_define(2, _ignoring_nan, "min", np.fmin)
_define(2, _ignoring_nan, "max", np.fmax)


@_numeric(np.bitwise_count)
def _bitwise_count(frame: Frame, x: Number, /) -> Value:
    return numbers.convert(popcount(frame, arithmetic.absolute(frame, x)), Scalar.UINT8)


@_numeric(np.where)
def _where(frame: Frame, condition: Number, x: Number, y: Number, /) -> Value:
    return select(frame, truth(condition), x, y)


@lowers(np.clip)
def _clip(frame: Frame, a: Value, a_min: Value, a_max: Value) -> Value:
    clipped = numbers.as_number(a, "clip()")
    for name, bound in (("max", a_min), ("min", a_max)):
        if is_none(bound):
            continue
        limit = numbers.as_number(bound, "clip()")
        beyond = arithmetic.compare(frame, ">=" if name == "max" else "<=", clipped, limit)
        if not (limit.weak and beyond.value and limit.type.is_integer):  # as 300 is for a uint8
            clipped = arithmetic.extreme(frame, name, clipped, limit)
    return clipped


def numbers_in(frame: Frame, sequence: Value, user: str) -> list[Number]:
    return [numbers.as_number(item, user) for item in sequences.all_items(frame, sequence, user)]


def _extreme(name: str, frame: Frame, first: Value, /, *rest: Value) -> Value:
    operands = numbers_in(frame, Tuple((first, *rest)) if rest else first, f"{name}()")
    if not operands:
        raise CompileError(f"{name}() of an empty tuple has no value", hint="give it an item")
    while len(operands) > 1:  # in pairs, since compilers limit how deeply calls may nest
        pairs = zip(operands[::2], operands[1::2], strict=False)
        odd = operands[len(operands) // 2 * 2 :]
        operands = [*(arithmetic.extreme(frame, name, a, b) for a, b in pairs), *odd]
    return operands[0]


lowers(min)(functools.partial(_extreme, "min"))
lowers(max)(functools.partial(_extreme, "max"))


def _accumulated(
    symbol: str, frame: Frame, iterable: Value, /, start: Value | None = None
) -> Value:
    user = "sum()" if symbol == "+" else "prod()"
    operands = [numbers.as_number(start, user)] if start else []
    operands += numbers_in(frame, iterable, user) or [frame.weak(int(symbol == "*"))]
    total = numbers.counted(operands[0], frame.widths)
    if total.type.bits < 32:
        total = numbers.convert(total, frame.widths.index_type)
    return frame.chain(total, (functools.partial(binary, frame, symbol, b=b) for b in operands[1:]))


lowers(sum)(functools.partial(_accumulated, "+"))
lowers(math.prod)(functools.partial(_accumulated, "*"))
