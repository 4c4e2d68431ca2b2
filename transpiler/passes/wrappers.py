"""Inlines the helpers that say no more than their calls do.

Generic code leaves many: for these types one returns its argument, another passes its arguments
on, and a third is `a + b`. A helper that only makes a view goes too, since the shape that it hands
back would take a parameter for each axis.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_statements, redirect, substitute
from polykern.transpiler.ir.types import Pointer

_LEAVES = (ir.Var, ir.Literal, ir.Constant, ir.Id)


def inline_wrappers(kernel: ir.Kernel) -> ir.Kernel:
    """Gives the same kernel if none can go. It may leave copies and dead code."""
    functions = traversal.functions(kernel.function)
    if not any(map(_results, functions[:-1])):
        return kernel
    done: dict[ir.Function, ir.Function] = {}
    for function in functions:
        body = traversal.rewrite_block(redirect(function.body, done), _expression)
        done[function] = replace(function, body=map_statements(body, _statement))
    root = done[kernel.function]
    is_shorter = len(traversal.functions(root)) < len(functions)
    return replace(kernel, function=root) if is_shorter else kernel


def _results(function: ir.Function) -> tuple[ir.Expr, ...]:
    """What a wrapper returns; nothing for any other function."""
    if function.meaning or any(statement.comment for statement in function.body):
        return ()
    match [statement for statement in function.body if not isinstance(statement, ir.Blank)]:
        case [ir.Return(values)]:
            pass
        case [ir.Assign(var, value), ir.Return([returned])] if returned is var:
            values = (value,)
        case _:
            return ()
    if all(isinstance(_uncast(value), _LEAVES) for value in values):
        return values
    makes_a_view = any(isinstance(value.type, Pointer) for value in values)
    if makes_a_view or len(values) > 1:
        return values if makes_a_view else ()
    return () if function.docstring or not _passes_on(values[0]) else values


def _passes_on(value: ir.Expr) -> bool:
    """Whether it puts each variable once to one operation, or to a call and one operation."""
    parts = [part for part in traversal.expressions(value) if not isinstance(part, ir.Cast)]
    variables = [part for part in parts if isinstance(part, ir.Var)]
    has_call = any(isinstance(part, ir.Call) for part in parts)
    return len(set(variables)) == len(variables) >= len(parts) - 1 - has_call


def _uncast(value: ir.Expr) -> ir.Expr:
    return value.operand if isinstance(value, ir.Cast) else value


def _inlined(function: ir.Function, arguments: Sequence[ir.Expr]) -> list[ir.Expr]:
    """Nothing if it is no wrapper, or if an argument would be computed twice."""
    results = _results(function)
    reads = Counter(var for result in results for var in variables_read(result))
    given = dict(zip(function.parameters, arguments, strict=True))
    if any(var not in given for var in reads):  # what a path past `assert False` returns
        return []
    if any(reads[var] > 1 and not isinstance(given[var], _LEAVES) for var in given):
        return []
    return [substitute(result, given) for result in results]


def _expression(node: ir.Expr) -> ir.Expr:
    if isinstance(node, ir.Call) and (results := _inlined(node.function, node.arguments)):
        return results[0]
    return node


def _statement(statement: ir.Stmt) -> Iterator[ir.Stmt]:
    if isinstance(statement, ir.Invoke) and statement.results:
        values = _inlined(statement.function, statement.arguments)
        read = {var.slot or var for var in variables_read(statement)}
        if values and not any((var.slot or var) in read for var in statement.results):
            comment = statement.comment
            for var, value in zip(statement.results, values, strict=True):
                yield ir.Assign(var, value, span=statement.span, comment=comment)
                comment = None
            return
    yield statement
