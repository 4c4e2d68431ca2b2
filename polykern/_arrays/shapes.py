"""Axes and views. Nothing here copies, and each view is of the kind that it was given."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from polykern._arrays.errors import ArrayError, ArrayTypeError, AxisError
from polykern.runtime.memory import file_maps
from polykern.runtime.memory.storage import View, on_host, spanned
from polykern.runtime.memory.windows import Axes, Window, merge_axes
from polykern.transpiler.specialisation import layout_of

# An array that a kernel can take as it is: NumPy's on `cpu`, and a `pk.Array` anywhere else. Both
# have `shape`, `strides`, `dtype`, `size`, `reshape`, `transpose`, `view`, slices and fields.
# Index with `a[i, ...]` for a 0-D view, since `a[i]` is a copy.
Local = Any


def normal_axis(axis: Any, ndim: int) -> int:
    """One axis, counted from the front."""
    try:
        index = operator.index(axis)
    except TypeError:
        raise ArrayTypeError(f"an axis is an int, not {axis!r}") from None
    if not -ndim <= index < ndim:
        raise AxisError(index, ndim)
    return index % ndim


def normal_axes(axes: Any, ndim: int) -> Axes:
    """An int or a tuple of different axes, in the order given. None is all of them."""
    if axes is None:
        return tuple(range(ndim))
    given = axes if isinstance(axes, tuple | list) else (axes,)
    found = tuple(normal_axis(axis, ndim) for axis in given)
    if len(set(found)) < len(found):
        raise ArrayError(f"the axes {axes} name an axis twice")
    return found


def common_shape(shapes: Sequence[Axes]) -> Axes:
    """The shape that these broadcast to."""
    distinct = set(shapes) - {()}
    if len(distinct) < 2:
        return distinct.pop() if distinct else ()
    result = [1] * max(map(len, distinct))
    for shape in distinct:
        for axis, n in enumerate(shape, len(result) - len(shape)):
            if n != 1 and result[axis] not in (1, n):
                listed = " and ".join(map(str, shapes))
                raise ArrayError(f"the shapes {listed} cannot be broadcast together")
            result[axis] = result[axis] if n == 1 else n
    return tuple(result)


def broadcast_strides(array: Local, shape: Axes) -> Axes:
    extra = len(shape) - len(array.shape)
    if extra < 0 or any(n not in (1, m) for n, m in zip(array.shape, shape[extra:], strict=True)):
        raise ArrayError(f"the shape {array.shape} cannot be broadcast to {shape}")
    own = (0 if n == 1 else stride for n, stride in zip(array.shape, array.strides, strict=True))
    return (0,) * extra + tuple(own)


def broadcast_to(array: Local, shape: Axes) -> Local:
    if array.shape == shape:
        return array
    return restrided(array, shape, broadcast_strides(array, shape))


def restrided(array: Local, shape: Axes, strides: Axes) -> Local:
    """Another view from the same first element, within the same bytes. Strides are in bytes."""
    if isinstance(array, View):
        if array._shape == shape and array._strides == strides:
            return array
        return array._through(Window(array._window.offset, shape, strides))
    if array.flags.c_contiguous:
        return on_host(array, array.dtype, Window(0, shape, strides))
    memory, window = spanned(array)
    return on_host(memory, array.dtype, Window(window.offset, shape, strides))


def merged(*arrays: Local) -> list[Local]:
    """Arrays of one shape, on the fewest axes that keep row-major order, and at least one."""
    if all(map(is_contiguous, arrays)):
        return [array if array.ndim == 1 else array.reshape(-1) for array in arrays]
    windows = merge_axes([Window(0, array.shape, array.strides) for array in arrays])
    return [restrided(a, w.shape, w.strides) for a, w in zip(arrays, windows, strict=True)]


def is_contiguous(array: Local) -> bool:
    if isinstance(array, np.ndarray):
        return array.flags.c_contiguous
    return layout_of(array) == "contiguous"


def may_overlap(a: Local, b: Local) -> bool:
    """False only if they certainly share no byte."""
    if isinstance(a, View):
        return isinstance(b, View) and a._may_overlap(b)
    return isinstance(b, np.ndarray) and file_maps.may_overlap(a, b)


def same_elements(a: Local, b: Local) -> bool:
    """Whether two arrays that may overlap have each element in the same place, with one type."""
    if a is b:
        return True
    if a.dtype != b.dtype or a.shape != b.shape or a.strides != b.strides:
        return False
    if isinstance(a, View):
        return a._memory is b._memory and bool(a._window.offset == b._window.offset)
    return bool(a.ctypes.data == b.ctypes.data)
