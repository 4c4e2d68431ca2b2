"""Errors that are both a `pk.Error` and what NumPy raises for the same mistake.

`ArrayError` is a `ValueError`, `ArrayIndexError` an `IndexError`, `ArrayTypeError` a `TypeError`.
"""

import numpy as np

from polykern.transpiler.errors import ArrayError, ArrayIndexError, ArrayTypeError, Error

__all__ = [
    "ArrayError",
    "ArrayIndexError",
    "ArrayOverflowError",
    "ArrayTypeError",
    "AxisError",
    "ZeroStepError",
]


class AxisError(Error, np.exceptions.AxisError):
    """An array has no such axis. Made as `AxisError(axis, ndim)`."""


class ArrayOverflowError(ArrayError, OverflowError):
    """A Python number does not fit the type that it must take."""


class ZeroStepError(ArrayError, ZeroDivisionError):
    """A range's step is zero."""
