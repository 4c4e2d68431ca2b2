"""Loads and stores in registers. None touches the element of a lane that is not active.

An access is contiguous, reversed, strided (loads and permutes), or else a gather. Of scattered
stores only those that fill whole records are joined; the rest run lane by lane.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from polykern.targets.c.implicit_casts import is_small
from polykern.targets.cpu.vectorise.emitter import apply, each, reinterpret, splat
from polykern.targets.cpu.vectorise.formulas import Outside
from polykern.targets.cpu.vectorise.memory.places import (
    Index,
    Place,
    locate,
    named,
)
from polykern.targets.cpu.vectorise.memory.records import MAX_STRIDE, whole_records, windows
from polykern.targets.cpu.vectorise.memory.rows import row_loads
from polykern.targets.cpu.vectorise.registers import (
    INTS,
    LONGS,
    MAX_LANES,
    Register,
    Wide,
    action,
    address,
    as_pointer,
    first_lane_of,
    integer,
    primitive,
    register_for,
)
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space

if TYPE_CHECKING:
    from polykern.targets.cpu.vectorise.statements import Vectoriser

MAX_PERMUTED = 2 * MAX_LANES  # the elements of a table that is looked up in registers
MAX_SPACED = 4  # the longest stride, of those known only at run time, that beats a gather

_Record = dict[int, Wide | None]  # the value for each offset, once its store has been reached
_Swapped = tuple[ir.Expr, ir.Expr, Callable[[ir.Expr], ir.Expr]]  # its address, mask and order


class Memory:
    def __init__(self, vectoriser: Vectoriser) -> None:
        self._vectoriser, self._code, self._shapes = vectoriser, vectoriser.code, vectoriser.shapes
        self.private: dict[ir.Expr, ir.Var] = {}  # the registers of each private array
        self.streams: dict[ir.Expr, ir.Expr] = {}  # whether an array's stores bypass the caches
        self._windows: dict[int, tuple[int, int]] = {}  # by a load's id: its skew and its reach
        self._records: dict[int, _Record] = {}  # by the id of each of their stores
        self._rows: dict[int, tuple[ir.For, list[ir.Var]]] = {}  # by a load's id, with its tiles

    def place(self, access: ir.Expr) -> Place | None:
        place = locate(access, self._shapes)
        is_usable = place and (place.array in self.private or not self._shapes.varies(place.array))
        return place if is_usable else None

    def _masks(self, register: Register) -> list[tuple[ir.Expr, ...]]:
        """For each part of a value, its mask as further operands."""
        code, mask = self._code, self._vectoriser.mask
        if not mask:
            return [() for _ in code.parts(register)]
        return [(part,) for part in code.convert(mask, register.mask)]

    def _start(self, place: Place) -> ir.Expr:
        start = address(place.pointer, place.at.value)
        has_parts = len(self._code.parts(register_for(place.type))) > 1
        return self._code.scalar(start, "at") if has_parts else start

    # Private arrays have the lane as their last axis.

    def allocate(self, var: ir.Var) -> None:
        assert isinstance(var.type, Buffer)
        register = self._code.register(var.type.element)
        shape = math.prod(var.type.shape), len(self._code.parts(register))
        self.private[var] = self.buffer(var.name, register, *shape)

    def buffer(self, name: str, register: Register, *shape: int) -> ir.Var:
        var = builder.temporary(name, Buffer(register, Space.PRIVATE, shape))
        self._code.emit(ir.Allocate(var, tuple(map(integer, shape)), span=self._code.span))
        return var

    def own_element(self, place: Place, lane: ir.Expr) -> ir.Element:
        """One lane's element of a private array, in the type of its register's lanes."""
        pointer = as_pointer(self.private[place.array], self._code.register(place.type).lane)
        row = builder.op("mul", builder.cast(place.at.value, Scalar.INT32), self._code.lanes)
        return ir.Element(pointer, (builder.op("add", row, lane),))

    def _own_registers(self, place: Place) -> Wide:
        buffer, index = self.private[place.array], self._code.scalar(place.at.value, "index")
        parts = self._code.parts(self._code.register(place.type))
        return tuple(ir.Element(buffer, (index, integer(part))) for part in parts)

    # Loads

    def load(self, access: ir.Expr, place: Place) -> Wide:
        vectoriser, code = self._vectoriser, self._code
        if place.array in self.private:
            if place.at.constant_slope == 0:
                return self._own_registers(place)
            lane = vectoriser.holding(code.lane_numbers(INTS), Scalar.INT32)
            element = self.own_element(place, lane)
            flat = Place(element.array, Index(element.indices[0], None), builder.scalar(element))
            return self._gather(flat, _why_scattered(place))
        value = self._load(access, place)
        if place.type is Scalar.BOOL:
            return each("ne", value, code.splat(integer(0)))
        return value

    def _load(self, access: ir.Expr, place: Place) -> Wide:
        slope, code = place.at.constant_slope, self._code
        if id(access) in self._rows:
            return self._from_tiles(place, *self._rows[id(access)])
        if slope is not None and -1 <= slope <= MAX_STRIDE:
            return self._evenly_spaced(place, slope, self._windows.get(id(access), (0, 0)))
        if swapped := self._swapped(place):
            register = register_for(place.type)
            loads = (swap(primitive("load", register, at, mask)) for at, mask, swap in swapped[1])
            return self._vectoriser.either(
                [(swapped[0], lambda: tuple(loads))], lambda: self._gather(place, None), register
            )
        if place.at.slope is None and not self._vectoriser.mask and is_near(place, self._shapes):
            register, indices = register_for(place.type), self._vectoriser.wide(place.at.value)
            return tuple(primitive("gather_near", register, place.pointer, at) for at in indices)
        why = _why_scattered(place)
        if place.at.slope is None or slope is not None:
            return self._gather(place, why)
        stride = place.at.slope
        ways = [(builder.op("eq", stride, 1), partial(self._evenly_spaced, place, 1))]
        if not self._vectoriser.mask:
            is_short = [builder.op("gt", stride, 1), builder.op("le", stride, MAX_SPACED)]
            ways.append((builder.all_of(is_short), partial(self._spaced, place, stride)))
        held = code.register(Scalar.UINT8 if place.type is Scalar.BOOL else place.type)
        return self._vectoriser.either(ways, partial(self._gather, place, why), held)

    def _spaced(self, place: Place, stride: ir.Expr) -> Wide:
        """A stride that only the launch knows, such as a view's, is often short."""
        register, start = register_for(place.type), self._start(place)
        stride = builder.cast(stride, Scalar.INT32)
        return tuple(
            primitive("load_spaced", register, _part_start(start, k, register, stride), stride)
            for k in range(len(self._code.parts(register)))
        )

    def _evenly_spaced(self, place: Place, slope: int, window: tuple[int, int] = (0, 0)) -> Wide:
        register = register_for(place.type)
        if slope == 0:
            return self._code.splat(ir.Element(place.pointer, (place.at.value,)))
        start, parts = self._start(place), list[ir.Expr]()
        for k, mask in enumerate(self._masks(register)):
            at = _part_start(start, k, register, slope)
            if slope > 1:
                options = {"stride": slope, "skew": window[0], "reach": window[1]}
                parts.append(primitive("load_strided", register, at, *mask, **options))
            else:
                loaded = primitive("load", register, at, *(_in_order(m, slope) for m in mask))
                parts.append(_in_order(loaded, slope))
        return tuple(parts)

    def lookup(self, lookup: ir.Lookup) -> Wide:
        """A table of halves holds floats."""
        type = Scalar.FLOAT32 if lookup.type.is_half else lookup.type
        stored = Scalar.UINT8 if type is Scalar.BOOL else type
        table = primitive(
            "table", Pointer(stored, Space.PRIVATE, False), ir.Lookup(lookup.table, integer(0))
        )
        place = Place(table, Index(lookup.index, None), stored)
        why = f"the table has more than {MAX_PERMUTED} items, so it does not fit in registers"
        found = self._gather(place, why, len(lookup.table.items))
        return self._vectoriser.wide(
            builder.cast(self._vectoriser.holding(found, stored), lookup.type)
        )

    def _gather(self, place: Place, reason: str | None, length: int | None = None) -> Wide:
        register, length = register_for(place.type), length or place.length
        if length and length <= MAX_PERMUTED:
            index = self._code.convert(self._vectoriser.wide(place.at.value), register.mask)
            return tuple(
                primitive("look_up", register, place.pointer, i, length=length) for i in index
            )
        if reason:
            self._vectoriser.remark("gathers", reason)
        return tuple(primitive("gather", register, *each) for each in self._scattered(place))

    def _scattered(self, place: Place) -> Iterator[tuple[ir.Expr, ...]]:
        """For each part: the array, a mask, and one or two registers of indices."""
        register, index = register_for(place.type), self._vectoriser.wide(place.at.value)
        if register.bits == 64:
            index = self._code.convert(index, LONGS)
        masks = self._masks(register)
        count = len(index) // len(masks)
        for k, mask in enumerate(masks):
            yield place.pointer, *(mask or [splat(-1, register.mask)]), *index[k * count :][:count]

    def _swapped(self, place: Place) -> tuple[ir.Expr, list[_Swapped]] | None:
        """The elements of `x[lid ^ step]` are side by side in another order. Gives the test of
        that, which the launch may fail, and for each part what it then needs."""
        code, shapes, type = self._code, self._shapes, builder.scalar(place.at.value)
        varying = [(term, n) for term, n in place.at.terms()[0] if shapes.varies(term)]
        if len(varying) != 1 or (place.length or MAX_PERMUTED + 1) <= MAX_PERMUTED:
            return None
        (partner, factor), register = varying[0], register_for(place.type).mask
        if factor != 1 or type.bits > register.bits or not shapes.is_partner(partner):
            return None
        partners = code.named(code.convert(self._vectoriser.wide(partner), register), "partner")
        others = traversal.rewrite(
            place.at.value, lambda e: builder.zero(type) if e == partner else e
        )
        iota, last = primitive("iota", register), builder.op("sub", first_lane_of(1, register), 1)
        differences, parts = [], list[_Swapped]()
        for index, mask in zip(partners, self._masks(register), strict=True):
            first = code.scalar(primitive("first_lane", register.lane, index), "first")
            flips = builder.op("bit_and", first, builder.cast(last, register.lane))
            swap = partial(_permuted, apply("bit_xor", iota, splat(flips, register)))
            start = builder.op("add", others, builder.cast(builder.op("sub", first, flips), type))
            differences.append(apply("ne", apply("bit_xor", index, iota), splat(first, register)))
            parts.append(
                (
                    address(place.pointer, start),
                    swap(mask[0]) if mask else splat(-1, register),
                    swap,
                )
            )
        return builder.negation(code.any(tuple(differences))), parts

    # A loop along each lane's own row reads a square tile at a time, and transposes it.

    def plan_rows(self, loop: ir.For) -> ir.For:
        """Each round counts from the loop's start, so that is copied if the body may change it."""
        loads = list(row_loads(loop, self._vectoriser.apart))
        if loads and not Outside(loop, learns=False).value(loop.start):
            start = builder.temporary(f"{loop.counter.name}_start", loop.start.type)
            self._code.emit(builder.define(start, loop.start, loop.span))
            loop = replace(loop, start=start)
        for load in loads:
            place = self.place(load)
            if not place or place.array in self.private:
                continue
            if place.at.constant_slope not in range(-1, MAX_STRIDE // 2):
                register = register_for(place.type)
                tiles = (
                    self.buffer("tile", register, MAX_LANES) for _ in self._code.parts(register)
                )
                self._rows[id(load)] = loop, list(tiles)
        return loop

    def _from_tiles(self, place: Place, loop: ir.For, tiles: list[ir.Var]) -> Wide:
        code, register = self._code, register_for(place.type)
        done = builder.cast(builder.op("sub", loop.counter, loop.start), Scalar.INT32)
        last = builder.op("sub", first_lane_of(1, register), 1)
        column = code.scalar(builder.op("bit_and", done, last), "column")
        left = builder.op(
            "sub", *(builder.cast(e, Scalar.UINT64) for e in (loop.stop, loop.counter))
        )

        def fill() -> None:
            for tile, operands in zip(tiles, self._scattered(place), strict=True):
                code.emit(
                    action("load_tile", code.span, as_pointer(tile, register), left, *operands)
                )

        code.emit(ir.If(builder.op("eq", column, 0), code.nested(fill), span=code.span))
        return tuple(ir.Element(tile, (column,)) for tile in tiles)

    # Stores

    def store(self, store: ir.Store) -> None:
        vectoriser, code, place = self._vectoriser, self._code, self.place(store.place)
        slope = place and place.at.constant_slope

        def scatter() -> None:
            vectoriser.lanes.act(store, _why_stored_in_turn(place))

        if not place:
            scatter()
        elif place.array in self.private:
            self._store_own(store, place) if slope == 0 else scatter()
        elif slope in (1, -1):
            self._store_contiguous(place, self._stored(store), slope or 1)
        elif id(store) in self._records:
            self._store_in_record(place, self._stored(store), self._records.pop(id(store)))
        elif swapped := self._swapped(place):

            def in_order() -> None:
                for part, (at, mask, swap) in zip(self._stored(store), swapped[1], strict=True):
                    code.emit(action("store", code.span, at, swap(part), mask))

            otherwise = code.nested(lambda: vectoriser.lanes.act(store, None))
            code.emit(ir.If(swapped[0], code.nested(in_order), otherwise, span=code.span))
        elif slope is None and place.at.slope:
            is_contiguous = builder.op("eq", place.at.slope, 1)
            contiguous = code.nested(lambda: self._store_contiguous(place, self._stored(store), 1))
            code.emit(ir.If(is_contiguous, contiguous, code.nested(scatter), span=code.span))
        else:
            scatter()

    def _stored(self, store: ir.Store) -> Wide:
        match value := store.value:
            case _ if value.type is Scalar.BOOL:
                value = ir.Cast(value, Scalar.UINT8)
            case ir.Cast(operand, type) if is_small(type) and builder.scalar(operand).is_integer:
                value = builder.cast(operand, Scalar.INT32)  # the store drops the other bits
        return self._vectoriser.wide(value)

    def _store_own(self, store: ir.Store, place: Place) -> None:
        assert isinstance(place.array, ir.Var)
        value, elements = self._vectoriser.wide(store.value), self._own_registers(place)
        value = self._vectoriser.blended(place.array, value, elements)
        for element, part in zip(elements, value, strict=True):
            assert isinstance(element, ir.Element)
            self._code.emit(ir.Store(element, part, span=store.span))

    def _store_contiguous(self, place: Place, value: Wide, slope: int) -> None:
        register, start = register_for(place.type), self._start(place)
        for k, mask in enumerate(self._masks(register)):
            operands = (_in_order(each, slope) for each in (value[k], *mask))
            at = _part_start(start, k, register, slope)
            store: ir.Stmt = action("store", self._code.span, at, *operands)
            if (
                not mask
                and slope == 1
                and place.type.bits >= 32
                and (streams := self.streams.get(place.array))
            ):
                store = action("stream", store.span, at, value[k], streams)
            self._code.emit(store)

    def _store_in_record(self, place: Place, value: Wide, record: _Record) -> None:
        code, register, offset = self._code, register_for(place.type), place.at.terms()[1]
        record[offset] = code.copy(reinterpret(value, register), "field")
        fields = [field for _, field in sorted(record.items()) if field]
        if len(fields) == len(record):
            first = builder.op("sub", place.at.value, offset - min(record))
            start = code.scalar(address(place.pointer, first), "at")
            for k, mask in enumerate(self._masks(register)):
                at, values = _part_start(start, k, register, len(fields)), (f[k] for f in fields)
                code.emit(
                    action("store_records", code.span, at, *values, *mask, stride=len(fields))
                )

    def plan(self, block: ir.Block) -> None:
        self._windows |= windows(block, self._shapes)
        for stores in whole_records(block, self._shapes, self._vectoriser.apart):
            record: _Record = dict.fromkeys(stores)
            self._records |= dict.fromkeys(map(id, stores.values()), record)


def is_near(place: Place, shapes: Shapes) -> bool:
    """Whether a pack's elements are likely to lie within two registers."""
    is_narrow = place.type.bits <= 32 and place.at.value.type is Scalar.INT32
    return (
        is_narrow
        and (place.length or MAX_PERMUTED + 1) > MAX_PERMUTED
        and shapes.creeps(place.at.value)
    )


def _why_scattered(place: Place) -> str:
    array, slope = named(place.array), place.at.constant_slope
    if getattr(place.array.type, "space", None) is Space.PRIVATE:
        return f"the index into {array}, which is private, differs between work-items"
    if place.at.slope is None:
        return f"the index into {array} does not step evenly from one work-item to the next"
    if slope is None:
        advice = "put the last id on the last axis, or a short row's length in the type"
        return f"work-items are a row or a stride apart in {array}; {advice}"
    return f"work-items are {abs(slope)} elements apart in {array}"


def _why_stored_in_turn(place: Place | None) -> str | None:
    if not place:
        return "it stores a field that is not aligned, or through a view that differs between lanes"
    if place.at.constant_slope == 0:  # as a rule, only one lane is active
        return None
    if (slope := place.at.constant_slope) in range(2, MAX_STRIDE + 1):
        return f"it leaves gaps in {named(place.array)}; store all {slope} neighbours together"
    return f"it scatters, as {_why_scattered(place)}"


def _part_start(start: ir.Expr, part: int, register: Register, slope: int | ir.Expr) -> ir.Expr:
    """The lowest address of a part's lanes."""
    if isinstance(slope, int) and slope < 0:
        return address(start, builder.op("sub", integer(1), first_lane_of(part + 1, register)))
    return address(start, builder.op("mul", first_lane_of(part, register), slope))


def _permuted(order: ir.Expr, value: ir.Expr) -> ir.Expr:
    return primitive("permute", value.type, value, value, order)


def _in_order(value: ir.Expr, slope: int) -> ir.Expr:
    return primitive("reverse", value.type, value) if slope < 0 else value
