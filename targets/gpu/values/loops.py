"""Fills a vector in one unrolled loop, where its items are copies of one expression."""

from __future__ import annotations

from dataclasses import replace

from polykern.targets.gpu.values.indexing import are_alike, in_general
from polykern.transpiler.analysis import accesses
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
    return (
        function
        if _length(body) == _length(function.body)
        else declare(replace(function, body=body))
    )


def _length(block: ir.Block) -> int:
    return sum(1 for _ in traversal.statements(block))


def _statement(statement: ir.Stmt) -> list[ir.Stmt]:
    match statement:
        case ir.Assign(var, ir.Construct() as value, declares) if var not in variables_read(value):
            if loop := _loop(var, value, statement):
                loop = replace(loop, comment=statement.comment)
                return [_start(var, statement), loop] if declares else [loop]
    before: list[ir.Stmt] = []
    name = "result" if isinstance(statement, ir.Return) else "items"

    def within(node: traversal.Node) -> traversal.Node:
        certain = {id(operand) for operand in accesses.certain_operands(node)}
        return traversal.map_operands(node, lambda e: operand(e) if id(e) in certain else e)

    def operand(value: ir.Expr) -> ir.Expr:
        if isinstance(value, ir.Construct):
            var = builder.temporary(name, value.type)
            if loop := _loop(var, value, statement):
                before.extend((_start(var, statement), loop))
                return var
            return value
        return within(value)

    if any(isinstance(e, ir.Construct) for e in traversal.expressions(statement)):
        statement = within(statement)
    return [*before, statement]


def _start(var: ir.Var, at: ir.Stmt) -> ir.Stmt:
    assert isinstance(var.type, Vector)
    return ir.Assign(var, builder.zero(var.type), span=at.span)


def _loop(var: ir.Var, value: ir.Construct, at: ir.Stmt) -> ir.For | None:
    """In the first two copies, constants such as `k * 0` and `k * 1` have been folded away."""
    count, counter = len(value.items), builder.temporary("k", Scalar.INT32)
    nodes = sum(_WEIGHTS.get(type(e), 1) for e in traversal.expressions(value))
    if not isinstance(value.type, Vector) or count < 3:
        return None
    # A short vector that is not indexed has the vendor's type, which needs no definition.
    if nodes <= _MOST_WRITTEN_OUT * (2 if count <= 4 else 1):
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
    return replace(loop, hint=ir.Unroll(count))


def _plain(value: ir.Expr) -> ir.Expr:
    """With all its integer constants worked out, so that equal copies look alike."""

    def worked_out(part: ir.Expr) -> ir.Expr:
        known = integer_value(part := fold(part))
        return part if known is None else ir.Literal(known, builder.scalar(part))

    return traversal.rewrite(value, worked_out)
