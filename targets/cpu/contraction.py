"""Fuses each product with the sum that it is a term of.

A C compiler would do so only within a basic block. A work-item's result would then depend on which
copy of the code runs it: that for a whole pack, a masked one or an edge.
"""

from __future__ import annotations

from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar


class Contracted(ir.Op, operands="operands"):
    """An `fma` that is a product and a sum on a processor without that instruction."""


def contract(value: ir.Expr) -> ir.Expr:
    match value:
        case ir.Op("add" | "sub" as name, (left, right), Scalar.FLOAT32 | Scalar.FLOAT64 as type):

            def signed(term: ir.Expr) -> ir.Expr:
                return term if name == "add" else builder.op("neg", term)

            match left, right:
                case _, ir.Op("mul", (first, second)):
                    return Contracted("fma", (signed(first), second, left), type)
                case ir.Op("mul", factors), _:
                    return Contracted("fma", (*factors, signed(right)), type)
    return value
