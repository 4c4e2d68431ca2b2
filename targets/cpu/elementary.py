"""The mathematical functions that templates/cpu_math.jinja has in a form that vectorises."""

from __future__ import annotations

import dataclasses

from polykern.targets.c.expressions import known_value
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar

MAX_COPIES = 48  # of these functions, inlined in one kernel: each takes time to compile
BUILT_ON_EXP = ("erf", "erfc")

_FOR_BOTH = ("exp", "exp2", "log", "log2", "tanh", "hypot")
_NAMES = {
    Scalar.FLOAT32: {*_FOR_BOTH, "sin", "cos", *BUILT_ON_EXP},
    Scalar.FLOAT64: {*_FOR_BOTH},
}


@dataclasses.dataclass(frozen=True)
class Format:
    """What the template needs to know of a float type."""

    type: str
    f: str  # ends a literal, or a builtin's name
    unsigned: str
    fraction: int  # bits
    bias: int
    one: str  # as bits
    root_half: str  # as bits
    log_2: tuple[str, str]  # rounded, and what that left out
    log2_e: tuple[str, str]

    @property
    def fma(self) -> str:
        return f"__builtin_fma{self.f}"

    @property
    def infinity(self) -> str:
        return f"__builtin_inf{self.f}()"

    @property
    def from_value(self) -> str:
        return f"union {{ {self.type} value; {self.unsigned} bits; }}"

    @property
    def from_bits(self) -> str:
        return f"union {{ {self.unsigned} bits; {self.type} value; }}"


FORMATS = {
    Scalar.FLOAT32: Format(
        type="float",
        f="f",
        unsigned="unsigned",
        fraction=23,
        bias=127,
        one="0x3F800000",
        root_half="0x3F3504F3",
        log_2=("0.6931472f", "-1.9046542e-09f"),
        log2_e=("1.442695f", "1.925963e-08f"),
    ),
    Scalar.FLOAT64: Format(
        type="double",
        f="",
        unsigned="unsigned long long",
        fraction=52,
        bias=1023,
        one="0x3FF0000000000000",
        root_half="0x3FE6A09E667F3BCD",
        log_2=("0.6931471805599453", "2.3190468138462996e-17"),
        log2_e=("1.4426950408889634", "2.0355273740931033e-17"),
    ),
}


def has_vector_form(op: ir.Op) -> bool:
    return op.name in _NAMES.get(op.type, ()) or root_power(op) is not None


def root_power(op: ir.Op) -> float | None:
    """The exponent of a power that is quicker by way of a square root."""
    exponent = known_value(op.operands[-1]) if op.name == "pow" else None
    return exponent if exponent in (-1.5, -0.5, 0.5, 1.5) else None


def always_inlined(root: ir.Function) -> set[ir.Function]:
    """The functions that use these, directly or not: a call left in a loop would keep it scalar.
    None, if that would make too many copies."""
    copies: dict[ir.Function, int] = {}
    for function in traversal.functions(root):
        own = (e for e in traversal.all_expressions(function.body) if isinstance(e, ir.Op))
        inherited = (copies[callee] for callee in traversal.callees(function))
        copies[function] = sum(map(has_vector_form, own)) + sum(inherited)
    return {f for f, count in copies.items() if count} if copies[root] <= MAX_COPIES else set()
