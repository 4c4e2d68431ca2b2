"""The kernel and the sizes with which a device scans an array of `[rows, n, columns]`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from polykern._arrays.allocation import allocate
from polykern._arrays.gpu_sizes import WIDEST_ACCESS, floor_power
from polykern._arrays.kernels import scans as kernels
from polykern._arrays.shapes import Local, merged
from polykern.runtime.devices import Device
from polykern.runtime.sizes import round_up

LEVELS = 9
RUN = 4 << LEVELS  # elements that a CPU's thread takes at a time
BLOCK = 8
COLUMN_RUN = 256  # the most steps down a column, which bounds the rounding of a float sum
MANY_COLUMNS = 32  # enough for a subgroup to read side by side
BUSY_GROUPS = 1024  # enough to fill a GPU
BUSY_ITEMS = 1 << 17
FEW_TILES = 4  # one group goes through these sooner than two more launches start


class Scan(NamedTuple):
    """What to compute. Values are combined in `dtype`; with `in_turn`, one by one (`cpu` only)."""

    op: Any
    dtype: np.dtype[Any]
    device: Device
    init: Any = None
    exclusive: bool = False
    in_turn: bool = False


# The number of parts of a row, and a launch that takes a scan, `out`, `totals` and how many parts.
Plan = tuple[int, Callable[[Scan, Local, Local, int], None]]


def scan_folded(scan: Scan, x: Local, out: Local) -> None:
    """Scans the middle axis of an array that is not empty.

    On a GPU, unless there are `MANY_COLUMNS`, the axes of each array must merge into one.
    """
    rows, _, columns = x.shape
    if scan.device._context.traits.serial:
        parts, launch = _by_runs(scan, x) if columns == 1 else _by_slabs(scan, x)
    else:
        parts, launch = _by_tiles(scan, x) if columns < MANY_COLUMNS else _by_columns(scan, x)
    totals = None
    if parts > 1:
        totals = allocate(scan.device, (rows, parts - 1, columns), scan.dtype)
        launch(scan._replace(init=None, exclusive=False), None, totals, parts - 1)
        scan_folded(scan._replace(exclusive=False), totals, totals)
    launch(scan, out, totals, parts)


def _by_runs(scan: Scan, x: Local) -> Plan:
    rows, n, _ = x.shape
    length, block = (n, 1) if scan.in_turn else (RUN, BLOCK)

    def launch(scan: Scan, out: Local, totals: Local, parts: int) -> None:
        totals = None if totals is None else totals[..., 0]
        if out is None:
            kernels.total_runs(
                scan.op, x[..., 0], totals, LEVELS, groups=(rows, parts), device=scan.device
            )
        else:
            arrays = x[..., 0], out[..., 0], totals
            arguments = scan.op, *arrays, scan.init, length, scan.dtype, scan.exclusive, block
            kernels.scan_runs(*arguments, groups=(rows, parts), device=scan.device)

    return -(-n // length), launch


def _by_slabs(scan: Scan, x: Local) -> Plan:
    rows, n, columns = x.shape
    length, slabs = n if scan.in_turn else COLUMN_RUN, -(-columns // kernels.SLAB)

    def launch(scan: Scan, out: Local, totals: Local, parts: int) -> None:
        arguments = scan.op, x, out, totals, scan.init, length, scan.dtype, scan.exclusive
        kernels.scan_slabs(*arguments, groups=(rows, parts, slabs), device=scan.device)

    return -(-n // length), launch


def _by_columns(scan: Scan, x: Local) -> Plan:
    rows, n, columns = x.shape
    length = min(max(x.size // BUSY_ITEMS, 64), COLUMN_RUN)

    def launch(scan: Scan, out: Local, totals: Local, parts: int) -> None:
        arguments = scan.op, x, out, totals, scan.init, length, scan.dtype, scan.exclusive, BLOCK
        kernels.scan_columns(*arguments, ndrange=(rows, parts, columns), device=scan.device)

    return -(-n // length), launch


def _by_tiles(scan: Scan, x: Local) -> Plan:
    rows, n, columns = x.shape
    group, items = tile_shape(scan.device, scan.dtype.itemsize)
    if group < columns:
        return _by_columns(scan, x)
    tile = group // columns * items
    together = max(tile // n, 1)
    span = n * (together - together % items or together)  # so that spans stay aligned
    whole = n <= FEW_TILES * tile or rows >= BUSY_GROUPS
    length = span if whole else round_up(-(-rows * n // (4 * BUSY_GROUPS)), tile)
    pitch = 0 if span >= rows * n else span * columns
    (flat,) = merged(x)

    def launch(scan: Scan, out: Local, totals: Local, parts: int) -> None:
        out = None if out is None else merged(out)[0]
        widths = (1 if a is None else access_width(a, items, pitch) for a in (flat, out))
        arguments = scan.op, flat, out, totals, scan.init, length, scan.dtype, scan.exclusive
        kernels.scan_tiles(
            *(*arguments, n, span, span == n, columns, items, *widths),
            groups=(-(-rows * n // span), parts),
            group_size=(1, group),
            device=scan.device,
        )

    return -(-span // length), launch


@functools.cache
def tile_shape(device: Device, itemsize: int) -> tuple[int, int]:
    """The size of a group, and the elements for each work-item: powers of two.

    Shared memory holds the tile with its gaps, and up to three more values for each work-item.
    """
    room = device.shared_bytes // itemsize
    group = floor_power(min(device.max_group_size, 256, room // 6))
    return group, floor_power(min(16, 64 // itemsize, (room // group - 3) * 2 // 3))


def access_width(array: Local, most: int, pitch: int = 0) -> int:
    """How many elements of a 1-D array make an aligned access, at each multiple of `pitch`."""
    itemsize = array.dtype.itemsize
    if array.dtype.names or array.dtype.kind in "bc" or array.strides != (itemsize,):
        return 1
    return math.gcd(WIDEST_ACCESS // itemsize, most, pitch, array._window.offset // itemsize)
