"""Counting the occurrences of small integers: `pk.bincount`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from polykern._arrays.algorithms.reduction import functions as reductions
from polykern._arrays.algorithms.scan_launches import (
    BUSY_GROUPS,
    Scan,
    access_width,
    scan_folded,
    tile_shape,
)
from polykern._arrays.algorithms.sorting import sort_by_key
from polykern._arrays.allocation import allocate
from polykern._arrays.dtypes import widest_float
from polykern._arrays.elementwise.launching import assign
from polykern._arrays.errors import ArrayError, ArrayTypeError
from polykern._arrays.kernels import counting as kernels
from polykern._arrays.operands import Call
from polykern._arrays.shapes import Local
from polykern.runtime.devices import CPU, Device
from polykern.runtime.memory.windows import Window
from polykern.transpiler import structs

RUN = 1 << 15  # the fewest elements that repay a CPU's thread
MAX_RUNS = 64
ITEMS = 16  # the fewest that repay a GPU's work-item
SHARED_COUNTS = (256, 4096)  # sizes that the kernel is compiled for
SHARED_SUMS = (8, 32)


def bincount(
    x: Any, weights: Any = None, minlength: int = 0, *, out: Any = None, device: Any = None
) -> Any:
    """How often each of 0, 1, 2... occurs in 1-D `x`, or the sum of the weights where it does."""
    try:
        minlength = operator.index(minlength)
    except TypeError:
        raise ArrayTypeError(f"`minlength` is an int, not {minlength!r}") from None
    if minlength < 0:
        raise ArrayError(f"`minlength` must not be negative, but it is {minlength}")
    if isinstance(x, list | tuple) and not x:
        x = np.empty(0, np.int64)
    given = (x,) if weights is None else (x, weights)
    call = Call(*given, device=device, out=out, precise=True)
    x, weights = call.operands[0], None if weights is None else call.operands[1]
    _check(x, weights)
    if x.dtype.kind == "b":  # converted, since any byte but 0 is True
        x, flags = call.empty(x.shape, np.uint8), x
        assign(x, flags, call.device)
    used = _bins_used(x, call.device)

    dtype = np.int64 if weights is None else widest_float(call.device)
    result = call.result((max(used, minlength),), dtype)
    if used < len(result):
        assign(result[used:], 0, call.device)
    if used and call.serial:
        _add_runs(x, weights, result[:used])
    elif used and weights is None:
        _count(x, result[:used], call.device)
    elif used:
        _weigh(x, weights, result[:used], call.device)
    return call.give(result)


def _check(x: Local, weights: Local | None) -> None:
    if x.ndim != 1:
        raise ArrayError(f"`x` must be 1-D, but it has the shape {x.shape}: use `reshape(-1)`")
    if x.dtype.kind not in "biu":
        raise ArrayTypeError(f"`x` must hold integers, not {x.dtype}: convert it with `astype`")
    if weights is not None and weights.shape != x.shape:
        raise ArrayError(f"`weights` has the shape {weights.shape}, but `x` has {x.shape}")
    if weights is not None and (weights.dtype.names or weights.dtype.kind == "c"):
        raise ArrayTypeError(f"`weights` must hold real numbers, not {weights.dtype}")


def _bins_used(x: Local, device: Device) -> int:
    """Seen as unsigned, a negative number is larger than any other, so one pass finds both."""
    if not x.size:
        return 0
    largest = int(reductions.max(x.view(f"u{x.itemsize}"), device=device))
    if largest > np.iinfo(x.dtype).max:
        raise ArrayError("`x` must have no negative elements: subtract its minimum first")
    if largest >= 1 << 59:
        raise ArrayError(f"`x` has the element {largest}, and no array can have that many bins")
    return largest + 1


def _add_runs(x: Local, weights: Local | None, bins: Local) -> None:
    """The parts depend on the sizes alone, so that the number of threads changes no sum."""
    parts = max(min(len(x) // max(RUN, 4 * len(bins)), MAX_RUNS), 1)
    # The gap keeps two threads out of one cache line.
    sums = allocate(CPU, (parts, len(bins) + 16), bins.dtype)[:, :-16] if parts > 1 else bins[None]
    kernels.add_runs(x, weights, sums, -(-len(x) // parts), groups=parts, device=CPU)
    if parts > 1:
        reductions.sum(sums, axis=0, out=bins, device=CPU)


def _count(x: Local, bins: Local, device: Device) -> None:
    assign(bins, 0, device)
    words = bins._through(Window(bins._window.offset, (2 * len(bins),), (4,)), np.dtype(np.uint32))
    room = _room(SHARED_COUNTS, len(bins), device.shared_bytes // 4)
    if room is None:
        kernels.count_directly(x, words, ndrange=len(x), device=device)
    else:
        group = tile_shape(device, 4)[0]
        launch = {"groups": _groups(x, group), "group_size": group, "device": device}
        kernels.count_in_groups(x, words, room, access_width(x, ITEMS), **launch)


def _weigh(x: Local, weights: Local, bins: Local, device: Device) -> None:
    group = min(tile_shape(device, 4)[0], 64)
    room = _room(SHARED_SUMS, len(bins), device.shared_bytes // (group * bins.itemsize) - 1)
    if room is not None:
        sums = allocate(device, (_groups(x, group), len(bins)), bins.dtype)
        launch = {"groups": len(sums), "group_size": group, "device": device}
        kernels.weigh_in_groups(x, weights, sums, room, **launch)
        reductions.sum(sums, axis=0, out=bins)
        return
    # Sorting brings each bin's weights together, and a scan that starts again at each adds them.
    keys = allocate(device, x.shape, np.min_scalar_type(len(bins) - 1))
    assign(keys, x, device)
    keys, weights = sort_by_key(keys, weights)
    pairs = allocate(device, (1, len(x), 1), structs.typeof((np.True_, bins.dtype.type(0))))
    kernels.mark_firsts(keys, weights, pairs.reshape(-1), ndrange=len(x), device=device)
    scan_folded(Scan(kernels.add_within_key, pairs.dtype, device), pairs, pairs)
    assign(bins, 0, device)
    kernels.keep_lasts(keys, pairs.reshape(-1), bins, ndrange=len(x), device=device)


def _room(sizes: tuple[int, ...], wanted: int, most: int) -> int | None:
    return next((size for size in sizes if wanted <= size <= most), None)


def _groups(x: Local, group: int) -> int:
    return min(-(-len(x) // (group * ITEMS)), BUSY_GROUPS)
