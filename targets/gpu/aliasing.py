"""Finds the parameters of a GPU kernel that may be `restrict`."""

from __future__ import annotations

from collections import Counter

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.types import Pointer


def restricted(kernel: ir.Kernel) -> set[ir.Var]:
    function = kernel.function
    if not kernel.disjoint:
        return set()
    pointers = {var for var in function.parameters if isinstance(var.type, Pointer)}
    pointers -= reassigned(function)
    if Effect.FENCE in function.effects:
        # Compilers move the accesses of a `restrict` array across a fence.
        return {var for var in pointers if isinstance(var.type, Pointer) and not var.type.writable}
    if any(Effect.ORDERS_MEMORY in each.effects for each in traversal.functions(function)):
        pointers -= _exchanged(function)
    return pointers


def reassigned(function: ir.Function) -> set[ir.Var]:
    """The parameters that a function assigns."""
    assigned = {var for s in traversal.statements(function.body) for var in traversal.assigned(s)}
    return assigned.intersection(function.parameters)


def synchronising(root: ir.Function) -> set[ir.Function]:
    """The functions that reach a barrier, an exchange or a vendor's collective."""
    return {each for each in traversal.functions(root) if each.effects & Effect.WAITS}


def _exchanged(function: ir.Function) -> set[ir.Var]:
    """The written arrays through which work-items may talk across a barrier.

    A compiler takes `restrict` to mean that a barrier leaves the array alone, and so may keep an
    element in a register. That is harmless to atomics, and to an array that is only stored,
    by one statement that no loop repeats around a barrier.
    """
    mentions: Counter[ir.Var] = Counter()
    stored: set[ir.Expr] = set()
    repeated: set[ir.Expr] = set()
    for statement in traversal.statements(function.body):
        mentions.update(
            node
            for node in traversal.expressions(statement)
            if isinstance(node, ir.Var) and isinstance(node.type, Pointer) and node.type.writable
        )
        match statement:
            case ir.Atomic(element=ir.Element(ir.Var() as array)):
                mentions[array] -= 1
            case ir.Store(ir.Element(ir.Var() as array)):
                stored.add(array)
            case ir.For(body=body) | ir.While(body=body) if (
                Effect.ORDERS_MEMORY in statement.effects
            ):
                stores = (s for s in traversal.statements(body) if isinstance(s, ir.Store))
                repeated.update(store.element.array for store in stores)
    stored -= repeated
    return {array for array, count in mentions.items() if count > (array in stored)}
