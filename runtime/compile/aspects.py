"""What must stay the same about a captured value, for what was compiled with it to stay right.

Each value has one *aspect* that counts. It is decided here and nowhere else: a fingerprint writes
that aspect down, `quick_test` compares it in Python, and a route turns it into steps.

A number is *hidden* if the kernel receives it at each launch, as an argument that the user did not
write. Any other is a constant in the kernel's text.
"""

from __future__ import annotations

import bisect
import enum
import functools
import numbers
import operator
import types
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from polykern.runtime.launch.scalars import is_number
from polykern.transpiler.aliases import Alias
from polykern.transpiler.language import ArrayAnnotation
from polykern.transpiler.specialisation import ARRAYS, MAX_NARROW_SPAN, Step

Aspect = Literal[
    "code",  # of a function; what that captures is checked apart
    "layout",  # of an array: its dtype, rank, kind of strides, and whether 32 bits can index it
    "items",  # of a tuple or a list: its class, and its parts
    "method",  # its parts, the function and the object
    "range",  # of a hidden number: its type, and for a Python int its `size_class`
    "dtype",  # of a hidden record
    "value",  # of a constant: its type and its value
    "name",  # of a module, a class or a compiled function
    "class",  # of any other object; the attributes that are read are checked apart
]

# Immutable, and told apart by `repr`.
VALUES = (str, bytes, range, slice, numbers.Number, np.dtype, enum.Enum, ArrayAnnotation)

# Where the classes of Python's ints start. They decide a kernel's types, and what it assumes.
SIZE_CLASSES = (
    -(1 << 63),
    -(1 << 31),
    -MAX_NARROW_SPAN,
    MAX_NARROW_SPAN + 1,
    1 << 31,
    1 << 63,
    1 << 64,
)

_NAMED = (type, types.BuiltinFunctionType, np.ufunc, type(np.where), Alias)


def aspect_of(value: object, hidden: bool) -> Aspect:
    if isinstance(value, types.FunctionType):
        return "code"
    if isinstance(value, ARRAYS):
        return "layout"
    if isinstance(value, tuple) or type(value) is list:
        return "items"
    if hidden and is_number(value):
        return "range"
    if isinstance(value, np.generic):
        return "dtype" if hidden else "value"
    if isinstance(value, VALUES):
        return "value"
    if isinstance(value, types.MethodType):
        return "method"
    return "name" if isinstance(value, types.ModuleType) or is_named(value) else "class"


def parts_of(value: Any, hidden: bool) -> list[tuple[Step, Any, bool]]:
    """Of a sequence or a method: the step to each part, the part, and whether that is hidden."""
    if isinstance(value, tuple | list):
        return [(Step("item", k), item, hidden) for k, item in enumerate(value)]
    return [(Step("attribute", n), getattr(value, n), False) for n in ("__func__", "__self__")]


def size_class(number: int) -> int:
    return bisect.bisect(SIZE_CLASSES, number)


def is_named(value: object) -> bool:
    """Whether this is a class or a compiled function, which its name identifies."""
    return isinstance(value, _NAMED)


def quick_test(value: Any, hidden: bool) -> Callable[[Any], bool] | None:
    """A test that passes only values with this one's aspect, in less time than a fingerprint.

    There is none where it would keep a user's object alive, or where the value can change.
    """
    kind = type(value)
    match aspect_of(value, hidden):
        case "code":
            code = value.__code__
            return lambda other: type(other) is kind and other.__code__ is code
        case "range" if kind is int:
            size = size_class(value)
            return lambda other: type(other) is int and bisect.bisect(SIZE_CLASSES, other) == size
        case "range" if not isinstance(value, int):
            return lambda other: type(other) is kind
        case "value" if not isinstance(value, np.void | np.dtype | enum.Enum | slice):
            return functools.partial(operator.is_, value)
        case "name" if not isinstance(value, type) or value.__module__ in ("builtins", "numpy"):
            return functools.partial(operator.is_, value)
    return None
