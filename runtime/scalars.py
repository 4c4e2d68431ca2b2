"""Numbers as arguments: their types, and conversions that never wrap."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from polykern.transpiler.errors import ArrayError, LaunchError
from polykern.transpiler.specialisation import ScalarArgument
from polykern.transpiler.types import Scalar

NUMBERS = (int, float, np.bool_, np.integer, np.floating)
WEAK: dict[object, ScalarArgument] = {
    bool: ScalarArgument(Scalar.BOOL, weak=True),
    int: ScalarArgument(Scalar.INT64, weak=True),
    float: ScalarArgument(Scalar.FLOAT64, weak=True),
}

_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # the least magnitude that rounds to infinity
_SCALARS = {scalar.dtype: scalar for scalar in Scalar}


def scalar_of(name: object, dtype: np.dtype[Any]) -> Scalar:
    scalar = _SCALARS.get(dtype) or Scalar.of(dtype)  # the first is fast, the second general
    if scalar is None:
        raise LaunchError(
            f"`{name}` has dtype {dtype}, which kernels do not take: "
            f"convert it to one of {', '.join(map(str, Scalar))}"
        )
    return scalar


def element_dtype(dtype: Any) -> np.dtype[Any]:
    """The dtype of a new array. None and Python's `float` mean `float32`."""
    try:
        named = np.dtype(np.float32 if dtype is None or dtype is float else dtype)
    except TypeError:
        raise ArrayError(f"{dtype!r} is not a dtype") from None
    if not (scalar := Scalar.of(named)):
        raise ArrayError(
            f"there are no arrays of {named}: use one of {', '.join(map(str, Scalar))}"
        )
    return scalar.dtype


def narrowest(value: int) -> Scalar | None:
    """The first of the types that a Python int may be held in that has this value."""
    return next((s for s in (Scalar.INT32, Scalar.INT64, Scalar.UINT64) if s.holds(value)), None)


def type_of(name: object, value: Any) -> ScalarArgument:
    if isinstance(value, np.generic):
        return ScalarArgument(scalar_of(name, value.dtype))
    if isinstance(value, bool):
        return WEAK[bool]
    if isinstance(value, float):
        return WEAK[float]
    if Scalar.INT64.holds(value):
        return WEAK[int]
    if Scalar.UINT64.holds(value):
        return ScalarArgument(Scalar.UINT64, weak=True)
    raise LaunchError(f"`{name}` is {_show(value)}, which does not fit a 64-bit integer")


@functools.cache
def bounds(scalar: Scalar) -> tuple[float, float]:
    """The finite numbers that convert to this type lie strictly between these two."""
    if scalar.is_integer:
        lowest, highest = scalar.bounds
        return lowest - 1, highest + 1
    limit = _FLOAT32_OVERFLOW if scalar is Scalar.FLOAT32 else math.inf
    return -limit, limit


def convert(name: object, value: Any, scalar: Scalar, exact: bool = False) -> bool | int | float:
    """The Python number that stands for `value` in this type. `exact` forbids truncating."""
    if scalar is Scalar.BOOL:
        return bool(value)
    low, high = bounds(scalar)
    try:
        number = float(value) if scalar.is_float else int(value)
        fits = low < number < high or not math.isfinite(number)
        if fits and not (exact and scalar.is_integer and number != value):
            return number
    except (OverflowError, ValueError):  # a huge int as a float; infinity or NaN as an int
        pass
    raise LaunchError(f"`{name}` is {_show(value)}, which does not fit {scalar}")


def _show(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    return str(value)
