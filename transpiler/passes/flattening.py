"""Turns the index on each axis of an array into the one offset that a pointer takes.

Until here an element keeps its axes apart, so that an analysis can bound one of them, or tell which
work-item owns the element.
"""

from __future__ import annotations

import functools
from dataclasses import replace

from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import map_functions


def flatten_offsets(kernel: ir.Kernel) -> ir.Kernel:
    functions = traversal.functions(kernel.function)
    statements = (s for function in functions for s in traversal.statements(function.body))
    if not any(isinstance(e, ir.Offset) for s in statements for e in traversal.expressions(s)):
        return kernel
    return map_functions(kernel, lambda f: replace(f, body=traversal.rewrite_block(f.body, _flat)))


def _flat(offset: ir.Expr) -> ir.Expr:
    if not isinstance(offset, ir.Offset):
        return offset
    if offset.strides:
        return functools.reduce(_plus, map(_times, offset.indices, offset.strides))
    total = offset.indices[0]
    for index, length in zip(offset.indices[1:], offset.lengths, strict=True):
        total = _plus(_times(total, length), index)
    return total


def _plus(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return _computed(builder.op("add", a, b))


def _times(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    if integer_value(b) == -1 and integer_value(a) is None:  # along a reversed axis
        return builder.op("neg", a)
    match a, b:
        case ir.Op("mul", (row, ir.Literal(origin=None) as length)), ir.Literal(origin=None):
            return _times(row, _times(length, b))
    return _computed(builder.op("mul", a, b))


def _computed(term: ir.Expr) -> ir.Expr:
    """The user did not write this arithmetic, so only what has a name is worth showing."""
    value = integer_value(term)
    if value is None or not all(isinstance(e, ir.Literal) for e in traversal.operands(term)):
        return term
    return builder.number(value, builder.scalar(term)) if isinstance(term, ir.Op) else term
