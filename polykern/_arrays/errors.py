"""Errors that are both a `pk.Error` and what NumPy raises for the same mistake.

`ArrayError` is a `ValueError`, `ArrayIndexError` an `IndexError`, `ArrayTypeError` a `TypeError`.
"""

import re
from collections.abc import Callable

import numpy as np

from polykern.transpiler.errors import ArrayError, ArrayIndexError, ArrayTypeError, Error, FitError

__all__ = [
    "ArrayError",
    "ArrayIndexError",
    "ArrayOverflowError",
    "ArrayTypeError",
    "AxisError",
    "ZeroStepError",
    "named",
]


class AxisError(Error, np.exceptions.AxisError):
    """An array has no such axis. Made as `AxisError(axis, ndim)`."""


class ArrayOverflowError(ArrayError, OverflowError):
    """A Python number does not fit the type that it must take."""


class ZeroStepError(ArrayError, ZeroDivisionError):
    """A range's step is zero."""


def named(error: FitError, name_of: Callable[[int], str]) -> FitError:
    """With the caller's name for a number, in place of that of a library kernel's parameter."""
    return FitError(re.sub(r"operands\[(\d+)]", lambda k: name_of(int(k[1])), str(error)))
