"""Fills a vector in one unrolled loop, where its items are copies of one expression."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polykern.targets.gpu.values.indexing import are_alike, in_general
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal, vectors
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import fold, integer_value
from polykern.transpiler.ir.rebuilding import map_functions, map_statements, substitute
from polykern.transpiler.ir.types import Scalar, Vector
from polykern.transpiler.passes.declare import declare

_MOST_WRITTEN_OUT = 24  # nodes, which is about what a loop's four more lines are worth
_WEIGHTS: dict[type, int] = {ir.Field: 0, ir.Call: 3}


def roll_items(kernel: ir.Kernel) -> ir.Kernel:
    return map_functions(kernel, _rolled)


def _rolled(function: ir.Function) -> ir.Function:
    if isinstance(function.meaning, ir.WideAccess):
        return function
    body = map_statements(function.body, _statement)
    is_changed = len(list(traversal.statements(body))) != len(
        list(traversal.statements(function.body))
    )
    return declare(replace(function, body=body)) if is_changed else function


def _statement(statement: ir.Stmt) -> Iterator[ir.Stmt]:
    match statement:
        case ir.Assign(var, ir.Construct() as value, declares) if var not in variables_read(value):
            if loop := _loop(var, value, statement):
                yield from [_start(var, statement)] * bool(declares)
                yield loop
                return
        case ir.Return((ir.Construct() as value,)):
            var = builder.temporary("result", value.type)
            if loop := _loop(var, value, statement):
                yield from (_start(var, statement), loop)
                yield replace(statement, values=(var,), comment=None)
                return
    yield statement


def _start(var: ir.Var, at: ir.Stmt) -> ir.Stmt:
    assert isinstance(var.type, Vector)
    return ir.Assign(var, builder.zero(var.type), span=at.span)


def _loop(var: ir.Var, value: ir.Construct, at: ir.Stmt) -> ir.For | None:
    """In the first two copies, constants such as `k * 0` and `k * 1` have been folded away."""
    count, counter = len(value.items), builder.temporary("k", Scalar.INT32)
    nodes = sum(_WEIGHTS.get(type(e), 1) for e in traversal.expressions(value))
    if not isinstance(value.type, Vector) or count < 3 or nodes <= _MOST_WRITTEN_OUT:
        return None
    if vectors.is_zero(value):
        return None
    first = min(2, count - 2)
    item = in_general(value.items[first:], counter, first)
    if item is None:
        return None
    for k in range(first):
        copy = substitute(item, {counter: builder.number(k, Scalar.INT32)})
        if not are_alike(_plain(copy), _plain(value.items[k])):
            return None
    fill = ir.Assign(var, ir.Replaced(var, (counter,), item), span=at.span)
    start, stop = (builder.number(n, Scalar.INT32) for n in (0, count))
    loop = builder.count_up(counter, start, stop, (fill,), at.span)
    return replace(loop, hint=ir.Unroll(count), comment=at.comment)


def _plain(value: ir.Expr) -> ir.Expr:
    """With all its integer constants worked out, so that equal copies look alike."""

    def worked_out(part: ir.Expr) -> ir.Expr:
        known = integer_value(part := fold(part))
        return part if known is None else ir.Literal(known, builder.scalar(part))

    return traversal.rewrite(value, worked_out)
