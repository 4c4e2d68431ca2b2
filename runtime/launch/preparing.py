"""From a call to a `Launch`: all that is needed to run a kernel once, the same on every device.

`prepare` checks every rule of launching, and finds the variant of the kernel that suits the call.
It reads no element of an array, writes none and queues nothing, so a launch may be kept, looked at,
compiled together with others, and run any number of times.

Most launches take the kernel's usual variant. Its plan shows which arrays the kernel uses and
writes, and only from those can one tell that a launch needs a rarer variant: one that lets arrays
overlap, that takes offsets beside its pointers, or that runs in pieces. The plan also has the
conditions that the kernel assumes, and a launch that fails some takes a variant that doubts them.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from polykern.runtime import faults, recording
from polykern.runtime.compile import capabilities, compilations
from polykern.runtime.compile.compilations import Compilation, Request
from polykern.runtime.compile.manifest import Lookups
from polykern.runtime.devices.queues import Queue
from polykern.runtime.devices.streams import Stream, as_stream, home_of
from polykern.runtime.launch import scalars
from polykern.runtime.launch.arguments import as_array
from polykern.runtime.launch.call import Call
from polykern.runtime.launch.geometry import Axes
from polykern.runtime.launch.placement import Placement
from polykern.runtime.locks import COMPILING
from polykern.runtime.memory import file_maps, overlaps
from polykern.runtime.memory.interop import borrowing
from polykern.runtime.memory.storage import HostArray, View
from polykern.runtime.memory.windows import Window
from polykern.targets.emitted import USUAL, LaunchPlan, PlannedParameter, joins_arrays
from polykern.transpiler import conditions, formulas
from polykern.transpiler.checks import FAULT, STAMP, Word
from polykern.transpiler.conditions import Condition, Given
from polykern.transpiler.errors import LaunchError
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.specialisation import Reference

if TYPE_CHECKING:
    from polykern.runtime.devices import Device
    from polykern.runtime.launch.queuing import Queuing

Arrays = Mapping[Reference, overlaps.Array]

MAX_DOUBTS = 4  # sets of conditions with a variant each; any further launch's assumes nothing


class Launch(NamedTuple):
    """A kernel with its arguments and its range, ready to run."""

    call: Call
    request: Request  # what the program is compiled for
    compilation: Compilation  # the program, and its plan: parameters, group size, shared bytes
    extent: Axes  # work-items on each axis, or groups if the kernel uses its group
    values: tuple[Any, ...]  # for each of the plan's parameters; a grid redoes those of the range
    arrays: Arrays  # those whose elements it reads or writes
    written: tuple[Reference, ...]
    disjoint: bool  # nothing that is written overlaps itself or another array
    copies: Mapping[Reference, HostArray]  # stand in for unaligned and byte-swapped arrays
    outputs: tuple[object, ...]  # what is written, as the caller has it
    queuing: Queuing | None  # its grid and transfers; None if it is empty or needs no queue
    failed: tuple[Condition, ...]  # of less careful variants: why it has none of those

    @property
    def device(self) -> Device:
        return self.compilation.device

    @property
    def stream(self) -> Stream | None:
        given = self.request.placement.stream
        return None if given is None else as_stream(given, self.device)

    @property
    def queue(self) -> Queue:
        """Its stream's, or the current one of a library that owns an array, or the default."""
        if stream := self.stream:
            return stream._queue
        views = (array for array in self.arrays.values() if isinstance(array, View))
        return home_of((view._memory.usage for view in views), self.device._context)

    @property
    def plan(self) -> LaunchPlan:
        return self.compilation.plan

    @property
    def lookups(self) -> Lookups:
        return self.request.lookups

    def program(self) -> Any:
        """The driver's, which is compiled and loaded on first use."""
        return compilations.load(self.compilation, self.request)

    def takes_offset(self, name: Reference) -> bool:
        """Whether the kernel is passed the start of this array's buffer, and an offset."""
        joined = self.request.specialisation.joined
        return self.request.adaptations.offsets or any(name in names for names in joined)

    def on(self, stream: Stream | None) -> Launch:
        """The same launch on another stream of its device."""
        placement = copy.copy(self.request.placement)
        placement.stream = stream
        return self._replace(request=self.request._replace(placement=placement))

    def loaded(self) -> Launch:
        """This launch, with the grid that its program wants once that is loaded.

        A kernel that needs many registers has smaller groups, and so perhaps more than the device
        takes at once. Then the result has the variant that runs in pieces.
        """
        program = self.program()
        if self.queuing is None:
            return self
        capabilities.check_registers(self.plan, program.max_group_size, self.device)
        if self.queuing.program is program:
            return self
        queuing = self.queuing.for_program(self, program)
        if self.plan.split or not queuing.grid.needs_split:
            return self._replace(queuing=queuing)
        variant = _Variant(self.request, self.compilation).adapted(split=True)
        values = _values(variant, self.extent, {**self.arrays, **self.copies}, queuing.windows)
        return self._replace(**variant._asdict(), values=values).loaded()

    def run(self) -> None:
        if 0 in self.extent:
            return
        if recorded := recording.current():
            recorded.add(self)
            return
        for name, stand_in in self.copies.items():
            np.copyto(stand_in, self.arrays[name])  # type: ignore[arg-type]
        for output in self.outputs:  # first, since Ctrl-C may leave them partly written
            borrowing.note_write(output)
        if self.queuing is None:
            raise_faults = self._run_in_place()
        else:
            launch = self.loaded()
            assert launch.queuing
            raise_faults = launch.queuing.run(launch)
        for name, stand_in in self.copies.items():
            if name in self.written:
                np.copyto(self.arrays[name], stand_in)  # type: ignore[arg-type]
        for output in self.outputs:
            borrowing.write_back(output)
        if raise_faults:
            raise_faults()

    def explainer(self) -> Callable[[HostArray], None]:
        """What raises the fault that this kernel has told of. It keeps no argument alive."""
        kernel = self.call.function.__name__
        return functools.partial(faults.raise_reported, plan=self.plan, kernel=kernel)

    def arguments_in_place(self, words: HostArray) -> list[Any]:
        """With each of the host's arrays for a buffer, and `words` to tell of a fault."""
        from polykern.runtime.devices.contract import Address

        return [
            (
                Address(words if parameter.reference == FAULT else value)
                if parameter.part == "pointer"
                else parameter.type.dtype.type(value)
            )
            for parameter, value in zip(self.plan.parameters, self.values, strict=True)
        ]

    def _run_in_place(self) -> Callable[[], None] | None:
        """With no grid and no queue."""
        plan, words = self.plan, np.zeros(Word.END, np.uint32)
        arguments = self.arguments_in_place(words)
        group_size = plan.group_size or (1,) * plan.rank
        self.program().launch(arguments, self.extent[::-1], group_size[::-1], None)
        return functools.partial(self.explainer(), words) if plan.checks else None


def prepare(call: Call, on_change: Callable[[Reference], None], scratch: Arrays) -> Launch:
    """`scratch` has arrays to use in place of those that the call names."""
    usual = _usual_variant(call, on_change, scratch)
    launch = _prepared(call, usual, scratch, ())
    while failed := _failed(launch):
        assert launch.request.specialisation.doubted is not None, "this one has no conditions"
        compilations.set_aside(launch.compilation)
        careful = usual.specialised(doubted=_doubted(usual.compilation, launch, failed))
        launch = _prepared(call, careful, scratch, launch.failed + failed)
    return launch


def _failed(launch: Launch) -> tuple[Condition, ...]:
    if 0 in launch.extent:
        return ()
    arrays = {**launch.arrays, **launch.copies}
    windows = launch.queuing.windows if launch.queuing else {}
    return _Facts(launch.lookups, launch.plan, launch.extent, arrays, windows).failed()


def _doubted(
    usual: Compilation, launch: Launch, failed: tuple[Condition, ...]
) -> tuple[Condition, ...] | None:
    """What the next variant does without. A program whose sizes drift gets only a few."""
    before = launch.request.specialisation.doubted or ()
    wanted, known = conditions.in_order(before + failed), usual.doubts
    if wanted == before:  # doubting them has not rid the kernel of them
        return None
    if wanted not in known and len(known) < MAX_DOUBTS:
        known.append(wanted)
    return min((doubts for doubts in known if set(wanted) <= set(doubts)), key=len, default=None)


def _prepared(
    call: Call, variant: _Variant, scratch: Arrays, failed: tuple[Condition, ...]
) -> Launch:
    lookups, device = variant.request.lookups, variant.compilation.device
    if (stream := variant.request.placement.stream) is not None:
        as_stream(stream, device)  # which raises for a device that cannot have it
    extent = call.geometry.extent(call.function.__name__, variant.compilation.plan)
    facts = _Facts(lookups, variant.compilation.plan, extent, {}, {})
    facts.compute()
    capabilities.check_shared_shapes(facts.plan, device, facts.given)

    arrays, written = _used_arrays(variant)
    disjoint = overlaps.disjoint(arrays, written)
    if not disjoint:
        overlaps.check_dtypes_apart(arrays, written, device)
        variant = variant.specialised(disjoint=False)
        arrays, written = _used_arrays(variant)
    for reference, scalar in variant.compilation.plan.fits:
        scalars.convert(reference, lookups[reference], scalar)
    copies = overlaps.native_stand_ins(arrays, written)
    passed = arrays | copies if copies else arrays

    queuing = None
    if not device._context.traits.has_launcher and 0 not in extent:
        variant = _with_buffers_joined(variant, passed, written)
        queuing = _queuing_class().of(variant.compilation, extent, call, passed, written, disjoint)
        variant = variant.adapted(**queuing.adaptations(call, device))

    values = _values(variant, extent, passed, queuing.windows if queuing else {})
    foreign = call.arguments.foreign
    outputs = tuple(
        [foreign[n] if n in foreign and n not in scratch else lookups[n] for n in written]
    )
    return Launch(
        call, *variant, extent, values, arrays, written, disjoint, copies, outputs, queuing, failed
    )


def compile_together(launches: Iterable[Launch]) -> None:
    """Compiles launches in one batch for each device, so that running them compiles nothing."""
    compilations.build((launch.compilation, launch.request) for launch in launches)


class _Variant(NamedTuple):
    request: Request
    compilation: Compilation

    def specialised(self, **changes: Any) -> _Variant:
        specialisation = dataclasses.replace(self.request.specialisation, **changes)
        return self._for(self.request._replace(specialisation=specialisation))

    def adapted(self, **changes: Any) -> _Variant:
        if not any(changes.values()):
            return self
        adaptations = dataclasses.replace(self.request.adaptations, **changes)
        return self._for(self.request._replace(adaptations=adaptations))

    def _for(self, request: Request) -> _Variant:
        compilations.set_aside(self.compilation)
        return _Variant(request, compilations.find(request))


def _usual_variant(call: Call, on_change: Callable[[Reference], None], scratch: Arrays) -> _Variant:
    arguments = call.arguments
    lookups = Lookups(call.function, arguments.values)
    lookups.update({**arguments.adapted, **arguments.arrays, **scratch})
    lookups.originals |= arguments.originals
    placement = Placement(call.kwargs, lookups, arguments.arrays)
    specialisation = call.options.specialise(arguments, call.geometry, call.check_setting)

    def is_likely(plan: LaunchPlan) -> bool:
        try:
            extent = call.geometry.extent(call.function.__name__, plan)
        except LaunchError:
            return False
        facts = _Facts(lookups, plan, extent, {}, {})
        facts.compute()
        return not facts.failed()

    request = Request(specialisation, USUAL, lookups, placement, on_change, is_likely)
    return _Variant(*compilations.find_usual(request))


def _used_arrays(
    variant: _Variant,
) -> tuple[dict[Reference, overlaps.Array], tuple[Reference, ...]]:
    """Those whose elements the kernel uses, and the names of those that it writes."""
    arrays: dict[Reference, overlaps.Array] = {}
    written = []
    for parameter in variant.compilation.plan.parameters:
        if parameter.part == "pointer" and (name := parameter.reference) and name != FAULT:
            array = as_array(name, variant.request.lookups[name])
            assert array is not None
            arrays[name] = overlaps.located(array)
            if parameter.written:
                if problem := overlaps.write_problem(arrays[name]):
                    raise LaunchError(f"`{name}` is {problem}, but the kernel writes to it")
                written.append(name)
    return arrays | file_maps.merged(arrays, written), tuple(written)


def _with_buffers_joined(
    variant: _Variant, arrays: Arrays, written: tuple[Reference, ...]
) -> _Variant:
    """Some targets must be passed a buffer once, however many of the arrays lie in it."""
    joins = joins_arrays(variant.compilation.device._context.driver.target)
    joined = overlaps.sharing_buffers(arrays, written) if joins else ()
    return variant.specialised(joined=joined) if joined else variant


def _values(
    variant: _Variant, extent: Axes, arrays: Arrays, windows: Mapping[Reference, Window]
) -> tuple[Any, ...]:
    plan = variant.compilation.plan
    facts = _Facts(variant.request.lookups, plan, extent, arrays, windows)
    return tuple(map(facts.value, plan.parameters))


class _Facts(NamedTuple):
    """The numbers and arrays of a launch, as its kernel sees them."""

    lookups: Lookups
    plan: LaunchPlan
    extent: Axes
    arrays: Arrays
    windows: Mapping[Reference, Window]  # where arrays lie in a device's buffers, if they do

    def value(self, parameter: PlannedParameter) -> Any:
        name, part, axis = parameter.reference, parameter.part, parameter.axis
        if name is None:
            return self.given(Given("global_size", None, axis))
        if name in (FAULT, STAMP):  # each run has words of its own, and on a queue a new stamp
            return int(name == STAMP)
        if part == "value":
            assert isinstance(parameter.type, Scalar)
            if formulas.is_computed(name):
                return scalars.overflowing(self.lookups[name], parameter.type)
            return scalars.convert(name, self.lookups[name], parameter.type)
        if part == "pointer":
            return self._array(name)
        if part == "byte_offset":
            return self.windows[name].offset
        if part == "offset":
            return self.windows[name].offset // self._array(name).itemsize
        assert part in ("shape", "stride")
        return self.given(Given(part, name, axis))

    def given(self, given: Given) -> int:
        part, name, axis = given
        if name is None:
            size = self.plan.group_size
            return self.extent[axis] * (size[axis] if size and part == "global_size" else 1)
        if part == "value":
            return int(self.lookups[name])
        array = self._array(name)
        if part == "shape":
            return array.shape[axis]
        laid: Window | HostArray | View = self.windows.get(name, array)
        # NumPy leaves any stride at all on an axis that is never stepped along.
        stepped = laid.shape[axis] > 1 and 0 not in laid.shape
        return laid.strides[axis] // array.itemsize if stepped else 0

    def compute(self) -> None:
        """Puts the value of each formula among the lookups."""

        def value_of(given: Given) -> Any:
            if given.part != "value" or given.reference is None:
                return self.given(given)
            value = self.lookups[given.reference]
            is_passed = not formulas.is_computed(given.reference)
            return scalars.real(given.reference, value) if is_passed else value

        for reference, term in self.plan.formulas:
            self.lookups[reference] = formulas.evaluate(term, value_of)

    def failed(self) -> tuple[Condition, ...]:
        return tuple([c for c in self.plan.conditions if not conditions.holds(c, self.given)])

    def _array(self, name: Reference) -> overlaps.Array:
        return self.arrays[name] if name in self.arrays else self.lookups[name]


@functools.cache
def _queuing_class() -> type[Queuing]:
    """Imported on first use, since a program that stays on `cpu` starts sooner without it."""
    with COMPILING:
        from polykern.runtime.launch.queuing import Queuing

    return Queuing
