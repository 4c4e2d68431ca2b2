"""Removes the assignments and empty branches that rewriting leaves behind."""

from __future__ import annotations

import dataclasses

from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir


def prune(block: ir.Block) -> ir.Block:
    own = {s.var for s in traversal.statements(block) if isinstance(s, ir.Allocate)}
    while True:
        read = {var for s in traversal.statements(block) for var in _needs(s, own)}
        pruned = _block(block, read, set())
        if _size(pruned) == _size(block):
            return pruned
        block = pruned


def _needs(statement: ir.Stmt, own: set[ir.Var]) -> list[ir.Var]:
    """What must exist for a statement's sake. Only this block can read its `own` arrays."""
    match statement:
        case ir.Store(ir.Element(ir.Var() as array, indices), value) if array in own:
            return [var for operand in (*indices, value) for var in variables_read(operand)]
        case ir.Invoke() | ir.Atomic() | ir.Exchange():
            return [*variables_read(statement), *traversal.assigned(statement)]
    return variables_read(statement)


def _size(block: ir.Block) -> int:
    return sum(1 for _ in traversal.statements(block))


def _is_empty(block: ir.Block) -> bool:
    return all(isinstance(statement, ir.Comment | ir.Blank) for statement in block)


def _block(block: ir.Block, read: set[ir.Var], read_later: set[ir.Var]) -> ir.Block:
    """Goes backwards, since one constant may be declared in several scopes."""
    kept: list[ir.Stmt] = []
    for statement in reversed(block):
        statement = traversal.map_blocks(statement, lambda inner: _block(inner, read, read_later))
        match statement:
            case ir.Assign(var, declares="const") if var not in read_later:
                continue
            case ir.Assign(var) | ir.Declare(var) | ir.Allocate(var) if var not in read:
                continue
            case ir.Store(ir.Element(ir.Var() as array)) if array not in read:
                continue
            case ir.For(body=body) if _is_empty(body):
                continue
            case ir.If(condition, then, otherwise) if _is_empty(then):
                if _is_empty(otherwise):
                    continue
                opposite = builder.negation(condition)
                statement = dataclasses.replace(
                    statement, condition=opposite, then=otherwise, otherwise=()
                )
        read_later.difference_update(traversal.declared(statement))
        read_later.update(variables_read(statement))
        kept.append(statement)
    return tuple(reversed(kept))
