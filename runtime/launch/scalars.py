"""Numbers as arguments: their types, and conversions that never wrap."""

from __future__ import annotations

import enum
import functools
import math
from typing import Any

import numpy as np

from polykern.runtime import recording
from polykern.runtime.memory.interop import tensors
from polykern.transpiler import structs
from polykern.transpiler.errors import ArrayError, FitError, LaunchError, StructError
from polykern.transpiler.ir.types import Data, Scalar
from polykern.transpiler.specialisation import FlagArgument, ScalarArgument

WEAK: dict[object, ScalarArgument] = {
    bool: ScalarArgument(Scalar.BOOL, weak=True),
    int: ScalarArgument(Scalar.INT64, weak=True),
    float: ScalarArgument(Scalar.FLOAT64, weak=True),
    complex: ScalarArgument(Scalar.COMPLEX128, weak=True),
}

# The least magnitudes that round to infinity.
_OVERFLOW = {
    Scalar.FLOAT8_E4M3FN: math.nextafter(464, math.inf),  # or in this one, to NaN
    Scalar.FLOAT8_E5M2: 2.0**16 - 2.0**12,
    Scalar.FLOAT16: 2.0**16 - 2.0**4,
    Scalar.BFLOAT16: 2.0**128 - 2.0**119,
    Scalar.FLOAT32: 2.0**128 - 2.0**103,
    Scalar.FLOAT64: math.inf,
}
_SCALARS = {scalar.dtype: scalar for scalar in Scalar if not scalar.is_from_ml_dtypes}
_NARROW: dict[object, type] = {None: np.float32, float: np.float32, complex: np.complex64}


def is_number(value: object) -> bool:
    if isinstance(value, np.generic):
        return value.dtype.kind in "biufc" or Scalar.of(value.dtype) is not None
    return isinstance(value, int | float | complex)


def number_in(value: Any) -> Any:
    """What a 0-D array of any library holds, and any other value as it is."""
    if isinstance(value, np.generic | type) or getattr(value, "ndim", None) != 0:
        return value
    advice = (
        "pass a number, or for one that changes, give the array to a parameter with no annotation"
    )
    recording.refuse(
        "a 0-D array that is given for a range, a constant or a number of another type",
        None if recording.has_stand_ins() else advice,
    )
    if tensors.is_tensor(value) and (objection := tensors.objection_to(value)):
        raise LaunchError(f"a 0-D tensor cannot be taken as a number: {objection}")
    return value[()] if isinstance(value, np.ndarray) else getattr(value, "item", lambda: value)()


def data_of(name: object, dtype: np.dtype[Any]) -> Data:
    if dtype.names is None:
        return scalar_of(name, dtype)
    try:
        struct = structs.of_dtype(dtype)
    except StructError as error:
        raise StructError(f"`{name}`: {error.message}", hint=error.hint) from None
    assert struct
    return struct


def same_dtype(a: np.dtype[Any], b: np.dtype[Any]) -> bool:
    """But for byte order."""
    return a == b or a.newbyteorder("=") == b.newbyteorder("=")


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
        is_python = dtype is None or isinstance(dtype, type)
        named = structs.dtype(_NARROW.get(dtype, dtype) if is_python else dtype)
        data = _SCALARS.get(named) or structs.of_dtype(named)
    except StructError as error:
        raise ArrayError(str(error)) from None
    except TypeError:
        raise ArrayError(f"{dtype!r} is not a dtype") from None
    if not data:
        raise ArrayError(
            f"there are no arrays of {named}: use one of {', '.join(map(str, Scalar))}"
        )
    return structs.to_dtype(data)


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
    if isinstance(value, complex):
        return WEAK[complex]
    if narrowest(value) is None:
        raise FitError(f"`{name}` is {_show(value)}, which does not fit a 64-bit integer")
    held = Scalar.INT64 if Scalar.INT64.holds(value) else Scalar.UINT64
    if isinstance(value, enum.IntFlag):
        return FlagArgument(held, weak=True, origin=type(value), bits=int(~type(value)(0)))
    return ScalarArgument(held, weak=True)


@functools.cache
def bounds(scalar: Scalar) -> tuple[float, float]:
    """The finite numbers that convert to this type lie strictly between these two."""
    if scalar.is_integer:
        lowest, highest = scalar.bounds
        return lowest - 1, highest + 1
    return -_OVERFLOW[scalar], _OVERFLOW[scalar]


def convert(name: object, value: Any, scalar: Scalar, exact: bool = False) -> Any:
    """The Python number that stands for `value` in this type. `exact` forbids truncating."""
    if scalar is Scalar.BOOL:
        return bool(value)
    if scalar.is_complex:
        parts = (value.real, value.imag) if np.iscomplexobj(value) else (value, 0)
        return complex(*(convert(name, part, scalar.real) for part in parts))
    value, (low, high) = real(name, value), bounds(scalar)
    try:
        number = float(value) if scalar.is_float else int(value)
        fits = low < number < high or not math.isfinite(number)
        if fits and not (exact and scalar.is_integer and number != value):
            return number
    except (OverflowError, ValueError):  # a huge int as a float; infinity or NaN as an int
        pass
    raise FitError(f"`{name}` is {_show(value)}, which does not fit {scalar}")


def real(name: object, value: Any) -> Any:
    if isinstance(value, complex | np.complexfloating):
        raise LaunchError(f"`{name}` is {value}, which is not a real number: pass its `.real`")
    return value


def overflowing(value: Any, scalar: Scalar) -> Any:
    """A result of arithmetic, which unlike an argument may be too large for its float type."""
    if scalar.is_float and abs(value) >= _OVERFLOW[scalar]:
        return math.copysign(math.inf, value)
    return value


def _show(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    return str(value)
