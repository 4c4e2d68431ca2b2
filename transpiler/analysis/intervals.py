"""Arithmetic on ranges of integers."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple

from polykern.transpiler.ir.types import Scalar, Type


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: int
    high: int

    @property
    def empty(self) -> bool:
        return self.low > self.high

    def join(self, other: Interval) -> Interval:
        if self.empty or other.empty:
            return other if self.empty else self
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def meet(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def widen(self, larger: Interval, type: Type) -> Interval:
        """Moves a bound that has grown on to the next one that tells a sign, so growth ends."""
        limits = whole(type)
        stops = (limits.low, -1, 0, 1, limits.high)
        low, high = larger
        return Interval(
            max(stop for stop in stops if stop <= low) if low < self.low else low,
            min(stop for stop in stops if stop >= high) if high > self.high else high,
        ).meet(limits)


EMPTY = Interval(1, 0)
ANY = Interval(-(1 << 64), 1 << 64)


@functools.cache
def whole(type: Type) -> Interval:
    """Every value of a type. Only integers and bools are tracked."""
    if type is Scalar.BOOL:
        return Interval(0, 1)
    return Interval(*type.bounds) if isinstance(type, Scalar) and type.is_integer else ANY


def wrap(exact: Interval, type: Scalar) -> Interval:
    """What a conversion to an integer type leaves of a range."""
    return exact if whole(type).meet(exact) == exact else whole(type)


def apply(name: str, operands: list[Interval], type: Scalar) -> Interval:
    """The range of an operation that gives an integer."""
    if any(operand.empty for operand in operands):
        return EMPTY
    exact = _exact(name, operands[0], operands[-1], type.bits)
    # An overflow is the kernel's own fault, but one who packs bytes may mean to reach the sign.
    packs = name == "shl" and operands[1].low >= 8
    if type.is_signed and type.bits >= 32 and not packs:
        fitting = exact.meet(whole(type))
        return whole(type) if fitting.empty else fitting
    return wrap(exact, type)


def satisfying(comparison: str, other: Interval) -> Interval:
    """The values that compare in this way with some value of `other`."""
    if other.empty:
        return EMPTY
    return {
        "lt": Interval(ANY.low, other.high - 1),
        "le": Interval(ANY.low, other.high),
        "gt": Interval(other.low + 1, ANY.high),
        "ge": Interval(other.low, ANY.high),
        "eq": other,
    }[comparison]


def without(values: Interval, other: Interval) -> Interval:
    """The values that differ from some value of `other`."""
    if other.low != other.high:
        return values
    return Interval(
        values.low + (values.low == other.low), values.high - (values.high == other.low)
    )


def _hull(values: Iterable[int]) -> Interval:
    ordered = sorted(values)
    return Interval(ordered[0], ordered[-1])


def _exact(name: str, a: Interval, b: Interval, bits: int) -> Interval:
    # A zero divisor and a shift out of range give unspecified values, so they are left out.
    divisor = b.meet(Interval(1, ANY.high)) if b.low >= 0 else EMPTY
    shift = b.meet(Interval(0, bits - 1))
    match name:
        case "add":
            return Interval(a.low + b.low, a.high + b.high)
        case "sub":
            return Interval(a.low - b.high, a.high - b.low)
        case "mul":
            return _hull(x * y for x in a for y in b)
        case "neg":
            return Interval(-a.high, -a.low)
        case "bit_not":
            return Interval(~a.high, ~a.low)
        case "abs":
            return Interval(max(0, a.low, -a.high), max(-a.low, a.high))
        case "min":
            return Interval(min(a.low, b.low), min(a.high, b.high))
        case "max":
            return Interval(max(a.low, b.low), max(a.high, b.high))
        case "floor_div" | "div" if not divisor.empty and (name != "div" or a.low >= 0):
            return _hull(x // y for x in a for y in divisor)
        case "floor_mod" | "rem" if not divisor.empty and a.low >= 0:
            return Interval(0, min(a.high, divisor.high - 1))
        case "floor_mod" if not divisor.empty:
            return Interval(0, divisor.high - 1)
        case "shl" if not shift.empty:
            return _hull(x << y for x in a for y in shift)
        case "shr" if not shift.empty:
            return _hull(x >> y for x in a for y in shift)
        case "bit_and" if a.low >= 0 or b.low >= 0:
            return Interval(0, min(mask.high for mask in (a, b) if mask.low >= 0))
        case "bit_or" | "bit_xor" if a.low >= 0 and b.low >= 0:
            low = max(a.low, b.low) if name == "bit_or" else 0
            return Interval(low, (1 << max(a.high, b.high).bit_length()) - 1)
        case "popcount" | "clz":
            return Interval(0, 64)
        case "uniform":
            return a
    return ANY
