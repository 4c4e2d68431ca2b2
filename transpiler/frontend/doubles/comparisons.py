"""An integer that varies, compared by value with a fixed float.

Converting the integer would round it. So the host rounds the float instead, to the integer that
gives the same answers: `i < 2.5` is `i < 3`. Past either end of the integer's range, and for NaN,
it gives a bound that every value passes or fails. Only a type of 64 bits may have no room for such
a bound, and then the host also passes a flag.
"""

from __future__ import annotations

from collections.abc import Callable

from polykern.transpiler.formulas import Term
from polykern.transpiler.frontend.doubles.fixed import applied, is_constant, rounded
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.intervals import Interval
from polykern.transpiler.ir.types import Scalar

MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}

# Given a term, its type and a word for its name, the literal or the parameter that holds it.
Lift = Callable[[Term, Scalar, str], ir.Expr]


def converts_exactly(values: Interval, limit: Term, compared_in: Scalar) -> bool:
    """Whether comparing in that float type is already right, and brings in no double."""
    if compared_in is Scalar.FLOAT64:
        return max(-values.low, values.high) <= 2**53
    is_held = is_constant(limit) and rounded(limit, compared_in) == limit
    return is_held and abs(rounded(limit, compared_in)) < 2**24


def by_value(
    name: str, integer: ir.Expr, values: Interval, limit: Term, is_written: bool, lift: Lift
) -> ir.Expr:
    """`integer` is on the left, and has one of `values`. `is_written` is for a literal limit."""
    type = _compared_in(builder.scalar(integer), values, limit if is_written else None)
    lowest, highest = type.bounds
    # The nearest floats beyond the values. Converting one stops at the type's own end.
    below = float(values.low - 1 if values.low > -(2**53) else lowest)
    above = float(values.high + 1 if values.high < 2**53 else highest + 1)
    has_lowest, has_highest = values.low == lowest, values.high == highest

    def compared(bound: Term, word: str) -> ir.Expr:
        whole = applied("uint64" if type is Scalar.UINT64 else "int", bound)
        held = lift(whole, Scalar.INT32 if type is Scalar.INT and _has_room(values) else type, word)
        return builder.op(name, builder.cast(integer, type), builder.cast(held, type))

    def flagged(test: ir.Expr, joined_by: str, term: Term, word: str) -> ir.Expr:
        flag = lift(term, Scalar.BOOL, word)
        if isinstance(flag, ir.Literal) and flag.value == (joined_by == "and"):
            return test
        return builder.op(f"logical_{joined_by}", test, flag)

    if name in ("eq", "ne"):
        least = float(lowest) if has_lowest else below
        within = applied("logical_and", applied("ge", limit, least), applied("lt", limit, above))
        is_int = applied("logical_and", applied("eq", applied("floor", limit), limit), within)
        if not (has_lowest and has_highest):
            return compared(
                applied("select", is_int, limit, below if has_highest else above), "int"
            )
        if name == "eq":
            return flagged(compared(limit, "int"), "and", is_int, "is_int")
        return flagged(compared(limit, "int"), "or", applied("logical_not", is_int), "is_no_int")

    # `fmin` and `fmax` drop a NaN, so the inner one sends it to the end that no value passes.
    rounding, clamps = "ceil" if name in ("lt", "ge") else "floor", [
        ("fmax", below),
        ("fmin", above),
    ]
    bound = applied(rounding, limit)
    for clamp, end in clamps if name in ("lt", "le") else clamps[::-1]:
        bound = applied(clamp, bound, end)
    test = compared(bound, rounding)
    match name:
        case "lt" if has_highest:
            return flagged(test, "or", applied("gt", limit, highest), "is_above_all")
        case "ge" if has_highest:
            return flagged(test, "and", applied("le", limit, highest), "is_reached")
        case "gt" if has_lowest:
            return flagged(test, "or", applied("lt", limit, lowest), "is_below_all")
        case "le" if has_lowest:
            return flagged(test, "and", applied("ge", limit, lowest), "is_reached")
    return test


def _compared_in(own: Scalar, values: Interval, constant: Term | None) -> Scalar:
    is_among = isinstance(constant, float) and values.low < constant < values.high
    if own.bits == 64 or (own.is_integer and is_among):
        return own
    return Scalar.INT32 if _has_room(values) else Scalar.INT64


def _has_room(values: Interval) -> bool:
    """Whether any bound fits 32 bits, so that no launch need test that it does."""
    return Scalar.INT32.holds(values.low - 1) and Scalar.INT32.holds(values.high + 1)
