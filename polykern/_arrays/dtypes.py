"""The dtypes that the algorithms take, compute in and give."""

from __future__ import annotations

from typing import Any

import numpy as np

from polykern._arrays.errors import ArrayError, ArrayTypeError
from polykern.runtime.devices import CPU, Device
from polykern.runtime.scalars import element_dtype
from polykern.transpiler import structs
from polykern.transpiler.types import Scalar

DType = np.dtype[Any]


def requested(dtype: Any) -> DType:
    """A dtype to convert to. Python's `float` is NumPy's here, so that it never narrows."""
    try:
        return element_dtype(np.dtype(dtype) if dtype is float or dtype is complex else dtype)
    except ArrayError as error:
        raise ArrayTypeError(str(error)) from None


def widened(dtype: DType) -> DType:
    """The dtype of NumPy's sums and products."""
    return np.dtype({"b": np.int64, "i": np.int64, "u": np.uint64}.get(dtype.kind, dtype))


def accumulator(dtype: DType) -> DType:
    """What sums and products of this dtype are computed in.

    Unsigned integers wrap on every device, as NumPy's signed ones do. A sum of halves would stall.
    """
    if dtype.kind == "i":
        return np.dtype(f"u{dtype.itemsize}")
    return np.dtype(np.float32) if Scalar.of(dtype) in (Scalar.FLOAT16, Scalar.BFLOAT16) else dtype


def widest_float(device: Device) -> DType:
    return np.dtype(np.float64 if device is CPU or device.supports(np.float64) else np.float32)


def is_real(dtype: DType) -> bool:
    """A bool, an integer or a float."""
    return dtype.names is None and dtype.kind != "c"


def is_tuple(dtype: DType) -> bool:
    """Whether it is the `pk.typeof` of a plain tuple."""
    return getattr(structs.of_dtype(dtype), "origin", None) is tuple
