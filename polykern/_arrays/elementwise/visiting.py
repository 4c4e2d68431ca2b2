"""Which kernel visits the elements of some arrays, and through which views of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from polykern._arrays.dtypes import is_real
from polykern._arrays.gpu_sizes import WIDEST_ACCESS
from polykern._arrays.kernels.elementwise import (
    TILE,
    TILE_GROUP,
    map_elements,
    map_tiles,
    map_vectors,
)
from polykern._arrays.shapes import (
    Local,
    broadcast_strides,
    is_contiguous,
    may_overlap,
    restrided,
    same_elements,
)
from polykern.runtime.devices import Device
from polykern.runtime.kernel import Kernel
from polykern.runtime.memory.windows import Axes, Window, merge_axes, slowest_first
from polykern.transpiler.specialisation import ARRAYS, MAX_RANK


class Pass(NamedTuple):
    """One launch."""

    kernel: Kernel
    arguments: tuple[Any, ...]
    geometry: dict[str, Any]


def passes(f: Any, operands: Sequence[Any], result: Any, device: Device) -> Iterator[Pass]:
    """One, unless more axes remain than a launch has."""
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
    for views in laid_out(arrays, shape):
        tiled = not several and views[0].ndim in (2, 3) and _suit_tiles(views, device)
        if tiled and views[0].ndim == 2:
            views = [view[None] if view.ndim else view for view in views]
        for place, view in zip(places, views[count:], strict=True):
            arguments[place] = view
        first = views[0]
        out = tuple(views[:count]) if several else first
        if tiled:
            crossed = tuple(isinstance(x, ARRAYS) and is_crossed(x, first) for x in arguments)
            groups = (len(first), *(-(-n // TILE) for n in first.shape[1:]))
            yield Pass(map_tiles, (f, crossed, out, *arguments), {"groups": groups})
        elif not device._context.traits.serial and (width := _vector_width(views)) > 1:
            vectors = -(-first.size // width)
            yield Pass(map_vectors, (f, width, out, *arguments), {"ndrange": vectors})
        else:
            yield Pass(map_elements, (f, out, *arguments), {"ndrange": first.shape})


def is_crossed(array: Local, other: Local) -> bool:
    """Whether, over at least a tile, one runs down the columns where the other runs along rows."""
    if array.ndim < 2 or array.shape != other.shape or min(array.shape[-2:]) < TILE:
        return False
    return _is_by_columns(array) != _is_by_columns(other)


def _is_by_columns(array: Local) -> bool:
    return bool(0 < abs(array.strides[-2]) < abs(array.strides[-1]))


def _suit_tiles(views: Sequence[Local], device: Device) -> bool:
    staged = sum(view.itemsize for view in views if is_crossed(view, views[0]))
    fits = staged and staged * TILE * (TILE + 1) <= device.shared_bytes
    return bool(fits) and device.max_group_size >= math.prod(TILE_GROUP)


def laid_out(arrays: list[Local], shape: Axes) -> list[list[Local]]:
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
    if all(v.ndim == 1 and is_contiguous(v) and is_real(v.dtype) for v in moving):
        return WIDEST_ACCESS // int(max(view.itemsize for view in moving))
    return 1
