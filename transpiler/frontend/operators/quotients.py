"""Rounding a quotient of integers, as in `math.ceil(n / block)`, with no float in between."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from polykern.transpiler.frontend.builtins import prelude_calls
from polykern.transpiler.frontend.core import conversions, numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.primitives import operate
from polykern.transpiler.frontend.core.values import Number, Quotient, Strength, Value
from polykern.transpiler.frontend.operators.arithmetic import bounds
from polykern.transpiler.frontend.operators.requirements import valid
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements, substitute
from polykern.transpiler.ir.types import Data, Scalar
from polykern.transpiler.library.prelude import integers

_DIRECTIONS = {"floor": -1, "trunc": 0, "ceil": 1}
_TYPES = (Scalar.INT32, Scalar.UINT32, Scalar.INT64, Scalar.UINT64)


def rounded(frame: Frame, name: str, x: Number) -> Number | None:
    """The int that `floor`, `ceil` or `trunc` makes of `x`, if that is such a quotient."""
    if x.quotient is None or name not in _DIRECTIONS:
        return None
    a, b, name = x.quotient.dividend, x.quotient.divisor, x.quotient.rounding or name
    own = [_holding(a), _holding(b)]
    if b.value == 0 or None in own:
        return None
    b = valid(frame, b, "divisor", a)
    if scalar := _holding(a, b):
        whole = _divided(frame, name, numbers.held_in(a, scalar), numbers.held_in(b, scalar))
    else:
        held = [numbers.convert(n, type) for n, type in zip((a, b), own, strict=True) if type]
        direction = frame.weak(_DIRECTIONS[name])
        whole = prelude_calls.compiled(frame, integers.mixed_quotient, (*held, direction))
    if a.has_64_bits or b.has_64_bits:
        return numbers.convert(whole, Scalar.INT64)
    return conversions.to_int(frame, whole)


def for_type(frame: Frame, x: Number, to: Data) -> Number:
    """What to convert in place of `x`. A quotient that is to become an integer is divided as
    integers, where `float32` would lose digits that Python keeps."""
    if not (x.quotient and isinstance(to, Scalar) and to.is_integer) or frame.is_fused:
        return x
    low, high = bounds(x.quotient.dividend)
    would_round = x.type is Scalar.FLOAT32 and max(-low, high) > 2**24
    exact = rounded(frame, "trunc", x) if would_round else None
    return numbers.typed(exact, numbers.in_numpy(to)) if exact else x


def _holding(*operands: Number) -> Scalar | None:
    if all(
        n.type is Scalar.INT and (n.value is None or n.type.holds(int(n.value.real)))
        for n in operands
    ):
        return Scalar.INT
    ends = [end for operand in operands for end in bounds(operand)]
    return next((scalar for scalar in _TYPES if all(map(scalar.holds, ends))), None)


def _divided(frame: Frame, name: str, a: Number, b: Number) -> Number:
    if name == "ceil":
        return prelude_calls.number(frame, integers.ceil_div, (a, b), a)
    return operate("floor_div" if name == "floor" else "div", (a, b), a)


def common(values: Sequence[Value]) -> Quotient | None:
    """The types of the integers, if all of these are quotients."""
    found = [value.quotient for value in values if isinstance(value, Number) and value.quotient]
    if len(found) < len(values) or len({quotient.rounding for quotient in found}) != 1:
        return None

    def holding(operands: Sequence[Number]) -> Number | None:
        scalar = _holding(*operands)
        if scalar and any(operand.has_64_bits for operand in operands):
            return numbers.placeholder(scalar, Strength.TYPED)
        return scalar and numbers.placeholder(scalar, numbers.holding_strength(scalar))

    dividend, divisor = holding([q.dividend for q in found]), holding([q.divisor for q in found])
    return Quotient(dividend, divisor, found[0].rounding) if dividend and divisor else None


def returned(function: ir.Function, like: Quotient, arguments: tuple[ir.Expr, ...]) -> Quotient:
    """The integers of a call's result, where each `Return` gives a quotient and then its two."""

    def integer(position: int, role: str, kind: Number) -> Number:
        match [s for s in function.body if not isinstance(s, ir.Comment | ir.Blank)]:
            case [ir.Return(values)]:
                given = dict(zip(function.parameters, arguments, strict=True))
                return numbers.runtime(substitute(values[position], given), kind.strength)
        results = (ir.Var("result", kind.type, generated=True),)
        part = replace(
            only_result(function, position),
            name=f"{function.name}_{role}",
            results=results,
            docstring=None,
        )
        return numbers.runtime(ir.Call(part, arguments), kind.strength)

    return Quotient(
        integer(1, "dividend", like.dividend), integer(2, "divisor", like.divisor), like.rounding
    )


def only_result(function: ir.Function, position: int) -> ir.Function:
    def cut(statement: ir.Stmt) -> ir.Block:
        if isinstance(statement, ir.Return):
            statement = replace(statement, values=(statement.values[position],))
        return (statement,)

    return replace(function, body=map_statements(function.body, cut))
