"""Routes for a device with queues, which recheck only what can have changed.

They have the steps that the compiled launcher takes, but in Python, as a GPU needs no C compiler.
"""

from __future__ import annotations

import functools
import math
import types
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from polykern.runtime.devices.contract import Address, Dimensions, preferences
from polykern.runtime.devices.reports import next_stamp
from polykern.runtime.devices.streams import as_stream, default_queue
from polykern.runtime.launch.geometry import MAX_ITEMS
from polykern.runtime.launch.lent_arrays import Lent, LentArrays, Span
from polykern.runtime.launch.rechecks import Registers, rechecks
from polykern.runtime.launch.routes import Held, NoFastPath, Op, Recorder
from polykern.runtime.memory import overlaps
from polykern.runtime.memory.storage import View
from polykern.runtime.memory.windows import Axes, Window
from polykern.targets.emitted import PlannedParameter, joins_arrays
from polykern.targets.gpu.launches import Grid, wants_coarse
from polykern.transpiler.checks import FAULT, STAMP
from polykern.transpiler.conditions import Applied, Condition
from polykern.transpiler.specialisation import (
    MAX_NARROW_SPAN,
    Reference,
    Strided,
    layout_of,
    span_of,
)

if TYPE_CHECKING:
    from polykern.runtime.launch.preparing import Launch
    from polykern.runtime.launch.warm import FastPath, Table
    from polykern.runtime.memory.interop.owners import Shortcuts

MAX_KEPT = 256  # grids of one route, and placements

_T = TypeVar("_T")
_USUAL = frozenset((int, float, bool, types.NoneType))


def record(launch: Launch, table: Table) -> tuple[object, object, FastPath] | None:
    """Transfers, pieces and waiting cost far more than preparing does, so they get no route."""
    if launch.plan.checks and launch.request.specialisation.tests_all:
        return None
    if not launch.queuing or launch.queuing.transfers or launch.plan.split:
        return None
    try:
        return _key(launch.call.args), _Route(launch), functools.partial(_follow, table)
    except NoFastPath:
        return None


def _follow(table: Table, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    for route in table.get(_key(args), ()):  # noqa: SIM110 (a generator is slow)
        if route.follow(args, kwargs):
            return True
    return False


def _key(values: tuple[Any, ...]) -> tuple[object, ...]:
    """Tells apart most calls that need different routes."""
    kinds: list[object] = []
    for value in values:
        kind = type(value)
        if kind in _USUAL:
            kinds.append(kind)
        elif isinstance(value, View):
            kinds.append(type(value._dtype))
        elif kind is types.FunctionType:
            kinds.append(id(value.__code__))
        elif kind is np.ufunc or kind is types.BuiltinFunctionType:
            kinds.append(id(value))
        else:
            kinds.append(_key(value) if kind is tuple else kind)
    return tuple(kinds)


class _Form(NamedTuple):
    """All that a launch needs to know of a window."""

    compiled_for: tuple[int, str, bool] | None  # its rank, layout and width; None if it is empty
    overlaps_itself: bool
    start: int
    end: int
    shape: Axes
    stride: Axes  # these two count elements
    offset: Axes
    byte_offset: Axes


@functools.lru_cache(maxsize=4096)
def _form(window: Window, itemsize: int) -> _Form:
    offset, shape, strides = window
    array: Any = Strided(np.dtype((np.void, itemsize)), shape, strides)
    compiled_for = len(shape), layout_of(array), span_of(array) > MAX_NARROW_SPAN
    steps = tuple(s // itemsize if n > 1 else 0 for n, s in zip(shape, strides, strict=True))
    return _Form(
        compiled_for if array.size and not any(s % itemsize for s in strides) else None,
        overlaps.overlaps_itself(array),
        *window.bounds(itemsize),
        shape,
        steps,
        (offset // itemsize,),
        (offset,),
    )


class _Placement(NamedTuple):
    """All that follows from a launch's range and its arrays' windows."""

    groups: Dimensions
    group_size: Dimensions
    arguments: Registers  # but for numbers and pointers
    used: list[Span]  # polykern's arrays
    lent: list[Span]  # other libraries', whose registers have their addresses


class _Recorder(Recorder):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self.views: dict[Reference, tuple[int, View]] = {}
        self.lent: dict[Reference, tuple[Lent, View]] = {}

    def register_of(self, reference: Reference) -> int:
        return self._passed(reference)

    def _array(self, register: int, reference: Reference, value: Any) -> None:
        if not isinstance(value, View):
            raise NoFastPath
        if _form(value._window, value.itemsize).compiled_for is None:
            raise NoFastPath
        self._step(Op.TYPE, register, type(value))
        self._dtype(self._fetch(Op.ATTRIBUTE, register, "_dtype"), value.dtype)
        self.views[reference] = register, value

    def _lent(self, register: int, reference: Reference, value: Any, reading: Shortcuts) -> None:
        if not isinstance(value, View) or _form(value._window, value.itemsize).compiled_for is None:
            raise NoFastPath
        got = functools.partial(self._got, register)
        dtype = self._launch.call.arguments.foreign[reference].dtype
        if isinstance(dtype, np.dtype):
            self._dtype(got("dtype"), dtype)
        else:
            self._step(Op.IS, got("dtype"), dtype)
        for getter, expected in reading.place:
            self._step(Op.SAME, got(getter), expected)
        layout = got(reading.address), got("shape"), got(reading.strides), reading.stride_bytes
        self.lent[reference] = Lent(register, *layout), value

    def _part(self, reference: Reference, part: str, axis: int) -> Any:
        if reference in self.lent:
            (_, _, shape, strides, unit), view = self.lent[reference]
        else:
            (register, view), unit = self.views[reference], 1
            window = self._fetch(Op.ATTRIBUTE, register, "_window")
            shape, strides = (self._fetch(Op.ATTRIBUTE, window, n) for n in ("shape", "strides"))
        length: Any = Held(self._fetch(Op.ITEM, shape, axis))
        if part == "shape":
            return length
        stride: Any = Held(self._fetch(Op.ITEM, strides, axis))
        is_stepped = Applied("min", (Applied("add", (length, -1)), 1))
        return Applied("mul", (Applied("floor_div", (stride, view.itemsize // unit)), is_stepped))

    def _test(self, condition: Condition, holds: bool) -> None:
        self._step(Op.TEST, 0, holds, condition)

    def _test_equal(self, length: Held, value: int) -> None:
        self._step(Op.SAME, length.register, value)


class _Route:
    def __init__(self, launch: Launch) -> None:
        self._plan, self._program = launch.plan, launch.program()
        self._device = launch.device
        self._context = self._device._context
        self._offsets = launch.request.adaptations.offsets
        self._joined = launch.request.specialisation.joined
        self._joins = joins_arrays(self._context.driver.target)
        self._disjoint, self._wide = launch.disjoint, launch.call.geometry.wide
        self._preferences = preferences(self._program, launch.call.geometry.group_size)
        self._by_groups = launch.call.geometry.keyword == "groups"
        self._grids: dict[Axes, tuple[Dimensions, Dimensions, Registers]] = {}
        self._placements: dict[tuple[Any, ...], _Placement] = {}

        recorder = _Recorder(launch)
        sizes = recorder.record()
        if launch.loaded().plan.split:  # which only the loaded program can tell
            raise NoFastPath
        parameters = self._plan.parameters
        sources = [
            None if p.reference in (None, FAULT, STAMP) else recorder.register_of(p.reference)
            for p in parameters
        ]
        self._recheck = rechecks(recorder.steps)
        self._sizes = sizes
        read = {
            **recorder.views,
            **{name: (lent.address, view) for name, (lent, view) in recorder.lent.items()},
        }
        self._arrays = [
            (
                register,
                view.itemsize,
                _form(view._window, view.itemsize).compiled_for,
                name in launch.written if name in launch.arrays else None,
            )
            for name, (register, view) in read.items()
        ]
        self._lent = [lent for lent, _ in recorder.lent.values()]
        self._loans = LentArrays(launch, recorder.lent) if recorder.lent else None
        self._views = [register for register, _ in recorder.views.values()]
        self._used = {name: read[name][0] for name in launch.arrays}
        self._written = launch.written
        self._kernel = launch.compilation, launch.call.function.__name__
        self._explain = launch.explainer()
        places = {(p.reference, p.part): k for k, p in enumerate(parameters)}
        self._fault, self._stamp = places.get((FAULT, "pointer")), places.get((STAMP, "value"))

        # The grid's values are filled in first, and then these.
        self._numbers, self._pointers, self._parts = [], [], []
        arrays = list(read)
        for k, (parameter, source) in enumerate(zip(parameters, sources, strict=True)):
            name, part = parameter.reference, parameter.part
            if name is None or source is None:
                continue
            if part == "value":
                self._numbers.append((k, *_converters(parameter), source))
            elif part == "pointer" and self._loans and name in recorder.lent:
                self._loans.places[recorder.lent[name][0].address] = k
            elif part == "pointer":
                self._pointers.append((k, source, launch.takes_offset(name)))
            else:
                where = arrays.index(name), _Form._fields.index(part), parameter.axis
                self._parts.append((k, parameter.type.dtype.type, *where))

    def follow(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        values = self._recheck(args, kwargs)
        if values is None:
            return False
        sizes = []
        for register in self._sizes:
            sizes.append(values[register])
        for register in self._views:
            view = values[register]
            if view._memory.device is not self._device:
                return False
            sizes.append(view._window)
        for _, _, shape, strides, _ in self._lent:
            sizes.append((values[shape], values[strides]))
        key = tuple(sizes)
        placement = self._placements.get(key) or self._place(key)
        if placement is None:
            return False

        groups, group_size, arguments, used, lent = placement
        accesses, own_memories, queue = [], set(), None
        if (stream := kwargs.get("stream")) is not None:
            queue = as_stream(stream, self._device)._queue
        for register, start, end, written in used:
            view = values[register]
            if written and not view._writable:
                return False
            usage = view._memory.usage
            accesses.append((usage, start, end, written))
            if usage.owner is None:
                own_memories.add(view._memory)
            else:
                queue = queue or usage.home()
        arguments = arguments.copy()
        if lent:
            assert self._loans
            if not (queue := self._loans.pass_on(values, lent, used, arguments, accesses, queue)):
                return False
        elif len(own_memories) == len(used):
            if self._joined or not self._disjoint:
                return False
        elif not self._share_alike(values):
            return False
        for register, _, _, written in used:
            if written:
                values[register]._memory.note_write()

        for k, make, plain, register in self._numbers:
            arguments[k] = make(plain(values[register]))
        for k, register, takes_offset in self._pointers:
            view = values[register]
            offset = 0 if takes_offset else view._window.offset
            arguments[k] = tuple.__new__(Address, (view._memory.buffer, offset))
        queue = queue or default_queue(self._context)
        if self._fault is None:
            queue.launch(self._program, arguments, groups, group_size, accesses)
        else:
            if self._stamp is not None:
                arguments[self._stamp] = next_stamp()
            report = self._context.reports.begin_launch(queue, self._kernel, self._explain)
            try:
                arguments[self._fault] = report.words
                queue.launch(self._program, arguments, groups, group_size, accesses)
            finally:
                self._context.reports.end(report)
        return True

    def _place(self, key: tuple[Any, ...]) -> _Placement | None:
        """Of a range, and then each array's window. None if they need another compilation."""
        axes, windows = key[: len(self._sizes)], list(key[len(self._sizes) :])
        for k, each in enumerate(self._lent, len(self._views)):
            shape, strides = windows[k]
            windows[k] = Window(0, tuple(shape), tuple(n * each.stride_bytes for n in strides))
        forms, used, has_offsets = [], [], False
        for window, array in zip(windows, self._arrays, strict=True):
            register, itemsize, compiled_for, written = array
            form = _form(window, itemsize)
            if form.compiled_for != compiled_for or (written and form.overlaps_itself):
                return None
            forms.append(form)
            if written is not None:
                used.append((register, form.start, form.end, written))
                has_offsets = has_offsets or window.offset != 0
        if (has_offsets and not self._context.properties.pointer_offsets) != self._offsets:
            return None
        grid = self._grids.get(axes) or self._lay_out(axes)
        if grid is None:
            return None
        groups, group_size, arguments = grid[0], grid[1], grid[2].copy()
        for k, convert, position, part, axis in self._parts:
            arguments[k] = convert(forms[position][part][axis])  # type: ignore[index]
        own = sum(register in self._views for register, *_ in used)  # which come first
        placement = _Placement(groups, group_size, arguments, used[:own], used[own:])
        return _kept(self._placements, key, placement)

    def _share_alike(self, values: Registers) -> bool:
        """Whether these arrays share memory as those did that the kernel was compiled for."""
        arrays = {name: values[register] for name, register in self._used.items()}
        if self._joins and overlaps.sharing_buffers(arrays, self._written) != self._joined:
            return False
        disjoint = overlaps.disjoint(arrays, self._written)
        if not disjoint:
            overlaps.check_dtypes_apart(arrays, self._written, self._device)
        return disjoint == self._disjoint

    def _lay_out(self, axes: Axes) -> tuple[Dimensions, Dimensions, Registers] | None:
        """None if this range needs another compilation, or is an error."""
        plan, extent = self._plan, tuple(map(int, axes))
        size = plan.group_size or (1,) * len(axes)
        if not self._by_groups:
            if any(n % each for n, each in zip(extent, size, strict=True)):
                return None
            extent = tuple(n // each for n, each in zip(extent, size, strict=True))
        items = math.prod(extent) * math.prod(size)
        if items > MAX_ITEMS or (items > MAX_NARROW_SPAN) != self._wide:
            return None
        limit, properties = self._program.max_group_size, self._context.properties
        if wants_coarse(plan, extent, properties, self._preferences.given) != plan.coarse:
            return None
        grid = Grid.of(plan, extent, properties, limit, self._preferences)
        if grid.needs_split:
            return None
        (piece,) = grid.pieces()
        arguments = [  # the zeros are replaced, but for the offset of a report's words
            (
                p.type.dtype.type(0 if p.reference else grid.value(p, piece))
                if p.part != "pointer"
                else None
            )
            for p in plan.parameters
        ]
        return _kept(self._grids, axes, (piece.groups, grid.group_size, arguments))


def _kept(kept: dict[Any, _T], key: object, value: _T) -> _T:
    if len(kept) >= MAX_KEPT:
        kept.clear()
    kept[key] = value
    return value


def _converters(parameter: PlannedParameter) -> tuple[type, type]:
    """NumPy's type and Python's: as `scalars.convert` does, for a number that is known to fit."""
    scalar: Any = parameter.type
    return scalar.dtype.type, float if scalar.is_float else int if scalar.is_integer else bool
