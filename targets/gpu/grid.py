"""Maps a plain kernel onto a GPU's grid, which has three dimensions and only whole groups."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from polykern.targets.emitted import GRID_RANK, grid_axes
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar


def guard(kernel: ir.Kernel) -> tuple[ir.Kernel, tuple[ir.Var, ...]]:
    """The kernel, returning early outside its range, and the parameters added for that range.

    The axis of each `Id` in the result counts the grid's dimensions, from the slowest.
    """
    if kernel.cooperative:
        return kernel, ()
    function, type, span = kernel.function, kernel.index_type, kernel.function.span
    suffixes = [""] if kernel.rank == 1 else [str(axis) for axis in range(kernel.rank)]
    sizes = tuple(ir.Var(f"ndrange{suffix}", type, generated=True) for suffix in suffixes)
    opening, positions = _positions(sizes, type, span)
    naming, rest, ids = _split_after_ids(function.body)
    ours = {
        node.axis: ir.Var(f"gid{suffixes[node.axis]}", type, generated=True)
        for statement in traversal.statements(rest)
        for node in traversal.expressions(statement)
        if isinstance(node, ir.Id) and node.kind == "global_id" and node.axis not in ids
    }
    ids |= ours
    naming += tuple(
        ir.Assign(ours[axis], ir.Id("global_id", axis, type), "const", span=span)
        for axis in sorted(ours)
    )
    # An id that the kernel goes on to change still holds its first value at the guard.
    changing = {s.var for s in naming if isinstance(s, ir.Assign) and s.declares != "const"}
    steady = {axis: var for axis, var in ids.items() if var not in changing}

    def lower(block: ir.Block, known: dict[int, ir.Var]) -> ir.Block:
        def change(node: ir.Expr) -> ir.Expr:
            if not isinstance(node, ir.Id):
                return node
            if node.kind == "global_size":
                return _as(sizes[node.axis], node.type)
            return _as(known.get(node.axis, positions[node.axis]), node.type)

        return traversal.rewrite_block(block, change)

    # Of the axes that share a dimension, only the first can leave its range.
    outside = [
        ir.Op("ge", (ids.get(axes[0], positions[axes[0]]), sizes[axes[0]]), Scalar.BOOL)
        for axes in reversed(grid_axes(kernel.rank))
    ]
    check = ir.If(_fold("logical_or", outside, Scalar.BOOL), (ir.Return(span=span),), span=span)
    body = (*opening, *lower(naming, {}), check, *lower(rest, steady))
    function = replace(function, parameters=function.parameters + sizes, body=body)
    return replace(kernel, function=function), sizes


def _positions(sizes: Sequence[ir.Var], type: Scalar, span: Span) -> tuple[ir.Block, list[ir.Expr]]:
    """The id on each axis in terms of the grid's, and statements that must come first."""
    grid: list[ir.Expr] = [ir.Id("global_id", k, type) for k in range(min(len(sizes), GRID_RANK))]
    folded = grid_axes(len(sizes))[-1]
    if len(folded) == 1:
        return (), grid
    outer = ir.Var("outer", type, generated=True)
    positions: list[ir.Expr] = []
    for axis in folded:
        faster = sizes[axis + 1 : folded.stop]
        position = ir.Op("div", (outer, _fold("mul", faster, type)), type) if faster else outer
        positions.append(ir.Op("rem", (position, sizes[axis]), type) if axis else position)
    return (ir.Assign(outer, grid[0], "const", span=span),), positions + grid[1:]


def _split_after_ids(body: ir.Block) -> tuple[ir.Block, ir.Block, dict[int, ir.Var]]:
    """Splits off the opening statements that name the ids, and gives the variable of each axis."""
    ids: dict[int, ir.Var] = {}
    end = 0
    for position, statement in enumerate(body):
        if not _is_harmless(statement):
            break
        match statement:
            case ir.Assign(var, ir.Id("global_id", axis)) if axis not in ids:
                ids[axis], end = var, position + 1
    return body[:end], body[end:], ids


def _is_harmless(statement: ir.Stmt) -> bool:
    """Whether a work-item outside the range may run it."""
    if isinstance(statement, ir.Assign):
        return bool(statement.declares) and not any(
            isinstance(node, ir.Element | ir.Lookup | ir.Item | ir.Replaced | ir.Call)
            for node in traversal.expressions(statement)
        )
    return isinstance(statement, ir.Comment | ir.Blank | ir.Allocate | ir.Declare)


def _fold(name: str, operands: Sequence[ir.Expr], type: Scalar) -> ir.Expr:
    return functools.reduce(lambda left, right: ir.Op(name, (left, right), type), operands)


def _as(value: ir.Expr, type: Scalar) -> ir.Expr:
    return value if value.type is type else ir.Cast(value, type)
