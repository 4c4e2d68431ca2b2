"""Keeps a counter in a scalar while the lanes that are still in a loop agree on it.

In an insertion sort every lane counts `k` down from the same start, and only leaves in its own
time. So the loop gets a `k` of its own, which is uniform or linear, and finds whole registers. Each
lane copies that as it goes, for the code after the loop.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from polykern.targets.cpu.vectorise.shapes import LINEAR_TYPES, Shapes
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements, rename

_Twins = dict[tuple[int, ir.Var], ir.Var]  # by the id of a loop, and the variable outside it


def with_own_counters(block: ir.Block, shapes_of: Callable[[ir.Block], Shapes]) -> ir.Block:
    candidates = list(_candidates(block))
    shapes = shapes_of(block) if candidates else None
    twins = {
        (id(loop), var): builder.twin(var)
        for loop, var in candidates
        if shapes and shapes.needs_registers(var)
    }
    if not twins:
        return block
    shapes = shapes_of(_split(block, twins))
    gains = {key: twin for key, twin in twins.items() if not shapes.needs_registers(twin)}
    return _split(block, gains) if gains else block


def _candidates(block: ir.Block) -> Iterator[tuple[ir.Stmt, ir.Var]]:
    """Each loop with each integer that it advances, and tests or indexes by,
    if the block around it gives that its start."""
    last_writer: dict[ir.Var, ir.Stmt] = {}
    for statement in block:
        if isinstance(statement, ir.For | ir.While):
            for var in _counters(statement):
                if isinstance(last_writer.get(var), ir.Assign):
                    yield statement, var
        for inner in traversal.blocks(statement):
            yield from _candidates(inner)
        last_writer |= dict.fromkeys(traversal.writes((statement,)), statement)


def _counters(loop: ir.For | ir.While) -> list[ir.Var]:
    statements = list(traversal.statements((loop,)))
    counters: set[ir.Var] = set()
    for statement in reversed(statements):
        uses = (e for e in traversal.expressions(statement) if isinstance(e, ir.Element))
        for use in [statement] if isinstance(statement, ir.While | ir.If) else uses:
            counters.update(var for var in variables_read(use) if var.type in LINEAR_TYPES)
        if isinstance(statement, ir.Assign) and statement.declares and statement.var in counters:
            counters.update(variables_read(statement))
    others = (s for s in statements if not isinstance(s, ir.Assign) or s.declares)
    counters.difference_update(var for s in others for var in traversal.assigned(s))
    return [var for var in dict.fromkeys(traversal.writes(loop.body)) if var in counters]


def _split(block: ir.Block, twins: _Twins) -> ir.Block:
    done: list[ir.Stmt] = []
    for original in block:
        statement = traversal.map_blocks(original, lambda inner: _split(inner, twins))
        own = {var: twin for (loop, var), twin in twins.items() if loop == id(original)}
        for var, twin in own.items():
            at = max(k for k, s in enumerate(done) if var in traversal.assigned(s))
            start = done[at]
            assert isinstance(start, ir.Assign)
            first = ir.Assign(twin, start.value, "variable", span=start.span)
            done[at : at + 1] = first, replace(start, value=twin)
        done += _copying(statement, own) if own else (statement,)
    return tuple(done)


def _copying(loop: ir.Stmt, twins: dict[ir.Var, ir.Var]) -> ir.Block:
    outer = {twin: var for var, twin in twins.items()}

    def copied(statement: ir.Stmt) -> ir.Block:
        if isinstance(statement, ir.Assign) and statement.var in outer:
            return statement, ir.Assign(outer[statement.var], statement.var, span=statement.span)
        return (statement,)

    return map_statements(rename((loop,), twins), copied)
