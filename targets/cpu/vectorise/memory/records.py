"""Finds the accesses to the members of a *record*: each lane's few consecutive elements."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Container, Iterator
from typing import NamedTuple

from polykern.targets.cpu.vectorise.memory.places import Place, locate, may_overlap, root
from polykern.targets.cpu.vectorise.memory.rows import certain_loads
from polykern.targets.cpu.vectorise.registers import MAX_LANES
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Pointer, Scalar, Space

MAX_STRIDE = MAX_LANES
MAX_PERMUTED = 2 * MAX_LANES  # the elements of a table that is looked up in registers
GATHERED_BYTES = 16  # of a record that each lane loads at once

_STRAIGHT = ir.Store | ir.Assign | ir.Comment | ir.Blank


def _strided(access: ir.Expr, shapes: Shapes) -> tuple[Place, int] | None:
    place = locate(access, shapes)
    if not place or shapes.varies(place.array):
        return None
    stride = place.at.constant_slope or 0
    return (place, stride) if 1 < stride <= MAX_STRIDE else None


def is_near(place: Place, shapes: Shapes) -> bool:
    """Whether a pack's elements are likely to lie within two registers."""
    is_narrow = place.type.bits <= 32 and place.at.value.type is Scalar.INT32
    return (
        is_narrow
        and (place.length or MAX_PERMUTED + 1) > MAX_PERMUTED
        and shapes.creeps(place.at.value)
    )


class Window(NamedTuple):
    """The members of a record that are loaded together, as one of them sees them."""

    start: ir.Expr  # the index of the first
    skew: int  # from that to this one
    reach: int  # and to the last


def windows(block: ir.Block, shapes: Shapes) -> dict[int, Window]:
    """For the members that are loaded with no branch between them, by a load's id."""
    found: dict[int, Window] = {}
    for is_straight, run in itertools.groupby(block, lambda s: isinstance(s, _STRAIGHT)):
        statements = tuple(run) if is_straight else ()
        changing = {s.var for s in statements if isinstance(s, ir.Assign) and not s.declares}
        records: dict[object, list[tuple[ir.Expr, Place]]] = defaultdict(list)
        for load in (load for s in statements for load in certain_loads(s)):
            place = locate(load, shapes)
            if (
                place
                and (width := _width(place, shapes))
                and not accesses.loads(place.at.value)
                and changing.isdisjoint(variables_read(load))
            ):
                terms, offset = place.at.terms()
                records[place.pointer, terms, width, offset // width].append((load, place))
        for members in records.values():
            offsets = [place.at.terms()[1] for _, place in members]
            lowest, reach = min(offsets), max(offsets) - min(offsets)
            # The variables of the one that comes first are all assigned in time.
            start = builder.op("sub", members[0][1].at.value, offsets[0] - lowest)
            for (load, _), offset in zip(members, offsets, strict=True):
                found[id(load)] = Window(start, offset - lowest, reach)
    return found


def _width(place: Place, shapes: Shapes) -> int | None:
    """How many neighbours may be loaded with it."""
    slope = place.at.constant_slope
    if shapes.varies(place.array) or getattr(place.array.type, "space", None) is Space.PRIVATE:
        return None
    if slope in range(-1, MAX_STRIDE + 1):
        return slope if slope and slope > 1 else None
    is_table = (place.length or MAX_PERMUTED + 1) <= MAX_PERMUTED
    if is_table or place.type.bits < 32 or is_near(place, shapes):
        return None
    return GATHERED_BYTES // place.type.itemsize


def whole_records(
    block: ir.Block, shapes: Shapes, apart: Container[ir.Expr]
) -> Iterator[dict[int, ir.Store]]:
    """The stores that together fill a record, and can all wait for the last, by their offsets."""
    taken: set[int] = set()
    for position, first in enumerate(block):
        if not isinstance(first, ir.Store) or id(first) in taken:
            continue
        if found := _strided(first.place, shapes):
            stores = _record_from(block[position:], *found, shapes, apart)
            taken.update(map(id, stores.values()))
            yield stores


def _record_from(
    block: ir.Block, first: Place, stride: int, shapes: Shapes, apart: Container[ir.Expr]
) -> dict[int, ir.Store]:
    stores: dict[int, ir.Store] = {}
    terms, inputs = first.at.terms()[0], {first.array, *variables_read(first.at.value)}

    def offset_of(access: ir.Expr) -> int | None:
        place = locate(access, shapes)
        if place and (place.array, place.type) == (first.array, first.type):
            own, offset = place.at.terms()
            return offset if own == terms and offset not in stores else None
        return None

    for statement in itertools.takewhile(lambda s: isinstance(s, _STRAIGHT), block):
        reads = (e for e in _accesses(statement) if may_overlap(_array_of(e), first.array, apart))
        if stores and None in map(offset_of, reads):
            break
        if not inputs.isdisjoint(traversal.assigned(statement)):
            break
        if isinstance(statement, ir.Store) and may_overlap(
            statement.element.array, first.array, apart
        ):
            if (offset := offset_of(statement.place)) is None:
                break
            stores[offset] = statement
            if len(stores) == stride:
                return stores if max(stores) - min(stores) < stride else {}
    return {}


def _accesses(node: ir.Expr | ir.Stmt) -> Iterator[ir.Expr]:
    """The loads in a node, with their members, and the pointers that it passes on."""
    inner = node
    while isinstance(inner, ir.Field):
        inner = inner.owner
    if isinstance(inner, ir.Element):
        assert not isinstance(node, ir.Statement)
        yield node
        operands = list(inner.indices)
    elif isinstance(node, ir.Store):
        operands = [*node.element.indices, node.value]
    else:
        operands = list(traversal.operands(node))
        yield from (each for each in operands if isinstance(each.type, Pointer))
    for operand in operands:
        yield from _accesses(operand)


def _array_of(access: ir.Expr) -> ir.Expr:
    while isinstance(access, ir.Field):
        access = access.owner
    return root(access.array if isinstance(access, ir.Element) else access)
