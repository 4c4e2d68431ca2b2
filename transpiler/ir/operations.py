"""The operations of the IR: one row for each, with all that the compiler knows of it.

Two things are kept out of the table. How a language spells an operation is in that target's
dialect. What it means is in `sim`, which is an oracle only while it shares no code with the
compiler.

Names are C's. Unsigned, 8-bit and 16-bit results wrap to their type.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from polykern.transpiler import limits
from polykern.transpiler.ir import intervals
from polykern.transpiler.ir.intervals import Interval
from polykern.transpiler.ir.types import Scalar

Cost = Literal[
    "trivial",  # cheaper to compute again than to keep in memory
    "instruction",
    "scalar",  # one instruction, which many processors lack for vectors
    "division",  # one slow instruction
    "call",  # a function of the mathematical library
]
# No operation reads or writes memory. These say when one may not be moved out of its branch.
Effect = Literal[
    "none",
    "short_circuit",  # evaluates its second operand only if the first does not decide
    "division",  # may be unspecified for a divisor that the kernel would never have given it
    "promise",  # holds only for the work-items that reach it
]


class Operation(NamedTuple):
    """Operands share one type, whose NumPy kind is in `kinds`, unless `last` says otherwise."""

    arity: int
    kinds: str
    cost: Cost
    # Its value for constants, which are exact Python ints or NumPy's floats. With no `fold`, the
    # operation is left to the device.
    fold: Callable[..., Any] | None = None
    bounds: intervals.Rule | None = None  # of an integer result; with none, it may be anything
    result: Literal["same", "bool", "int32", "any"] = "same"
    last: Literal["same", "integer", "int32"] = "same"
    halves: bool = False  # takes `float16` and `bfloat16`, which otherwise go through `float32`
    effect: Effect = "none"
    # C's operation, which is the same while no operand is negative, or for a shift while its count
    # is in range. No target sees a row that has one: a pass replaces it with that, or with a
    # function of the prelude.
    plain: str | None = None


def truncated_div(a: Any, b: Any) -> Any:
    """C's `a / b` of integers. The prelude calls this to get that operation."""
    return (a - truncated_rem(a, b)) // b


def truncated_rem(a: Any, b: Any) -> Any:
    """C's `a % b`."""
    return abs(a) % abs(b) * (-1 if a < 0 else 1)


def plain_shl(a: Any, count: Any) -> Any:
    """C's `a << count`, whose count must be in range."""
    return a << count


def plain_shr(a: Any, count: Any) -> Any:
    """C's `a >> count`."""
    return a >> count


def _divide(a: Any, b: Any) -> Any:
    return a / b if isinstance(b, np.floating) else truncated_div(a, b)


def _shift_left(a: int, count: int) -> int:
    if a and count > limits.CONSTANT_BITS:
        raise OverflowError
    return a << count


def _like_numpy(names: str, row: Operation) -> dict[str, Operation]:
    """Rows that differ only in their `fold`, which is NumPy's function of the same name."""
    return {name: row._replace(fold=getattr(np, name)) for name in names.split()}


def _division(kinds: str, fold: Any, bounds: intervals.Rule, **more: Any) -> Operation:
    return Operation(2, kinds, "division", fold, bounds, effect="division", **more)


OPERATIONS: dict[str, Operation] = {
    "add": Operation(2, "iuf", "trivial", operator.add, intervals.add, halves=True),
    "sub": Operation(2, "iuf", "trivial", operator.sub, intervals.sub, halves=True),
    "mul": Operation(2, "iuf", "trivial", operator.mul, intervals.mul, halves=True),
    "neg": Operation(1, "iuf", "trivial", operator.neg, intervals.neg, halves=True),
    # On integers these truncate. A zero divisor, or the lowest value by -1, must not trap.
    "div": _division("iuf", _divide, intervals.div, halves=True),
    "rem": _division("iu", truncated_rem, intervals.rem),
    # Python's // and %.
    "floor_div": _division("i", operator.floordiv, intervals.floor_div, plain="div"),
    "floor_mod": _division("i", operator.mod, intervals.floor_mod, plain="rem"),
    "abs": Operation(1, "i", "instruction", abs, intervals.magnitude),
    "min": Operation(2, "iu", "trivial", min, intervals.minimum),
    "max": Operation(2, "iu", "trivial", max, intervals.maximum),
    "bit_and": Operation(2, "biu", "trivial", operator.and_, intervals.bit_and),
    "bit_or": Operation(2, "biu", "trivial", operator.or_, intervals.bit_or),
    "bit_xor": Operation(2, "biu", "trivial", operator.xor, intervals.bit_xor),
    "bit_not": Operation(1, "iu", "trivial", operator.invert, intervals.bit_not),
    "shl": Operation(2, "iu", "trivial", _shift_left, intervals.shl, last="integer"),
    # It keeps a signed value's sign.
    "shr": Operation(2, "iu", "trivial", operator.rshift, intervals.shr, last="integer"),
    # NumPy's shifts, where a count that is out of range moves every bit out.
    "shift_left": Operation(
        2, "iu", "trivial", _shift_left, intervals.shift_left, last="integer", plain="shl"
    ),
    "shift_right": Operation(
        2, "iu", "trivial", operator.rshift, intervals.shift_right, last="integer", plain="shr"
    ),
    # Of 32- and 64-bit values. The clz of zero is the type's width, which a `fold` is not told.
    "popcount": Operation(1, "u", "scalar", int.bit_count, intervals.bit_count, "int32"),
    "clz": Operation(1, "u", "scalar", None, intervals.bit_count, "int32"),
    # Between a float and an integer of its size.
    "bitcast": Operation(1, "iuf", "instruction", result="any", halves=True),
    # Its operand, which the user promises is the same in every work-item.
    "uniform": Operation(
        1, "biuf", "trivial", lambda v: v, intervals.same, halves=True, effect="promise"
    ),
    **{
        name: Operation(2, "biuf", "trivial", getattr(operator, name), result="bool", halves=True)
        for name in ("lt", "le", "gt", "ge", "eq", "ne")
    },
    "logical_and": Operation(2, "b", "trivial", operator.and_, effect="short_circuit"),
    "logical_or": Operation(2, "b", "trivial", operator.or_, effect="short_circuit"),
    "logical_not": Operation(1, "b", "trivial", operator.not_),
    **_like_numpy("fabs floor ceil trunc rint", Operation(1, "f", "instruction")),
    **_like_numpy("isnan isinf isfinite", Operation(1, "f", "instruction", result="bool")),
    "signbit": Operation(1, "f", "scalar", np.signbit, result="bool"),
    "copysign": Operation(2, "f", "instruction", np.copysign),
    "fma": Operation(3, "f", "instruction"),
    "sqrt": Operation(1, "f", "division", np.sqrt),
    "rsqrt": Operation(1, "f", "division", lambda x: 1 / np.sqrt(x)),
    **_like_numpy("cbrt exp exp2 expm1 log log2 log10 log1p", Operation(1, "f", "call")),
    **_like_numpy("sin cos tan asin acos atan", Operation(1, "f", "call")),
    **_like_numpy("sinh cosh tanh asinh acosh atanh", Operation(1, "f", "call")),
    **_like_numpy("pow atan2 hypot fmod fmin fmax nextafter", Operation(2, "f", "call")),
    **dict.fromkeys(("erf", "erfc", "lgamma", "tgamma"), Operation(1, "f", "call")),
    "remainder": Operation(2, "f", "call"),
    "ldexp": Operation(2, "f", "call", last="int32"),
}
# Many libraries give these in their operand's type, so their dialects add a cast.
BIT_COUNTS = tuple(name for name, row in OPERATIONS.items() if row.result == "int32")


def bounds_of(name: str, operands: Sequence[Interval], type: Scalar) -> Interval:
    """The range of an operation that gives an integer of this type."""
    rule = OPERATIONS[name].bounds
    exact = rule(operands[0], operands[-1], type.bits) if rule else intervals.ANY
    return intervals.wrap(exact, type)
