"""How a group learns, through shared memory, that one of its work-items has failed."""

from __future__ import annotations

import math
from typing import NamedTuple

from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space
from polykern.transpiler.passes.checks.reports import WORD

_LIMITS = 16 * 1024  # what a device lets a group have is usually a multiple of this
_FIRST = ir.Literal(0, Scalar.INT32)


class Signal(NamedTuple):
    """The first element of a shared array: of its own, or one of the user's that `is_borrowed`."""

    array: ir.Var
    is_borrowed: bool

    @property
    def type(self) -> Pointer:
        assert isinstance(self.array.type, Buffer)
        return Pointer(self.array.type.element, Space.SHARED)

    def start(self, pointer: ir.Var, span: Span) -> ir.Block:
        """What the kernel does first, once it has its arrays."""
        assert isinstance(self.array.type, Buffer)
        first = ir.Element(self.array, (_FIRST,) * len(self.array.type.shape))
        point = ir.Assign(pointer, ir.Address(first, self.type), span=span)
        if self.is_borrowed:
            return (point,)
        return (
            ir.Allocate(self.array, (builder.number(1, Scalar.INT32),), span=span),
            point,
            ir.Store(first, builder.zero(WORD), span=span),
            ir.Barrier(span=span),
        )

    def agreement(self, pointer: ir.Var, failed: ir.Var, leave: ir.Block, span: Span) -> ir.Block:
        """All `leave` if any has `failed`. It ends with a barrier, so that all have looked before
        the element is next written."""
        element, barrier = ir.Element(pointer, (_FIRST,)), ir.Barrier(span=span)
        before: ir.Block = ()
        changed = builder.cast(element, Scalar.BOOL)
        mark: ir.Expr = builder.number(1, WORD)
        if self.is_borrowed:  # only a fault changes it, and then nobody needs what it held
            was_set = builder.temporary("was_set", Scalar.BOOL)
            before = barrier, ir.Assign(was_set, changed, span=span), barrier
            mark = builder.cast(builder.negation(was_set), builder.scalar(element))
            changed = builder.op("ne", changed, was_set)
        telling = ir.If(failed, (ir.Store(element, mark, span=span),), span=span)
        return (*before, telling, barrier, ir.If(changed, leave, span=span), barrier)


def signal_of(kernel: ir.Function) -> Signal:
    """Borrows, at the price of two barriers, if one more word might not fit on the device."""
    shared = {
        s.var: s.var.type
        for s in kernel.body
        if isinstance(s, ir.Allocate) and isinstance(s.var.type, Buffer)
        if s.var.type.space is Space.SHARED
    }
    size = sum(math.prod(type.shape) * type.element.itemsize for type in shared.values())
    for array, type in shared.items() if -size % _LIMITS < WORD.itemsize else ():
        if isinstance(type.element, Scalar) and not type.element.is_complex:
            return Signal(array, is_borrowed=True)
    return Signal(builder.temporary("stop_word", Buffer(WORD, Space.SHARED, (1,))), False)
