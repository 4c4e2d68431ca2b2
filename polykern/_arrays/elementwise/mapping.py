"""Applying a function at each index: `pk.map`, `pk.foreach`, and what operators are made of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from polykern._arrays.allocation import allocate
from polykern._arrays.callables import blame, check_function
from polykern._arrays.dtypes import has_float64, is_tuple
from polykern._arrays.elementwise.launching import dedicated, run
from polykern._arrays.elementwise.visiting import passes
from polykern._arrays.errors import ArrayError, ArrayTypeError, named
from polykern._arrays.inference import infer, result_dtype
from polykern._arrays.kernels.elementwise import for_each
from polykern._arrays.operands import Call, home_of, is_scalar
from polykern._arrays.shapes import (
    Local,
    common_shape,
    is_contiguous,
)
from polykern.runtime.devices import CPU, SIM, Device
from polykern.runtime.devices.streams import Stream
from polykern.runtime.launch.arguments import as_array
from polykern.runtime.memory import overlaps
from polykern.runtime.memory.windows import Axes, slowest_first
from polykern.transpiler.errors import CompileError, FitError
from polykern.transpiler.specialisation import ARRAYS

if TYPE_CHECKING:
    from polykern.transpiler.ir import nodes as ir
    from polykern.transpiler.profile import Profile


def foreach(
    f: Any, ndrange: Any, *, device: str | Device | None = None, stream: Stream | None = None
) -> None:
    """Calls `f(i)`, or `f(i, j)` and so on, for each index of `ndrange`, in parallel.

    `f` is compiled like a kernel's helper, and it runs where the arrays that it captures are.
    """
    check_function(f)
    try:
        dedicated(for_each, f)(f, ndrange=ndrange, device=device, stream=stream)
    except CompileError as error:
        blame(error, f)
        raise


def map(f: Any, *arrays: Any, out: Any = None, device: str | Device | None = None) -> Any:
    """`f` of the elements at each index of the arrays, which are broadcast and may be scalars.

    A function that returns a tuple gives a tuple of arrays, and a struct a structured array.
    """
    check_function(f)
    if not arrays or any(array is None for array in arrays):
        raise ArrayTypeError("pk.map needs an array or a number for each of `f`'s parameters")
    try:
        return apply(f, arrays, device=device, out=out)
    except FitError as error:
        raise named(error, lambda place: f"arrays[{place}]") from None


def apply(f: Any, values: Sequence[Any], device: Any = None, out: Any = None) -> Any:
    """A whole call. As in NumPy, the operands are also broadcast to the shape of `out`."""
    if isinstance(out, tuple):
        return _apply_to_several(f, values, device, out)
    call = Call(*values, device=device, out=out, scalars=True)
    dtype, _ = _placed_and_inferred(f, call)
    operands = call.operands
    shape = _shape_of(operands)
    if out is None:
        result = _new_results(dtype, shape, operands, call.device)
    else:
        shape = _broadcast_if_fits(shape, call.out_shape)
        result = call.result(shape, dtype, in_place=True, strided=True)
    run(f, operands, result, call.device)
    if isinstance(result, tuple):
        return tuple(call.wrap(part) for part in result)
    return call.give(result)


def _placed_and_inferred(f: Any, call: Call) -> tuple[np.dtype[Any], Sequence[Any]]:
    """The arrays that `f` captures may move the call to a device that has other types."""
    device = call.device
    dtype, captured = infer(f, call.operands, has_float64(device))
    if captured:
        call.reads(captured)
    return (dtype, captured) if call.device is device else _placed_and_inferred(f, call)


def translate(profile: Profile, f: Any, *values: Any) -> ir.Kernel:
    """The kernel that `apply` launches on a device with this profile."""
    operands = [v if is_scalar(v) else stand_in(v) for v in values]
    dtype = result_dtype(f, *operands, has_doubles=profile.has_float64)
    result = _new_results(dtype, _shape_of(operands), operands, CPU)
    like = CPU if profile.serial_subgroup_width else SIM
    kernel, arguments, geometry = next(passes(f, operands, result, like))
    return kernel._translate(profile, tuple(arguments), geometry)


def _apply_to_several(f: Any, values: Sequence[Any], device: Any, outs: tuple[Any, ...]) -> Any:
    """Each result has a call of its own, which checks its `out` and fills it."""
    call = Call(*values, device=home_of(outs) if device is None else device, scalars=True)
    dtype, captured = _placed_and_inferred(f, call)
    dtypes = [dtype[name] for name in dtype.names or ()] if is_tuple(dtype) else [dtype]
    if len(dtypes) != len(outs):
        raise ArrayError(f"`out` has {len(outs)} arrays, but there are {len(dtypes)} results")
    calls = [call if out is None else Call(device=call.device, out=out) for out in outs]
    shape = common_shape([_shape_of(call.operands), *(each.out_shape for each in calls)])
    for each in calls:
        each.reads([*call.operands, *captured])
    results = tuple(each.result(shape, part) for each, part in zip(calls, dtypes, strict=True))
    run(f, call.operands, results if is_tuple(dtype) else results[0], call.device)
    given = tuple(each.give(result) for each, result in zip(calls, results, strict=True))
    return given if is_tuple(dtype) else given[0]


def _new_results(dtype: np.dtype[Any], shape: Axes, operands: Sequence[Any], device: Device) -> Any:
    """As in NumPy, with the axes in the order that all whole operands have them in memory."""
    if dtype.names and is_tuple(dtype):
        order = _common_order(operands, shape)
        return tuple(_ordered(dtype[name], shape, order, device) for name in dtype.names)
    if len(shape) < 2:
        return allocate(device, shape, dtype)
    return _ordered(dtype, shape, _common_order(operands, shape), device)


def _common_order(operands: Sequence[Any], shape: Axes) -> list[int] | None:
    """None for row-major order."""
    whole = [x for x in operands if isinstance(x, ARRAYS) and x.shape == shape]
    if not whole or any(is_contiguous(x) or 0 in x.strides for x in whole):
        return None
    order = slowest_first(whole[0].strides)
    return order if all(slowest_first(x.strides) == order for x in whole) else None


def _ordered(dtype: np.dtype[Any], shape: Axes, order: list[int] | None, device: Device) -> Local:
    if order is None:
        return allocate(device, shape, dtype)
    stored = allocate(device, tuple(shape[axis] for axis in order), dtype)
    return stored.transpose([order.index(axis) for axis in range(len(shape))])


def _shape_of(operands: Sequence[Any]) -> Axes:
    return common_shape([x.shape for x in operands if isinstance(x, ARRAYS)])


def _broadcast_if_fits(shape: Axes, wanted: Axes) -> Axes:
    """What is wanted if the shape broadcasts to it; else the shape, for an error to show."""
    if shape == wanted or len(shape) > len(wanted):
        return shape
    fits = all(n in (1, m) for n, m in zip(shape[::-1], wanted[::-1], strict=False))
    return wanted if fits else shape


def stand_in(value: Any) -> Local:
    array = as_array("array", value)
    return Call(value, device=CPU).operands[0] if array is None else overlaps.located(array)
