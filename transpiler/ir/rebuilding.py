"""Changing a kernel, whose nodes are frozen: every function, every statement, or some variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.folding import fold


def map_functions(kernel: ir.Kernel, change: Callable[[ir.Function], ir.Function]) -> ir.Kernel:
    """Changes each function that is still called, once. What `change` gives calls the old
    functions; those calls are then pointed at the new ones."""
    done: dict[ir.Function, ir.Function] = {}

    def visit(old: ir.Function) -> ir.Function:
        if old not in done:
            new = change(old)
            callees = {callee: visit(callee) for callee in traversal.callees(new)}
            done[old] = replace(new, body=redirect(new.body, callees)) if callees else new
        return done[old]

    return replace(kernel, function=visit(kernel.function))


def redirect(block: ir.Block, callees: Mapping[ir.Function, ir.Function]) -> ir.Block:
    def change(node: traversal.Node) -> traversal.Node:
        if isinstance(node, ir.Call | ir.Invoke):
            return replace(node, function=callees[node.function])
        return node

    return map_statements(traversal.rewrite_block(block, change), lambda s: (change(s),))


def map_statements(block: ir.Block, change: Callable[[ir.Stmt], Iterable[ir.Stmt]]) -> ir.Block:
    """Replaces every statement by any number of others, inner ones first."""
    changed: list[ir.Stmt] = []
    for statement in block:
        changed += change(traversal.map_blocks(statement, lambda b: map_statements(b, change)))
    return tuple(changed)


def substitute(expression: ir.Expr, values: Mapping[ir.Var, ir.Expr]) -> ir.Expr:
    """Puts values in place of variables, and folds."""
    return traversal.rewrite(expression, _substituting(values))


def substitute_all(block: ir.Block, values: Mapping[ir.Var, ir.Expr]) -> ir.Block:
    """The same, in all that a block reads."""
    return traversal.rewrite_block(block, _substituting(values))


def _substituting(values: Mapping[ir.Var, ir.Expr]) -> Callable[[ir.Expr], ir.Expr]:
    return lambda each: values.get(each, each) if isinstance(each, ir.Var) else fold(each)


def rename(block: ir.Block, variables: Mapping[ir.Var, ir.Var]) -> ir.Block:
    """Replaces variables wherever they are read, assigned or declared."""
    block = traversal.rewrite_block(
        block, lambda each: variables.get(each, each) if isinstance(each, ir.Var) else each
    )
    return map_statements(block, lambda statement: (retarget(statement, variables),))


def retarget(statement: ir.Stmt, variables: Mapping[ir.Var, ir.Var]) -> ir.Stmt:
    """Replaces the variables that a statement itself assigns or declares."""
    field = "var" if isinstance(statement, ir.Declare | ir.Allocate) else statement.assigned_field
    held = getattr(statement, field) if field else None
    if isinstance(held, tuple):
        new: dict[str, Any] = {field: tuple(variables.get(var, var) for var in held)}
    elif isinstance(held, ir.Var) and held in variables:
        new = {field: variables[held]}
    else:
        return statement
    return replace(statement, **new)


def remains(statement: ir.Stmt) -> ir.Block:
    """What is left of a statement that is removed: the comment on its line."""
    if statement.comment is None:
        return ()
    return (ir.Comment(statement.comment, span=statement.span),)


def tidy(statements: Iterable[ir.Stmt]) -> ir.Block:
    """Keeps only single blank lines between other statements."""
    kept: list[ir.Stmt] = []
    for statement in statements:
        if not isinstance(statement, ir.Blank) or (kept and not isinstance(kept[-1], ir.Blank)):
            kept.append(statement)
    return tuple(kept[:-1] if kept and isinstance(kept[-1], ir.Blank) else kept)
