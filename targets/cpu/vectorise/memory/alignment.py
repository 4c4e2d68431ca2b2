"""Starts a long loop's whole packs where its stores are aligned, and lets large ones bypass the
caches. A store across two cache lines takes twice as long, and one that misses reads its line."""

from __future__ import annotations

from collections.abc import Container

from polykern.targets.cpu.vectorise.formulas import Outside
from polykern.targets.cpu.vectorise.memory.places import Place, locate, may_overlap
from polykern.targets.cpu.vectorise.registers import LANES, address
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.builder import cast, op
from polykern.transpiler.ir.rebuilding import substitute
from polykern.transpiler.ir.types import Pointer, Scalar

MIN_ALIGNED, MIN_STREAMED = 256, 1024  # lanes
STREAMED_BYTES = 32 << 20  # of an output that the caches would not keep anyway


def _contiguous_stores(loop: ir.For, shapes: Shapes) -> list[Place]:
    stores = (s for s in traversal.statements(loop.body) if isinstance(s, ir.Store))
    places = (locate(s.place, shapes) for s in stores if accesses.is_global(s.element.array))
    return [p for p in places if p and p.at.constant_slope == 1 and p.type.bits >= 32]


def _length(loop: ir.For) -> ir.Expr:
    return op("sub", loop.stop, loop.start)


def lanes_until_aligned(loop: ir.For, shapes: Shapes) -> ir.Expr | None:
    outside, type = Outside(loop, also=[loop.counter]), builder.scalar(loop.counter)
    for place in _contiguous_stores(loop, shapes):
        if outside.value(place.array) is place.array and (index := outside.value(place.at.value)):
            first = address(place.pointer, substitute(index, {loop.counter: loop.start}))
            elements = op("div", ir.Cast(first, Scalar.UINT64), place.type.itemsize)
            lanes = op("bit_and", op("neg", cast(elements, type)), cast(op("sub", LANES, 1), type))
            return ir.Select(op("ge", _length(loop), MIN_ALIGNED), lanes, builder.zero(type), type)
    return None


def only_written(loop: ir.For, shapes: Shapes, apart: Container[ir.Expr]) -> list[Place]:
    """The contiguous stores to arrays that the loop has no other use for."""
    stores = [s for s in traversal.statements(loop.body) if isinstance(s, ir.Store)]
    targets = {id(s.element.array) for s in stores}
    used = [e for e in traversal.all_expressions(loop.body) if isinstance(e.type, Pointer)]
    return [
        place
        for place in _contiguous_stores(loop, shapes)
        if id(place.array) in targets
        and sum(may_overlap(place.array, other, apart) for other in used)
        == sum(s.element.array is place.array for s in stores)
    ]


def is_streamed(loop: ir.For, places: list[Place], items: ir.Expr) -> ir.Expr:
    """`items` is the number of work-items in the launch."""
    is_large = op("ge", items, STREAMED_BYTES // sum(place.type.itemsize for place in places))
    return builder.all_of([is_large, op("ge", _length(loop), MIN_STREAMED)])
