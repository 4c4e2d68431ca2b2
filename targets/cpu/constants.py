"""Writes out the integers that inlining, or a known size of subgroup, has made constant."""

from __future__ import annotations

from collections.abc import Container

from polykern.targets.cpu import nodes
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal


def spell_constants(block: ir.Block, written: Container[ir.Var]) -> ir.Block:
    """`written` has the variables whose names stay. The block needs pruning afterwards."""
    values: dict[ir.Var, ir.Expr] = {}
    for statement in traversal.statements(block):
        match statement:
            case ir.Assign(var, value, "const") if var not in written:
                if (known := nodes.integer_value(nodes.substitute(value, values))) is not None:
                    values[var] = nodes.number(known, nodes.scalar(var))
    if not values:
        return block
    return traversal.rewrite_block(
        block, lambda e: values.get(e, e) if isinstance(e, ir.Var) else nodes.fold(e)
    )
