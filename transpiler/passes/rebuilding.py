"""What passes share: changing every function of a kernel, and replacing variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Data, Scalar, as_struct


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


def map_statements(block: ir.Block, change: Callable[[ir.Stmt], ir.Block]) -> ir.Block:
    """Replaces every statement by any number of others, inner ones first."""
    changed: list[ir.Stmt] = []
    for statement in block:
        changed += change(traversal.map_blocks(statement, lambda b: map_statements(b, change)))
    return tuple(changed)


def substitute(block: ir.Block, variables: Mapping[ir.Var, ir.Var]) -> ir.Block:
    """Replaces variables wherever they are read, assigned or declared."""

    def read(expression: ir.Expr) -> ir.Expr:
        if isinstance(expression, ir.Var):
            return variables.get(expression, expression)
        return expression

    block = traversal.rewrite_block(block, read)
    return map_statements(block, lambda statement: (retarget(statement, variables),))


def retarget(statement: ir.Stmt, variables: Mapping[ir.Var, ir.Var]) -> ir.Stmt:
    """Replaces the variables that a statement itself assigns or declares."""
    match statement:
        case ir.Assign(var) | ir.Declare(var) | ir.Allocate(var) if var in variables:
            return replace(statement, var=variables[var])
        case ir.For(var) if var in variables:
            return replace(statement, counter=variables[var])
        case ir.Atomic(result=ir.Var() as var) | ir.Exchange(result=var) if var in variables:
            return replace(statement, result=variables[var])
        case ir.Invoke(results=results):
            return replace(statement, results=tuple(variables.get(r, r) for r in results))
    return statement


def zero(type: Data) -> ir.Expr:
    if struct := as_struct(type):
        return ir.Construct(tuple(zero(member.type) for member in struct.members), type)
    assert isinstance(type, Scalar)
    return ir.Literal(type.dtype.type(0).item(), type)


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
