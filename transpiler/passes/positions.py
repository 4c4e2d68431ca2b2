"""Turns each index that needs no test into its position from the start of its axis."""

from __future__ import annotations

import functools
from dataclasses import replace

from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import map_functions
from polykern.transpiler.ir.types import Pointer, Scalar

_NOWHERE = Span(__file__, 1, 0, 0, "")


def resolve_positions(kernel: ir.Kernel) -> ir.Kernel:
    return map_functions(
        kernel, lambda f: replace(f, body=traversal.rewrite_block(f.body, _resolved))
    )


def _resolved(expression: ir.Expr) -> ir.Expr:
    """Also folds what a constant index could not, while it had its bounds."""
    match expression:
        case ir.Bounded(tested=False):
            return position(expression)
        case ir.Offset(indices) if all(map(_is_zero, indices)):
            return indices[0]
        case ir.Op("add", (left, right)) if _is_zero(left) and isinstance(right, ir.Offset):
            return right
        case ir.Op("add", (ir.Literal(origin=None), ir.Literal(origin=None)), type):
            value = integer_value(expression)
            return expression if value is None else builder.number(value, type)
        case ir.Address(ir.Element(array, (start,))) if _is_zero(start):
            return array if isinstance(array.type, Pointer) else expression
    return expression


def _is_zero(index: ir.Expr) -> bool:
    return isinstance(index, ir.Literal) and index.value == 0


def position(bounded: ir.Bounded) -> ir.Expr:
    """In the extent's type, which holds any index that is in bounds."""
    extent, type = bounded.extent, builder.scalar(bounded.extent)
    index = builder.cast(bounded.index, type)
    if bounded.sign > 0 or builder.scalar(bounded.index).is_unsigned:
        return index
    if isinstance(extent, ir.Literal):  # the Python that it came from may be far away
        extent = replace(extent, origin=None)
    if bounded.sign == 0:
        return ir.Call(_from_end(type), (index, extent))
    match index:
        case ir.Op("neg", (distance,)):
            return builder.op("sub", extent, distance)
        case ir.Literal(value) if type.holds(-int(value)):
            return builder.op("sub", extent, replace(index, value=-value))
    return builder.op("add", extent, index)


def is_from_end(expression: ir.Expr) -> bool:
    function = expression.function if isinstance(expression, ir.Call) else None
    return bool(function and function.prelude and function.name == "from_end")


@functools.cache
def _from_end(type: Scalar) -> ir.Function:
    index, length, result = (ir.Var(name, type) for name in ("index", "length", "result"))
    wrapped = ir.Select(builder.op("lt", index, 0), builder.op("add", index, length), index, type)
    body = (ir.Return((wrapped,), span=_NOWHERE),)
    docstring = "A negative index counts from the end."
    return ir.Function(
        "from_end", (index, length), (result,), body, _NOWHERE, docstring, prelude=True
    )
