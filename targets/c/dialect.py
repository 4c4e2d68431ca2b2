"""What differs between the languages of the C family, as data. The defaults are GNU C's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from polykern.targets.rendering import Template
from polykern.transpiler.ir.types import Scalar, Space


class Precedence(IntEnum):
    CONDITIONAL = 0
    OR = 1
    AND = 2
    BIT_OR = 3
    BIT_XOR = 4
    BIT_AND = 5
    EQUALITY = 6
    RELATION = 7
    SHIFT = 8
    SUM = 9
    PRODUCT = 10
    UNARY = 11
    POSTFIX = 12


class Code(NamedTuple):
    text: str
    precedence: Precedence = Precedence.POSTFIX

    def within(self, precedence: int) -> str:
        """The text, as an operand that must bind at least so tightly."""
        return self.text if self.precedence >= precedence else f"({self.text})"


class Form(NamedTuple):
    """The spelling of an operation: `{0}`, `{1}`, ... are its operands, `{type}` is its result's
    type and `{f}` is "f" for a `float32` operand."""

    text: str
    precedence: Precedence = Precedence.POSTFIX
    operands: Precedence = Precedence.CONDITIONAL  # an operand that binds less gets parentheses


C_TYPES = {
    Scalar.BOOL: "bool",
    Scalar.INT8: "signed char",
    Scalar.INT16: "short",
    Scalar.INT32: "int",
    Scalar.INT64: "long long",
    Scalar.UINT8: "unsigned char",
    Scalar.UINT16: "unsigned short",
    Scalar.UINT32: "unsigned",
    Scalar.UINT64: "unsigned long long",
    Scalar.FLOAT32: "float",
    Scalar.FLOAT64: "double",
}

# OpenCL's and Metal's.
SHORT_TYPES = C_TYPES | {
    Scalar.INT8: "char",
    Scalar.INT64: "long",
    Scalar.UINT8: "uchar",
    Scalar.UINT16: "ushort",
    Scalar.UINT32: "uint",
    Scalar.UINT64: "ulong",
}

NON_FINITE_MACROS = {
    "infinity.float32": Form("INFINITY"),
    "infinity.float64": Form("(double)INFINITY", Precedence.UNARY),
    "nan.float32": Form("NAN"),
    "nan.float64": Form("(double)NAN", Precedence.UNARY),
}


class Vectors(NamedTuple):
    """The types that move several elements in one access. Each may alias its elements."""

    types: Mapping[tuple[Scalar, int], str]  # by element and length
    lane: str = ".{x}"  # `{x}` is x, y, z or w, and `{k}` counts from 0
    make: str = "{type}{{{items}}}"
    by_lanes: bool = False  # whether even a vector of that very type is copied a lane at a time
    aligned: str = "(size_t){pointer} % {bytes} == 0"  # empty if any element may start one
    align: str = ""  # what gives a shared array the widest one's alignment
    aligned_shared: str = ""  # in place of `aligned`, if shared memory needs another test
    apart: str = ""  # ends a store's scalar branch, so that no compiler merges it with the other
    opaque: str = ""  # starts a load's scalar branch, likewise, by hiding its `{pointer}`


class NativeVectors(NamedTuple):
    """The language's own types for short vectors in variables. `Vectors.make` builds them."""

    types: Mapping[tuple[Scalar, int], str]
    lane: str = ".{x}"  # as in `Vectors`
    subscripts: bool = False  # whether `v[k]` takes a run-time index
    operators: bool = False  # whether `+`, `-`, `*` and `/` are built in, also with a scalar
    functions: frozenset[str] = frozenset()  # the `Operator`s of floats that are, besides
    moves: Mapping[str, str] = {}  # "load" and "store" of a row of `{n}`, with their operands


# The functions of vectors that OpenCL, SYCL and Metal all have, each as accurate as the scalar's.
VECTOR_FUNCTIONS = frozenset({"dot", "cross", "fabs", "floor", "ceil", "trunc", "rint", "sqrt"})


def vector_types(
    names: Mapping[Scalar, str], lengths: tuple[int, ...] = (2, 4)
) -> dict[tuple[Scalar, int], str]:
    """`float2` and `float4` for "float", and so on."""
    return {(type, n): f"{name}{n}" for type, name in names.items() for n in lengths}


def short_vectors(*types: Scalar, prefix: str = "") -> dict[tuple[Scalar, int], str]:
    """Those of `float`, `int` and `uint`, and of any further types, with two to four items."""
    types = (Scalar.FLOAT32, Scalar.INT32, Scalar.UINT32, *types)
    return vector_types({type: prefix + SHORT_TYPES[type] for type in types}, (2, 3, 4))


@dataclass(frozen=True)
class Dialect:
    templates: tuple[Template, ...] = ("c.jinja",)  # a later one's macros override an earlier's
    types: Mapping[Scalar, str] = field(default_factory=lambda: C_TYPES)
    long_suffix: str = "LL"
    spaces: Mapping[Space, str] = field(default_factory=dict)  # what qualifies a pointer
    shared: str = ""  # what qualifies a shared array
    restrict: str = "restrict"
    helper: str = "static inline"  # what qualifies a helper function
    references: bool = False  # whether it is C++, with references and overloads
    structured_bindings: bool = False
    static_assert: str = ""  # the keyword, if there is one
    # A half that is not in `types` is kept as its bits. One that is not here computes as a float.
    half_operators: frozenset[Scalar] = frozenset()
    vectors: Vectors | None = None
    native_vectors: NativeVectors | None = None
    printf: str = "__builtin_printf"
    printf_arguments: int = 32  # the most that one call takes after its format
    reserved: frozenset[str] = frozenset()  # besides those of `reserved.py`

    # A function is spelled by `forms["clz.uint64"]` (its first operand's type), else by
    # `forms["clz"]`, else as a call of `function`. Besides the rows of `OPERATIONS` there are
    # "infinity" and "nan", and "bitcast.float32.int32" and the like are tried first. A
    # conversion to or from a half may have a form too, such as "cast.float16.float32".
    forms: Mapping[str, Form] = field(default_factory=dict)
    function: str = "__builtin_{name}{f}"
