"""Asks early for the rows that a loop will read next, where the processor cannot guess them.

A grid-stride loop, or a loop over tiles, reads a short row and then jumps far away.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from polykern.targets.cpu.short_loops import is_short
from polykern.targets.cpu.vectorise.formulas import MAX_NODES, Outside
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.costs import is_cheap
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import substitute
from polykern.transpiler.ir.types import Pointer, Scalar, Space

LINE_BYTES = 64
MAX_ROWS = 4  # for one region
TILES_AHEAD, STRIDES_AHEAD = 1, 2


class Prefetch(ir.Function):
    """The template writes this function. Its argument need not be a valid address."""


_ADDRESS = ir.Var("address", Pointer(Scalar.UINT8, Space.GLOBAL, writable=False))
_PREFETCH = Prefetch(
    "fetch_early", (_ADDRESS,), (), (), Span("", 0, 0, 0, ""), pure=False, prelude=True
)


def add_prefetches(block: ir.Block, lanes: Sequence[ir.Var]) -> ir.Block:
    return _Place(lanes, {}, in_row=len(lanes) == 1).block(block)


@dataclasses.dataclass(frozen=True)
class _Place:
    lanes: Sequence[ir.Var]
    ahead: Mapping[ir.Var, ir.Expr]  # what variables will be in a later round of the loop
    in_row: bool  # a loop here goes along one row, and not over whole tiles

    def block(self, block: ir.Block) -> ir.Block:
        result: list[ir.Stmt] = []
        here = self
        for statement in block:
            match statement:
                case ir.For(counter) if counter is self.lanes[-1]:
                    result += _with_prefetches(statement, here.ahead)
                    continue
                case ir.Assign(var, value, "const") if _follows(value, here.ahead):
                    later = substitute(value, here.ahead)
                    if sum(1 for _ in traversal.expressions(later)) <= MAX_NODES:
                        here = dataclasses.replace(here, ahead={**here.ahead, var: later})
                case _:
                    statement = traversal.map_blocks(statement, here.inside(statement).block)
            result.append(statement)
        return tuple(result)

    def inside(self, loop: ir.Stmt) -> _Place:
        if not isinstance(loop, ir.For):
            return self
        if loop.counter in self.lanes:
            return dataclasses.replace(self, in_row=True)
        if self.in_row and integer_value(loop.step) is not None:
            return self
        if self.in_row and _reads_several_rows(loop):
            return dataclasses.replace(self, ahead={})
        rounds = builder.number(
            STRIDES_AHEAD if self.in_row else TILES_AHEAD, builder.scalar(loop.step)
        )
        later = builder.op("add", loop.counter, builder.op("mul", rounds, loop.step))
        return dataclasses.replace(self, ahead={loop.counter: later})


def _reads_several_rows(loop: ir.For) -> bool:
    """Then the processor keeps enough requests going by itself."""
    return any(
        isinstance(inner, ir.For)
        and is_short(inner)
        and any(map(accesses.is_global, traversal.mentions(inner.body)))
        for inner in traversal.statements(loop.body)
    )


def _with_prefetches(region: ir.For, ahead: Mapping[ir.Var, ir.Expr]) -> Iterator[ir.Stmt]:
    for row in _later_rows(region, ahead)[:MAX_ROWS] if ahead else ():
        address = ir.Address(row, Pointer(row.type, Space.GLOBAL, writable=False))
        call = ir.Invoke(_PREFETCH, (address,), span=region.span)
        step = builder.number(
            max(1, LINE_BYTES // row.type.itemsize), builder.scalar(region.counter)
        )
        yield dataclasses.replace(region, step=step, body=(call,), comment=None)
    yield region


def _later_rows(region: ir.For, ahead: Mapping[ir.Var, ir.Expr]) -> list[ir.Element]:
    outside, shapes = Outside(region, also=[region.counter]), Shapes((), region.counter)
    rows: dict[ir.Element, None] = {}
    for element in traversal.all_expressions(region.body):
        if isinstance(element, ir.Element) and accesses.is_global(element.array):
            array, index = map(outside.value, (element.array, element.indices[0]))
            if array and index and shapes.constant_slope(index) == 1 and _follows(index, ahead):
                rows[ir.Element(array, (substitute(index, ahead),))] = None
    return list(rows)


def _follows(expression: ir.Expr, ahead: Mapping[ir.Var, ir.Expr]) -> bool:
    """Whether an expression is cheap arithmetic on what the loop advances."""
    return any(var in ahead for var in variables_read(expression)) and all(
        map(is_cheap, traversal.expressions(expression))
    )
