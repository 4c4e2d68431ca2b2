"""Lets helpers read their ids within the group, in a language where any function can."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_functions, map_statements

_Ids = dict[ir.Var, ir.Id]


def read_ids_in_helpers(kernel: ir.Kernel) -> ir.Kernel:
    ids = ids_in_parameters(kernel)
    return map_functions(kernel, lambda function: _reading(function, ids)) if ids else kernel


def ids_in_parameters(kernel: ir.Kernel) -> _Ids:
    """The parameters that only ever bring one of those ids. No adaptation changes them."""
    functions = traversal.functions(kernel.function)[::-1]  # callers first
    passed: dict[ir.Var, set[ir.Expr]] = defaultdict(set)
    ids: _Ids = {}
    for function in functions:
        changed = traversal.writes(function.body)
        if not isinstance(function.meaning, ir.Native):
            for var in function.parameters:
                match list(passed[var]):
                    case [ir.Id(kind) as id] if id.is_of_subgroup or kind == "local_id":
                        ids |= {var: id} if var.generated and var not in changed else {}
        for statement in traversal.statements(function.body):
            for call in (statement, *traversal.expressions(statement)):
                if isinstance(call, ir.Call | ir.Invoke):
                    for var, given in zip(call.function.parameters, call.arguments, strict=True):
                        passed[var].add(
                            ids.get(given, given) if isinstance(given, ir.Var) else given
                        )
    return ids


def _reading(function: ir.Function, ids: _Ids) -> ir.Function:
    def change(node: traversal.Node) -> traversal.Node:
        if isinstance(node, ir.Call | ir.Invoke):
            pairs = zip(node.function.parameters, node.arguments, strict=True)
            return replace(node, arguments=tuple(given for var, given in pairs if var not in ids))
        return node

    def expression(node: ir.Expr) -> ir.Expr:
        id = ids.get(node) if isinstance(node, ir.Var) else None
        return id if id and id.kind in ("subgroup_size", "local_id") else change(node)

    body = map_statements(
        traversal.rewrite_block(function.body, expression), lambda s: (change(s),)
    )
    nodes = (e for s in traversal.statements(body) for e in traversal.expressions(s))
    read = {node for node in nodes if isinstance(node, ir.Var)}
    own = [var for var in function.parameters if var in ids and var in read]
    return replace(
        function,
        parameters=tuple(var for var in function.parameters if var not in ids),
        body=(*(ir.Assign(var, ids[var], "const", span=function.span) for var in own), *body),
    )
