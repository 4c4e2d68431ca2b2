"""Routes as the compiled launcher (devices/cpu/launcher.c) reads them."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from polykern.runtime.launch.geometry import MAX_ITEMS
from polykern.runtime.launch.routes import Held, Instruction, NoFastPath, Op, Recorder
from polykern.runtime.launch.scalars import data_of
from polykern.runtime.memory import file_maps, overlaps
from polykern.runtime.memory.storage import HostArray, View
from polykern.targets.emitted import PlannedParameter
from polykern.transpiler import formulas
from polykern.transpiler.checks import FAULT, STAMP, Word
from polykern.transpiler.conditions import OPERATIONS, Applied, Condition, fits
from polykern.transpiler.ir.types import Data, Scalar
from polykern.transpiler.specialisation import (
    MAX_NARROW_SPAN,
    Layout,
    Reference,
    layout_of,
    span_of,
)

if TYPE_CHECKING:
    from polykern.runtime.launch.preparing import Launch
    from polykern.runtime.launch.warm import FastPath, Table
    from polykern.runtime.memory.interop.owners import Shortcuts

# What the launcher hashes to find the routes worth trying: these attributes of a value of this
# type, or with none, which object it is. Of any other value it hashes the type.
KEY_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    np.ndarray: ("dtype",),
    types.FunctionType: ("__code__", "__closure__"),
    types.CellType: ("cell_contents",),
    types.MethodType: ("__func__",),
    **dict.fromkeys((types.CodeType, types.BuiltinFunctionType, np.ufunc, type), ()),
}

_FOR_MAPS = ("base", np.ndarray, file_maps.are_aliases)
_PARTS = ("value", "pointer", "shape", "stride", "fault")
_SLOT_TYPES = (Scalar.BOOL, *(scalar for scalar in Scalar if scalar.is_float))
_SLOT_KINDS: dict[Data, int] = {type: k for k, type in enumerate(_SLOT_TYPES, 1)}  # integers are 0


def record(launch: Launch, table: Table) -> tuple[object, object, FastPath] | None:
    recorder = _Recorder(launch)
    parameters = launch.plan.parameters
    try:
        sizes = recorder.record()
        for parameter in parameters:
            recorder.pass_on(parameter, sizes)
    except NoFastPath:
        return None
    call, program = launch.call, launch.program()
    counts = (len(recorder.steps), recorder.registers, len(recorder.elements), len(parameters))
    limits = (MAX_NARROW_SPAN, call.geometry.wide, MAX_ITEMS, launch.disjoint)
    words, explain = Word.END * bool(launch.plan.checks), launch.explainer()
    # The code has their addresses, so the route keeps them alive.
    objects: list[object] = [*_FOR_MAPS, functools.partial(_raise_fault, explain)]
    header = struct.pack("P9q4P", program.address, *counts, words, *limits, *map(id, objects))
    objects.append(program)
    code = header + b"".join(_packed(step, objects) for step in recorder.steps)
    key = program.launcher.key(KEY_ATTRIBUTES, call.args, dict(call.kwargs))
    return key, (code, objects), program.launcher.follower((table, KEY_ATTRIBUTES))


def _raise_fault(explain: Callable[[HostArray], None], words: bytes) -> None:
    explain(np.frombuffer(words, np.uint32))


class _Recorder(Recorder):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self.elements: dict[Reference, int] = {}  # where each array is, as NumPy's
        self._numbers: dict[tuple[Op, int, int, int], int] = {}  # each step is taken once

    def pass_on(self, parameter: PlannedParameter, sizes: list[int]) -> None:
        if parameter.reference is None:
            return self._step(Op.PASS, sizes[parameter.axis])
        if parameter.reference == FAULT:
            return self._step(Op.PASS, 0, _PARTS.index("fault"))
        if parameter.reference == STAMP:  # any will do, since each launch has its own words
            return self._step(Op.PASS, self._computed(1))
        register = self._passed(parameter.reference)
        if parameter.written and isinstance(self._launch.lookups[parameter.reference], View):
            held = self._fetch(Op.ATTRIBUTE, register, "_memory")
            self._fetch(Op.ATTRIBUTE, held, "noting_write")
        register = self.elements.get(parameter.reference, register)
        if parameter.part == "pointer":
            self._step(Op.USE, register, parameter.written)
        detail = _SLOT_KINDS.get(parameter.type, 0) if parameter.part == "value" else parameter.axis
        return self._step(Op.PASS, register, _PARTS.index(parameter.part), detail)

    def _array(self, register: int, reference: Reference, value: Any) -> None:
        if isinstance(value, View):  # on any other device, `_host` is None
            KEY_ATTRIBUTES.setdefault(type(value), ("_host",))
            self._step(Op.TYPE, register, type(value))
            register, value = self._fetch(Op.ATTRIBUTE, register, "_host"), value._host
        self._step(Op.TYPE, register, type(value))
        self._dtype(self._fetch(Op.ATTRIBUTE, register, "dtype"), value.dtype)
        self._step(Op.BUFFER, register)
        self._laid_out(register, reference, np.asarray(value))

    def _lent(self, register: int, reference: Reference, value: Any, reading: Shortcuts) -> None:
        from polykern.runtime.memory.interop import dlpack  # `import polykern` does without

        array = self._launch.call.arguments.foreign[reference]
        is_in_place = getattr(array, "is_cpu", False)  # and not a copy of a GPU's
        if not (describer := is_in_place and dlpack.describer(array)):
            raise NoFastPath
        self._step(Op.LENT, register, *describer, value.itemsize)
        self._laid_out(register, reference, value)

    def _laid_out(self, register: int, reference: Reference, array: HostArray) -> None:
        if not (array.size and overlaps.is_native(array)):
            raise NoFastPath
        self.elements[reference] = register
        layout = get_args(Layout).index(layout_of(array))
        self._step(Op.ARRAY, register, array.ndim, layout, span_of(array) > MAX_NARROW_SPAN)
        self._step(Op.ALIGNED, register, data_of(reference, array.dtype).alignment)

    def _part(self, reference: Reference, part: str, axis: int) -> Held:
        return Held(self._number_step(Op.PART, self.elements[reference], _PARTS.index(part), axis))

    def _test(self, condition: Condition, holds: bool) -> None:
        self._step(Op.TEST, self._computed(condition), holds)

    def _computed(self, term: Applied | Held | Any) -> int:
        """The register with the value of a resolved term."""
        if isinstance(term, Held):
            return term.register
        if not isinstance(term, Applied):
            return self._number_step(Op.NUMBER, 0, *((term, False) if fits(term) else (0, True)))
        result, *others = map(self._computed, term.operands)
        for other in others:
            result = self._number_step(Op.APPLY, result, list(OPERATIONS).index(term.name), other)
        return result

    def _number_step(self, op: Op, source: int, a: int, b: int) -> int:
        if (op, source, a, b) not in self._numbers:
            self._numbers[op, source, a, b] = self._push(op, source, a, b)
        return self._numbers[op, source, a, b]


def _packed(step: Instruction, objects: list[object]) -> bytes:
    op, source, a, b, c = step
    if op is Op.REAL:
        return struct.pack("2q2dq", *step)
    if op is Op.SETTING:
        texts = [ctypes.create_string_buffer(os.fsencode(text)) for text in (a, b)]
        objects += texts
        a, b = map(ctypes.addressof, texts)
    elif op <= Op.GLOBAL or op in (Op.IS, Op.SAME, Op.TYPE, Op.LACKS):
        objects += a, b
        a, b = id(a), id(b)
    elif op is Op.CALL:
        objects.append(functions := (formulas.QUICK.get(a, a), a))
        a = id(functions)
    return struct.pack("5q", op, source, a, b, c)
