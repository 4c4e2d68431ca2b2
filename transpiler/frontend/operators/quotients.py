"""Rounding a quotient of integers, as in `math.ceil(n / block)`, with no float in between."""

from __future__ import annotations

from polykern.transpiler.frontend.builtins import prelude_calls
from polykern.transpiler.frontend.core import conversions, numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.primitives import operate
from polykern.transpiler.frontend.core.values import Number
from polykern.transpiler.frontend.operators.arithmetic import bounds
from polykern.transpiler.frontend.operators.requirements import valid
from polykern.transpiler.ir.types import Scalar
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
    b = valid(frame, b, "divisor")
    if scalar := _holding(a, b):
        whole = _divided(frame, name, numbers.held_in(a, scalar), numbers.held_in(b, scalar))
    else:
        held = [numbers.convert(n, type) for n, type in zip((a, b), own, strict=True) if type]
        direction = frame.weak(_DIRECTIONS[name])
        whole = prelude_calls.compiled(frame, integers.mixed_quotient, (*held, direction))
    if a.has_64_bits or b.has_64_bits:
        return numbers.convert(whole, Scalar.INT64)
    return conversions.to_int(frame, whole)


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
