"""Loads of scattered elements. They are slow, so one serves for as long as it can.

Neighbours, such as `x[j, 0]`, `x[j, 1]` and `x[j, 2]`, come in one load for each lane, and are then
transposed. What has been gathered is used again until its index or its array may change.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from polykern.targets.cpu.vectorise.emitter import splat
from polykern.targets.cpu.vectorise.memory.places import Index, Place, may_overlap
from polykern.targets.cpu.vectorise.memory.records import MAX_PERMUTED, Window
from polykern.targets.cpu.vectorise.registers import (
    LONGS,
    Wide,
    action,
    as_pointer,
    integer,
    primitive,
    register_for,
)
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space
from polykern.transpiler.passes.checks.reports import is_report

if TYPE_CHECKING:
    from polykern.targets.cpu.vectorise.statements import Vectoriser


class _Gathered(NamedTuple):
    value: Wide
    inputs: frozenset[ir.Var]  # arrays too


class Gathers:
    def __init__(self, vectoriser: Vectoriser) -> None:
        self._vectoriser, self._code = vectoriser, vectoriser.code
        # The lanes that are active only get fewer within a scope, so each still has its element.
        self._known: dict[object, _Gathered] = self._code.in_scope

    def load(self, place: Place, window: Window | None, reason: str | None) -> Wide:
        code, (terms, offset) = self._code, place.at.terms()
        if (place.pointer, terms, offset) not in self._known:
            inputs = frozenset((*variables_read(place.array), *variables_read(place.at.value)))
            if window and window.reach:
                if reason:
                    self._vectoriser.remark("gathers", reason)
                members = enumerate(self._records(place, window), offset - window.skew)
            else:
                members = enumerate([code.named(self.each(place, reason), "gathered")], offset)
            for at, value in members:
                self._known[place.pointer, terms, at] = _Gathered(value, inputs)
        return self._known[place.pointer, terms, offset].value

    def forget(self, statement: ir.Stmt) -> None:
        """What the statement may change."""
        if not self._known:
            return
        assigned = set(traversal.writes((statement,)))
        simple = (s for s in traversal.statements((statement,)) if not traversal.blocks(s))
        acts = [s for s in simple if s.effects and not is_report(s)]
        for key, (_, inputs) in list(self._known.items()):
            arrays = [var for var in inputs if isinstance(var.type, Pointer | Buffer)]
            if assigned & inputs or any(self._changes(s, a) for s in acts for a in arrays):
                del self._known[key]

    def _changes(self, act: ir.Stmt, array: ir.Expr) -> bool:
        if not isinstance(act, ir.Store | ir.Atomic):
            return True
        return may_overlap(act.element.array, array, self._vectoriser.apart)

    def _records(self, place: Place, window: Window) -> list[Wide]:
        code, register, count = self._code, register_for(place.type), window.reach + 1
        first = place._replace(at=Index(window.start, None))
        name, buffers = "gather_records" + "_masked" * bool(self._vectoriser.mask), []
        for pointer, mask, *index in self.operands(first):
            buffers.append(members := code.buffer("members", register, count))
            operands = pointer, *[mask] * bool(self._vectoriser.mask), *index
            code.emit(
                action(name, code.span, as_pointer(members, register), *operands, count=count)
            )
        return [tuple(ir.Element(each, (integer(k),)) for each in buffers) for k in range(count)]

    def lookup(self, lookup: ir.Lookup) -> Wide:
        """A table of halves holds floats."""
        type = Scalar.FLOAT32 if lookup.type.is_half else lookup.type
        stored = Scalar.UINT8 if type is Scalar.BOOL else type
        table = primitive(
            "table", Pointer(stored, Space.PRIVATE, False), ir.Lookup(lookup.table, integer(0))
        )
        place = Place(table, Index(lookup.index, None), stored)
        why = f"the table has more than {MAX_PERMUTED} items, so it does not fit in registers"
        found = self.each(place, why, len(lookup.table.items))
        return self._vectoriser.wide(
            builder.cast(self._vectoriser.holding(found, stored), lookup.type)
        )

    def each(self, place: Place, reason: str | None, length: int | None = None) -> Wide:
        """Each lane's element, read now."""
        register, length = register_for(place.type), length or place.length
        if length and length <= MAX_PERMUTED:
            index = self._code.convert(self._vectoriser.wide(place.at.value), register.mask)
            return tuple(
                primitive("look_up", register, place.pointer, i, length=length) for i in index
            )
        if reason:
            self._vectoriser.remark("gathers", reason)
        return tuple(primitive("gather", register, *each) for each in self.operands(place))

    def operands(self, place: Place) -> Iterator[tuple[ir.Expr, ...]]:
        """For each part: the array, a mask, and one or two registers of indices."""
        register, index = register_for(place.type), self._vectoriser.wide(place.at.value)
        if register.bits == 64:
            index = self._code.convert(index, LONGS)
        masks = self._vectoriser.masks(register)
        count = len(index) // len(masks)
        for k, mask in enumerate(masks):
            yield place.pointer, *(mask or [splat(-1, register.mask)]), *index[k * count :][:count]
