"""Atomics for a pack of lanes, which one thread runs, so that they need no lock among them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from polykern.targets.cpu.groups.atomics import updated
from polykern.targets.cpu.vectorise.memory.places import named
from polykern.targets.cpu.vectorise.registers import integer
from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Space

if TYPE_CHECKING:
    from polykern.targets.cpu.vectorise.statements import Vectoriser


@dataclass(frozen=True)
class WhenOwned(ir.If, operands="condition", blocks="then otherwise"):
    """Its `then` is a plain update, for a thread that has the array to itself. Whether one may is
    for `locality/totals.py` to say."""


def atomic(vectoriser: Vectoriser, statement: ir.Atomic) -> None:
    place = vectoriser.memory.place(statement.place)
    slope = place and place.at.constant_slope
    is_count = statement.kind == "add" and statement.is_ordinary and statement.type.is_integer
    if slope == 0 and is_count and accesses.is_global(statement.element.array):
        _counted_together(vectoriser, statement)
    elif slope in (1, -1) and not statement.result and statement.kind != "load":
        _side_by_side(vectoriser, statement)
    else:
        vectoriser.lanes.act(statement, _why_in_turn(statement))


def _side_by_side(vectoriser: Vectoriser, statement: ir.Atomic) -> None:
    code, span = vectoriser.code, statement.span
    statement = replace(statement, operands=tuple(map(vectoriser.share, statement.operands)))
    is_global = accesses.is_global(statement.element.array)

    def plain() -> None:
        new = updated(statement, statement.place)
        vectoriser.memory.store(ir.Store(statement.element, new, statement.members, span=span))

    if is_global:
        locked = code.nested(lambda: vectoriser.lanes.act(statement, None))
        code.emit(WhenOwned(builder.FALSE, code.nested(plain), locked, span=span))
    else:
        plain()


def _counted_together(vectoriser: Vectoriser, statement: ir.Atomic) -> None:
    """One atomic adds what all the lanes do, and each has the sum of those before it."""
    code, span, type = vectoriser.code, statement.span, statement.type
    cell = builder.temporary("together", Buffer(type, Space.SHARED, (1,)))
    total, operand = ir.Element(cell, (integer(0),)), vectoriser.share(statement.operands[0])
    before = vectoriser.shapes.add_varying(builder.temporary("before", type))
    old = builder.temporary("old", type)
    vectoriser.declare(before)
    code.emit(
        ir.Allocate(cell, (integer(1),), span=span), ir.Store(total, builder.zero(type), span=span)
    )
    add = ir.Store(total, builder.op("add", total, operand), span=span)
    vectoriser.lanes.run((ir.Assign(before, total, span=span), add), None)
    once = replace(statement, operands=(total,))
    code.emit(replace(once, result=old, declares="const") if statement.result else once)
    if statement.result:
        own = builder.op("add", old, before)
        vectoriser.statement(ir.Assign(statement.result, own, statement.declares, span=span))


def _why_in_turn(atomic: ir.Atomic) -> str:
    if atomic.result:
        return "the result of an atomic is used, so the work-items take turns"
    return f"work-items may update the same element of {named(atomic.element.array)}"
