"""The types of the IR."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum, EnumType
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from polykern.transpiler.frozen import Frozen

_ML_DTYPES_SIZES = {"bfloat16": 2, "float8_e4m3fn": 1, "float8_e5m2": 1}


_FRACTION_BITS = {
    "float8_e4m3fn": 3,
    "float8_e5m2": 2,
    "float16": 10,
    "bfloat16": 7,
    "float32": 23,
    "float64": 52,
}


class _Dtypes(EnumType):
    def __iter__(cls) -> Iterator[Any]:
        """The types that an array can have."""
        members: Mapping[str, Any] = cls.__members__
        return (member for name, member in members.items() if name != "INT")


class Scalar(Enum, metaclass=_Dtypes):
    """A number type; its value is NumPy's name for it.

    `INT` is Python's int, of 64 bits. It is never in memory or in a struct, and no target sees it:
    a pass makes it `INT32` wherever that gives the same value, and `INT64` elsewhere.
    """

    BOOL = "bool"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    INT = "int"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    FLOAT8_E4M3FN = "float8_e4m3fn"  # it has no infinities: what is too large becomes NaN
    FLOAT8_E5M2 = "float8_e5m2"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    COMPLEX64 = "complex64"
    COMPLEX128 = "complex128"

    def __init__(self, name: str) -> None:
        self.is_from_ml_dtypes = name in _ML_DTYPES_SIZES
        self.kind: str = "f" if self.is_from_ml_dtypes else np.dtype(name).kind  # NumPy's letter
        self.itemsize: int = _ML_DTYPES_SIZES.get(name) or np.dtype(name).itemsize
        self.bits = 8 * self.itemsize
        self.is_float = self.kind == "f"
        self.is_half = self.is_float and self.bits <= 16  # or less: it computes in `float32`
        self.is_complex = self.kind == "c"
        self.is_signed = self.kind == "i"
        self.is_unsigned = self.kind == "u"
        self.is_integer = self.is_signed or self.is_unsigned
        self.alignment = self.itemsize // 2 if self.is_complex else self.itemsize

    def __str__(self) -> str:
        return self.value

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.is_from_ml_dtypes:  # only those who use it wait for the import, which names it
            import ml_dtypes  # noqa: F401
        name: str = self.value
        return np.dtype(name)

    @property
    def real(self) -> Scalar:
        """The type of a complex number's parts; any other type itself."""
        return Scalar(f"float{self.bits // 2}") if self.is_complex else self

    @property
    def fraction_bits(self) -> int:
        """Those after the point in this float type."""
        return _FRACTION_BITS[self.value]

    @property
    def exponent_bias(self) -> int:
        return (1 << self.bits - self.fraction_bits - 2) - 1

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


class Member(NamedTuple):
    name: str
    type: Scalar | Struct
    offset: int  # in bytes


class Struct(Frozen):
    """A value of named members, laid out exactly as a structured dtype is.

    Members are in the user's order, which need not be that of their offsets, and never overlap.
    """

    name: str  # the user's if there is one; different structs may share it
    members: tuple[Member, ...]
    itemsize: int
    origin: type | None = None  # the `NamedTuple` that has its methods

    def __str__(self) -> str:
        return self.name

    def member(self, name: str) -> Member:
        return self.members[self.positions[name]]

    @cached_property
    def positions(self) -> Mapping[str, int]:
        return {member.name: k for k, member in enumerate(self.members)}

    @cached_property
    def alignment(self) -> int:
        """As in C; 1 if it is packed, so that a member may lie where C would not put it."""
        usual = max(member.type.alignment for member in self.members)
        aligned = all(member.offset % member.type.alignment == 0 for member in self.members)
        return usual if aligned and self.itemsize % usual == 0 else 1

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        names, types, offsets = zip(*self.members, strict=True)
        formats = [each.dtype for each in types]
        return np.dtype(
            {"names": names, "formats": formats, "offsets": offsets, "itemsize": self.itemsize}
        )


class Vector(Struct):
    """Items of one type with no gaps, in the members `f0`, `f1`, ... A matrix is a vector of rows.
    `vector_of` makes one."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vector) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[Data, int]:
        return self.item, len(self.members)

    @property
    def item(self) -> Data:
        return self.members[0].type

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.members), *(self.item.shape if isinstance(self.item, Vector) else ())

    @property
    def element(self) -> Data:
        """What an index on every axis gives."""
        return self.item.element if isinstance(self.item, Vector) else self.item

    @property
    def size(self) -> int:
        return self.itemsize // self.element.itemsize


Data = Scalar | Struct  # what an array element can hold


@lru_cache(maxsize=1024)
def vector_of(element: Data, shape: tuple[int, ...]) -> Vector:
    """There is at least one axis, and none is empty."""
    assert element is not Scalar.INT and min(shape) > 0
    if isinstance(element, Vector):
        return vector_of(element.element, shape + element.shape)
    item = vector_of(element, shape[1:]) if shape[1:] else element
    members = tuple(Member(f"f{k}", item, k * item.itemsize) for k in range(shape[0]))
    return Vector("x".join(map(str, (element, *shape))), members, shape[0] * item.itemsize)


def as_struct(type: Type) -> Struct | None:
    """The members of a struct, or of a complex number, which the IR treats as one."""
    if isinstance(type, Scalar) and type.is_complex:
        parts = Member("real", type.real, 0), Member("imag", type.real, type.real.itemsize)
        return Struct(type.value, parts, type.itemsize)
    return type if isinstance(type, Struct) else None


class Space(Enum):
    """Where memory lives."""

    GLOBAL = "global"
    SHARED = "shared"
    PRIVATE = "private"


class Pointer(Frozen):
    """The first element of an array or view. Its shape and strides are separate values."""

    element: Data
    space: Space
    writable: bool = True


class Buffer(Frozen):
    """The storage of a shared or private array: row-major, with at least one axis."""

    element: Data
    space: Space
    shape: tuple[int, ...]


Type = Scalar | Struct | Pointer | Buffer
