"""Arrays, and the checks on each access to them.

A pointer is an integer: the number of its array, and below that an offset in elements.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polykern.runtime.devices.sim import atomics
from polykern.runtime.devices.sim.counters import Counter
from polykern.runtime.devices.sim.happens_before import Ordering
from polykern.runtime.devices.sim.lanes import (
    Among,
    Fault,
    Lanes,
    Leaf,
    Values,
    bits,
    dtype_of,
    forbid,
    leaves,
)
from polykern.runtime.devices.sim.races import Race, Shadow, Use
from polykern.transpiler import limits
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Data, Space, as_struct

_OFFSET_BITS = 44
_FIRST = 1 << _OFFSET_BITS - 1  # the offset of element 0, since strides may be negative
_UNINITIALISED = {
    Space.GLOBAL: "write it first, or make the array with pk.zeros",
    Space.SHARED: "write it first, and call pk.barrier() before another work-item reads it",
    Space.PRIVATE: "write it first, or give pk.private a `fill`",
}


class Storage:
    """Bytes, and which of them have been written."""

    def __init__(self, size: int) -> None:
        self.bytes = np.zeros(size, np.uint8)
        self.written = np.zeros(size, np.bool_)

    def view(self, dtype: np.dtype[Any], of_written: bool = False) -> Values:
        """Indexed by the address in bytes."""
        count = max(len(self.bytes) - dtype.itemsize + 1, 0)
        return np.ndarray((count,), dtype, self.written if of_written else self.bytes, 0, (1,))


@dataclass
class Array:
    name: str
    storage: Storage
    element: Data
    space: Space
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    start: int = 0  # in bytes
    shadow: Shadow | None = None  # None if there can be no race
    cell: int = 1  # the bytes in one of the shadow's

    def describe(self, address: int, leaf: Leaf) -> str:
        """As in `tile[3, 0].x`."""
        offset = (address - self.start) // self.element.itemsize
        if self.space is not Space.GLOBAL:
            offset %= math.prod(self.shape)
        axes = list(enumerate(zip(self.shape, self.strides, strict=True)))
        offset -= sum((n - 1) * stride for _, (n, stride) in axes if stride < 0)
        index = [0] * len(axes)
        for axis, (n, stride) in sorted(axes, key=lambda axis: -abs(axis[1][1])):
            if stride and n > 1:
                steps = min(offset // abs(stride), n - 1)
                offset -= steps * abs(stride)
                index[axis] = steps if stride > 0 else n - 1 - steps
        return f"`{'.'.join([f'{self.name}{index}', *leaf.path])}`"


class Place(NamedTuple):
    """A scalar in one array, for each of some lanes."""

    array: Array
    leaf: Leaf
    addresses: Values
    lanes: Lanes

    @property
    def view(self) -> Values:
        return self.array.storage.view(self.leaf.type.dtype)

    @property
    def flags(self) -> tuple[Values, int]:
        """Whether each scalar has been written, and what that looks like."""
        size = self.leaf.type.itemsize
        flags = self.array.storage.view(np.dtype(f"u{size}"), of_written=True)
        return flags, int.from_bytes(b"\1" * size)

    def describe(self, position: int) -> str:
        return self.array.describe(int(self.addresses[position]), self.leaf)


class Memory:
    def __init__(self, ordering: Ordering, counter: Counter | None) -> None:
        self.changes = 0  # of any value in memory
        self.in_collective = False
        self.counter = counter
        self._ordering = ordering
        self._arrays: list[Array] = []

    def add(self, array: Array) -> int:
        """Gives a pointer to its first element."""
        self._arrays.append(array)
        return (len(self._arrays) - 1 << _OFFSET_BITS) + _FIRST

    def watch(self, arrays: Sequence[Array]) -> None:
        """Looks for races on these arrays, which are all those in one storage."""
        cell = math.gcd(
            *(n for a in arrays for n in (a.start, a.element.itemsize)),
            *(n for a in arrays for x in leaves(a.element) for n in (x.offset, x.type.itemsize)),
        )
        shadow = Shadow(len(arrays[0].storage.bytes) // cell + 1, self._ordering)
        for array in arrays:
            array.shadow, array.cell = shadow, cell

    def drop_local(self) -> None:
        self._arrays = [array for array in self._arrays if array.space is Space.GLOBAL]

    def load(self, pointers: Values, path: Sequence[str], lanes: Lanes, span: Span) -> Values:
        result = np.empty(len(lanes), dtype_of(self._type(pointers, path)))
        for chosen, place in self._places(pointers, path, lanes):
            with Among(chosen):
                self._check_written(place)
                self._record("read", place, span)
            leaf = place.leaf._replace(path=place.leaf.path[len(path) :])
            leaf.of(result)[chosen] = place.view[place.addresses]
        return result

    def store(
        self, pointers: Values, path: Sequence[str], values: Values, lanes: Lanes, span: Span
    ) -> None:
        for chosen, place in self._places(pointers, path, lanes):
            leaf = place.leaf._replace(path=place.leaf.path[len(path) :])
            with Among(chosen):
                self._write(place, leaf.of(values)[chosen], span)

    def atomic(
        self,
        atomic: ir.Atomic,
        pointers: Values,
        operands: Sequence[Values],
        lanes: Lanes,
        span: Span,
    ) -> Values:
        kind, old = atomic.kind, np.empty(len(lanes), atomic.type.dtype)
        use: Use = "atomic read" if kind == "load" else "atomic write"
        for chosen, place in self._places(pointers, atomic.members, lanes):
            with Among(chosen):
                self._record("update" if atomic.augmented else use, place, span)
                if atomic.result or kind not in ("store", "exchange"):
                    self._check_written(place)
            view, addresses = place.view, place.addresses
            before = view[addresses]
            old[chosen] = atomics.update(atomic, view, addresses, [x[chosen] for x in operands])
            self.changes += bool((bits(before) != bits(view[addresses])).any())
            flags, written = place.flags
            flags[addresses] = written
            if shadow := place.array.shadow:
                self._ordering.signal(kind, shadow.board, addresses, place.lanes)
        if atomic.augmented:
            atomics.check(atomic, old, operands[0])
        return old

    def count_wide(self, pointers: Values, count: int, lanes: Lanes, span: Span) -> None:
        """For the profile: `count` scalars in wide accesses if aligned, else one by one."""
        assert self.counter
        for _, (array, leaf, addresses, some) in self._places(pointers, (), lanes):
            size = leaf.type.itemsize
            width = min(size * count, limits.WIDEST_ACCESS)
            aligned = addresses % width == 0
            for offset in range(0, size * count, width):
                wide = addresses[aligned] + offset
                self.counter.access(array.space, wide, width, some[aligned], span)
            for offset in range(0, size * count, size):
                narrow = addresses[~aligned] + offset
                self.counter.access(array.space, narrow, size, some[~aligned], span)

    def _type(self, pointers: Values, path: Sequence[str]) -> Data:
        type = self._arrays[int(pointers[0]) >> _OFFSET_BITS].element
        for name in path:
            struct = as_struct(type)
            assert struct
            type = struct.member(name).type
        return type

    def _places(
        self, pointers: Values, path: Sequence[str], lanes: Lanes
    ) -> Iterator[tuple[slice | Values, Place]]:
        """Each scalar under `path` in each array, with the positions that point into that."""
        numbers = pointers >> _OFFSET_BITS
        alike = numbers.min() == numbers.max()
        for number in numbers[:1] if alike else np.unique(numbers):
            chosen = slice(None) if alike else np.flatnonzero(numbers == number)
            array = self._arrays[number]
            offsets = pointers[chosen] - ((number << _OFFSET_BITS) + _FIRST)
            addresses = array.start + offsets * array.element.itemsize
            for leaf in leaves(array.element):
                if leaf.path[: len(path)] == tuple(path):
                    yield chosen, Place(array, leaf, addresses + leaf.offset, lanes[chosen])

    def _check_written(self, place: Place) -> None:
        flags, written = place.flags
        forbid(
            flags[place.addresses] != written,
            lambda k: f"read of uninitialised {place.array.space.value} memory: "
            f"{place.describe(k)} has not been written",
            _UNINITIALISED[place.array.space],
        )

    def _write(self, place: Place, values: Values, span: Span) -> None:
        view, addresses = place.view, place.addresses
        changes = bits(view[addresses]) != bits(values)
        self.changes += bool(changes.any())
        self._record("write", place, span, changes)
        view[addresses] = values
        flags, written = place.flags
        flags[addresses] = written
        for loser in np.flatnonzero(bits(view[addresses]) != bits(values))[:1]:
            rivals = (addresses == addresses[loser]) & (bits(values) != bits(values)[loser])
            stamp = self._ordering.stamp(place.lanes[rivals], span)[0]
            raise self._race("write", place, Race(int(loser), "write", int(stamp)))

    def _record(self, use: Use, place: Place, span: Span, changes: Values | None = None) -> None:
        array, size = place.array, place.leaf.type.itemsize
        if self.counter:
            for _ in range(2 if use == "update" else 1):  # a read and a write
                self.counter.access(array.space, place.addresses, size, place.lanes, span)
        if shadow := array.shadow:
            shadow.internal |= self.in_collective and use == "write"
            stamps = self._ordering.stamp(place.lanes, span)
            for offset in range(0, size, array.cell):
                cells = (place.addresses + offset) // array.cell
                if race := shadow.access(use, cells, place.lanes, stamps, changes):
                    raise self._race(use, place, race)

    def _race(self, use: Use, place: Place, race: Race) -> Fault:
        items = self._ordering.items
        number, span = self._ordering.origin(race.stamp)
        apart = number ^ int(self._ordering.numbers[place.lanes[race.position]])
        if apart >> items.group_shift:
            hint = "give each work-item its own element, use atomics, or split the launch in two"
            if items.group_size:
                hint += "; between groups, pk.barrier() orders nothing and a flag needs pk.fence()"
        else:
            hint = "put pk.barrier() between the two, or use atomics"
        return Fault(
            f"data race on {place.describe(race.position)}, in {place.array.space.value} memory: "
            f"nothing orders this {use} and another work-item's {race.use}",
            race.position,
            hint,
            [(f"the other {race.use}, in {items.describe(number)}:", span)],
        )
