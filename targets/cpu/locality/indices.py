"""Computes in 64 bits the part of an index that steps with the lane.

Signed arithmetic wraps here, so a C compiler cannot see that 32-bit `first + lane + 1` is next to
`first + lane`. It would work out each address afresh, and load a shared row twice.
"""

from __future__ import annotations

import functools
from dataclasses import replace

from polykern.targets.cpu.vectorise.formulas import Outside
from polykern.targets.cpu.vectorise.memory.places import Index
from polykern.targets.cpu.vectorise.memory.records import MAX_STRIDE
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.builder import cast, op
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.dead_code import prune

MAX_OFFSET = 1 << 20  # a valid index, less this and a multiple of the lane, still fits 32 bits


def widen_indices(region: ir.For) -> ir.For:
    lane, outside = region.counter, Outside(region, also=[region.counter])

    def change(element: ir.Expr) -> ir.Expr:
        if not (isinstance(element, ir.Element) and accesses.is_global(element.array)):
            return element
        index = element.indices[0].type is Scalar.INT32 and outside.value(element.indices[0])
        terms, offset = Index(index, None).coefficients() if index else ({}, 0)
        slope = terms.pop(lane, 0)
        if not 0 < abs(slope) <= MAX_STRIDE or abs(offset) > MAX_OFFSET:
            return element
        if any(
            lane in variables_read(term) or not Scalar.INT32.holds(n) for term, n in terms.items()
        ):
            return element
        first = functools.reduce(_plus, terms.items(), builder.zero(Scalar.INT32))
        wide = _plus(cast(first, Scalar.INT64), (cast(lane, Scalar.INT64), slope))
        return replace(element, indices=(op("add" if offset > 0 else "sub", wide, abs(offset)),))

    return replace(region, body=prune(traversal.rewrite_block(region.body, change)))


def _plus(total: ir.Expr, product: tuple[ir.Expr, int]) -> ir.Expr:
    term, factor = product
    is_minus = factor == -1
    return op(
        "sub" if is_minus else "add",
        total,
        op("mul", builder.number(1 if is_minus else factor, builder.scalar(term)), term),
    )
