"""Turns a private array of one element into a variable, once nothing points into it.

That is what a generator's state is after inlining. As variables, the members that all lanes agree
on, such as the count of words left, are computed once, and branches on them need no mask.
"""

from __future__ import annotations

from collections.abc import Iterator

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.ir.types import Buffer, Scalar, Space


def promote_cells(block: ir.Block) -> ir.Block:
    """The block has no declarations, and its structs have been split."""
    cells: dict[ir.Expr, ir.Var] = {}
    for statement in block:
        match statement:
            case ir.Allocate(ir.Var(name, Buffer(Scalar() as type, Space.PRIVATE, (1,))) as array):
                cells[array] = ir.Var(name, type, generated=True)
    for expression in traversal.all_expressions(block) if cells else ():
        if isinstance(expression, ir.Address):
            cells.pop(expression.element.array, None)
    if not cells:
        return block

    def written(statement: ir.Stmt) -> Iterator[ir.Stmt]:
        if isinstance(statement, ir.Store) and (var := cells.get(statement.element.array)):
            yield ir.Assign(var, statement.value, span=statement.span, comment=statement.comment)
        elif not (isinstance(statement, ir.Allocate) and statement.var in cells):
            yield statement

    def read(expression: ir.Expr) -> ir.Expr:
        if isinstance(expression, ir.Element) and expression.array in cells:
            return cells[expression.array]
        return expression

    return traversal.rewrite_block(map_statements(block, written), read)
