"""Scans: `pk.scan`, `pk.cumsum` and `pk.cumprod`."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from polykern._arrays.algorithms.scan_launches import MANY_COLUMNS, Scan, scan_folded
from polykern._arrays.allocation import allocate
from polykern._arrays.callables import as_op, blame
from polykern._arrays.conversion import values_of
from polykern._arrays.dtypes import accumulator, requested, widened
from polykern._arrays.elementwise.launching import assign
from polykern._arrays.errors import ArrayError, ArrayOverflowError, ArrayTypeError
from polykern._arrays.inference import captured_arrays
from polykern._arrays.kernels import scans as kernels
from polykern._arrays.operands import Call, home_of, is_tuple_of_arrays
from polykern._arrays.shapes import (
    Local,
    common_shape,
    is_contiguous,
    merged,
    normal_axis,
    restrided,
)
from polykern.runtime.devices import Device
from polykern.runtime.launch.arguments import as_array
from polykern.runtime.memory.windows import Window, merge_axes, slowest_first
from polykern.transpiler import structs
from polykern.transpiler.errors import CompileError


def scan(
    op: Any,
    x: Any,
    init: Any = None,
    exclusive: bool = False,
    axis: int | None = -1,
    *,
    out: Any = None,
    device: Any = None,
) -> Any:
    """Each element along an axis, combined by `op` with all those before it, in `x`'s type.

    `op` is associative, and need not commute. `init` goes once on the left. An `exclusive` scan
    leaves out the element itself, so it needs `init`. `axis=None` scans the flattened array.
    For a tuple of arrays, `op` combines tuples, and the result and `out` are tuples of arrays.
    """
    op = as_op(op)
    if exclusive and init is None:
        raise ArrayError("an exclusive scan needs `init`, which is its first element")
    if is_tuple_of_arrays(x):
        return _scan_together(x, out, device, op=op, init=init, exclusive=exclusive, axis=axis)
    call = Call(x, device=device, out=out)
    dtype = call.operands[0].dtype
    init = None if init is None else _as_element(init, dtype)
    call.reads(captured_arrays(op, dtype, dtype))
    try:
        return _scan(call, Scan(op, dtype, call.device, init, bool(exclusive)), axis, dtype)
    except CompileError as error:
        blame(error, op)
        raise


def cumsum(
    x: Any, axis: int | None = None, dtype: Any = None, out: Any = None, *, device: Any = None
) -> Any:
    """Running sums along an axis, or of the flattened array. Small integers widen to 64 bits."""
    return _accumulate(operator.add, Call(x, device=device, out=out), axis, dtype)


def cumprod(
    x: Any, axis: int | None = None, dtype: Any = None, out: Any = None, *, device: Any = None
) -> Any:
    """Running products, with the options of `cumsum`."""
    return _accumulate(operator.mul, Call(x, device=device, out=out), axis, dtype)


def _scan_together(arrays: tuple[Any, ...], out: Any, device: Any, **options: Any) -> Any:
    """Scans one array of tuples, and takes it apart again."""
    outs = (None,) * len(arrays) if out is None else out
    if not isinstance(outs, tuple) or len(outs) != len(arrays):
        raise ArrayTypeError(f"`out` must be a tuple of {len(arrays)} arrays, as `x` is")
    call = Call(*arrays, device=home_of(outs) if device is None else device)
    dtype = structs.typeof(tuple(np.zeros((), x.dtype)[()] for x in call.operands))
    zipped = call.empty(common_shape([x.shape for x in call.operands]), dtype)
    for name, x in zip(dtype.names or (), call.operands, strict=True):
        assign(zipped[name], x, call.device)
    scanned = scan(x=zipped, device=call.device, **options)
    fields = [scanned[name] for name in dtype.names or ()]
    calls = [call if each is None else Call(device=call.device, out=each) for each in outs]
    results = [each.result(f.shape, f.dtype) for each, f in zip(calls, fields, strict=True)]
    for result, field in zip(results, fields, strict=True):
        assign(result, field, call.device)
    return tuple(each.give(result) for each, result in zip(calls, results, strict=True))


def _accumulate(op: Any, call: Call, axis: int | None, dtype: Any) -> Any:
    given = call.operands[0].dtype
    if dtype is not None:
        dtype = requested(dtype)
    elif call.out_dtype is not None:
        dtype = call.out_dtype.newbyteorder("=")
    else:
        dtype = widened(given)
    if given.names or dtype.names:
        raise ArrayTypeError("structs have no running sum or product: use `pk.scan` with an `op`")
    scan = Scan(op, accumulator(dtype), call.device)
    if op is operator.mul and scan.dtype.kind in "fc":
        # Regrouped, a product can overflow where NumPy's does not.
        if call.serial:
            scan = scan._replace(in_turn=True)
        else:
            pair = structs.typeof((scan.dtype.type(0), np.int32(0)))
            scan = scan._replace(op=kernels.scaled_product, dtype=pair)
    return _scan(call, scan, axis, dtype, "unsafe")


def _as_element(init: Any, dtype: np.dtype[Any]) -> Any:
    """`init` as a typed argument, so that no value of it compiles anew."""
    if (array := as_array("init", init)) is not None:
        init = values_of(array, "an array as `init`")
    holder = np.empty((), dtype)
    try:
        holder[()] = init
    except OverflowError:
        raise ArrayOverflowError(f"`init` is {init}, which does not fit {dtype}") from None
    except (TypeError, ValueError):
        raise ArrayTypeError(f"`init` must be one {dtype}, not {init!r}") from None
    if dtype.kind in "biu" and holder != init:
        raise ArrayTypeError(
            f"`init` is {init}, but a scan keeps the type {dtype}: convert the array with `astype`"
        )
    return holder[()]


def _scan(
    call: Call, scan: Scan, axis: int | None, dtype: np.dtype[Any], casting: str = "same_kind"
) -> Any:
    (x,) = call.operands
    if axis is None or not x.ndim:
        normal_axis(0 if axis is None else axis, 1)
        result = call.result((x.size,), dtype, in_place=True, strided=x.ndim == 1, casting=casting)
        (source,) = merged(x)
        if source.ndim > 1:
            assign(result.reshape(x.shape), x, call.device)
            source = result
        _scan_along(scan, source, result, 0)
        return call.give(result)

    axis = normal_axis(axis, x.ndim)
    result = call.result(x.shape, dtype, in_place=True, strided=True, casting=casting)
    if result is not call._target and not is_contiguous(x):
        # Laid out like `x`, as NumPy's is, so that both are gone through in order.
        order = slowest_first(x.strides)
        inverse = sorted(range(x.ndim), key=order.__getitem__)
        result = result.reshape([x.shape[a] for a in order]).transpose(inverse)
    _scan_along(scan, x, result, axis)
    return call.give(result)


def _scan_along(scan: Scan, x: Local, out: Local, axis: int) -> None:
    """Whatever the kernels cannot read as it is goes into `out` first, and is scanned there."""
    if not x.size:
        return
    if x.ndim > 1 and not is_contiguous(out):
        order = slowest_first(out.strides)
        x, out, axis = x.transpose(order), out.transpose(order), order.index(axis)
    target = _folded(out, axis, scan.device)
    if target is None:
        packed = allocate(scan.device, out.shape, out.dtype)
        _scan_along(scan, x, packed, axis)
        assign(out, packed, scan.device)
        return
    source = _folded(x, axis, scan.device)
    if source is None or not (x.dtype == out.dtype or np.can_cast(x.dtype, out.dtype)):
        assign(out, x, scan.device)
        source = target
    scan_folded(scan, source, target)


def _folded(array: Local, axis: int, device: Device) -> Local | None:
    """As `[rows, n, columns]`, if a view can be; on a GPU, one that is flat or has many columns."""
    shape, strides = array.shape, array.strides
    folded = (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
    if is_contiguous(array):
        return array.reshape(folded)
    sides = (slice(axis), slice(axis + 1, None))
    outer, inner = (merge_axes([Window(0, shape[s], strides[s])])[0].strides for s in sides)
    if len(outer) > 1 or len(inner) > 1:
        return None
    view = restrided(array, folded, (*outer, strides[axis], *inner))
    side_by_side = folded[2] >= MANY_COLUMNS and abs(inner[0]) <= abs(strides[axis])
    serial = device._context.traits.serial
    return view if serial or side_by_side or merged(view)[0].ndim == 1 else None
