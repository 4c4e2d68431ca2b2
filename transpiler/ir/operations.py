"""The operations of the IR, and the types that each takes and gives.

Names are C's. Unsigned, 8-bit and 16-bit results wrap to their type. Of `float16` and
`bfloat16` there are only `HALF_OPERATIONS`, each rounded; the rest go through `float32`.
"""

from typing import Literal, NamedTuple


class Operation(NamedTuple):
    """Operands share one type, whose NumPy kind is in `kinds`, unless `last` says otherwise."""

    arity: int
    kinds: str
    result: Literal["same", "bool", "int32", "any"] = "same"
    last: Literal["same", "integer", "int32"] = "same"


def _rows(names: str, operation: Operation) -> dict[str, Operation]:
    return dict.fromkeys(names.split(), operation)


OPERATIONS = {
    **_rows("add sub mul", Operation(2, "iuf")),
    # On integers these truncate. A zero divisor, or the lowest value by -1, must not trap.
    "div": Operation(2, "iuf"),
    "rem": Operation(2, "iu"),
    "neg": Operation(1, "iuf"),
    **_rows("bit_and bit_or bit_xor", Operation(2, "biu")),
    "bit_not": Operation(1, "iu"),
    **_rows("shl shr", Operation(2, "iu", last="integer")),  # shr keeps a signed value's sign
    **_rows("lt le gt ge eq ne", Operation(2, "biuf", "bool")),
    **_rows("logical_and logical_or", Operation(2, "b")),
    "logical_not": Operation(1, "b"),
    "abs": Operation(1, "i"),
    **_rows("min max", Operation(2, "iu")),
    # Of 32- and 64-bit values. The clz of zero is the type's width.
    **_rows("popcount clz", Operation(1, "u", "int32")),
    "bitcast": Operation(1, "iuf", "any"),  # between a float and an integer of its size
    "uniform": Operation(1, "biuf"),  # its operand, which the user promises is uniform
    **_rows(
        "fabs sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan "
        "sinh cosh tanh asinh acosh atanh erf erfc lgamma tgamma floor ceil trunc rint",
        Operation(1, "f"),
    ),
    **_rows("pow atan2 hypot fmod remainder fmin fmax copysign nextafter", Operation(2, "f")),
    "fma": Operation(3, "f"),
    "ldexp": Operation(2, "f", last="int32"),
    **_rows("isnan isinf isfinite signbit", Operation(1, "f", "bool")),
    # Python's // and % on signed integers. A pass replaces them, so no target sees them.
    **_rows("floor_div floor_mod", Operation(2, "i")),
}

HALF_OPERATIONS = frozenset(
    {"add", "sub", "mul", "div", "neg", "lt", "le", "gt", "ge", "eq", "ne", "bitcast", "uniform"}
)
