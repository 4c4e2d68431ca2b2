"""Turns a small private array into variables, if it has no view and its indices are constants.

That is what a register tile is once its loops are unrolled, and a generator's state once its
functions are inlined. As variables, the members that all lanes agree on are computed only once.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.ir.types import Buffer, Scalar, Space

MAX_CELLS = 32  # the registers of the largest processors

_Position = tuple[int | None, ...]


def promote_cells(block: ir.Block) -> ir.Block:
    """The block has no declarations, and its structs have been split."""
    cells: dict[ir.Expr, dict[_Position, ir.Var]] = {}
    for statement in block:
        match statement:
            case ir.Allocate(ir.Var(name, Buffer(Scalar() as type, Space.PRIVATE, shape)) as array):
                if math.prod(shape) <= MAX_CELLS:
                    cells[array] = _variables(name, type, shape)
    for expression in traversal.all_expressions(block) if cells else ():
        match expression:
            case ir.Address(element):
                cells.pop(element.array, None)
            case ir.Element(ir.Var() as array) if _position(expression) not in cells.get(array, ()):
                cells.pop(array, None)
    if not cells:
        return block

    def read(expression: ir.Expr) -> ir.Expr:
        if isinstance(expression, ir.Element) and expression.array in cells:
            return cells[expression.array][_position(expression)]
        return expression

    def written(statement: ir.Stmt) -> Iterator[ir.Stmt]:
        if isinstance(statement, ir.Store) and isinstance(var := read(statement.element), ir.Var):
            yield ir.Assign(var, statement.value, span=statement.span, comment=statement.comment)
        elif not (isinstance(statement, ir.Allocate) and statement.var in cells):
            yield statement

    return traversal.rewrite_block(map_statements(block, written), read)


def _variables(name: str, type: Scalar, shape: tuple[int, ...]) -> dict[_Position, ir.Var]:
    positions = list(itertools.product(*map(range, shape)))
    names = ["_".join(map(str, (name, *at))) for at in positions] if positions[1:] else [name]
    return {at: builder.temporary(own, type) for at, own in zip(positions, names, strict=True)}


def _position(element: ir.Element) -> _Position:
    return tuple(map(integer_value, element.indices))
