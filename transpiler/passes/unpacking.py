"""Removes structs that are built only to be taken apart, or taken apart only to be built again."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_functions, map_statements, remains
from polykern.transpiler.ir.types import Type, as_struct


def unpack_structs(kernel: ir.Kernel) -> ir.Kernel:
    return map_functions(kernel, _unpack)


def without_repacking(expression: ir.Expr) -> ir.Expr:
    """`Point(p.x, p.y)` is `p`."""
    match expression:
        case ir.Construct((ir.Field(source), *_) as items, type) if source.type == type:
            if items == tuple(ir.Field(source, name) for name in _member_names(type)):
                return source
    return expression


def _unpack(function: ir.Function) -> ir.Function:
    def member(expression: ir.Expr) -> ir.Expr:
        match expression:
            case ir.Field(ir.Construct(items, type), name):
                return items[_member_names(type).index(name)]
        return without_repacking(expression)

    expressions = (e for s in traversal.statements(function.body) for e in traversal.expressions(s))
    if not any(isinstance(expression, ir.Construct) for expression in expressions):
        return function
    body = traversal.rewrite_block(function.body, member)
    while parts := _parts(body, function.parameters):  # once for each level of nesting
        body = traversal.rewrite_block(_split(body, parts), member)
    return replace(function, body=body)


def _parts(body: ir.Block, parameters: tuple[ir.Var, ...]) -> dict[ir.Var, tuple[ir.Var, ...]]:
    """A variable for each member of each temporary that is built once, and never read whole."""
    writes = Counter(parameters)
    whole_reads: Counter[ir.Var] = Counter()
    built: dict[ir.Var, ir.Construct] = {}
    for statement in traversal.statements(body):
        writes.update(traversal.assigned(statement))
        for expression in traversal.expressions(statement):
            if isinstance(expression, ir.Var):
                whole_reads[expression] += 1
            elif isinstance(expression, ir.Field) and isinstance(expression.owner, ir.Var):
                whole_reads[expression.owner] -= 1
        match statement:
            case ir.Assign(var, ir.Construct() as value) if var.generated and var.slot is None:
                if var not in variables_read(value):
                    built[var] = value
    return {
        var: tuple(
            ir.Var(f"{var.name}_{name}", item.type, generated=True)
            for name, item in zip(_member_names(var.type), value.items, strict=True)
        )
        for var, value in built.items()
        if writes[var] == 1 and not whole_reads[var]
    }


def _split(body: ir.Block, parts: dict[ir.Var, tuple[ir.Var, ...]]) -> ir.Block:
    def read(expression: ir.Expr) -> ir.Expr:
        match expression:
            case ir.Field(ir.Var() as var, name) if var in parts:
                return parts[var][_member_names(var.type).index(name)]
        return expression

    def assign(statement: ir.Stmt) -> ir.Block:
        match statement:
            case ir.Assign(var, ir.Construct(items)) if var in parts:
                pairs = zip(parts[var], items, strict=True)
                assignments = (ir.Assign(*pair, span=statement.span) for pair in pairs)
                return (*remains(statement), *assignments)
        return (statement,)

    return traversal.rewrite_block(map_statements(body, assign), read)


def _member_names(type: Type) -> list[str]:
    struct = as_struct(type)
    assert struct
    return [member.name for member in struct.members]
