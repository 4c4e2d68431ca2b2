"""What a kernel is compiled for, and where its values come from at a launch."""

from __future__ import annotations

import builtins
import math
from collections.abc import Mapping
from enum import IntFlag
from typing import Any, Literal, NamedTuple

import numpy as np

from polykern.transpiler import structs
from polykern.transpiler.adapters import adapted
from polykern.transpiler.conditions import Condition
from polykern.transpiler.frozen import Frozen
from polykern.transpiler.ir.types import Data, Scalar, Struct

LAUNCH_KEYWORDS = ("ndrange", "groups", "group_size", "device", "stream")
MAX_RANK = 6
MAX_GROUP_RANK = 3
MAX_NARROW_SPAN = 1 << 30  # elements or work-items that 32-bit indices serve
LONGEST_AXIS = 1 << 62
# How long an axis may be, to be compiled in only for speed. Each takes over from the one before it
# once a kernel has had a few variants, so a program whose sizes drift does not keep compiling.
SHORT_LENGTHS = (16, 4, 0)

Lengths = tuple[int | None, ...]  # of each axis, where it is known

# "rows" has a unit stride on its last axis alone. Strides count elements, and may be negative.
Layout = Literal["contiguous", "rows", "strided"]


class ArrayArgument(Frozen):
    element: Data
    ndim: int
    layout: Layout = "contiguous"
    lengths: Lengths = ()  # those that are constants, if any are


class ScalarArgument(Frozen):
    """A number. Python's own are weak, and their type is only the kind: `BOOL`, `FLOAT64`,
    and `INT64`, or `UINT64` for a value past that."""

    type: Scalar
    weak: bool = False


class FlagArgument(ScalarArgument, kw_only=True):
    """An `enum.IntFlag`: a Python int, but for what `~` makes of it."""

    origin: builtins.type[IntFlag]
    bits: int  # all of its class's, which may be defined again under its name


class TupleArgument(Frozen):
    items: tuple[Argument, ...]
    origin: type | None = None  # of a named tuple that is no struct


class StructArgument(Frozen):
    """A `NamedTuple` of numbers or a NumPy record. An "item" step reaches each member by its
    position, and an "attribute" step each part of a complex number."""

    type: Struct


class ConstantArgument(Frozen, eq=False):
    """A `constexpr` value, a function, a dtype, `None`, or the `self` of a method."""

    value: object


Argument = ArrayArgument | ScalarArgument | TupleArgument | StructArgument | ConstantArgument


class Strided:
    """An array that is not NumPy's, as far as compiling needs to know it."""

    def __init__(
        self, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> None:
        self._dtype, self._shape, self._strides = dtype, shape, strides

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return self._strides

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def itemsize(self) -> int:
        return self._dtype.itemsize


ARRAYS = (np.ndarray, Strided)


def _is_contiguous(array: np.ndarray[Any, Any] | Strided) -> bool:
    if isinstance(array, np.ndarray):
        return array.flags.c_contiguous
    expected = array.itemsize
    for n, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        if n != 1 and stride != expected:
            return not array.size
        expected *= n
    return True


def layout_of(array: np.ndarray[Any, Any] | Strided) -> Layout:
    if _is_contiguous(array):
        return "contiguous"
    return "rows" if array.ndim > 1 and array.strides[-1] == array.itemsize else "strided"


def span_of(array: np.ndarray[Any, Any] | Strided) -> int:
    """The elements that an index must be able to count: those in, or spanned by, a view."""
    reach = sum((n - 1) * abs(s) for n, s in zip(array.shape, array.strides, strict=True))
    return max(reach // array.itemsize + 1, array.size, *array.shape)


class Specialisation(Frozen):
    arguments: tuple[Argument, ...]  # one for each of the kernel's parameters, in order
    rank: int | None = None  # None: the lowest that the kernel's use of its ids allows
    group_size: tuple[int, ...] | None = None  # None: a cooperative kernel gets a usual one
    index_type: Scalar = Scalar.INT32  # widened if a captured value needs it
    default_float: Scalar | None = None  # None: by the arguments and captured arrays
    fast_math: bool = False
    disjoint: bool = True  # no written array overlaps another array
    checked: bool = False  # what may be a fault, and is not proven to be none, is tested
    fma: bool = True  # a multiply and an add may be fused
    joined: Joined = ()  # like `disjoint`, a fact of the arguments that only a target uses
    wide_collectives: bool = False  # groups combine Python's ints in 64 bits, as 32 may not do
    tests_all: bool = False  # in a checked kernel, even what is proven
    doubted: tuple[Condition, ...] | None = ()  # what it may not assume; None for anything at all
    short_length: int = SHORT_LENGTHS[0]
    # Of the array arguments. They are no part of a key: the manifest has those that were used.
    shapes: tuple[tuple[Reference, Lengths], ...] = ()


class Step(NamedTuple):
    """One lookup: a function's global (or builtin), closure cell or default; an object's attribute;
    an item; a dict's keys or values; the class of a struct, or of an array's structs, down a path
    of members; or such a class's own member, which is None if it has none. A formula's value is
    "computed", and is never looked up. With the key (axis, least, most), "length" is whether an
    array's axis is within those bounds."""

    kind: Literal[
        "global",
        "cell",
        "default",
        "attribute",
        "item",
        "dict",
        "struct",
        "member",
        "computed",
        "length",
    ]
    key: Any

    def take(self, owner: Any) -> Any:
        """Raises `LookupError`, `AttributeError`, `TypeError` or `ValueError` if it is gone."""
        return adapted(self.find(owner))

    def find(self, owner: Any) -> Any:
        """The same, as the owner holds it."""
        match self.kind:
            case "global":
                names = owner.__globals__
                return names[self.key] if self.key in names else vars(builtins)[self.key]
            case "cell":
                return owner.__closure__[owner.__code__.co_freevars.index(self.key)].cell_contents
            case "default":
                from_end = owner.__code__.co_varnames.index(self.key) - owner.__code__.co_argcount
                if from_end < 0:
                    return (owner.__defaults__ or ())[from_end]
                return (owner.__kwdefaults__ or {})[self.key]
            case "attribute":
                return getattr(owner, self.key)
            case "item":
                return owner[self.key]
            case "dict":
                return tuple(getattr(owner, self.key)())
            case "member":
                return structs.member_of(owner, self.key)
            case "struct":
                return structs.origin_at(owner, self.key)
            case "length":
                axis, least, most = self.key
                return least <= owner.shape[axis] <= most


class Reference(NamedTuple):
    """The way to a value, from a kernel's argument or (with no root) from its function."""

    root: str | None
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> Reference:
        return Reference(self.root, (*self.steps, step))

    def resolve(self, function: object, arguments: Mapping[str, object]) -> Any:
        value = function if self.root is None else arguments[self.root]
        for step in self.steps:
            value = step.take(value)
        return value

    @property
    def is_length(self) -> bool:
        return bool(self.steps) and self.steps[-1].kind == "length"

    def __str__(self) -> str:
        """The value as the user wrote it, such as `self.weights[0]`."""
        text = self.root or ""
        for kind, key in self.steps:
            if kind == "length":
                return f"{text}.shape[{key[0]}]"
            joined = {"attribute": f"{text}.{key}", "item": f"{text}[{key!r}]", "struct": text}
            text = joined.get("attribute" if kind in ("member", "dict") else kind, key)
        return text


Joined = tuple[tuple[Reference, ...], ...]  # sets of arrays that each lie in one buffer


class Capture(NamedTuple):
    """A value that compiling looked up. Every prefix of its reference is a capture too.

    A hidden one (a number or an array) is passed at each launch, so only its type is compiled
    in. Of an opaque object only its class counts, and of a tuple that holds arrays or opaque
    objects only its structure and constants: what is read from those is captured separately.
    """

    reference: Reference
    value: object
    hidden: bool
    same_as: Reference | None = None  # if given, all that counts is being that very object
