"""The dtypes that the algorithms take, compute in and give."""

from __future__ import annotations

from typing import Any

import numpy as np

from polykern._arrays.errors import ArrayError, ArrayTypeError
from polykern.runtime.devices import Device
from polykern.runtime.launch.arguments import as_array
from polykern.runtime.launch.scalars import WEAK, element_dtype
from polykern.transpiler import structs
from polykern.transpiler.ir.types import Scalar

DType = np.dtype[Any]


def requested(dtype: Any) -> DType:
    """A dtype to convert to. Python's `float` is NumPy's here, so that it never narrows."""
    try:
        return element_dtype(np.dtype(dtype) if dtype is float or dtype is complex else dtype)
    except ArrayError as error:
        raise ArrayTypeError(str(error)) from None


def holding(dtype: Any, *data: Any) -> Any:
    """The `dtype=` of an array made from this data: `float` is `float64` if that has 64 bits."""
    is_open = dtype is float or dtype is complex
    return np.dtype(dtype) if is_open and _has_64_bits(data) else dtype


def _has_64_bits(value: Any) -> bool:
    """Python's own numbers have no width. That of a complex number is that of its parts."""
    if isinstance(value, list | tuple):
        return any(type(item) not in WEAK and _has_64_bits(item) for item in value)
    if type(value) in WEAK or isinstance(value, range):
        return False
    array = as_array("array", value)
    dtype = (np.asarray(value) if array is None else array).dtype
    if dtype.kind in "OSU":  # objects and text may hold any number
        return True
    return dtype.kind in "iufcmM" and dtype.itemsize >= (16 if dtype.kind == "c" else 8)


def widened(dtype: DType) -> DType:
    """The dtype of NumPy's sums and products."""
    return np.dtype({"b": np.int64, "i": np.int64, "u": np.uint64}.get(dtype.kind, dtype))


def accumulator(dtype: DType) -> DType:
    """What sums and products of this dtype are computed in.

    Unsigned integers wrap on every device, as NumPy's signed ones do. A sum of halves would stall.
    """
    if dtype.kind == "i":
        return np.dtype(f"u{dtype.itemsize}")
    return np.dtype(np.float32) if is_half(dtype) else dtype


def is_half(dtype: DType) -> bool:
    """A float of 16 bits or fewer, which NumPy may not know for one."""
    scalar = Scalar.of(dtype)
    return scalar is not None and scalar.is_half


def has_float64(device: Device) -> bool:
    return "float64" in device._context.properties.dtypes


def widest_float(device: Device) -> DType:
    return np.dtype(np.float64 if has_float64(device) else np.float32)


def is_real(dtype: DType) -> bool:
    """A bool, an integer or a float."""
    return dtype.names is None and dtype.kind != "c"


def is_tuple(dtype: DType) -> bool:
    """Whether it is the `pk.typeof` of a plain tuple."""
    return getattr(structs.of_dtype(dtype), "origin", None) is tuple
