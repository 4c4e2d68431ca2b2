"""Making numbers, and the rules for converting and promoting them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polykern.transpiler import ir, limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.values import (
    MismatchError,
    Number,
    PythonNumber,
    Strength,
    Value,
    Widths,
    describe,
)
from polykern.transpiler.traversal import expressions
from polykern.transpiler.types import Scalar

Symbolic = Callable[[Scalar], ir.Expr | None]


def cast(expr: ir.Expr, to: Scalar) -> ir.Expr:
    return expr if expr.type is to else ir.Cast(expr, to)


def runtime(expr: ir.Expr, strength: Strength = Strength.TYPED) -> Number:
    assert isinstance(expr.type, Scalar)
    return Number(expr.type, strength, functools.partial(cast, expr))


def placeholder(scalar: Scalar, strength: Strength) -> Number:
    """A number of which only the type matters."""
    return runtime(ir.Var("placeholder", scalar), strength)


def converted(value: PythonNumber, to: Scalar, *, wrap: bool) -> PythonNumber:
    """The value in another type. Unless it may wrap, as a typed one does, it must fit."""
    if to is Scalar.BOOL:
        return bool(value)
    if to.is_float:
        huge = isinstance(value, int) and value.bit_length() > 1023
        with np.errstate(over="ignore"):
            rounded = math.inf if huge else float(to.dtype.type(value))
        if wrap or not math.isinf(rounded) or value == rounded:
            return rounded
    elif isinstance(value, int) or math.isfinite(value):
        whole = int(value)
        if to.holds(whole):
            return whole
        if wrap:
            whole %= 1 << to.bits
            return whole if to.holds(whole) else whole - (1 << to.bits)
    elif wrap:
        return 0
    shown = repr(value)
    raise CompileError(
        f"the constant {shown if len(shown) < 40 else shown[:20] + '...'} does not fit {to}",
        hint="cast the constant, or what it meets, to a type that holds it: "
        + ("np.float64(...)" if to.is_float else "np.int64(...) or np.uint64(...)"),
    )


def constant(
    value: PythonNumber,
    scalar: Scalar,
    strength: Strength,
    symbolic: Symbolic | None = None,
    *,
    named: bool = False,
) -> Number:
    """A constant, written as `symbolic` has it for a type, and failing that as a literal."""
    weak = strength is Strength.WEAK
    if isinstance(value, int) and value.bit_length() > limits.CONSTANT_BITS:
        raise too_large()
    exact = value if weak else converted(value, scalar, wrap=True)

    def spell(to: Scalar) -> ir.Expr:
        literal = ir.Literal(converted(exact, to, wrap=not weak), to)
        return (symbolic(to) if symbolic else None) or literal

    return Number(scalar, strength, spell, exact, named)


def too_large() -> CompileError:
    return CompileError(
        f"this constant has more than {limits.CONSTANT_BITS} bits",
        hint="kernels compute in at most 64 bits; use a float for a larger value",
    )


def weak_type(value: PythonNumber, widths: Widths) -> Scalar:
    if isinstance(value, bool):
        return Scalar.BOOL
    return widths.index_type if isinstance(value, int) else widths.default_float


def weak(value: PythonNumber, widths: Widths) -> Number:
    return constant(value, weak_type(value, widths), Strength.WEAK)


def boolean(value: bool) -> Number:
    return constant(value, Scalar.BOOL, Strength.WEAK)


def with_name(number: Number, declare: Callable[[Scalar], ir.Expr]) -> Number:
    """A constant that is written as a name; `declare` makes that name for a type, once.

    A weak float gets one name for each float type, so that it is rounded only once.
    """
    value = number.value
    assert value is not None
    declared = functools.cache(declare)

    def symbolic(to: Scalar) -> ir.Expr | None:
        if not number.weak or isinstance(value, bool):
            return cast(declared(number.type), to)
        if isinstance(value, float):
            return declared(to) if to.is_float else None
        return cast(declared(Scalar.INT32), to) if Scalar.INT32.holds(value) else declared(to)

    return constant(value, number.type, number.strength, symbolic, named=True)


def closed(number: Number) -> Number:
    """A constant written without local variables, so that it can be used anywhere."""
    assert number.value is not None

    def symbolic(to: Scalar) -> ir.Expr | None:
        expr = number.spell(to)
        return None if any(isinstance(part, ir.Var) for part in expressions(expr)) else expr

    return constant(number.value, number.type, number.strength, symbolic, named=number.named)


def convert(number: Number, to: Scalar, strength: Strength = Strength.TYPED) -> Number:
    """What a cast, a store or an annotation makes of a number."""
    expr = number.spell(to)
    if number.value is None:
        return runtime(expr, strength)
    value = converted(number.value, to, wrap=not number.weak)
    return constant(value, to, strength, lambda t: expr if t is to else None, named=number.named)


def as_number(value: Value, user: str) -> Number:
    if not isinstance(value, Number):
        raise MismatchError(
            f"{user} needs a number, not {describe(value)}",
            hint="kernels work on one element at a time: index arrays and tuples down to a number",
        )
    return value


def as_integer(value: Value, user: str) -> Number:
    number = as_number(value, user)
    if number.type.is_float:
        raise CompileError(
            f"{user} needs an integer, not {describe(number)}",
            hint="divide with // rather than /, or convert with int(...)",
        )
    return number


def constant_integer(value: Value, user: str) -> int:
    number = as_integer(value, user)
    if number.value is None:
        raise CompileError(
            f"{user} must be known when the kernel is compiled",
            hint="use a literal, a module-level number, or a parameter annotated pk.constexpr",
        )
    return int(number.value)


def counted(number: Number, widths: Widths) -> Number:
    """In arithmetic a bool is a weak 0 or 1."""
    if number.type is not Scalar.BOOL:
        return number
    value = None if number.value is None else int(number.value)
    return replace(number, type=widths.index_type, strength=Strength.WEAK, value=value)


def promote(widths: Widths, *numbers: Number) -> Number:
    """A placeholder with the type in which these operands are combined."""
    return functools.reduce(lambda a, b: placeholder(*_promoted(a, b, widths)), numbers)


def _promoted(a: Number, b: Number, widths: Widths) -> tuple[Scalar, Strength]:
    if a.type is b.type is Scalar.BOOL:
        return Scalar.BOOL, b.strength if a.weak else a.strength
    order = list(Strength)
    a, b = sorted((counted(a, widths), counted(b, widths)), key=lambda n: order.index(n.strength))
    if b.weak:
        held = max(a.type, b.type, key=lambda t: (t.is_float, t.bits, t.is_unsigned))
        return held, Strength.WEAK
    if a.weak:
        if a.type.is_float and not b.type.is_float:
            return widths.default_float, Strength.TYPED
        return b.type, b.strength
    if a.type.is_float != b.type.is_float:
        return a.type if a.type.is_float else b.type, Strength.TYPED
    if a.strength is Strength.INDEX and b.type in (Scalar.UINT32, Scalar.UINT64):
        return b.type, Strength.TYPED
    common = Scalar(np.promote_types(a.type.dtype, b.type.dtype).name)
    if common.is_float and not a.type.is_float:
        raise CompileError(
            f"no integer type holds both {a.type} and {b.type}",
            hint="cast one of them: np.uint64(...) or np.int64(...)",
        )
    return common, b.strength


def floating(widths: Widths, *numbers: Number) -> Number:
    """Like `promote`, for an operation that gives the default float for integers."""
    floats = [number for number in numbers if number.type.is_float and not number.weak]
    if floats:
        return promote(widths, *floats)
    weakly = all(counted(number, widths).weak for number in numbers)
    return placeholder(widths.default_float, Strength.WEAK if weakly else Strength.TYPED)
