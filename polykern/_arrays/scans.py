"""Scans: `pk.scan`, `pk.cumsum` and `pk.cumprod`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from polykern._arrays.elementwise import assign
from polykern._arrays.errors import ArrayError, ArrayOverflowError, ArrayTypeError
from polykern._arrays.kernels import scans as kernels
from polykern._arrays.operands import Call, allocate, to_host
from polykern._arrays.shapes import (
    Local,
    is_contiguous,
    merged,
    normal_axis,
    restrided,
)
from polykern.runtime.arguments import as_array, describe
from polykern.runtime.devices import CPU, Device
from polykern.runtime.scalars import element_dtype
from polykern.runtime.sizes import round_up
from polykern.runtime.storage import View
from polykern.runtime.strides import Window, merge_axes

RUN = 4096  # elements that a CPU's thread takes at a time
COLUMN_RUN = 1024  # the most steps down a column, which bounds the rounding of a float sum
BUSY_GROUPS = 1024  # enough to fill a GPU
BUSY_ITEMS = 1 << 17
FEW_TILES = 4  # one group goes through these sooner than two more launches start
WIDE_BYTES = 16


class Scan(NamedTuple):
    """What to compute. Values are combined in `dtype`, which `init` has too."""

    op: Any
    dtype: np.dtype[Any]
    device: Device
    init: Any = None
    exclusive: bool = False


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
    """
    if not callable(op):
        raise ArrayTypeError(f"`op` must be a function of two values, not {describe(op)}")
    if exclusive and init is None:
        raise ArrayError("an exclusive scan needs `init`, which is its first element")
    call = Call(x, device=device, out=out)
    dtype = call.operands[0].dtype
    init = None if init is None else _as_element(init, dtype)
    return _scan(call, Scan(op, dtype, call.device, init, bool(exclusive)), axis, dtype)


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


def _accumulate(op: Any, call: Call, axis: int | None, dtype: Any) -> Any:
    given = call.operands[0].dtype
    if dtype is not None:
        dtype = element_dtype(dtype)
    elif call._target is not None:
        dtype = call._target.dtype.newbyteorder("=")
    else:
        dtype = _widened(given)
    if given.names or dtype.names:
        raise ArrayTypeError("structs have no running sum or product: use `pk.scan` with an `op`")
    return _scan(call, Scan(op, _working_type(dtype), call.device), axis, dtype)


def _widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype({"b": np.int64, "i": np.int64, "u": np.uint64}.get(dtype.kind, dtype))


def _working_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Unsigned integers wrap on every device, as NumPy's signed ones do. Halves would stall."""
    if dtype.kind == "i":
        return np.dtype(f"u{dtype.itemsize}")
    return np.dtype(np.float32) if dtype.itemsize == 2 and dtype.kind != "u" else dtype


def _as_element(init: Any, dtype: np.dtype[Any]) -> Any:
    """`init` as a typed argument, so that no value of it compiles anew."""
    if isinstance(array := as_array("init", init), View):
        init = to_host(array)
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


def _scan(call: Call, scan: Scan, axis: int | None, dtype: np.dtype[Any]) -> Any:
    (x,) = call.operands
    if axis is None or not x.ndim:
        normal_axis(0 if axis is None else axis, 1)
        result = call.result((x.size,), dtype, in_place=True, strided=x.ndim == 1, casting="unsafe")
        source, *others = merged(x)
        if source.ndim > 1:
            assign(result.reshape(x.shape), x, call.device)
            source = result
        _scan_along(scan, source, result, 0)
        return call.give(result)

    axis = normal_axis(axis, x.ndim)
    result = call.result(x.shape, dtype, in_place=True, strided=True, casting="unsafe")
    if result is not call._target and not is_contiguous(x):
        # Laid out like `x`, as NumPy's is, so that both are gone through in order.
        order = _memory_order(x)
        inverse = sorted(range(x.ndim), key=order.__getitem__)
        result = result.reshape([x.shape[a] for a in order]).transpose(inverse)
    _scan_along(scan, x, result, axis)
    return call.give(result)


def _memory_order(array: Local) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def _scan_along(scan: Scan, x: Local, out: Local, axis: int) -> None:
    """Whatever the kernels cannot read as it is goes into `out` first, and is scanned there."""
    if not x.size:
        return
    if x.ndim > 1 and not is_contiguous(out):
        order = _memory_order(out)
        x, out, axis = x.transpose(order), out.transpose(order), order.index(axis)
    target = _folded(out, axis, scan.device)
    if target is None:
        packed = allocate(scan.device, out.shape, out.dtype)
        _scan_along(scan, x, packed, axis)
        assign(out, packed, scan.device)
        return
    source = _folded(x, axis, scan.device)
    if source is None or not (x.dtype == out.dtype or _converts_exactly(x.dtype, out.dtype)):
        assign(out, x, scan.device)
        source = target
    scan_folded(scan, source, target)


def _converts_exactly(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    return bool(np.can_cast(source, target))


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
    return view if device is CPU or folded[2] >= 32 or merged(view)[0].ndim == 1 else None


def scan_folded(scan: Scan, x: Local, out: Local) -> None:
    """Scans the middle axis of `[rows, n, columns]`, which is not empty."""
    rows, n, columns = x.shape
    if scan.device is CPU:
        plan = _by_runs if columns == 1 else _by_columns
    else:
        plan = _by_tiles if columns < 32 else _by_columns
    parts, launch = plan(scan, x, out)
    totals = None
    if parts > 1:
        totals = allocate(scan.device, (rows, parts - 1, columns), scan.dtype)
        launch(parts - 1, False, totals, None, False)
        scan_folded(scan._replace(exclusive=False), totals, totals)
    launch(parts, True, totals, scan.init, scan.exclusive)


Plan = tuple[int, Callable[..., None]]


def _by_runs(scan: Scan, x: Local, out: Local) -> Plan:
    rows, n, _ = x.shape

    def launch(parts: int, writes: bool, totals: Local, init: Any, exclusive: bool) -> None:
        arrays = (
            x[..., 0],
            out[..., 0] if writes else None,
            None if totals is None else totals[..., 0],
        )
        kernels.scan_runs(
            scan.op, *arrays, init, RUN, scan.dtype, exclusive, groups=(rows, parts), device=CPU
        )

    return -(-n // RUN), launch


def _by_columns(scan: Scan, x: Local, out: Local) -> Plan:
    rows, n, columns = x.shape
    length = COLUMN_RUN if scan.device is CPU else min(max(x.size // BUSY_ITEMS, 64), COLUMN_RUN)

    def launch(parts: int, writes: bool, totals: Local, init: Any, exclusive: bool) -> None:
        kernels.scan_columns(
            *(scan.op, x, out if writes else None, totals, init, length, scan.dtype, exclusive),
            ndrange=(rows, parts, columns),
            device=scan.device,
        )

    return -(-n // length), launch


def _by_tiles(scan: Scan, x: Local, out: Local) -> Plan:
    rows, n, columns = x.shape
    group, items = tile_shape(scan.device, scan.dtype.itemsize)
    tile = group // columns * items
    if n <= tile // items:
        span = length = tile // n // items * items * n
    else:
        span = n * max(tile // n, 1)
        alone = n <= FEW_TILES * tile or rows >= BUSY_GROUPS
        length = span if alone else round_up(-(-rows * n // (BUSY_GROUPS * 4)), tile)
    x, out = merged(x)[0], merged(out)[0]
    pitch = 0 if span >= rows * n else span * columns
    widths = access_width(x, items, pitch), access_width(out, items, pitch)

    def launch(parts: int, writes: bool, totals: Local, init: Any, exclusive: bool) -> None:
        kernels.scan_tiles(
            *(scan.op, x, out if writes else None, totals, init, n, span, length, scan.dtype),
            *(exclusive, columns, items, *widths),
            groups=(-(-rows * n // span), parts),
            group_size=(1, group),
            device=scan.device,
        )

    return -(-span // length), launch


@functools.cache
def tile_shape(device: Device, itemsize: int) -> tuple[int, int]:
    """The size of a group, and the elements for each work-item: powers of two."""
    group = _power_of_two(min(device.max_group_size, 256, device.shared_bytes // (5 * itemsize)))
    room = device.shared_bytes // (2 * group * itemsize)
    return group, _power_of_two(min(16, 64 // itemsize, room))


def access_width(array: Local, most: int, pitch: int = 0) -> int:
    """How many elements of a 1-D array fill a wide access, from each multiple of `pitch`."""
    itemsize = array.dtype.itemsize
    if array.dtype.names or array.dtype.kind in "bc" or array.strides != (itemsize,):
        return 1
    return math.gcd(WIDE_BYTES // itemsize, most, pitch, array._window.offset // itemsize)


def _power_of_two(limit: int) -> int:
    return 1 << max(limit.bit_length() - 1, 0)
