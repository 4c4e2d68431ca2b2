"""Lets a batch of groups make one atomic update where each would make its own.

Groups often end by adding their shared bins to the same global ones, and the cores contend for
those. Integer updates whose old value nobody reads give the same result combined beforehand.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements, substitute

_COMBINED_BY = {
    "add": "add",
    "sub": "add",
    "min": "min",
    "max": "max",
    "and": "bit_and",
    "or": "bit_or",
    "xor": "bit_xor",
}


def merge_atomics(block: ir.Block, member: ir.Var) -> ir.Block:
    """`member` counts the groups of a batch, from 0 and at least once."""

    def merge(loop: ir.Stmt) -> ir.Block:
        if not (isinstance(loop, ir.For) and loop.counter is member and _only_updates(loop)):
            return (loop,)
        return map_statements(loop.body, lambda statement: _combined(statement, loop))

    return tuple(merged for statement in block for merged in merge(statement))


def _only_updates(loop: ir.For) -> bool:
    """Whether the groups differ only in the operands of such updates, and do nothing else."""
    statements = list(traversal.statements(loop.body))
    own = {var for statement in statements for var in traversal.declared(statement)}
    for statement in statements:
        parts = list(traversal.expressions(statement))
        if isinstance(statement, ir.Atomic):
            element, type = statement.element, statement.type
            if statement.result or statement.kind not in _COMBINED_BY or type.is_float:
                return False
            if statement.operands[0].type is not type:
                return False
            if not accesses.is_global(element.array) or any(map(_reads_global, parts[1:])):
                return False
            parts = list(traversal.expressions(element))[1:]
        elif not isinstance(statement, ir.Comment | ir.Blank | ir.Assign | ir.If | ir.For):
            return False
        if any(part is loop.counter or _reads_global(part) for part in parts):
            return False
    return traversal.contains(loop.body, ir.Atomic) and own.issuperset(traversal.writes(loop.body))


def _reads_global(part: ir.Expr) -> bool:
    """Such a read might see another group's update."""
    return isinstance(part, ir.Call) or (
        isinstance(part, ir.Element) and accesses.is_global(part.array)
    )


def _combined(atomic: ir.Stmt, loop: ir.For) -> Iterator[ir.Stmt]:
    if not isinstance(atomic, ir.Atomic):
        yield atomic
        return
    (operand,), span = atomic.operands, atomic.span
    total, other = builder.temporary("total", atomic.type), builder.twin(loop.counter)
    first, later = (substitute(operand, {loop.counter: at}) for at in (loop.start, other))
    step = ir.Assign(total, builder.op(_COMBINED_BY[atomic.kind], total, later), span=span)
    yield ir.Assign(total, first, "variable", span=span)
    yield builder.count_up(
        other, builder.number(1, builder.scalar(other)), loop.stop, (step,), span
    )
    yield dataclasses.replace(atomic, operands=(total,))
