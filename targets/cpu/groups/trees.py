"""Unrolls the loop of a tree reduction or scan, whose stride halves or doubles from a constant.

Each level's loop over lanes then has constant bounds, and the last few are single instructions.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from polykern.targets.cpu.weights import weight
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.folding import integer_value

MAX_LEVELS = 12  # a group has at most 2^10 work-items
MAX_WEIGHT = 70
MAX_TREES = 4  # in one block


def unroll_trees(block: ir.Block, lane: ir.Var, known: Iterable[ir.Var] = ()) -> ir.Block:
    """The variables that are `known` hold constants for good."""
    result: list[ir.Stmt] = []
    fixed, constants = set(known), set(known)
    trees = 0
    for statement in block:
        statement = traversal.map_blocks(statement, lambda inner: unroll_trees(inner, lane, fixed))
        if trees < MAX_TREES and _is_tree(statement, constants, lane):
            assert isinstance(statement, ir.While)
            statement = dataclasses.replace(statement, hint=ir.Unroll(MAX_LEVELS))
            trees += 1
        constants.difference_update(traversal.writes((statement,)))
        if isinstance(statement, ir.Assign) and constants.issuperset(variables_read(statement)):
            constants.add(statement.var)
            fixed.update([statement.var] if statement.declares == "const" else [])
        result.append(statement)
    return tuple(result)


def _is_tree(loop: ir.Stmt, constants: set[ir.Var], lane: ir.Var) -> bool:
    if not isinstance(loop, ir.While) or weight(loop.body) > MAX_WEIGHT:
        return False
    tested, written = variables_read(loop.condition), traversal.writes(loop.body)
    strides = [var for var in written if var in tested]
    if len(strides) != 1 or not constants.issuperset(tested):
        return False
    return lane in written and any(_scales(statement, strides[0]) for statement in loop.body)


def _scales(statement: ir.Stmt, stride: ir.Var) -> bool:
    match statement:
        case ir.Assign(var, ir.Op("mul" | "div" | "shl" | "shr", (left, right))):
            return var is stride and left is stride and integer_value(right) is not None
    return False
