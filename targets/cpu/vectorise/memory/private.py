"""Private arrays, which have the lane as their last axis.

So a uniform index finds whole registers. One that varies is compared with each row of a short
array, and otherwise gathers or scatters.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from polykern.targets.cpu.vectorise.emitter import each
from polykern.targets.cpu.vectorise.memory.places import Index, Place, named
from polykern.targets.cpu.vectorise.registers import (
    INTS,
    LANES,
    MAX_LANES,
    Wide,
    as_pointer,
    integer,
)
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Scalar

if TYPE_CHECKING:
    from polykern.targets.cpu.vectorise.statements import Vectoriser

_MIN_LANES = 4  # in a unit, on any processor


class PrivateArrays:
    def __init__(self, vectoriser: Vectoriser) -> None:
        self._vectoriser, self._code = vectoriser, vectoriser.code
        self.registers: dict[ir.Expr, ir.Var] = {}

    def allocate(self, var: ir.Var) -> None:
        assert isinstance(var.type, Buffer)
        register = self._code.register(var.type.element)
        shape = math.prod(var.type.shape), len(self._code.parts(register))
        self.registers[var] = self._code.buffer(var.name, register, *shape)

    def element(self, place: Place, lane: ir.Expr) -> ir.Element:
        """One lane's, in the type of its register's lanes."""
        pointer = as_pointer(self.registers[place.array], self._code.register(place.type).lane)
        row = builder.op("mul", builder.cast(place.at.value, Scalar.INT32), self._code.lanes)
        return ir.Element(pointer, (builder.op("add", row, lane),))

    def load(self, place: Place) -> Wide:
        vectoriser, code = self._vectoriser, self._code
        if place.at.constant_slope == 0:
            return self._row(place, place.at.value)
        place = place._replace(at=Index(vectoriser.share(place.at.value), None))
        is_short = _is_short(place)

        def gather() -> Wide:
            element = self.element(place, vectoriser.holding(code.lane_numbers(INTS), Scalar.INT32))
            flat = Place(element.array, Index(element.indices[0], None), builder.scalar(element))
            return vectoriser.gathers.each(flat, None if is_short else _why_varying(place))

        def choose() -> Wide:
            chosen = code.copy(self._row(place, integer(0)), "chosen", "variable")
            self._for_rows(
                place, 1, lambda is_own, row: code.assign(chosen, code.select(is_own, row, chosen))
            )
            return chosen

        if is_short is builder.TRUE or not is_short:
            return choose() if is_short else gather()
        return vectoriser.either([(is_short, choose)], gather, code.register(place.type))

    def store(self, store: ir.Store, place: Place) -> None:
        vectoriser, code, array = self._vectoriser, self._code, place.array
        assert isinstance(array, ir.Var)
        if place.at.constant_slope == 0:
            value, row = vectoriser.wide(store.value), self._row(place, place.at.value)
            self._assign(row, vectoriser.blended(array, value, row))
            return

        def blend() -> None:
            value = code.convert(vectoriser.wide(store.value), code.register(place.type))
            value = code.named(value)

            def into(is_own: Wide, row: Wide) -> None:
                self._assign(row, code.select(code.both(vectoriser.mask, is_own), value, row))

            self._for_rows(place, 0, into)

        is_short = _is_short(place)
        if not is_short:
            vectoriser.lanes.act(store, f"it scatters, as {_why_varying(place)}")
        elif is_short is builder.TRUE:
            blend()
        else:
            scatter = code.nested(lambda: vectoriser.lanes.act(store, None))
            code.emit(ir.If(is_short, code.nested(blend), scatter, span=code.span))

    def _row(self, place: Place, index: ir.Expr) -> Wide:
        buffer, index = self.registers[place.array], self._code.scalar(index, "index")
        parts = self._code.parts(self._code.register(place.type))
        return tuple(ir.Element(buffer, (index, integer(part))) for part in parts)

    def _assign(self, row: Wide, value: Wide) -> None:
        for element, part in zip(row, value, strict=True):
            assert isinstance(element, ir.Element)
            self._code.emit(ir.Store(element, part, span=self._code.span))

    def _for_rows(self, place: Place, first: int, visit: Callable[[Wide, Wide], None]) -> None:
        """Gives each row, with the lanes whose index is its own."""
        code, row = self._code, builder.temporary("row", Scalar.INT32)
        index = code.named(self._vectoriser.wide(builder.cast(place.at.value, Scalar.INT32)))
        body = code.nested(lambda: visit(each("eq", index, code.splat(row)), self._row(place, row)))
        stop, hint = integer(place.length or 0), ir.Unroll(_MIN_LANES)
        code.emit(ir.For(row, integer(first), stop, integer(1), 1, body, hint, span=code.span))


def _is_short(place: Place) -> ir.Expr | None:
    """A test that it has no more rows than a unit has lanes. None if that holds on no processor."""
    assert place.length
    if place.length > MAX_LANES:
        return None
    return builder.TRUE if place.length <= _MIN_LANES else builder.op("ge", LANES, place.length)


def _why_varying(place: Place) -> str:
    return f"the index into {named(place.array)}, which is private, differs between work-items"
