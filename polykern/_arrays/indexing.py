"""`a[key]` and `a[key] = value`, for keys with arrays in them."""

from __future__ import annotations

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from polykern import _checked_kernels
from polykern._arrays.algorithms.selection import Selection, compress
from polykern._arrays.allocation import allocate, empty, zeros
from polykern._arrays.array import Array
from polykern._arrays.conversion import (
    as_device_array,
    as_local,
    asarray,
    from_python,
    to_host,
    values_of,
)
from polykern._arrays.elementwise.launching import assign, copied, reshaped, run
from polykern._arrays.elementwise.visiting import laid_out
from polykern._arrays.errors import ArrayError, ArrayIndexError, ArrayTypeError
from polykern._arrays.kernels import indexing as kernels
from polykern._arrays.operands import Call, is_scalar
from polykern._arrays.shapes import Local, broadcast_to, common_shape, may_overlap
from polykern.runtime import recording
from polykern.runtime.devices import Device
from polykern.runtime.launch.arguments import as_array
from polykern.runtime.memory import copies, overlaps
from polykern.runtime.memory.storage import View
from polykern.runtime.memory.windows import Axes, Window, is_basic


class Picks(NamedTuple):
    """What a key picks: `view[:, ..., :, *indices]`, with `before` whole axes ahead."""

    view: Local
    before: int
    indices: tuple[Local, ...]  # 1-D, of one length, and within bounds
    shape: Axes  # of what is picked
    distinct: bool  # no place is picked twice

    def folded(self) -> tuple[Axes, Axes]:
        """The shapes of `view` and of what is picked, with at most one axis on either side."""
        after = self.before + len(self.indices)
        sides = math.prod(self.view.shape[: self.before]), math.prod(self.view.shape[after:])
        ahead, behind = ((n,) if n > 1 else () for n in sides)
        indexed = self.view.shape[self.before : after]
        return (*ahead, *indexed, *behind), (*ahead, len(self.indices[0]), *behind)

    @property
    def axes_ahead(self) -> int:
        """Once folded."""
        return int(math.prod(self.view.shape[: self.before]) > 1)


def take(array: Array, key: Any) -> Array:
    device, items = array.device, _items(key, array.device)
    if _is_one_mask(items) and items[0].shape == array.shape != ():
        chosen: Array = compress(items[0], array)
        return chosen
    picks = _select(array, items)
    result = allocate(device, picks.shape, array.dtype)
    if result.size:
        whole, picked = picks.folded()
        arguments = result.reshape(picked), reshaped(picks.view, whole, device), picks.indices
        kernels.gather(*arguments, picks.axes_ahead, ndrange=picked, device=device)
    return as_device_array(result)


def put(array: Array, key: Any, value: Any) -> None:
    device = array.device
    if problem := overlaps.write_problem(array):
        raise ArrayError(f"the array is {problem}")
    array._memory.note_write()
    if is_basic(key):
        return fill(array._view(key), value)
    if recording.current() and is_scalar(value):
        number, value = value, empty((), array.dtype, device=device)
        fill(value, number)
    items, value = _items(key, device), _value(value, array)
    if _is_one_mask(items) and items[0].shape == array.shape[: items[0].ndim]:
        row = array.shape[items[0].ndim :]
        if value.ndim <= len(row):
            return _put_where(as_local(array), items[0], _fitted(value, row, device), device)
    picks = _select(array, items)
    value = _fitted(value, picks.shape, device)
    if value.size:
        _scatter(picks, value, device)
    return None


def fill(array: Array, value: Any) -> None:
    """`array[...] = value`."""
    is_number = is_scalar(value)
    target, value = as_local(array), _value(value, array)
    if is_number and recording.current():  # an upload would make each replay wait
        return assign(target, value[()], array.device)
    if isinstance(value, np.ndarray) and value.dtype == target.dtype:
        if value.shape == target.shape:
            return copies.copy(target, value)
        if not (value.ndim or recording.current()):  # or the array may yet change
            return assign(target, value[()], array.device)
    return assign(target, _fitted(value, array.shape, array.device), array.device)


def nonzero(array: Local, device: Device) -> list[Local]:
    """For each axis, the indices of the elements that are true."""
    if not array.ndim:
        raise ArrayError("a 0-D array has no indices: reshape it to one element")
    positions = Selection(array, device).positions()
    if array.ndim == 1:
        return [positions]
    found = [allocate(device, positions.shape, np.int64) for _ in array.shape]
    for axis, result in enumerate(found if positions.size else ()):
        step = np.int64(math.prod(array.shape[axis + 1 :]))
        run(kernels.coordinate, (positions, step, np.int64(array.shape[axis])), result, device)
    return found


def for_cast(source: Any, dtype: np.dtype[Any]) -> Any:
    """The part of an array that a cast to this dtype keeps."""
    if len(source.dtype.names or ()) != len(dtype.names or ()) and source.dtype.names:
        raise ArrayTypeError(f"cannot cast {source.dtype} to {dtype}")
    if source.dtype.kind != "c" or dtype.kind in "bc":
        return source
    message = "casting complex values to real discards the imaginary part"
    warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=3)
    return source.real


def _value(value: Any, array: Array) -> Any:
    """What is assigned, as an array on `array`'s device or on the host."""
    found = as_array("the value", value)
    if found is None:
        if value is None:
            raise ArrayTypeError("an array's elements cannot be None")
        return from_python(value, array.dtype)
    found = as_local(found)
    if isinstance(found, View) and found.device is not array.device:
        found = to_host(found)
    found = for_cast(found, array.dtype)
    if isinstance(found, np.ndarray) and (
        not array.device._context.traits.host_memory or found.dtype.kind not in "biuf"
    ):
        return from_python(found, array.dtype)  # the device may lack the type that it has
    return found


def _fitted(value: Any, shape: Axes, device: Device) -> Local:
    """On the device, and broadcast. As in NumPy, it may have more axes if they have one element."""
    (value,) = Call(value, device=device).operands
    extra = value.ndim - len(shape)
    if extra > 0 and set(value.shape[:extra]) == {1}:
        value = value.reshape(value.shape[extra:])
    return broadcast_to(value, shape)


def _items(key: Any, device: Device) -> list[Any]:
    """The parts of a key, with its arrays on the device."""

    def item(part: Any) -> Any:
        if is_basic(part) and not isinstance(part, tuple):
            return part
        found = as_array("an index", part)
        if found is None:
            try:
                found = np.asarray(part)
            except ValueError as error:
                raise ArrayError(f"this index cannot become an array: {error}") from None
            found = found if found.size else found.astype(np.int64)
        if found.dtype.kind not in "biu":
            raise ArrayIndexError(
                "a pk.Array is indexed by ints, slices, `...`, None and arrays of integers or "
                f"bools, not by {found.dtype if found.ndim else f'a {type(part).__name__}'}"
            )
        local = as_local(found)
        elsewhere = isinstance(local, View) and local.device is not device
        local = asarray(local, device=device) if elsewhere else local
        return Call(local, device=device).operands[0]

    return [item(part) for part in (key if isinstance(key, tuple) else (key,))]


def _is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray | View)


def _is_mask(item: Any) -> bool:
    return _is_array(item) and item.dtype.kind == "b"


def _is_one_mask(items: list[Any]) -> bool:
    return len(items) == 1 and _is_mask(items[0])


def _axes_used(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if _is_mask(item) else 1


def _select(array: Array, items: list[Any]) -> Picks:
    device = array.device
    unnamed = array.ndim - sum(map(_axes_used, items))
    basic: list[Any] = []
    arrays = []  # each with its first axis in the view, and in `array`
    pattern = ""  # an x for each array or int, and a space for anything else
    axis = own_axis = 0
    for item in items:
        if _is_array(item):
            arrays.append((item, axis, own_axis))
            parts: list[Any] = [slice(None)] * _axes_used(item) or [None]
        else:
            parts = [item]
        is_int = isinstance(item, int | np.integer)
        pattern += "x" if is_int or _is_array(item) else " "
        basic += parts
        axis += unnamed if item is ... else 0 if is_int else len(parts)
        own_axis += unnamed if item is ... else _axes_used(item)
    view = as_local(array._view(tuple(basic)))

    axes: list[int] = []
    own_axes: list[int] = []
    indices = []
    for item, axis, own_axis in arrays:
        if _is_mask(item):
            if item.shape != view.shape[axis : axis + item.ndim]:
                raise ArrayIndexError(
                    f"a mask of shape {item.shape} cannot index axes of shape "
                    f"{view.shape[axis : axis + item.ndim]}"
                )
            found = nonzero(item if item.ndim else item.reshape(1), device)
        else:
            found = [item]
        indices += found
        axes += range(axis, axis + len(found))
        own_axes += range(own_axis, own_axis + len(found))
    try:
        shape = common_shape([index.shape for index in indices])
    except ArrayError as error:
        raise ArrayIndexError(f"as indices, {error}") from None

    # As in NumPy, what is picked goes first if a slice, `...` or None comes between the indices.
    before = 0 if " " in pattern.strip() else axes[0]
    rest = [axis for axis in range(view.ndim) if axis not in axes]
    view = view.transpose(*rest[:before], *axes, *rest[before:])
    flat = tuple(
        reshaped(broadcast_to(index, shape), (math.prod(shape),), device) for index in indices
    )
    distinct = len(arrays) == 1 and _is_mask(arrays[0][0])
    lengths = view.shape[before : before + len(flat)]
    if not distinct and recording.current() and all(lengths):
        flat = tuple(_checked_later(*each, device) for each in zip(flat, lengths, strict=True))
    elif not distinct:
        _check_bounds(flat, lengths, own_axes, device)
    picked = (*view.shape[:before], *shape, *view.shape[before + len(flat) :])
    return Picks(view, before, flat, picked, distinct)


def _check_bounds(
    indices: tuple[Local, ...], lengths: Axes, axes: list[int], device: Device
) -> None:
    outside = as_local(zeros(1, np.int32, device=device))
    kernels.check_bounds(indices, lengths, outside, ndrange=len(indices[0]), device=device)
    if not values_of(outside, "checking an array of indices")[0]:
        return
    for index, length, axis in zip(map(to_host, indices), lengths, axes, strict=True):
        for culprit in index[(index < -length) | (index >= length)][:1]:
            raise ArrayIndexError(
                f"index {culprit} is out of bounds for axis {axis}, which has {length} elements"
            )


def _checked_later(index: Local, length: int, device: Device) -> Local:
    """For a recording, in which a wild index is a kernel's fault. It becomes 0 in this copy."""
    valid, zero = (as_local(zeros(n, index.dtype, device=device)) for n in (len(index), 1))
    indexed = broadcast_to(zero, (length,))
    _checked_kernels.check_indices(valid, index, indexed, ndrange=len(index), device=device)
    return valid


def _put_where(target: Local, mask: Local, row: Local, device: Device) -> None:
    """The same row at each flag, so there is no need to count them."""
    mask, row = (copied(x, device) if may_overlap(x, target) else x for x in (mask, row))
    mask = mask[(..., *(None,) * row.ndim)]
    for views in laid_out([target, mask, row], target.shape):
        kernels.store_where(*views, ndrange=views[0].shape, device=device)


def _scatter(picks: Picks, value: Local, device: Device) -> None:
    """Of the values for one place, the last is written, as in NumPy."""
    view, ahead = picks.view, picks.axes_ahead
    whole, shape = picks.folded()
    indices = tuple(copied(x, device) if may_overlap(x, view) else x for x in picks.indices)
    picked = reshaped(copied(value, device) if may_overlap(value, view) else value, shape, device)
    in_place = Window(0, view.shape, view.strides).reshaped(whole, view.itemsize) is not None
    target = reshaped(view, whole, device)
    count = len(indices[0])
    if picks.distinct or count == 1 or picked.strides[ahead] == 0:
        kernels.scatter(target, picked, indices, None, ahead, ndrange=shape, device=device)
    elif device._context.traits.serial:
        rows = shape[0] if ahead else 1
        kernels.scatter_in_order(target, picked, indices, ahead, ndrange=rows, device=device)
    else:
        counter = np.int32 if count < 2**31 else np.int64
        last = allocate(device, whole[ahead : ahead + len(indices)], counter)
        kernels.clear_last(last, indices, ndrange=count, device=device)
        kernels.find_last(last, indices, ndrange=count, device=device)
        kernels.scatter(target, picked, indices, last, ahead, ndrange=shape, device=device)
    if not in_place:
        assign(view, target.reshape(view.shape), device)
