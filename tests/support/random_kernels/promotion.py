"""The language's rules of promotion, stated again with no help from the front end."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
COMPLEXES = ("complex64", "complex128")
NAMES = ("bool", *SIGNED, *UNSIGNED, *FLOATS, *COMPLEXES)
FAMILIES = ("bool", "int", "float", "complex")


class NoCommonType(Exception):
    """The language asks for a cast."""


def dtype(name: str) -> np.dtype:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


class Kind(NamedTuple):
    name: str  # of the type that holds it, or within which the generator keeps one of Python's ints
    # Or "weak"; or "index" for ids, shapes and counters; or "widened" for what one of those makes
    # of a narrower integer.
    strength: str = "typed"

    @property
    def held(self) -> str:
        """What `pk.typeof` says. Python's ints have 64 bits."""
        return "int64" if self.family == "int" and self.strength != "typed" else self.name

    @property
    def family(self) -> str:
        return next(family for family in FAMILIES if family in self.name)

    @property
    def rank(self) -> int:
        return FAMILIES.index(self.family)

    @property
    def weak(self) -> bool:
        return self.strength == "weak"

    @property
    def bits(self) -> int:
        return 8 * dtype(self.name).itemsize


BOOL = Kind("bool")


class Rules(NamedTuple):
    index_type: str = "int32"
    default_float: str = "float32"

    @property
    def index(self) -> Kind:
        return Kind(self.index_type, "index")

    def weak(self, family: str) -> Kind:
        names = ("bool", self.index_type, self.default_float, _complex(self.default_float))
        return Kind(names[FAMILIES.index(family)], "weak")

    def counted(self, kind: Kind) -> Kind:
        return self.weak("int") if kind.family == "bool" else kind

    def arithmetic(self, a: Kind, b: Kind) -> Kind:
        """Of `+ - * // % **`."""
        return self.join(self.counted(a), self.counted(b))

    def quotient(self, a: Kind, b: Kind) -> Kind:
        """Of `/`, and of a float function."""
        kind = self.arithmetic(a, b)
        if kind.family != "int":
            return kind
        return self.weak("float") if kind.weak else Kind(self.float_for(a, b))

    def float_for(self, *integers: Kind) -> str:
        wide = any(kind.bits == 64 and kind.strength == "typed" for kind in integers)
        return "float64" if wide else self.default_float

    def join(self, a: Kind, b: Kind) -> Kind:
        """Of the bitwise operators, `min`, `max`, and values that meet in one place."""
        if a.family == b.family == "bool":
            return BOOL
        low, high = sorted((self.counted(a), self.counted(b)), key=lambda kind: kind.rank)
        if low.weak and (high.weak or high.rank > low.rank):
            return high
        if low.rank == high.rank and (low.weak or high.weak):
            return high if low.weak else low
        if high.weak:
            real = low.name if low.family == "float" else self.float_for(low)
            return Kind(real if high.family == "float" else _complex(real))
        if low.family == "int":
            return _integers(low, high) if high.family == "int" else high
        names = {low.name, high.name}
        if len(names) == 1:
            return high
        return Kind(np.result_type(*(name.replace("bfloat16", "float32") for name in names)).name)


def _complex(name: str) -> str:
    return "complex128" if name == "float64" else "complex64"


def _integers(a: Kind, b: Kind) -> Kind:
    if a == b:
        return a
    for index, other in ((a, b), (b, a)):
        if index.strength == "index" and other.name in ("uint32", "uint64"):
            return other
        if index.strength == "index" and other.name == index.name == "int32":
            return other
    common = np.result_type(a.name, b.name)
    if common.kind == "f":
        raise NoCommonType
    typed = [kind for kind in (a, b) if kind.strength == "typed"]
    is_typed = len(typed) == 2 or any(kind.bits == 64 for kind in typed)
    return Kind(common.name, "typed" if is_typed else "widened")
