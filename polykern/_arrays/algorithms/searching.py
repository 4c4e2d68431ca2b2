"""Searching a sorted array: `pk.searchsorted`."""

from __future__ import annotations

from typing import Any

import numpy as np

from polykern._arrays.algorithms.sort_methods import paths_of
from polykern._arrays.conversion import asarray
from polykern._arrays.dtypes import is_half
from polykern._arrays.elementwise.launching import assign, reshaped
from polykern._arrays.errors import ArrayError, ArrayTypeError
from polykern._arrays.kernels import searching as kernels
from polykern._arrays.operands import Call, check_element
from polykern.runtime.launch.arguments import as_array
from polykern.runtime.memory.storage import HostArray
from polykern.transpiler import structs

BATCH = 8  # searches that a CPU's thread makes at once
MANY = 1 << 16  # values, from which that repays the seconds that it takes to compile


def searchsorted(a: Any, v: Any, side: str = "left", *, out: Any = None, device: Any = None) -> Any:
    """Where each `v` would go in the sorted 1-D `a`: before its equals, or with "right" after."""
    if not isinstance(side, str) or side not in ("left", "right"):
        raise ArrayError(f'`side` is "left" or "right", not {side!r}')
    right = side == "right"
    a, plain = _unrounded(a), as_array("v", v) is None
    call = Call(*((a,) if plain else (a, v)), device=device, out=out)
    a, values = call.operands[0], call.operands[-1]
    if a.ndim != 1:
        raise ArrayError(f"`a` must be 1-D, but it has the shape {a.shape}")
    if plain:
        values = _unrounded(v, a.dtype if a.dtype.names else None)
        if not call.serial:
            values = asarray(_without_float64(values, a.dtype, right), device=call.device)
    common = _common_type(a.dtype, values.dtype)

    result = call.result(values.shape, np.int64)
    if not a.size:
        assign(result, 0, call.device)
    else:
        values = reshaped(values, (values.size,), call.device)
        arguments = a, values, result.reshape(-1), common, paths_of(common), right
        batch = BATCH if call.serial and result.size >= MANY else 1
        kernels.search(*arguments, batch, ndrange=-(-result.size // batch), device=call.device)
    return call.give_scalar(result) if out is None and not result.ndim else call.give(result)


def _unrounded(value: Any, dtype: Any = None) -> Any:
    """Python's floats as `float64`: rounded, one might tie with an element that differs from it."""
    if as_array("array", value) is not None:
        return value
    try:
        array = np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArrayError(f"this {type(value).__name__} cannot become an array: {error}") from None
    check_element(array.dtype)
    return array


def _without_float64(values: HostArray, searched: np.dtype[Any], right: bool) -> HostArray:
    """Values with the same places among elements of 32 bits or fewer, which every GPU can hold.

    Each is rounded away from the elements that count as before it.
    """
    if searched.itemsize > 4 or searched.names or _common_type(searched, values.dtype) != "f8":
        return values
    exact = values.astype(np.float64)
    if searched.kind in "biu":
        bounded = np.clip(np.nan_to_num(exact, nan=2.0**33), -(2.0**33), 2.0**33)
        return np.asarray(np.floor(bounded) if right else np.ceil(bounded)).astype(np.int64)
    with np.errstate(over="ignore"):
        near = exact.astype(np.float32)
        further = np.nextafter(near, np.float32(-np.inf if right else np.inf))
    return np.where(near > exact if right else near < exact, further, near)


def _common_type(a: np.dtype[Any], b: np.dtype[Any]) -> np.dtype[Any]:
    if a == b:
        return a
    try:
        common = np.result_type(*(np.float32 if is_half(d) else d for d in (a, b)))
    except TypeError:
        raise ArrayTypeError(f"elements of {a} cannot be compared with values of {b}") from None
    return structs.dtype(common)
