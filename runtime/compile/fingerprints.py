"""Text that changes whenever a value would compile differently, the same in every process."""

from __future__ import annotations

import enum
import functools
import hashlib
import numbers
import struct
import sys
import types
import weakref
from typing import Any

import numpy as np

from polykern.runtime.installation import version_marks
from polykern.runtime.launch.scalars import narrowest
from polykern.transpiler import structs
from polykern.transpiler.aliases import Alias
from polykern.transpiler.errors import StructError
from polykern.transpiler.language import ArrayAnnotation
from polykern.transpiler.source.texts import file_texts
from polykern.transpiler.specialisation import (
    ARRAYS,
    MAX_NARROW_SPAN,
    Argument,
    ConstantArgument,
    TupleArgument,
    layout_of,
    span_of,
)

# Immutable, and told apart by `repr`.
VALUES = (str, bytes, range, slice, numbers.Number, np.dtype, enum.Enum, ArrayAnnotation)

_code_digests: dict[int, str] = {}  # by id, since equal code may come from different text


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def fingerprint(value: Any, hidden: bool = False) -> str:
    """Of a hidden number or any array, only the type counts; of an opaque object, its class."""
    if isinstance(value, types.FunctionType):
        return _code_digest(value)
    if isinstance(value, ARRAYS):
        layout = layout_of(value)
        span = value.size if layout == "contiguous" and value.size else span_of(value)
        return f"array({_dtype(value.dtype)},{value.ndim},{layout},{span > MAX_NARROW_SPAN})"
    kind = _name(type(value))
    if isinstance(value, tuple):
        items = ",".join(fingerprint(item, hidden) for item in value)
        return f"{kind}{_fields(type(value))}({items})"
    if isinstance(value, int):
        size = narrowest(value), abs(value) > MAX_NARROW_SPAN
        return f"{kind}({size if hidden else hex(value)})"
    if isinstance(value, float):
        return kind if hidden else f"{kind}({struct.pack('d', value).hex()})"
    if isinstance(value, complex):
        return kind if hidden else f"{kind}({fingerprint(value.real)},{fingerprint(value.imag)})"
    if isinstance(value, np.generic):
        return f"{kind}({_dtype(value.dtype)},{'' if hidden else value.tobytes().hex()})"
    if isinstance(value, np.dtype):
        return f"{kind}({_dtype(value)})"
    if isinstance(value, ArrayAnnotation):
        return f"{kind}({value.ndim},{value.element!r})"
    if isinstance(value, VALUES):
        return f"{kind}({value!r})"
    if isinstance(value, types.MethodType):
        return f"{kind}({fingerprint(value.__func__)},{fingerprint(value.__self__)})"
    if isinstance(value, types.ModuleType):
        return f"{kind}({value.__name__})"
    if is_named(value):
        return f"{kind}({_name(value)}{_fields(value)})"
    return kind


def _dtype(dtype: np.dtype[Any]) -> str:
    if dtype.names is None or dtype.fields is None:
        return dtype.name if dtype.kind == "V" else dtype.str
    fields = [(name, _dtype(dtype.fields[name][0]), dtype.fields[name][1]) for name in dtype.names]
    return f"{fields}{dtype.itemsize}{list(map(fingerprint, (dtype.metadata or {}).values()))}"


def _fields(cls: Any) -> str:
    """A `NamedTuple` may be defined again under its name, with other fields."""
    if not (isinstance(cls, type) and hasattr(cls, "_fields")):
        return ""
    try:
        described: object = structs.of_class(cls) if structs.is_struct_class(cls) else cls._fields
    except StructError:
        described = cls._fields
    defaults = getattr(cls, "_field_defaults", {})
    return f"{described!r}{[(name, fingerprint(value)) for name, value in defaults.items()]}"


def is_named(value: object) -> bool:
    """Whether this is a class or a compiled function, which its name identifies."""
    return isinstance(value, (type, types.BuiltinFunctionType, np.ufunc, type(np.where), Alias))


def argument_key(argument: Argument) -> object:
    if isinstance(argument, ConstantArgument):
        return fingerprint(argument.value)
    if isinstance(argument, TupleArgument):
        return _fields(argument.origin), *map(argument_key, argument.items)
    return argument


def _name(value: Any) -> str:
    return f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', value.__name__)}"


def _code_digest(function: types.FunctionType) -> str:
    code = function.__code__
    if id(code) not in _code_digests:
        # The text counts too: annotations leave no trace in the bytecode.
        _code_digests[id(code)] = digest(_code_parts(code), *file_texts(function))
        weakref.finalize(code, _code_digests.pop, id(code), None).atexit = False
    return _code_digests[id(code)]


def _code_parts(value: object) -> object:
    if isinstance(value, types.CodeType):
        names = (value.co_qualname, value.co_names, value.co_varnames, value.co_freevars)
        constants = list(map(_code_parts, value.co_consts))
        # The positions tell apart lambdas that share a line.
        place = (value.co_filename, value.co_firstlineno, value.co_linetable)
        return value.co_code, names, constants, place
    if isinstance(value, frozenset):  # its order depends on the process
        return sorted(map(fingerprint, value))
    return fingerprint(value)


@functools.cache
def own_digest() -> str:
    """Stands for polykern's files, and the Python and NumPy that fold its constants."""
    return digest(version_marks(), sys.version, np.__version__)
