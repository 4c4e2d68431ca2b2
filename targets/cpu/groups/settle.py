"""Makes formulas of more variables, so that fewer need an array to outlive a split."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from polykern.targets.cpu.groups.lane_formulas import Formulas, parts
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.costs import is_cheap
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.ir.types import Buffer, Scalar


def capture_uniform_parts(block: ir.Block, lanes: Sequence[ir.Var]) -> ir.Block:
    """In `i = starts[group] + lane`, names `starts[group]`, which makes `i` a formula."""
    formulas = Formulas(block, lanes)
    known = {*lanes, *formulas.definitions}

    def is_formula(expression: ir.Expr) -> bool:
        if not formulas.varies(expression):
            return True
        if isinstance(expression, ir.Var):
            return expression in known
        may_skip = isinstance(expression, ir.Select) or expression.type is Scalar.BOOL
        if may_skip and accesses.loads(expression):
            return False
        return is_cheap(expression) and all(map(is_formula, parts(expression)))

    def is_settled(expression: ir.Expr) -> bool:
        if isinstance(expression, ir.Var):
            return formulas.is_fixed(expression) or isinstance(expression.type, Buffer)
        return is_cheap(expression) and all(map(is_settled, parts(expression)))

    def capture(statement: ir.Stmt) -> Iterator[ir.Stmt]:
        captured: list[ir.Stmt] = []

        def change(expression: ir.Expr) -> ir.Expr:
            if formulas.varies(expression):
                return traversal.map_operands(expression, change)
            if is_settled(expression):
                return expression
            part = ir.Var(f"{var.name}_part", expression.type, generated=True)
            captured.append(builder.define(part, expression, statement.span))
            return part

        if isinstance(statement, ir.Assign) and (var := statement.var) not in known:
            is_candidate = formulas.is_assigned_once(var) and formulas.varies(var)
            if is_candidate and is_formula(statement.value):
                known.add(var)
                statement = dataclasses.replace(statement, value=change(statement.value))
        yield from (*captured, statement)

    return map_statements(block, capture)
