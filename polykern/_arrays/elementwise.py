"""Applying a function at each index: `pk.map`, `pk.foreach`, and what operators are made of."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from polykern._arrays.array import Array
from polykern._arrays.errors import ArrayError, ArrayTypeError
from polykern._arrays.inference import captured_arrays, result_dtype
from polykern._arrays.kernels.elementwise import for_each, identity, map_elements, map_vectors
from polykern._arrays.operands import Call, allocate, is_scalar
from polykern._arrays.shapes import (
    Local,
    broadcast_strides,
    common_shape,
    is_contiguous,
    may_overlap,
    restrided,
    same_elements,
)
from polykern.runtime import copies, memory
from polykern.runtime.arguments import as_array, describe
from polykern.runtime.devices import CPU, Device
from polykern.runtime.kernel import Kernel
from polykern.runtime.streams import Stream
from polykern.runtime.strides import Axes, Window, merge_axes, slowest_first
from polykern.transpiler import structs
from polykern.transpiler.specialisation import ARRAYS, MAX_RANK

WIDEST_ACCESS = 16  # bytes


class Pass(NamedTuple):
    """One launch."""

    kernel: Kernel
    arguments: tuple[Any, ...]
    ndrange: Axes


def foreach(
    f: Any, ndrange: Any, *, device: str | Device | None = None, stream: Stream | None = None
) -> None:
    """Calls `f(i)`, or `f(i, j)` and so on, for each index of `ndrange`, in parallel.

    `f` is compiled like a kernel's helper, and it runs where the arrays that it captures are.
    """
    check_function(f)
    for_each(f, ndrange=ndrange, device=device, stream=stream)


def map(f: Any, *arrays: Any, out: Any = None, device: str | Device | None = None) -> Any:
    """`f` of the elements at each index of the arrays, which are broadcast and may be scalars.

    A function that returns a tuple gives a tuple of arrays, and a struct a structured array.
    """
    check_function(f)
    if not arrays or any(array is None for array in arrays):
        raise ArrayTypeError("pk.map needs an array or a number for each of `f`'s parameters")
    return apply(f, arrays, device=device, out=out)


def apply(
    f: Any, values: Sequence[Any], device: Any = None, out: Any = None, casting: str = "same_kind"
) -> Any:
    """A whole call. As in NumPy, the operands are also broadcast to the shape of `out`."""
    if isinstance(out, tuple):
        return _apply_to_several(f, values, device, out)
    call = Call(*values, device=device, out=out, scalars=True)
    operands = call.operands
    dtype, shape = result_dtype(f, *operands), _shape_of(operands)
    if out is not None:
        call.reads(captured_arrays(f, *operands))
        result = call.result(
            _widened(shape, call.out_shape), dtype, in_place=True, strided=True, casting=casting
        )
    elif dtype.names and _is_tuple(dtype):
        results = tuple(call.empty(shape, dtype[name]) for name in dtype.names)
        run(f, operands, results, call.device)
        return tuple(call.wrap(result) for result in results)
    else:
        result = call.empty(shape, dtype)
    run(f, operands, result, call.device)
    return call.give(result)


def run(f: Any, operands: Sequence[Any], result: Local | tuple[Local, ...], device: Device) -> None:
    """Fills `result`, or each of a tuple, from scalars and from arrays that broadcast to it.

    An operand may be the very elements of a single result, but may not overlap one otherwise.
    """
    for kernel, arguments, ndrange in _passes(f, operands, result, device is CPU):
        kernel(*arguments, ndrange=ndrange, device=device)


def source(target: str, f: Any, *values: Any) -> str:
    """The kernel that `apply` launches on a device of this target."""
    operands = [v if is_scalar(v) else _stand_in(v) for v in values]
    dtype, shape = result_dtype(f, *operands), _shape_of(operands)
    parts = [dtype[name] for name in dtype.names or ()] if _is_tuple(dtype) else None
    result = tuple(np.empty(shape, part) for part in parts) if parts else np.empty(shape, dtype)
    kernel, arguments, ndrange = next(_passes(f, operands, result, target == "cpu"))
    return kernel.source(target, *arguments, ndrange=ndrange)


def assign(target: Local, value: Any, device: Device) -> None:
    """`target[...] = value`, an array or a scalar, broadcast and converted. They may overlap."""
    if isinstance(value, ARRAYS):
        if may_overlap(target, value):
            if same_elements(target, value):
                return
            value = copied(value, device)
        if value.dtype == target.dtype and value.shape == target.shape:
            return copies.copy(target, value)
    return run(identity, [value], target, device)


def copied(array: Local, device: Device) -> Local:
    """In new, contiguous memory."""
    result = allocate(device, array.shape, array.dtype)
    copies.copy(result, array)
    return result


def check_function(f: object) -> None:
    if not callable(f):
        raise ArrayTypeError(f"the first argument must be a function, not {describe(f)}")


def _apply_to_several(f: Any, values: Sequence[Any], device: Any, outs: tuple[Any, ...]) -> Any:
    """Each result has a call of its own, which checks its `out` and fills it."""
    homes = (out.device for out in outs if isinstance(out, Array))
    call = Call(*values, device=next(homes, None) if device is None else device, scalars=True)
    dtype = result_dtype(f, *call.operands)
    dtypes = [dtype[name] for name in dtype.names or ()] if _is_tuple(dtype) else [dtype]
    if len(dtypes) != len(outs):
        raise ArrayError(f"`out` has {len(outs)} arrays, but there are {len(dtypes)} results")
    calls = [call if out is None else Call(device=call.device, out=out) for out in outs]
    shape = common_shape([_shape_of(call.operands), *(each.out_shape for each in calls)])
    for each in calls:
        each.reads([*call.operands, *captured_arrays(f, *call.operands)])
    results = tuple(each.result(shape, part) for each, part in zip(calls, dtypes, strict=True))
    run(f, call.operands, results if _is_tuple(dtype) else results[0], call.device)
    given = tuple(each.give(result) for each, result in zip(calls, results, strict=True))
    return given if _is_tuple(dtype) else given[0]


def _shape_of(operands: Sequence[Any]) -> Axes:
    return common_shape([x.shape for x in operands if isinstance(x, ARRAYS)])


def _widened(shape: Axes, wanted: Axes) -> Axes:
    """What is wanted if the shape broadcasts to it; else the shape, for an error to show."""
    if shape == wanted or len(shape) > len(wanted):
        return shape
    fits = all(n in (1, m) for n, m in zip(shape[::-1], wanted[::-1], strict=False))
    return wanted if fits else shape


def _is_tuple(dtype: np.dtype[Any]) -> bool:
    return getattr(structs.of_dtype(dtype), "origin", None) is tuple


def _stand_in(value: Any) -> Local:
    array = as_array("an operand", value)
    return Call(value, device=CPU).operands[0] if array is None else memory.located(array)


def _passes(f: Any, operands: Sequence[Any], result: Any, serial: bool) -> Iterator[Pass]:
    several = isinstance(result, tuple)
    arrays = [*result] if several else [result]
    count, shape = len(arrays), arrays[0].shape
    arguments, places = list(operands), []
    for place, x in enumerate(operands):
        if isinstance(x, ARRAYS):
            if not several and may_overlap(x, result) and same_elements(x, result):
                arguments[place] = None  # so that no two of the kernel's arrays overlap
            else:
                arrays.append(x)
                places.append(place)
    for views in _laid_out(arrays, shape):
        for place, view in zip(places, views[count:], strict=True):
            arguments[place] = view
        out = tuple(views[:count]) if several else views[0]
        width = 1 if serial else _vector_width(views)
        if width == 1:
            yield Pass(map_elements, (f, out, *arguments), views[0].shape)
        else:
            yield Pass(map_vectors, (f, width, out, *arguments), (-(-views[0].size // width),))


def _laid_out(arrays: list[Local], shape: Axes) -> list[list[Local]]:
    """Views for each launch: on the fewest axes, in the first array's order in memory.

    The others lose the last axes along which they are broadcast.
    """
    for array in arrays:
        if array.shape != shape or not is_contiguous(array):
            break
    else:
        return [arrays if len(shape) == 1 else [array.reshape(-1) for array in arrays]]
    order = slowest_first(arrays[0].strides)
    full = [Window(0, shape, broadcast_strides(array, shape)) for array in arrays]
    if 0 in shape:
        return [[restrided(array, (0,), (array.itemsize,)) for array in arrays]]
    windows = merge_axes([window.transposed(order) for window in full])
    rank = len(windows[0].shape)
    outer = max(rank - MAX_RANK, 0)
    views = []
    for array, (_, lengths, strides) in zip(arrays, windows, strict=True):
        kept = rank
        while kept > outer and strides[kept - 1] == 0 and lengths[kept - 1] > 1:
            kept -= 1
        views.append(restrided(array, lengths[:kept], strides[:kept]))
    if not outer:
        return [views]
    return [[view[(*at, ...)] for view in views] for at in np.ndindex(windows[0].shape[:outer])]


def _vector_width(views: Sequence[Local]) -> int:
    """The elements that fill the widest access, of the array with the largest ones."""
    moving = [view for view in views if view.ndim]
    if all(v.ndim == 1 and is_contiguous(v) and _is_plain(v.dtype) for v in moving):
        return WIDEST_ACCESS // int(max(view.itemsize for view in moving))
    return 1


def _is_plain(dtype: np.dtype[Any]) -> bool:
    return dtype.kind != "c" and dtype.names is None
