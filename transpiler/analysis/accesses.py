"""Which memory an expression reads, and which reads happen whatever its conditions come to."""

from __future__ import annotations

from collections.abc import Iterator

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Buffer, Pointer, Space


def is_global(array: ir.Expr) -> bool:
    return isinstance(array.type, Pointer | Buffer) and array.type.space is Space.GLOBAL


def is_load(expression: ir.Expr) -> bool:
    """Whether it is an element, or a member of one."""
    while isinstance(expression, ir.Field):
        expression = expression.owner
    return isinstance(expression, ir.Element)


def loads(expression: ir.Expr) -> bool:
    """Whether an expression may read memory that a kernel can change."""
    match expression:
        case ir.Element():
            return True
        case ir.Address(element):
            return any(map(loads, traversal.operands(element)))
        case ir.Call(_, arguments) if any(isinstance(a.type, Pointer) for a in arguments):
            return True
    return any(map(loads, traversal.operands(expression)))


def is_test(expression: ir.Expr) -> bool:
    """Whether a checked kernel may report a fault at this very node."""
    return isinstance(expression, ir.Valid) or (
        isinstance(expression, ir.Bounded) and expression.tested
    )


def touches_memory(block: ir.Block) -> bool:
    return any(
        isinstance(s, ir.Invoke) or any(map(loads, traversal.operands(s)))
        for s in traversal.statements(block)
    )


def certain_operands(node: ir.Expr | ir.Stmt) -> list[ir.Expr]:
    """The operands that are evaluated exactly once whenever a node is."""
    match node:
        case ir.Select(first):
            return [first]
        case ir.Op(name, (first, _)) if OPERATIONS[name].effect == "short_circuit":
            return [first]
        case ir.While() | ir.For():
            return []
    return list(traversal.operands(node))


def certain_loads(node: ir.Expr | ir.Stmt) -> Iterator[ir.Expr]:
    """The outermost loads that are made whenever a node is evaluated."""
    match node:
        case ir.Store(_, value):
            yield from certain_loads(value)
        case ir.Address() | ir.Atomic():
            pass
        case ir.Element() | ir.Field() if is_load(node):
            yield node
        case _:
            for operand in certain_operands(node):
                yield from certain_loads(operand)
