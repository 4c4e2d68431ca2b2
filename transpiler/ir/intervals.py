"""Interval arithmetic: ranges of integers, and the rules that `operations` has for them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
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


def _hull(values: Iterable[int]) -> Interval:
    ordered = sorted(values)
    return Interval(ordered[0], ordered[-1])


# The range of the exact result, from those of the first and the last operand and the result's
# width in bits. A zero divisor and a shift out of range give unspecified values, and are left out.
Rule = Callable[[Interval, Interval, int], Interval]


def same(a: Interval, b: Interval, bits: int) -> Interval:
    return a


def add(a: Interval, b: Interval, bits: int) -> Interval:
    return Interval(a.low + b.low, a.high + b.high)


def sub(a: Interval, b: Interval, bits: int) -> Interval:
    return Interval(a.low - b.high, a.high - b.low)


def mul(a: Interval, b: Interval, bits: int) -> Interval:
    return _hull(x * y for x in a for y in b)


def neg(a: Interval, b: Interval, bits: int) -> Interval:
    return Interval(-a.high, -a.low)


def magnitude(a: Interval, b: Interval, bits: int) -> Interval:
    return Interval(max(0, a.low, -a.high), max(-a.low, a.high))


def minimum(a: Interval, b: Interval, bits: int) -> Interval:
    return Interval(min(a.low, b.low), min(a.high, b.high))


def maximum(a: Interval, b: Interval, bits: int) -> Interval:
    return Interval(max(a.low, b.low), max(a.high, b.high))


def _positive(divisor: Interval) -> Interval:
    """Empty if it may be negative."""
    return divisor.meet(Interval(1, ANY.high)) if divisor.low >= 0 else EMPTY


def _either_sign(a: Interval) -> Interval:
    most = max(-a.low, a.high)
    return Interval(-most, most)


def floor_div(a: Interval, b: Interval, bits: int) -> Interval:
    divisor = _positive(b)
    return _either_sign(a) if divisor.empty else _hull(x // y for x in a for y in divisor)


def floor_mod(a: Interval, b: Interval, bits: int) -> Interval:
    if _positive(b).empty:
        return _either_sign(b)
    return Interval(0, min(a.high, b.high - 1) if a.low >= 0 else b.high - 1)


def div(a: Interval, b: Interval, bits: int) -> Interval:
    return floor_div(a, b, bits) if a.low >= 0 else _either_sign(a)


def rem(a: Interval, b: Interval, bits: int) -> Interval:
    return floor_mod(a, b, bits) if a.low >= 0 else _either_sign(b)


def shl(a: Interval, b: Interval, bits: int) -> Interval:
    counts = b.meet(Interval(0, bits - 1))
    return ANY if counts.empty else _hull(x << y for x in a for y in counts)


def shr(a: Interval, b: Interval, bits: int) -> Interval:
    counts = b.meet(Interval(0, bits - 1))
    return ANY if counts.empty else _hull(x >> y for x in a for y in counts)


def is_shift_count(count: Interval, bits: int) -> bool:
    return count.low >= 0 and count.high < bits


def shift_left(a: Interval, b: Interval, bits: int) -> Interval:
    return shl(a, b, bits).join(EMPTY if is_shift_count(b, bits) else Interval(0, 0))


def shift_right(a: Interval, b: Interval, bits: int) -> Interval:
    signs = Interval(-1 if a.low < 0 else 0, -1 if a.high < 0 else 0)
    return shr(a, b, bits).join(EMPTY if is_shift_count(b, bits) else signs)


def bit_not(a: Interval, b: Interval, bits: int) -> Interval:
    return Interval(~a.high, ~a.low)


def bit_and(a: Interval, b: Interval, bits: int) -> Interval:
    masks = [mask.high for mask in (a, b) if mask.low >= 0]
    return Interval(0, min(masks)) if masks else ANY


def bit_xor(a: Interval, b: Interval, bits: int) -> Interval:
    if a.low < 0 or b.low < 0:
        return ANY
    return Interval(0, (1 << max(a.high, b.high).bit_length()) - 1)


def bit_or(a: Interval, b: Interval, bits: int) -> Interval:
    if a.low < 0 or b.low < 0:
        return ANY
    return Interval(max(a.low, b.low), bit_xor(a, b, bits).high)


def bit_count(a: Interval, b: Interval, bits: int) -> Interval:
    return Interval(0, 64)
