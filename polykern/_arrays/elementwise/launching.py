"""Filling arrays that are already on one device with a function of their elements."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from polykern._arrays.allocation import allocate
from polykern._arrays.callables import blame
from polykern._arrays.elementwise.visiting import is_crossed, passes
from polykern._arrays.kernels.elementwise import identity
from polykern._arrays.shapes import (
    Local,
    may_overlap,
    same_elements,
)
from polykern.runtime import recording
from polykern.runtime.compile.aspects import is_named
from polykern.runtime.devices import Device
from polykern.runtime.kernel import Kernel
from polykern.runtime.memory import copies
from polykern.runtime.memory.windows import Axes, Window
from polykern.transpiler.errors import CompileError
from polykern.transpiler.specialisation import ARRAYS


def run(f: Any, operands: Sequence[Any], result: Local | tuple[Local, ...], device: Device) -> None:
    """Fills `result`, or each of a tuple, from scalars and from arrays that broadcast to it.

    An operand may be the very elements of a single result, but may not overlap one otherwise.
    """
    try:
        for kernel, arguments, geometry in passes(f, operands, result, device):
            dedicated(kernel, f)(*arguments, **geometry, device=device)
    except CompileError as error:
        blame(error, f)
        raise


def assign(target: Local, value: Any, device: Device) -> None:
    """`target[...] = value`, an array or a scalar, broadcast and converted. They may overlap."""
    if isinstance(value, ARRAYS):
        if may_overlap(target, value):
            if same_elements(target, value):
                return
            value = copied(value, device)
        alike = value.dtype == target.dtype and value.shape == target.shape
        if alike and not (is_crossed(value, target) and device.supports(value.dtype)):
            return copies.copy(target, value)
    return run(identity, [value], target, device)


def copied(array: Local, device: Device) -> Local:
    """In new, contiguous memory."""
    result = allocate(device, array.shape, array.dtype)
    copies.copy(result, array)
    return result


def reshaped(array: Local, shape: Axes, device: Device) -> Local:
    """A view if it can be. NumPy's own `reshape` would copy unseen by a recording."""
    if recording.current() and not Window(0, array.shape, array.strides).reshaped(
        shape, array.itemsize
    ):
        array = copied(array, device)
    return array.reshape(shape)


def dedicated(kernel: Kernel, f: Any) -> Kernel:
    """A kernel keeps routes for only a few kinds of launch, so each function gets a twin of it."""
    code: Any = f if is_named(f) else getattr(f, "__code__", type(f))
    return _twin(kernel, code)


@functools.lru_cache(maxsize=1024)
def _twin(kernel: Kernel, code: object) -> Kernel:
    return Kernel(kernel.__wrapped__, kernel._options)
