"""Making numbers, and the rules for converting and promoting them.

Python's own numbers are *weak*, as they are in NumPy 2: `x * 0.1` has the type of `x`, be that
`float16` or `float64`. So a weak number is not given a type when it is made. It keeps its exact
value, or a way to build its expression, and is spelled in the type of the operand that it meets.
That rounds `0.1` only once, and keeps doubles out of a `float32` kernel. A weak number that meets
no typed one is held in the specialisation's `Widths`. `values.Strength` has the degrees.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, IntFlag

import numpy as np

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import casts
from polykern.transpiler.frontend.core.casts import cast as cast
from polykern.transpiler.frontend.core.casts import widened_to_complex as widened_to_complex
from polykern.transpiler.frontend.core.values import (
    Maybe,
    Memory,
    MismatchError,
    Number,
    PythonNumber,
    Static,
    Strength,
    Text,
    Value,
    View,
    Widths,
    describe,
)
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.traversal import expressions
from polykern.transpiler.ir.types import Pointer, Scalar

Symbolic = Callable[[Scalar], ir.Expr | None]


def complex_of(scalar: Scalar) -> Scalar:
    """The smallest complex type that holds this float or complex type."""
    return Scalar.COMPLEX128 if scalar.real is Scalar.FLOAT64 else Scalar.COMPLEX64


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
    if to.is_complex:
        real, imag = (converted(part, to.real, wrap=wrap) for part in (value.real, value.imag))
        return complex(real, imag)
    if isinstance(value, complex):
        raise casts.loses_imaginary_part(to)
    if to.is_float:
        huge = isinstance(value, int) and value.bit_length() > 1023
        with np.errstate(over="ignore"):
            rounded = math.inf if huge else float(to.dtype.type(float(value)))
        if wrap or math.isfinite(rounded) or value == rounded or value != value:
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
    shown, holder = repr(value), "the 64 bits of a kernel's ints" if to is Scalar.INT else to
    raise CompileError(
        f"the constant {shown if len(shown) < 40 else shown[:20] + '...'} does not fit {holder}",
        hint=_advice_on_size(value, to),
    )


def _advice_on_size(value: PythonNumber, to: Scalar) -> str:
    cast = "cast the constant, or what it meets, to a type that holds it"
    if not to.is_float:
        return f"{cast}: np.int64(...) or np.uint64(...)"
    sign = "-" * (value.real < 0)
    extreme = f"{sign}448.0" if to is Scalar.FLOAT8_E4M3FN else f"{sign}math.inf"
    holder = "float32" if abs(value) < 2**127 or abs(value) == math.inf else "float64"
    return f"for a value beyond all others, write {extreme}; or {cast}: np.{holder}(...)"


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

    def literal(held: bool | int | float, before: PythonNumber, to: Scalar) -> ir.Literal:
        is_pythons = to.is_float and (weak or scalar.kind in "biu")
        return ir.Literal(held, to, exact=float(before.real) if is_pythons else None)

    def spell(to: Scalar) -> ir.Expr:
        if to.is_complex and not isinstance(exact, complex):
            return widened_to_complex(spell(to.real), to)
        held = converted(exact, to, wrap=not weak)
        if isinstance(held, complex):
            pairs = (held.real, exact.real), (held.imag, exact.imag)
            return ir.Construct(tuple(literal(*pair, to.real) for pair in pairs), to)
        return (symbolic(to) if symbolic and not scalar.is_complex else None) or literal(
            held, exact, to
        )

    return Number(scalar, strength, spell, exact, named)


def starting_value(value: float, like: Number) -> Number:
    """What a total starts from. It is spelled as Python's, to leave fixed terms so (`doubles`)."""
    start = constant(value, like.type, like.strength)
    if like.type.kind not in "fc":
        return start
    return replace(start, spell=constant(value, like.type, Strength.WEAK).spell)


def too_large() -> CompileError:
    return CompileError(
        f"this constant has more than {limits.CONSTANT_BITS} bits",
        hint="kernels compute in at most 64 bits; use a float for a larger value",
    )


def weak_type(value: PythonNumber, widths: Widths) -> Scalar:
    if isinstance(value, bool):
        return Scalar.BOOL
    if isinstance(value, complex):
        return complex_of(widths.default_float)
    return Scalar.INT if isinstance(value, int) else widths.default_float


def weak(value: PythonNumber, widths: Widths) -> Number:
    if isinstance(value, IntFlag):
        return replace(weak(int(value), widths), flags=type(value))
    return constant(value, weak_type(value, widths), Strength.WEAK)


def flagged_like(number: Number, *sources: Number) -> Number:
    """A number that is one of `sources`, and so may be an `IntFlag` if one of them is."""
    classes = {source.flags for source in sources}
    if classes == {None} or not (number.weak and number.type.is_integer):
        return number
    return replace(number, flags=classes.pop() if len(classes) == 1 else IntFlag)


def boolean(value: bool) -> Number:
    return constant(value, Scalar.BOOL, Strength.WEAK)


def with_name(number: Number, declare: Callable[[Scalar], ir.Expr]) -> Number:
    """A constant that is written as a name; `declare` makes that name for a type, once.

    A weak float gets one name for each float type, so that it is rounded only once. Halves and
    complex numbers get none, since not every target has constants of them.
    """
    value = number.value
    assert value is not None
    declared = functools.cache(declare)

    def symbolic(to: Scalar) -> ir.Expr | None:
        if number.type.is_half:
            return None
        if to.is_half and number.weak and isinstance(value, float):
            single = converted(value, Scalar.FLOAT32, wrap=True)
            same = converted(single, to, wrap=True) == converted(value, to, wrap=True)
            return cast(declared(Scalar.FLOAT32), to) if same else None
        if not number.weak or isinstance(value, bool):
            return cast(declared(number.type), to)
        if not isinstance(value, int):
            return declared(to) if to.is_float else None
        return cast(declared(Scalar.INT32), to) if Scalar.INT32.holds(value) else declared(to)

    return flagged_like(constant(value, number.type, number.strength, symbolic, named=True), number)


def closed(number: Number) -> Number:
    """A constant written without local variables, so that it can be used anywhere."""
    assert number.value is not None

    def symbolic(to: Scalar) -> ir.Expr | None:
        expr = number.spell(to)
        return None if any(isinstance(part, ir.Var) for part in expressions(expr)) else expr

    anywhere = constant(number.value, number.type, number.strength, symbolic, named=number.named)
    return flagged_like(anywhere, number)


def convert(number: Number, to: Scalar, strength: Strength = Strength.TYPED) -> Number:
    """What a cast, a store or an annotation makes of a number."""
    widens = to.is_complex and not number.type.is_complex
    expr = widened_to_complex(number.spell(to.real), to) if widens else number.spell(to)
    if number.value is None:
        return runtime(expr, strength)
    value = converted(number.value, to, wrap=not number.weak)
    held = constant(value, to, strength, lambda t: expr if t is to else None, named=number.named)
    return (
        replace(held, spell=lambda t: expr if t is to else held.spell(t)) if to.is_complex else held
    )


def typed(number: Number, to: Scalar) -> Number:
    """A conversion that the user wrote. A float's shows in the IR even where it keeps the type,
    since what follows is no longer Python's arithmetic (`frontend.doubles`)."""
    result = convert(number, to)
    if to.real not in (Scalar.FLOAT32, Scalar.FLOAT64) or number.type.is_half:
        return result

    def marked(expr: ir.Expr) -> ir.Expr:
        match expr:
            case ir.Literal():
                return replace(expr, exact=None)
            case ir.Construct(items):
                return replace(expr, items=tuple(map(marked, items)))
        return (
            expr
            if isinstance(expr, ir.Element)
            else ir.Cast(expr, to if expr.type is to else to.real)
        )

    if result.value is None:
        return runtime(marked(result.expr))
    written = marked(result.expr)
    return constant(result.value, to, Strength.TYPED, {to: written}.get, named=number.named)


def holding_strength(scalar: Scalar) -> Strength:
    """That of a number whose type is the compiler's choice, which must not bring in `float64`."""
    return Strength.WIDENED if scalar.is_integer and scalar.bits == 64 else Strength.TYPED


def held_in(number: Number, scalar: Scalar) -> Number:
    return convert(number, scalar, holding_strength(scalar))


def fitted(number: Number, to: Scalar) -> Number:
    """A Python int that is to meet a narrower integer. As in NumPy, it is a fault if it does not
    fit. A constant is refused when it is spelled, and an argument at the launch."""
    narrows = number.type is Scalar.INT and to.is_integer and to.bits < 64
    if not narrows or number.value is not None or number.must_fit:
        return number
    return runtime(ir.Valid(number.expr, "fit", to), number.strength)


def stored(number: Number, to: Scalar) -> Number:
    """A Python int must fit an `int32` element. Unsigned and smaller ones wrap, as their
    arithmetic does, and `int(v)` of a float is stored as the float would be."""
    if to is not Scalar.INT32 or number.type is not Scalar.INT or number.value is not None:
        return number
    match number.expr:
        case ir.Cast(operand) if isinstance(operand.type, Scalar) and operand.type.is_float:
            return number
    return fitted(number, to)


def stored_int(number: Number, to: Scalar) -> Number:
    """For a field or an array of Python's `int`, which holds only a `to`: it is a fault if the
    number does not fit."""
    if number.value is not None:
        converted(number.value, to, wrap=False)
    elif number.type.is_float or number.type is Scalar.INT:
        number = fitted(held_in(number, Scalar.INT) if number.type.is_float else number, to)
    elif number.type.is_integer and not all(map(to.holds, number.type.bounds)):
        number = runtime(ir.Valid(number.expr, "fit", to))
    return convert(number, to)


def loaded_int(number: Number) -> Number:
    """What such a field or array gives back, whose arithmetic has 64 bits again."""
    return replace(number, type=Scalar.INT, strength=Strength.WIDENED)


def parts(number: Number) -> tuple[Number, Number]:
    """The real and imaginary parts of any number."""
    scalar, strength = number.type.real, number.strength
    if not number.type.is_complex:
        return number, constant(0.0 if scalar.is_float else 0, scalar, strength)
    if (value := number.value) is not None:
        return constant(value.real, scalar, strength), constant(value.imag, scalar, strength)

    def spell(index: int, to: Scalar) -> ir.Expr:
        wide = number.weak and to.real is Scalar.FLOAT64
        return cast(
            casts.parts(number.spell(Scalar.COMPLEX128 if wide else number.type))[index], to
        )

    real, imag = (Number(scalar, strength, functools.partial(spell, k)) for k in range(2))
    return real, imag


def from_parts(real: Number, imag: Number, common: Number | None = None) -> Number:
    """A complex number whose parts have the float type of `common`, or else of `real`."""
    common = common or real
    scalar = complex_of(common.type)
    if real.value is not None and imag.value is not None:
        held = Scalar.FLOAT64 if common.weak else scalar.real
        x, y = (converted(part, held, wrap=False) for part in (real.value, imag.value))
        return constant(complex(x, y), scalar, common.strength)

    def spell(to: Scalar) -> ir.Expr:
        made = to if common.weak and to.is_complex else scalar
        return cast(ir.Construct((real.spell(made.real), imag.spell(made.real)), made), to)

    return Number(scalar, common.strength, spell)


def in_numpy(type: Scalar) -> Scalar:
    return Scalar.INT64 if type is Scalar.INT else type


def held_by(value: Value) -> Value:
    """The number in a 0-D array, and any other value as it is."""
    match value:
        case View(Memory(start, type=Pointer(Scalar())), ()):
            return runtime(ir.Element(start, (ir.Literal(0, Scalar.INT),)))
        case Number() if value.shares:
            return replace(value, shares=frozenset())
    return value


def as_number(value: Value, user: str) -> Number:
    value = held_by(value)
    if not isinstance(value, Number):
        hint = "kernels work on one element at a time: index arrays and tuples down to a number"
        if isinstance(value, Text) or (isinstance(value, Static) and type(value.value) is str):
            hint = 'a string can only be printed; to put values in it, write print(f"x is {x}")'
        if isinstance(value, Static) and isinstance(value.value, Enum):
            hint = "take its `.value`, or compare it with another member"
        if isinstance(value, Maybe) and isinstance(value.held, Number):
            hint = "test it with `is None`, and then take its number, as in `+v`"
        raise MismatchError(f"{user} needs a number, not {describe(value)}", hint=hint)
    return value


def as_real(value: Value, user: str) -> Number:
    number = as_number(value, user)
    if number.type.is_complex:
        raise CompileError(
            f"{user} needs a real number, not {describe(number)}",
            hint="take z.real, z.imag or abs(z)",
        )
    return number


def as_integer(value: Value, user: str) -> Number:
    number = as_real(value, user)
    if number.type.is_float:
        raise CompileError(
            f"{user} needs an integer, not {describe(number)}",
            hint="divide with // rather than /, or convert with int(...)",
        )
    return number


def refuse_fraction(number: Number, subject: str) -> None:
    """For a number under the hint `int`, which Python would not truncate."""
    whole = isinstance(number.value, float) and number.value.is_integer()
    if number.type.is_float and not whole:
        raise CompileError(
            f"{subject} is annotated int, but gets {describe(number)}",
            hint="annotate it float; or to drop the fraction, write int(...) or divide with //",
        )


def constant_integer(value: Value, user: str) -> int:
    number = as_integer(value, user)
    if number.value is None:
        raise CompileError(
            f"{user} must be known when the kernel is compiled",
            hint="use a literal, a module-level number, or a parameter annotated pk.constexpr",
        )
    return int(number.value.real)


def counted(number: Number, widths: Widths) -> Number:
    """In arithmetic a bool is a weak 0 or 1."""
    if number.type is not Scalar.BOOL:
        return number
    value = None if number.value is None else int(number.value.real)
    return replace(number, type=Scalar.INT, strength=Strength.WEAK, value=value)


def promote(widths: Widths, *numbers: Number) -> Number:
    """A placeholder with the type in which these operands are combined."""
    common = functools.reduce(lambda a, b: placeholder(*_promoted(a, b, widths)), numbers)
    stays_exact = common.typed and common.type.is_float and all(map(is_pythons_constant, numbers))
    return replace(common, strength=Strength.WEAK) if stays_exact else common


def is_pythons_constant(number: Number) -> bool:
    """As the length of a shared array is, though it is not weak."""
    return number.value is not None and (number.weak or number.type is Scalar.INT)


def _promoted(a: Number, b: Number, widths: Widths) -> tuple[Scalar, Strength]:
    if a.type is b.type is Scalar.BOOL:
        return Scalar.BOOL, b.strength if a.weak else a.strength
    if a.type.is_complex or b.type.is_complex:
        part = floating(widths, *(placeholder(n.type.real, n.strength) for n in (a, b)))
        return complex_of(part.type), part.strength
    order = list(Strength)
    a, b = sorted((counted(a, widths), counted(b, widths)), key=lambda n: order.index(n.strength))
    if b.weak:
        held = max(a.type, b.type, key=lambda t: (t.is_float, t.bits, t.is_unsigned))
        return held, Strength.WEAK
    if a.weak:
        if a.type.is_float and not b.type.is_float:
            return _float_for(widths, b), Strength.TYPED
        return b.type, b.strength
    if a.type.is_float != b.type.is_float:
        return a.type if a.type.is_float else b.type, Strength.TYPED
    if b.is_unsigned_int and (a.is_unsigned_int or a.strength is Strength.INDEX):
        return b.type, b.strength
    if a.strength is Strength.INDEX and b.type in (Scalar.UINT32, Scalar.UINT64):
        return b.type, Strength.TYPED
    if a.strength is Strength.INDEX and b.type is widths.index_type is Scalar.INT32:
        return b.type, Strength.TYPED
    if Scalar.INT in (a.type, b.type) and not {a.type, b.type} & {Scalar.INT64, Scalar.UINT64}:
        return Scalar.INT, Strength.WIDENED if b.typed else b.strength
    if a.type.is_float:
        narrower, wider = sorted((a.type, b.type), key=lambda type: type.bits)
        # As in ml_dtypes, the only half that holds another is `bfloat16`, those of 8 bits.
        holds = narrower is wider or (narrower.bits == 8 and wider is Scalar.BFLOAT16)
        return Scalar.FLOAT32 if wider.is_half and not holds else wider, b.strength
    common = Scalar(np.promote_types(a.type.dtype, b.type.dtype).name)
    if common.is_float:
        raise CompileError(
            f"no integer type holds both {a.type} and {b.type}",
            hint="cast one of them: np.uint64(...) or np.int64(...)",
        )
    if b.typed and common.bits == 64 and 64 in (a.type.bits, b.type.bits):
        return common, Strength.TYPED if a.has_64_bits or b.has_64_bits else Strength.WIDENED
    return common, b.strength


def _float_for(widths: Widths, *numbers: Number) -> Scalar:
    """The type in which integers meet weak floats."""
    return widths.widest_float if any(n.has_64_bits for n in numbers) else widths.default_float


def floating(widths: Widths, *numbers: Number) -> Number:
    """Like `promote`, for an operation that gives a float for integers."""
    if any(number.type.is_complex for number in numbers):
        return promote(widths, *numbers)
    floats = [number for number in numbers if number.type.is_float and not number.weak]
    if floats:
        return promote(widths, *floats)
    weakly = all(counted(n, widths).weak for n in numbers) or all(map(is_pythons_constant, numbers))
    return placeholder(_float_for(widths, *numbers), Strength.WEAK if weakly else Strength.TYPED)
