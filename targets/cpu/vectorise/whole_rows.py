"""Gives the usual run of a guard, the whole row, a loop of constant length: a few vector
instructions, with no tests or remainder."""

from __future__ import annotations

import dataclasses
import operator

from polykern.targets.cpu.vectorise.lane_formulas import Formulas
from polykern.targets.cpu.weights import weight
from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.types import Buffer

MAX_WIDTH = 64  # a longer row hides what its loop's set-up costs
MAX_WEIGHT = 8


def specialise_whole_row(region: ir.For, width: int) -> ir.Stmt:
    if not (
        width <= MAX_WIDTH
        and isinstance(region.stop, ir.Var)
        and isinstance(region.hint, ir.Vectorise)
        and weight(region.body) <= MAX_WEIGHT
        and any(accesses.is_global(var) for var in traversal.mentions(region.body))
        and _fits_arrays(region, width)
    ):
        return region
    zero, stop = (builder.number(n, builder.scalar(region.counter)) for n in (0, width))
    ends = ((region.start, zero), (region.stop, stop))
    is_whole = builder.all_of(builder.op("eq", end, value) for end, value in ends if end != value)
    whole = dataclasses.replace(region, start=zero, stop=stop)
    return ir.If(is_whole, (whole,), (region,), span=region.span)


def _fits_arrays(region: ir.For, width: int) -> bool:
    """False if a whole row plainly overruns a shared array, which compilers would warn of."""
    formulas = Formulas(region.body, [region.counter])
    return all(
        0 <= _value(formulas.at(index, lane)) < extent
        for element in traversal.all_expressions(region.body)
        if isinstance(element, ir.Element) and isinstance(element.array.type, Buffer)
        for index, extent in zip(element.indices, element.array.type.shape, strict=True)
        for lane in (0, width - 1)
    )


def _value(expression: ir.Expr) -> int:
    """Of an index, if what is not known in it were 0."""
    match expression:
        case ir.Cast(operand):
            return _value(operand)
        case ir.Op("add" | "sub" | "mul" as name, operands):
            result: int = getattr(operator, name)(*map(_value, operands))
            return result
    return integer_value(expression) or 0
