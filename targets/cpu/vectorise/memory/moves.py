"""Loads and stores in registers. None touches the element of a lane that is not active.

An access is contiguous, reversed, strided (loads and permutes), or else a gather. Of scattered
stores only those that fill whole records are joined; the rest run lane by lane.
"""

from __future__ import annotations

from collections.abc import Callable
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
from polykern.targets.cpu.vectorise.memory.records import (
    MAX_PERMUTED,
    MAX_STRIDE,
    Window,
    is_near,
    whole_records,
    windows,
)
from polykern.targets.cpu.vectorise.memory.rows import row_loads
from polykern.targets.cpu.vectorise.registers import (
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
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar

if TYPE_CHECKING:
    from polykern.targets.cpu.vectorise.statements import Vectoriser

MAX_SPACED = 4  # the longest stride, of those known only at run time, that beats a gather

_Record = dict[int, Wide | None]  # the value for each offset, once its store has been reached
_Swapped = tuple[ir.Expr, ir.Expr, Callable[[ir.Expr], ir.Expr]]  # its address, mask and order


class Memory:
    def __init__(self, vectoriser: Vectoriser) -> None:
        self._vectoriser, self._code, self._shapes = vectoriser, vectoriser.code, vectoriser.shapes
        self._private, self._gathers = vectoriser.private, vectoriser.gathers
        self.streams: dict[ir.Expr, ir.Expr] = {}  # whether an array's stores bypass the caches
        self._windows: dict[int, Window] = {}  # by a load's id
        self._records: dict[int, _Record] = {}  # by the id of each of their stores
        self._rows: dict[int, tuple[ir.For, list[ir.Var]]] = {}  # by a load's id, with its tiles

    def place(self, access: ir.Expr) -> Place | None:
        place = locate(access, self._shapes)
        is_usable = place and (
            place.array in self._private.registers or not self._shapes.varies(place.array)
        )
        return place if is_usable else None

    def _start(self, place: Place) -> ir.Expr:
        start = address(place.pointer, place.at.value)
        has_parts = len(self._code.parts(register_for(place.type))) > 1
        return self._code.scalar(start, "at") if has_parts else start

    # Loads

    def load(self, access: ir.Expr, place: Place) -> Wide:
        if place.array in self._private.registers:
            return self._private.load(place)
        value = self._load(access, place)
        if place.type is Scalar.BOOL:
            return each("ne", value, self._code.splat(integer(0)))
        return value

    def _load(self, access: ir.Expr, place: Place) -> Wide:
        slope, code = place.at.constant_slope, self._code
        window, why = self._windows.get(id(access)), _why_scattered(place)
        if id(access) in self._rows:
            return self._from_tiles(place, *self._rows[id(access)])
        if slope is not None and -1 <= slope <= MAX_STRIDE:
            return self._evenly_spaced(place, slope, window)
        if swapped := self._swapped(place):
            register = register_for(place.type)
            loads = (swap(primitive("load", register, at, mask)) for at, mask, swap in swapped[1])
            return self._vectoriser.either(
                [(swapped[0], lambda: tuple(loads))],
                lambda: self._gathers.each(place, None),
                register,
            )
        if place.at.slope is None and not self._vectoriser.mask and is_near(place, self._shapes):
            register, indices = register_for(place.type), self._vectoriser.wide(place.at.value)
            return tuple(primitive("gather_near", register, place.pointer, at) for at in indices)
        if place.at.slope is None or slope is not None or (window and window.reach):
            return self._gathers.load(place, window, why)
        stride = place.at.slope
        ways = [(builder.op("eq", stride, 1), partial(self._evenly_spaced, place, 1))]
        if not self._vectoriser.mask:
            is_short = [builder.op("gt", stride, 1), builder.op("le", stride, MAX_SPACED)]
            ways.append((builder.all_of(is_short), partial(self._spaced, place, stride)))
        held = code.register(Scalar.UINT8 if place.type is Scalar.BOOL else place.type)
        return self._vectoriser.either(ways, partial(self._gathers.each, place, why), held)

    def _spaced(self, place: Place, stride: ir.Expr) -> Wide:
        """A stride that only the launch knows, such as a view's, is often short."""
        register, start = register_for(place.type), self._start(place)
        stride = builder.cast(stride, Scalar.INT32)
        return tuple(
            primitive("load_spaced", register, _part_start(start, k, register, stride), stride)
            for k in range(len(self._code.parts(register)))
        )

    def _evenly_spaced(self, place: Place, slope: int, window: Window | None = None) -> Wide:
        register = register_for(place.type)
        if slope == 0:
            return self._code.splat(ir.Element(place.pointer, (place.at.value,)))
        # All of a record's members name one address, so that the C compiler shares their loads.
        first, skew, reach = window or Window(place.at.value, 0, 0)
        start, parts = self._start(place._replace(at=Index(first, None))), list[ir.Expr]()
        for k, mask in enumerate(self._vectoriser.masks(register)):
            at = _part_start(start, k, register, slope)
            if slope > 1:
                options = {"stride": slope, "skew": skew, "reach": reach}
                parts.append(primitive("load_strided", register, at, *mask, **options))
            else:
                loaded = primitive("load", register, at, *(_in_order(m, slope) for m in mask))
                parts.append(_in_order(loaded, slope))
        return tuple(parts)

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
        for index, mask in zip(partners, self._vectoriser.masks(register), strict=True):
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
            if not place or place.array in self._private.registers:
                continue
            if place.at.constant_slope not in range(-1, MAX_STRIDE // 2):
                register = register_for(place.type)
                tiles = (
                    self._code.buffer("tile", register, MAX_LANES)
                    for _ in self._code.parts(register)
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
            for tile, operands in zip(tiles, self._gathers.operands(place), strict=True):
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
        elif place.array in self._private.registers:
            self._private.store(store, place)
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

    def _store_contiguous(self, place: Place, value: Wide, slope: int) -> None:
        register, start = register_for(place.type), self._start(place)
        for k, mask in enumerate(self._vectoriser.masks(register)):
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
            for k, mask in enumerate(self._vectoriser.masks(register)):
                at, values = _part_start(start, k, register, len(fields)), (f[k] for f in fields)
                code.emit(
                    action("store_records", code.span, at, *values, *mask, stride=len(fields))
                )

    def plan(self, block: ir.Block) -> None:
        self._windows |= windows(block, self._shapes)
        for stores in whole_records(block, self._shapes, self._vectoriser.apart):
            record: _Record = dict.fromkeys(stores)
            self._records |= dict.fromkeys(map(id, stores.values()), record)


def _why_scattered(place: Place) -> str:
    array, slope = named(place.array), place.at.constant_slope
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
