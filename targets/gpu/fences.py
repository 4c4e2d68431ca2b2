"""Which memory each barrier must order, for the languages whose barriers name it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from polykern.transpiler.analysis.accesses import is_global
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.types import Buffer, Pointer, Space

_Arrays = frozenset[ir.Var | None]  # parameters of the kernel; None stands for all, if they overlap


class _Accesses(NamedTuple):
    used: _Arrays
    written: _Arrays


class Fences:
    """A barrier orders global memory if an array is used on both sides, and written on one."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        functions = traversal.functions(kernel.function)
        types = (e.type for f in functions for e in traversal.all_expressions(f.body))
        self._shares = any(
            isinstance(type, Pointer | Buffer) and type.space is Space.SHARED for type in types
        )
        body = list(traversal.statements(kernel.function.body))
        self._sources: dict[ir.Var, set[ir.Var]] = defaultdict(set)
        for statement in body:
            for var in filter(is_global, traversal.assigned(statement)):
                self._sources[var].update(filter(is_global, variables_read(statement)))
        # Through a fence, a barrier publishes what the whole group has stored.
        publishes = any(f.effects & (Effect.FENCE | Effect.VENDOR_CODE) for f in functions)
        accesses = [self._accesses(statement) for statement in body]
        self._global = {
            barrier
            for statement, first, last in _reaches(kernel.function.body)
            if (barriers := list(_users_barriers(statement)))
            if publishes or _conflict(accesses[: last + 1], accesses[first:])
            for barrier in barriers
        }

    def spaces(self, barrier: ir.Barrier) -> list[Space]:
        return [Space.SHARED] * self._shares + [Space.GLOBAL] * (barrier in self._global)

    def _accesses(self, statement: ir.Stmt) -> _Accesses:
        """Those of the statement itself. A helper may use what it is passed in any way."""
        nodes = (statement, *traversal.expressions(statement))
        pointed_at = {id(node.element) for node in nodes if isinstance(node, ir.Address)}
        used: list[ir.Expr] = []
        written: list[ir.Expr] = []
        for node in nodes:
            match node:
                case ir.Atomic("load"):
                    pass
                case ir.Store(element) | ir.Atomic(element=element):
                    written.append(element.array)
                case ir.Element(array) if id(node) not in pointed_at:
                    used.append(array)
                case ir.Call(function, arguments) | ir.Invoke(function, arguments):
                    used += arguments
                    pairs = zip(function.parameters, arguments, strict=False)
                    written += (given for var, given in pairs if _is_writable(var))
        return _Accesses(self._arrays(used + written), self._arrays(written))

    def _arrays(self, pointers: list[ir.Expr]) -> _Arrays:
        """Those that any of the global ones may point into."""
        found = [var for each in filter(is_global, pointers) for var in variables_read(each)]
        if not self._kernel.disjoint:
            return frozenset([None] * bool(found))
        for var in found:
            found += self._sources[var].difference(found)
        return frozenset(var for var in found if is_global(var))


def _is_writable(var: ir.Var) -> bool:
    return isinstance(var.type, Pointer) and var.type.writable


def _reaches(body: ir.Block) -> Iterator[tuple[ir.Stmt, int, int]]:
    """Each statement, with the positions of the first that may run after it and the last before."""
    first = last = -1  # of the outermost loop so far
    for position, statement in enumerate(traversal.statements(body)):
        if position > last:
            first = last = position
            if isinstance(statement, ir.For | ir.While):
                last += sum(1 for _ in traversal.statements(statement.body))
        yield statement, first, last


def _users_barriers(statement: ir.Stmt) -> Iterator[ir.Barrier]:
    """Itself, or those that it calls. A collective's own order nothing of the user's."""
    match statement:
        case ir.Barrier():
            yield statement
        case ir.Invoke(function) if not isinstance(function.meaning, ir.Collective):
            if function.effects & Effect.WAITS:
                for inner in traversal.statements(function.body):
                    yield from _users_barriers(inner)


def _conflict(before: list[_Accesses], after: list[_Accesses]) -> bool:
    def meet(writers: list[_Accesses], users: list[_Accesses]) -> bool:
        written = {array for each in writers for array in each.written}
        return any(written & each.used for each in users)

    return meet(before, after) or meet(after, before)
