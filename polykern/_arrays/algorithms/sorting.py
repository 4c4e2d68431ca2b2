"""`pk.sort`, `pk.argsort` and `pk.sort_by_key`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from polykern._arrays.algorithms.sort_methods import index_dtype, sort_rows
from polykern._arrays.dtypes import has_float64, is_real
from polykern._arrays.elementwise import launching
from polykern._arrays.errors import ArrayError, ArrayTypeError
from polykern._arrays.inference import captured_arrays, result_dtype
from polykern._arrays.kernels import ordering
from polykern._arrays.operands import Call, home_of
from polykern._arrays.shapes import Local, is_contiguous, may_overlap, normal_axis
from polykern.runtime.launch.arguments import describe

Key = Callable[[Any], Any]


def sort(
    x: Any,
    key: Key | None = None,
    descending: bool = False,
    axis: int | None = -1,
    *,
    out: Any = None,
    device: Any = None,
) -> Any:
    """The elements in order along `axis`, or flattened if that is None.

    `key` gives the number, tuple or struct to order an element by. Equal elements keep their
    order and NaN comes last, also when `descending`.
    """
    call = _keyed_call(x, key, device, out)
    x, axis = _along(call.operands[0], axis, call)
    if key is None:
        result = call.result(x.shape, x.dtype, in_place=True, strided=True)
        _Sorter(call, axis, descending).sort((x,), (result,))
    else:
        result = call.result(x.shape, x.dtype, in_place=is_real(x.dtype), strided=True)
        keys = _keys(call, key, x)
        _Sorter(call, axis, descending).carry(keys, x, keys, result)
    return call.give(result)


def argsort(
    x: Any,
    key: Key | None = None,
    descending: bool = False,
    axis: int | None = -1,
    *,
    out: Any = None,
    device: Any = None,
) -> Any:
    """The `int64` indices along `axis` that put the elements in the order of `pk.sort`."""
    call = _keyed_call(x, key, device, out)
    (x,) = call.operands
    x, axis = _along(x if x.ndim else x[None], axis, call)  # as NumPy's does, unlike its sort
    result = call.result(x.shape, np.int64, in_place=True, strided=True)
    keys = x if key is None else _keys(call, key, x)
    sorter = _Sorter(call, axis, descending)
    positions = sorter.positions(keys, None if key is None else keys)
    launching.assign(sorter.last(result), positions, call.device)
    return call.give(result)


def sort_by_key(
    keys: Any,
    values: Any,
    descending: bool = False,
    axis: int | None = -1,
    *,
    out: tuple[Any, Any] | None = None,
    device: Any = None,
) -> tuple[Any, Any]:
    """The keys in the order of `pk.sort`, and the values in the same order.

    The two have one shape. `out` is a pair of arrays, of which either may be None.
    """
    if out is None:
        out = None, None
    if not isinstance(out, tuple | list) or len(out) != 2:
        raise ArrayTypeError(f"`out` must be a pair, as in out=(keys, values), not {describe(out)}")
    if out[0] is out[1] is not None:
        raise ArrayError("`out` must be two arrays, one for the keys and one for the values")
    device = home_of((keys, values, *out)) if device is None else device
    call, other = Call(keys, device=device, out=out[0]), Call(values, device=device, out=out[1])
    (keys,), (values,) = call.operands, other.operands
    if keys.shape != values.shape:
        raise ArrayError(
            f"the keys have the shape {keys.shape}, but the values {values.shape}: to order "
            "whole rows, write values[pk.argsort(keys)]"
        )
    (keys, _), (values, axis) = _along(keys, axis, call), _along(values, axis, call)
    new_keys = call.result(keys.shape, keys.dtype, in_place=True, strided=True)
    new_values = other.result(
        keys.shape, values.dtype, in_place=is_real(values.dtype), strided=True
    )
    if may_overlap(new_keys, values):
        new_keys = call.empty(keys.shape, keys.dtype)
    if may_overlap(new_values, keys) or may_overlap(new_values, new_keys):
        new_values = call.empty(keys.shape, values.dtype)
    _Sorter(call, axis, descending).carry(keys, values, new_keys, new_values)
    return call.give(new_keys), other.give(new_values)


class _Sorter:
    """Turns sorts along any axis of any view into sorts of contiguous rows."""

    __slots__ = ("axis", "call", "descending")

    def __init__(self, call: Call, axis: int, descending: Any) -> None:
        if not isinstance(descending, bool | np.bool_ | int):
            raise ArrayTypeError(f"`descending` must be True or False, not {describe(descending)}")
        self.call, self.axis, self.descending = call, axis, bool(descending)

    def last(self, array: Local) -> Local:
        """A view with the axis that is sorted at the end."""
        if self.axis == array.ndim - 1:
            return array
        return array.transpose((*(k for k in range(array.ndim) if k != self.axis), self.axis))

    def sort(self, source: tuple[Local, ...], target: tuple[Local, ...]) -> None:
        self._sort_last(tuple(map(self.last, source)), tuple(map(self.last, target)))

    def carry(self, keys: Local, values: Local, new_keys: Local, new_values: Local) -> None:
        """Numbers travel with their keys as plain bits. Larger values move once, at the end."""
        if is_real(values.dtype):
            bits = f"u{values.itemsize}"
            self.sort((keys, values.view(bits)), (new_keys, new_values.view(bits)))
            return
        positions = self.positions(keys, new_keys)
        values, new_values = self.last(values), self.last(new_values)
        taken = self._contiguous(new_values)
        if values.size:
            if values.ndim > 2:
                values = self._gathered(values, self._contiguous(values))
            rows = tuple(map(_rows, (values, positions, taken)))
            ordering.take_rows(*rows, ndrange=rows[0].shape, device=self.call.device)
        self._put(new_values, taken)

    def positions(self, keys: Local, new_keys: Local | None) -> Local:
        """Where each sorted key was, with the axis at the end."""
        keys = self.last(keys)
        empty = self.call.empty
        new_keys = empty(keys.shape, keys.dtype) if new_keys is None else self.last(new_keys)
        positions = empty(keys.shape, index_dtype(keys.shape[-1]))
        if keys.size:
            bits = _rows(positions).view(f"u{positions.itemsize}")
            ordering.number_rows(bits, ndrange=bits.shape, device=self.call.device)
            bits = bits.reshape(keys.shape)
            self._sort_last((keys, bits), (new_keys, bits))
        return positions

    def _sort_last(self, source: tuple[Local, ...], target: tuple[Local, ...]) -> None:
        if not source[0].size:
            return
        homes = tuple(map(self._contiguous, target))
        given = tuple(map(self._gathered, source, homes))
        rows = tuple(map(_rows, given)), tuple(map(_rows, homes))
        sort_rows(*rows, self.descending, self.call.device)
        for wanted, home in zip(target, homes, strict=True):
            self._put(wanted, home)

    def _contiguous(self, target: Local) -> Local:
        return target if is_contiguous(target) else self.call.empty(target.shape, target.dtype)

    def _gathered(self, source: Local, home: Local) -> Local:
        return source if is_contiguous(source) else self._put(home, source)

    def _put(self, target: Local, source: Local) -> Local:
        if target is not source:
            launching.assign(target, source, self.call.device)
        return target


def _along(x: Local, axis: Any, call: Call) -> tuple[Local, int]:
    if axis is None:
        return launching.reshaped(x, (x.size,), call.device), 0
    return x, normal_axis(axis, x.ndim)


def _rows(array: Local) -> Local:
    return array if array.ndim == 2 else array.reshape(-1, array.shape[-1])


def _keyed_call(x: Any, key: Any, device: Any, out: Any) -> Call:
    if key is not None and not callable(key):
        raise ArrayTypeError(
            f"`key` must be a function of an element, not {describe(key)}: give an axis as "
            "`axis=`, a field as `key=lambda p: p.x`, and an array of keys to `pk.sort_by_key`"
        )
    call = Call(x, device=device, out=out)
    if key is not None:
        call.reads(captured_arrays(key, *call.operands))
    return call


def _keys(call: Call, key: Key, x: Local) -> Local:
    """Computed once: a key may be costly, and two kernels could round it differently."""
    keys = call.empty(x.shape, result_dtype(key, x, has_doubles=has_float64(call.device)))
    launching.run(key, [x], keys, call.device)
    return keys
