"""Computes indices in 64 bits where they step with a loop.

Signed arithmetic wraps here, so a C compiler cannot assume that 32-bit `first + lane` gives
consecutive addresses. `(long long)first + lane` does.
"""

from __future__ import annotations

import dataclasses

from polykern.targets.cpu.vectorise.lane_formulas import Formulas
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.specialisation import MAX_NARROW_SPAN


def widen_indices(region: ir.For, formulas: Formulas, width: int) -> ir.For:
    counters = {s.counter for s in traversal.statements(region.body) if isinstance(s, ir.For)}

    def widen(index: ir.Expr) -> ir.Expr | None:
        """None unless the index steps with a lane or a counter, and in no other way."""
        if not counters.isdisjoint(variables_read(index)):
            slope = None
        elif (slope := formulas.slope(index)) == 0:
            return None
        # A valid index less such a multiple of the lane fits 32 bits, so this is exact.
        if slope and abs(slope) * width <= MAX_NARROW_SPAN:
            lane = builder.cast(formulas.lane, Scalar.INT64)
            offset = builder.op("mul", builder.number(abs(slope), Scalar.INT64), lane)
            first = builder.cast(formulas.at(index, 0), Scalar.INT64)
            return builder.op("add" if slope > 0 else "sub", first, offset)
        match index:
            case ir.Var() if index in counters:
                return builder.cast(index, Scalar.INT64)
            case ir.Op("add" | "sub" | "mul" as name, operands):
                wide = [widen(operand) for operand in operands]
                if any(wide):
                    pairs = zip(wide, operands, strict=True)
                    return builder.op(name, *(w or builder.cast(e, Scalar.INT64) for w, e in pairs))
        return None

    def change(expression: ir.Expr) -> ir.Expr:
        if not isinstance(expression, ir.Element):
            return expression
        indices = [
            widen(index) or index if index.type is Scalar.INT32 else index
            for index in expression.indices
        ]
        return ir.Element(expression.array, tuple(indices))

    return dataclasses.replace(region, body=traversal.rewrite_block(region.body, change))
