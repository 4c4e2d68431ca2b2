"""Other libraries' values that stand for NumPy's, wherever a kernel is passed or captures one.

A buffer, such as an `array.array`, is the array over its memory. A dtype of PyTorch's or JAX's is
NumPy's of that name. Neither library is imported.
"""

from __future__ import annotations

import contextlib
import types
from typing import Any

import numpy as np

from polykern.transpiler.ir.types import Scalar

_USUAL = (np.ndarray, np.generic, int, float, tuple, types.FunctionType, types.ModuleType)


def adapted(value: Any) -> Any:
    """Any other value is given back as it is."""
    if isinstance(value, _USUAL):
        return value
    if name := dtype_name(value):
        return next((scalar.dtype for scalar in Scalar if scalar.value == name), value)
    if not hasattr(type(value), "__dlpack__"):  # that tells more than a buffer does
        with contextlib.suppress(TypeError, ValueError, BufferError):
            if (buffer := memoryview(value)).ndim:  # with no axes, it is a struct or a number
                return np.asarray(buffer)
    return value


def may_be_adapted(value: object) -> bool:
    """Whether `adapted` may have made this of something else."""
    is_over_buffer = isinstance(value, np.ndarray) and isinstance(value.base, memoryview)
    return is_over_buffer or isinstance(value, np.dtype)


def dtype_name(value: Any) -> str | None:
    """Of a dtype of PyTorch's, or a scalar type of JAX's."""
    kind = type(value)
    if (kind.__module__, kind.__name__) == ("torch", "dtype"):
        return str(value).removeprefix("torch.")
    if isinstance(value, type) and str(kind.__module__).startswith("jax."):
        return getattr(getattr(value, "dtype", None), "name", None)
    return None
