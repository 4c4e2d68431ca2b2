"""Walking the IR, and mapping over a node's parts, by what each node declares of itself."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from polykern.transpiler.ir import nodes as ir

Node = TypeVar("Node", bound=ir.Expr | ir.Stmt)
Found = TypeVar("Found")

_CALLS = (ir.Call, ir.Invoke)


def _remembered(find: Callable[[Any], Found]) -> Callable[[Any], Found]:
    """Keeps the answer on the node, which is frozen. Every pass asks the same questions."""
    name = f"_{find.__name__}"

    @functools.wraps(find)
    def remembered(node: Any) -> Found:
        known = node.__dict__
        if name not in known:
            known[name] = find(node)
        return known[name]  # type: ignore[no-any-return]

    return remembered


def operands(node: ir.Expr | ir.Stmt) -> Iterator[ir.Expr]:
    """The expressions directly in a node, with the `Element` that it stores to or points at."""
    for name in node.operand_fields:
        value = getattr(node, name)
        yield from value if isinstance(value, tuple) else (value,)


def expressions(node: ir.Expr | ir.Stmt) -> Iterator[ir.Expr]:
    """Every expression in a node, an expression itself included, but not in nested blocks."""
    return iter(_within(node) if isinstance(node, ir.Statement) else (node, *_within(node)))


@_remembered
def _within(node: ir.Expr | ir.Stmt) -> list[ir.Expr]:
    found: list[ir.Expr] = []
    pending = list(operands(node))[::-1]
    while pending:
        found.append(expression := pending.pop())
        for name in expression.operand_fields[::-1]:
            value = getattr(expression, name)
            pending += value[::-1] if isinstance(value, tuple) else (value,)
    return found


def blocks(statement: ir.Stmt) -> tuple[ir.Block, ...]:
    names = statement.block_fields
    return tuple([getattr(statement, name) for name in names]) if names else ()


def statements(block: ir.Block) -> Iterator[ir.Stmt]:
    """Every statement at any depth, in source order."""
    pending = list(reversed(block))
    while pending:
        statement = pending.pop()
        yield statement
        for name in statement.block_fields[::-1]:
            pending += getattr(statement, name)[::-1]


def assigned(statement: ir.Stmt) -> tuple[ir.Var, ...]:
    """The variables that a statement itself assigns."""
    held = getattr(statement, statement.assigned_field) if statement.assigned_field else None
    return () if held is None else held if isinstance(held, tuple) else (held,)


def declared(statement: ir.Stmt) -> tuple[ir.Var, ...]:
    """The variables that a statement itself declares."""
    match statement:
        case ir.Allocate(var) | ir.Declare(var) | ir.For(var):
            return (var,)
        case ir.Assign() | ir.Atomic() | ir.Invoke() | ir.Exchange() if statement.declares:
            return assigned(statement)
    return ()


def all_expressions(block: ir.Block) -> Iterator[ir.Expr]:
    for statement in statements(block):
        yield from expressions(statement)


def writes(block: ir.Block) -> list[ir.Var]:
    """A variable for each assignment, at any depth."""
    return [var for s in statements(block) for var in assigned(s)]


def mentions(block: ir.Block) -> dict[ir.Var, None]:
    """The variables that a block declares, reads or assigns, in order."""
    return {
        var: None
        for statement in statements(block)
        for var in (
            *(e for e in expressions(statement) if isinstance(e, ir.Var)),
            *assigned(statement),
            *declared(statement),
        )
    }


def contains(block: ir.Block, *kinds: type) -> bool:
    return any(isinstance(statement, kinds) for statement in statements(block))


def always_jumps(block: ir.Block, *jumps: type) -> bool:
    """Whether every path through a block meets one of these jumps, outside any loop within it."""
    return any(
        isinstance(s, jumps)
        or (isinstance(s, ir.If) and all(always_jumps(branch, *jumps) for branch in blocks(s)))
        for s in block
    )


def breaks_out(block: ir.Block) -> bool:
    """Whether a block has a `break` of a loop that is around it."""
    return any(
        isinstance(s, ir.Break) or (isinstance(s, ir.If) and breaks_out(s.then + s.otherwise))
        for s in block
    )


def callees(function: ir.Function) -> Iterator[ir.Function]:
    return iter(_callees(function))


@_remembered
def _callees(function: ir.Function) -> list[ir.Function]:
    nodes = (node for s in statements(function.body) for node in (*_within(s), s))
    return [node.function for node in nodes if isinstance(node, _CALLS)]


def functions(root: ir.Function) -> list[ir.Function]:
    """A function and all that it reaches, each once and after those that it calls."""
    ordered: dict[ir.Function, None] = {}

    def visit(function: ir.Function) -> None:
        if function not in ordered:
            for callee in callees(function):
                visit(callee)
            ordered[function] = None

    visit(root)
    return list(ordered)


def _with(node: Node, changes: dict[str, Any]) -> Node:
    """`dataclasses.replace`, in a third of the time."""
    new, old = object.__new__(type(node)), node.__dict__
    fields = new.__dict__
    for name in node.__dataclass_fields__:
        fields[name] = old[name]
    fields.update(changes)
    return new


def map_operands(node: Node, change: Callable[[ir.Expr], ir.Expr]) -> Node:
    changes: dict[str, Any] = {}
    for name in node.operand_fields:
        value = getattr(node, name)
        changes[name] = tuple(map(change, value)) if isinstance(value, tuple) else change(value)
    return _with(node, changes) if changes else node


def map_blocks(statement: ir.Stmt, change: Callable[[ir.Block], ir.Block]) -> ir.Stmt:
    names = statement.block_fields
    changes: dict[str, Any] = {name: change(getattr(statement, name)) for name in names}
    return _with(statement, changes) if changes else statement


def rewrite(expression: ir.Expr, change: Callable[[ir.Expr], ir.Expr]) -> ir.Expr:
    """Applies `change` to every subexpression, from the leaves up."""
    if not expression.operand_fields:
        return change(expression)
    return change(map_operands(expression, lambda operand: rewrite(operand, change)))


def rewrite_block(block: ir.Block, change: Callable[[ir.Expr], ir.Expr]) -> ir.Block:
    """Applies `change` to every expression that a block evaluates, from the leaves up."""
    return tuple(
        map_blocks(
            map_operands(statement, lambda operand: rewrite(operand, change)),
            lambda inner: rewrite_block(inner, change),
        )
        for statement in block
    )
