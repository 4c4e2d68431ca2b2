"""Marks a helper's loops along the rows of a private array, so that the rows stay in vectors.

Left alone, gcc unrolls a loop of up to 16 rounds into scalars, and does not vectorise those.
"""

from __future__ import annotations

from polykern.targets.cpu.locality.interchange import rounds
from polykern.targets.cpu.vectorise.vectors import as_vector_loop
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_statements

MIN_ROUNDS = 4


def mark_rows(body: ir.Block) -> ir.Block:
    viewed = {e.element.array for e in traversal.all_expressions(body) if isinstance(e, ir.Address)}
    tiles = {s.var for s in body if isinstance(s, ir.Allocate) and s.var not in viewed}

    def mark(statement: ir.Stmt) -> ir.Block:
        match statement:
            case ir.For(counter, body=[ir.Store(members=()) as store]) if (
                rounds(statement) or 0
            ) >= MIN_ROUNDS and _is_row_update(store, counter, tiles):
                return (as_vector_loop(statement),)
        return (statement,)

    return map_statements(body, mark) if tiles else body


def _is_row_update(store: ir.Store, counter: ir.Var, tiles: set[ir.Var]) -> bool:
    """Whether it goes along a tile, and no round touches what another writes."""
    written, parts = store.element, list(traversal.expressions(store))
    elements = [e for e in parts if isinstance(e, ir.Element)]
    return (
        _steps(written, counter)
        and any(e.array in tiles and _steps(e, counter) for e in elements)
        and all(e == written or _are_apart(e.array, written.array, tiles) for e in elements)
        and not any(isinstance(e, ir.Call) and _may_load(e.function) for e in parts)
    )


def _steps(element: ir.Element, counter: ir.Var) -> bool:
    """Whether each round has the next element."""
    *fixed, last = element.indices
    if isinstance(last, ir.Op) and last.name == "add":
        fixed, last = [*fixed, last.operands[0]], last.operands[1]
    return last is counter and all(counter not in variables_read(index) for index in fixed)


def _are_apart(a: ir.Expr, b: ir.Expr, tiles: set[ir.Var]) -> bool:
    return a is not b and (a in tiles or b in tiles)


def _may_load(root: ir.Function) -> bool:
    return any(
        function.is_native or accesses.touches_memory(function.body)
        for function in traversal.functions(root)
    )
