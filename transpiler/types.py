"""The types of the IR."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np


class Scalar(Enum):
    """A number type; its value is NumPy's name for it."""

    BOOL = "bool"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    FLOAT32 = "float32"
    FLOAT64 = "float64"

    def __init__(self, name: str) -> None:
        self.dtype: np.dtype[Any] = np.dtype(name)
        self.bits = 8 * self.dtype.itemsize
        self.is_float = self.dtype.kind == "f"
        self.is_signed = self.dtype.kind == "i"
        self.is_unsigned = self.dtype.kind == "u"
        self.is_integer = self.is_signed or self.is_unsigned

    def __str__(self) -> str:
        return self.value

    @staticmethod
    def of(dtype: np.dtype[Any]) -> Scalar | None:
        """The type with this dtype's name, if kernels have one."""
        return _BY_NAME.get(dtype.name)

    @property
    def bounds(self) -> tuple[int, int]:
        """The lowest and highest values of this integer type."""
        lowest = -(1 << self.bits - 1) if self.is_signed else 0
        return lowest, lowest + (1 << self.bits) - 1

    def holds(self, value: int) -> bool:
        """Whether this integer type has the value."""
        lowest, highest = self.bounds
        return lowest <= value <= highest


_BY_NAME = {scalar.value: scalar for scalar in Scalar}


class Space(Enum):
    """Where memory lives."""

    GLOBAL = "global"
    SHARED = "shared"
    PRIVATE = "private"


@dataclass(frozen=True)
class Pointer:
    """The first element of an array or view. Its shape and strides are separate values."""

    element: Scalar
    space: Space
    writable: bool = True


@dataclass(frozen=True)
class Buffer:
    """The storage of a shared or private array: row-major, with at least one axis."""

    element: Scalar
    space: Space
    shape: tuple[int, ...]


Type = Scalar | Pointer | Buffer
