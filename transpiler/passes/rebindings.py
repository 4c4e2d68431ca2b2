"""Gives the successive values of one Python name one variable, as a person would write it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from polykern.transpiler.analysis.flow import variables_assigned, variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_functions, map_statements, remains, rename
from polykern.transpiler.ir.types import Type
from polykern.transpiler.passes.declare import declarations, declare


def merge_rebindings(kernel: ir.Kernel) -> ir.Kernel:
    """Takes and gives a normalised kernel. A variable joins an earlier one of its slot and type
    that is still in scope."""
    return map_functions(kernel, _merge)


def _merge(function: ir.Function) -> ir.Function:
    apart = _kept_apart(function)
    in_scope: dict[tuple[str, Type], ir.Var] = {}
    merged: dict[ir.Var, ir.Var] = {}

    def enter(variables: Iterable[ir.Var]) -> None:
        for var in variables:
            if var.slot is not None and var not in apart:
                earlier = in_scope.setdefault((var.slot, var.type), var)
                if earlier is not var:
                    merged[var] = earlier

    def visit(block: ir.Block) -> None:
        outer = len(in_scope)
        for statement in block:
            enter(declarations(statement))
            for inner in traversal.blocks(statement):
                visit(inner)
        while len(in_scope) > outer:
            in_scope.popitem()

    enter(function.parameters)
    visit(function.body)
    if not merged:
        return function
    body = map_statements(rename(function.body, merged), _unless_idle)
    return declare(replace(function, body=body))


def _kept_apart(function: ir.Function) -> set[ir.Var]:
    """The variables that would break a rule of the IR if they shared storage."""
    apart: set[ir.Var] = set()
    for statement in traversal.statements(function.body):
        match statement:
            case ir.For(stop=stop, step=step, body=body):
                # Python reads these once, but a C loop reads them after each round.
                tested = {var.slot for e in (stop, step) for var in variables_read(e)}
                apart.update(var for var in variables_assigned(body) if var.slot in tested)
            case ir.Invoke(results=results):
                slots = Counter(var.slot for var in results)
                apart.update(var for var in results if slots[var.slot] > 1)
    return apart


def _unless_idle(statement: ir.Stmt) -> ir.Block:
    idle = isinstance(statement, ir.Assign) and statement.value is statement.var
    return remains(statement) if idle else (statement,)
