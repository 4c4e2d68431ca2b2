"""Whether a statement may write the memory of a view that a variable holds a copy of.

A helper does not know whether its arrays overlap. It supposes not, and each call must agree.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator

from polykern.transpiler.analysis.pointers import origins
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import Holder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.types import Buffer, Pointer, Space


class Overlaps:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.is_hopeful = False  # that a helper's parameters are apart
        self.hopes: set[tuple[ir.Var, ir.Var]] = set()
        received = (*frame.parameters.values(), *frame.needs.values())
        self._received = {var for parameter in received for var in parameter.variables}
        self._assigned: dict[ir.Var, list[ir.Expr]] = defaultdict(list)
        for statement in traversal.statements(tuple(frame.block)):
            if isinstance(statement, ir.Assign) and isinstance(statement.var.type, Pointer):
                self._assigned[statement.var].append(statement.value)
            elif isinstance(statement, ir.Invoke):
                for var in statement.results:
                    self._assigned[var] += _pointers(statement.arguments)

    def roots(self, pointer: ir.Expr) -> set[ir.Var]:
        """The parameters and the buffers that it may point into."""
        seen: set[ir.Var] = set()
        pending = [pointer]
        while pending:
            for origin in origins(pending.pop()):
                if isinstance(origin, ir.Call):
                    pending += _pointers(origin.arguments)
                elif origin not in seen:
                    seen.add(origin)
                    pending += self._assigned.get(origin, ())
        return {var for var in seen if var in self._received or var not in self._assigned}

    def may_write(self, statement: ir.Stmt, holder: Holder) -> bool:
        assert holder.memory
        is_private = isinstance(held := holder.memory.type, Buffer) and held.space is Space.PRIVATE
        if statement.effects & Effect.ORDERS_MEMORY and not is_private:
            return True
        return any(self.may_overlap(pointer, holder.memory) for pointer in _written(statement))

    def may_overlap(self, a: ir.Expr, b: ir.Expr) -> bool:
        return any(itertools.starmap(self._meet, itertools.product(self.roots(a), self.roots(b))))

    def are_rows(self, holder: Holder, address: ir.Expr) -> bool:
        """Whether both are whole rows of one array, and so either the same or apart."""
        assert holder.memory
        first, second = (_array_of_row(each, holder.position) for each in (holder.memory, address))
        return first is second and first in self._received and first not in self._assigned

    def _meet(self, a: ir.Var, b: ir.Var) -> bool:
        if a is b or not (
            isinstance(a.type, Pointer | Buffer) and isinstance(b.type, Pointer | Buffer)
        ):
            return True
        if a.type.space is not b.type.space or Buffer in (type(a.type), type(b.type)):
            return False
        if not {a, b} <= self._received:
            return True
        if self._frame.is_kernel:
            return a.type.space is Space.GLOBAL and not self._frame.program.specialisation.disjoint
        if self.is_hopeful:
            self.hopes.add((a, b))
        return not self.is_hopeful


def _array_of_row(address: ir.Expr, size: int) -> ir.Expr | None:
    """None unless the address is a multiple of `size` elements from the array's start."""
    match address:
        case ir.Var() if size:
            return address
        case ir.Address(ir.Element(array, (ir.Offset(indices, lengths),))):
            for index, length in zip(indices[::-1], lengths[::-1], strict=False):
                match index, length:
                    case ir.Literal(0), ir.Literal(int() as count) if count and size % count == 0:
                        size //= count
                    case _:
                        break
            return array if size == 1 else None
    return None


def _pointers(arguments: tuple[ir.Expr, ...]) -> list[ir.Expr]:
    return [each for each in arguments if isinstance(each.type, Pointer | Buffer)]


def _written(statement: ir.Stmt) -> Iterator[ir.Expr]:
    match statement:
        case ir.Store() | ir.Atomic():
            yield statement.element.array
        case ir.Invoke(function, arguments) if not function.pure:
            yield from _pointers(arguments)
