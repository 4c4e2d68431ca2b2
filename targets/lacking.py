"""Refuses what a target lacks, at the user's line."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from polykern.transpiler import ir, traversal
from polykern.transpiler.errors import Span, UnsupportedError
from polykern.transpiler.operations import OPERATIONS
from polykern.transpiler.types import Scalar


def refuse(root: ir.Function, title: str, lacking: Collection[str]) -> None:
    """`lacking` names types, operations, "barriers" and "atomics"."""
    seen: set[ir.Function] = set()

    def visit(function: ir.Function, call: Span | None) -> None:
        seen.add(function)
        for statement in traversal.statements(function.body):
            span = call if call and function.prelude else statement.span
            nodes = list(traversal.expressions(statement))
            for need in _needs(statement, nodes):
                if need in lacking:
                    raise UnsupportedError(f"{title} has no {need}", span, _hint(title, need))
            for node in (*nodes, statement):
                if isinstance(node, ir.Call | ir.Invoke) and node.function not in seen:
                    visit(node.function, span)

    visit(root, None)


def _needs(statement: ir.Stmt, nodes: Collection[ir.Expr]) -> Iterator[str]:
    values = [*nodes, *traversal.assigned(statement)]
    match statement:
        case ir.Allocate(var):
            values.append(var)
        case ir.Barrier():
            yield "barriers"
        case ir.Atomic():
            yield "atomics"
    for value in values:
        yield str(value.type if isinstance(value.type, Scalar) else value.type.element)
    yield from (node.name for node in nodes if isinstance(node, ir.Op))


def _hint(title: str, need: str) -> str | None:
    if need in OPERATIONS:
        return f"write it as a helper function, from the functions that {title} has"
    if need.endswith("64"):
        narrower = need.replace("64", "32")
        return f"pass {narrower} arrays and scalars, and cast with np.{narrower}"
    return None
