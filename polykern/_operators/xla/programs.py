"""An operator's launches and copies, written down so that they can run on any buffers.

While its function runs, each array lies in a *region*: an argument's, a constant's, or one that it
has allocated. In the program a pointer is a buffer of the FFI call and an offset. The arguments and
the constants are its operands, and the other regions are its results. So XLA owns all the memory.
"""

from __future__ import annotations

import bisect
import dataclasses
import enum
import gc
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from polykern._arrays.array import Array
from polykern._operators.operators import Call
from polykern._operators.patterns import Pattern
from polykern._operators.plain import run
from polykern._operators.xla import handler
from polykern.runtime import recording
from polykern.runtime.devices import Device
from polykern.runtime.devices.contract import Address
from polykern.runtime.launch.arguments import as_array
from polykern.runtime.launch.preparing import Launch
from polykern.runtime.memory import copies
from polykern.runtime.memory.copies import Clear, Copy
from polykern.runtime.memory.storage import HostArray, Memory, View, address_of, on_host, spanned
from polykern.runtime.memory.windows import Window
from polykern.transpiler.checks import FAULT, STAMP, Word
from polykern.transpiler.errors import LaunchError
from polykern.transpiler.shared_arrays import room

_BYTE = np.dtype(np.uint8)
_NO_BUFFER = -1
_SIZES = 8  # in each step
_NOWHERE = 1 << 60  # where the addresses of a GPU's regions start, since those take no memory


class Kind(enum.IntEnum):
    """Of a step, as in handler.c."""

    END, LAUNCH, COPY, CLEAR, CHECK, FLUSH, REFUSE = range(7)


class Shaped(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Program(NamedTuple):
    steps: HostArray
    constants: list[HostArray]  # follow the arguments as operands
    pattern: Pattern  # of what the function returns
    results: list[Shaped]
    scratch: list[Shaped]  # follow the results
    prints: bool

    def refusal(self) -> Program:
        """One with these results, that only fails."""
        steps = _encoded([_Step(Kind.REFUSE)], {})
        return self._replace(steps=steps, constants=[], scratch=[])


@dataclasses.dataclass(eq=False)
class _Region:
    address: int
    size: int
    memory: weakref.ref[Memory]
    content: HostArray | None = None  # a constant's bytes


class _Slot(NamedTuple):
    region: _Region | None
    value: int = 0
    low: int = 0
    high: int = 0


class _Step(NamedTuple):
    kind: Kind
    slots: Sequence[_Slot] = ()
    sizes: Sequence[int] = ()
    kernel: int = 0


def program_of(call: Call, arguments: Sequence[Shaped], device: Device) -> Program:
    writer = _Writer(call.operator.__name__, device)
    with writer:
        program = writer.program(call, arguments)
    writer.check_that_nothing_is_kept()
    return program


class _Writer(recording.Recording):
    has_stand_ins = True
    advice = (
        "do that outside the operator, or if `jit` traces a number, name it in `static_argnames`"
    )

    def __init__(self, name: str, device: Device) -> None:
        super().__init__()
        self._name, self._device = name, device
        self.reason = f"JAX is tracing {name}(), whose arrays have none yet"
        self._is_host = device._context.traits.host_memory
        self._regions: list[_Region] = []  # by address
        self._held: list[Memory] = []  # so that no two regions have one address
        self._constants: dict[bytes, _Region] = {}
        self._reports: dict[int, _Slot] = {}  # for each kernel with tests, the words of its fault
        self._written: list[_Step] = []
        self._prints = False

    def program(self, call: Call, arguments: Sequence[Shaped]) -> Program:
        given = [Array._allocate(self._device, *argument) for argument in arguments]
        inputs = list(map(self._region_of, given))
        pattern, returned = run(call, given)
        outputs: list[_Region] = []
        for result in returned:
            outputs.append(self._whole(result, [*inputs, *outputs]))
        if not self._is_host:
            self._written += [_Step(Kind.CHECK, [w], kernel=k) for k, w in self._reports.items()]
        if self._prints:
            self._written.append(_Step(Kind.FLUSH))
        constants = list(self._constants.values())
        buffers = {region: k for k, region in enumerate([*inputs, *constants, *outputs])}
        scratch = _share_scratch(self._written, buffers)
        return Program(
            _encoded(self._written, buffers),
            [region.content for region in constants if region.content is not None],
            pattern,
            [Shaped(tuple(result.shape), result.dtype) for result in returned],
            [Shaped((size,), _BYTE) for size in scratch],
            self._prints,
        )

    def check_that_nothing_is_kept(self) -> None:
        """Such as a table in a cache, which the function would later take to be filled."""
        self._held.clear()
        for _ in range(2):
            if not any(region.memory() for region in self._regions):
                return
            gc.collect()
        raise LaunchError(
            f"{self._name}() keeps one of its arrays after it has returned, but under JAX's "
            "transformations they only stand in for XLA's: make that array outside the operator"
        )

    def allocate(self, device: Device, size: int) -> Memory | None:
        if device is not self._device:
            return None
        driver: Any = device._context.driver
        if self._is_host:
            memory = Memory(device, driver.allocate(max(size, 1)))
            address = address_of(memory.buffer)
        else:
            last = self._regions[-1] if self._regions else None
            address = (last.address + last.size) // 256 * 256 + 256 if last else _NOWHERE
            memory = Memory(device, driver.adopt(address, size, None))
        self._held.append(memory)
        region = _Region(address, size, weakref.ref(memory))
        bisect.insort(self._regions, region, key=lambda each: each.address)
        return memory

    def converted(self, number: Any, dtype: Any) -> Array | None:
        """`jit` gives Python's numbers a width of its own. Nothing could test that one fits."""
        rounds = dtype == np.float32 and number.dtype.kind in "iuf"
        if isinstance(number, Array) and (rounds or np.can_cast(number.dtype, dtype)):
            return number.astype(dtype)
        return None

    def add(self, step: Any) -> None:
        if isinstance(step, Launch):
            self._add_launch(step.loaded())
        elif isinstance(step, Clear):
            self._add_move(Kind.CLEAR, self._own(step.target, "this array"))
        else:
            target = self._own(step.target, "the target of this copy")
            source = self._inside(step.source) or self._packed(step.source, target.dtype)
            for part in copies.simplified(Copy(target, source, target, None)):
                if isinstance(part, Launch):
                    self.add(part)
                else:
                    self._add_move(Kind.COPY, part.target, part.source)

    def _add_move(self, kind: Kind, target: View, *source: View) -> None:
        slots = [self._pointer(view) for view in (target, *source)]
        self._written.append(_Step(kind, slots, [target.size * target.itemsize]))

    def _add_launch(self, launch: Launch) -> None:
        if launch.device is not self._device:
            raise LaunchError(
                f"this launch is on {launch.device}, but JAX runs {self._name}() on {self._device}"
            )
        kernel, plan = handler.name_of(launch), launch.plan
        pointers = self._pointers(launch)
        if plan.checks:
            pointers[FAULT] = self._report(kernel)

        def slots(values: Iterable[Any]) -> list[_Slot]:
            return [
                pointers[p.reference] if p.part == "pointer" else _scalar(p.reference, value)
                for p, value in zip(plan.parameters, values, strict=True)
            ]

        if launch.queuing is None:
            sizes = math.prod(launch.extent), *launch.extent
            values = launch.arguments_in_place(np.empty(0))
            self._written.append(_Step(Kind.LAUNCH, slots(values), sizes, kernel))
            if plan.checks:  # a fault stops the rest, as it would without JAX
                self._written.append(_Step(Kind.CHECK, [pointers[FAULT]], kernel=kernel))
        else:
            any_view = View._allocate(self._device, (0,), _BYTE)  # `slots` has the pointers
            views = dict.fromkeys(launch.arrays, any_view)
            for values, groups, size in launch.queuing.pieces(launch, views, Address(None)):
                lengths = plan.shared_lengths().items()
                shared = plan.dynamic_shared_bytes + sum(
                    room(int(values[k]) * n) for k, n in lengths
                )
                sizes = shared, *groups, *size
                self._written.append(_Step(Kind.LAUNCH, slots(values), sizes, kernel))
        self._prints |= plan.prints

    def _pointers(self, launch: Launch) -> dict[Any, _Slot]:
        """By the name of each array that it uses."""
        pointers = {}
        for name in launch.written:
            if launch.arrays[name].size:
                pointers[name] = self._pointer(self._own(launch.arrays[name], f"`{name}`"), True)
        for name, stand_in in launch.copies.items():
            if self._inside(launch.arrays[name]):
                raise LaunchError(f"`{name}` is unaligned, which an operator's arrays cannot be")
            np.copyto(stand_in, launch.arrays[name])  # type: ignore[arg-type]
        for transfer in launch.queuing.transfers if launch.queuing else ():
            content = np.zeros(transfer.size, _BYTE)
            for _, array, window, _ in transfer.members:
                np.copyto(on_host(content, array.dtype, window), array)
            region = self._constant(content)
            pointers |= {m.name: _Slot(region, m.window.offset) for m in transfer.members}
        for name, read in {**launch.arrays, **launch.copies}.items():
            if name not in pointers:
                pointers[name] = self._pointer(read) if read.size else _Slot(None)
        return pointers

    def _pointer(self, array: HostArray | View, is_written: bool = False) -> _Slot:
        if (view := self._inside(array)) is None:
            content, offset = _snapshot(array)
            return _Slot(self._constant(content), offset)
        bounds = view._window.bounds(view.itemsize) if is_written else (0, 0)
        return _Slot(self._region_of(view), view._window.offset, *bounds)

    def _report(self, kernel: int) -> _Slot:
        if kernel not in self._reports:
            words = View._allocate(self._device, (Word.END,), np.dtype(np.uint32))
            self._add_move(Kind.CLEAR, words)
            self._reports[kernel] = self._pointer(words)
        return self._reports[kernel]

    def _constant(self, content: HostArray) -> _Region:
        data = content.tobytes() or b"\0"
        if data not in self._constants:
            region = self._region_of(View._allocate(self._device, (len(data),), _BYTE))
            region.content, self._constants[data] = np.frombuffer(data, _BYTE), region
        return self._constants[data]

    def _packed(self, array: HostArray | View, dtype: np.dtype[Any]) -> View:
        """A constant with these elements."""
        elements = np.empty(array.shape, dtype)
        with recording.paused():
            copies.copy(elements, array)
        memory = self._constant(elements).memory()
        assert memory
        return View(memory, dtype, Window.packed(array.shape, dtype.itemsize))

    def _whole(self, result: Any, taken: list[_Region]) -> _Region:
        """A region that is just this result, in the order of its rows."""
        array = as_array("a result", result)
        assert array is not None
        if view := self._inside(array):
            region, packed = self._region_of(view), Window.packed(view.shape, view.itemsize)
            is_free = region.content is None and region not in taken
            if is_free and view._window == packed and region.size == view.size * view.itemsize:
                return region
        copy = View._allocate(self._device, array.shape, array.dtype.newbyteorder("="))
        copies.copy(copy, array)
        return self._region_of(copy)

    def _own(self, array: HostArray | View, what: str) -> View:
        if (view := self._inside(array)) is None:
            raise LaunchError(
                f"{self._name}() writes to {what}, which it has not allocated on {self._device}, "
                "where JAX runs it: allocate with `pk.empty_like` or `pk.zeros_like` of an argument"
            )
        return view

    def _inside(self, array: HostArray | View) -> View | None:
        """The same elements as a view of their region, if they are in one."""
        if isinstance(array, View) and array._host is not None:
            array = array._host
        if isinstance(array, View):
            if array.device is not self._device:
                return None
            address = array._memory.address + array._window.offset
        elif self._is_host:
            address = address_of(array)
        else:
            return None
        region = self._region_at(address)
        if region is None or not address < region.address + region.size:
            return None
        memory = region.memory()
        assert memory
        return View(
            memory, array.dtype, Window(address - region.address, array.shape, array.strides)
        )

    def _region_of(self, view: View) -> _Region:
        memory = view._memory
        region = self._region_at(address_of(memory.buffer) if self._is_host else memory.address)
        assert region
        return region

    def _region_at(self, address: int) -> _Region | None:
        """The last that starts no later."""
        place = bisect.bisect(self._regions, address, key=lambda region: region.address)
        return self._regions[place - 1] if place else None


def _scalar(name: object, value: np.generic) -> _Slot:
    """Each run clears the words of its faults, so any stamp is a new one."""
    return _Slot(
        None, 1 if name == STAMP else int.from_bytes(value.tobytes(), "little", signed=True)
    )


def _snapshot(array: HostArray | View) -> tuple[HostArray, int]:
    """The bytes that it spans now, and where its first element is in them."""
    if isinstance(array, np.ndarray):
        content, window = spanned(array)
        return content, window.offset
    start, end = array._window.bounds(array.itemsize)
    content = np.empty(end - start, _BYTE)
    with recording.paused():
        copies.copy(content, array._through(Window(start, content.shape, (1,)), _BYTE))
    return content, array._window.offset - start


def _share_scratch(steps: Sequence[_Step], buffers: dict[_Region, int]) -> list[int]:
    """Gives each other region a buffer, which a later one of its size may have again. Returns the
    sizes of those buffers."""
    uses = [dict.fromkeys(s.region for s in step.slots if s.region) for step in steps]
    last = {region: k for k, used in enumerate(uses) for region in used if region not in buffers}
    first = len(buffers)
    sizes: list[int] = []
    free: dict[int, list[int]] = {}
    for k, used in enumerate(uses):
        for region in used:
            if region not in buffers and free.get(region.size):
                buffers[region] = free[region.size].pop()
            elif region not in buffers:
                buffers[region] = first + len(sizes)
                sizes.append(region.size)
        for region in used:
            if last.get(region) == k:
                free.setdefault(region.size, []).append(buffers[region])
    return sizes


def _encoded(steps: Iterable[_Step], buffers: dict[_Region, int]) -> HostArray:
    words: list[int] = []
    for kind, slots, sizes, kernel in steps:
        words += [kind, kernel, *sizes, *[0] * (_SIZES - len(sizes)), len(slots)]
        for region, *rest in slots:
            words += [buffers[region] if region else _NO_BUFFER, *rest]
    return np.array([*words, Kind.END], np.int64)
