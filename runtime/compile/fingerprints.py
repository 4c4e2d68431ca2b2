"""Text that changes whenever a value would compile differently, the same in every process."""

from __future__ import annotations

import functools
import hashlib
import struct
import sys
import types
import weakref
from typing import Any

import numpy as np

from polykern.runtime.compile.aspects import aspect_of, parts_of, size_class
from polykern.runtime.installation import version_marks
from polykern.transpiler import structs
from polykern.transpiler.adapters import adapted
from polykern.transpiler.errors import StructError
from polykern.transpiler.language import ArrayAnnotation
from polykern.transpiler.source.texts import file_texts
from polykern.transpiler.specialisation import (
    MAX_NARROW_SPAN,
    Argument,
    ConstantArgument,
    TupleArgument,
    layout_of,
    span_of,
)

_code_digests: dict[int, str] = {}  # by id, since equal code may come from different text


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def fingerprint(value: Any, hidden: bool = False) -> str:
    """The value's aspect that counts, as `aspects` decides it."""
    value = adapted(value)
    aspect = aspect_of(value, hidden)
    if aspect == "code":
        return _code_digest(value)
    if aspect == "layout":
        layout = layout_of(value)
        span = value.size if layout == "contiguous" and value.size else span_of(value)
        return f"array({_dtype(value.dtype)},{value.ndim},{layout},{span > MAX_NARROW_SPAN})"
    kind = _name(type(value))
    match aspect:
        case "items" | "method":
            parts = (fingerprint(part, hides) for _, part, hides in parts_of(value, hidden))
            return f"{kind}{_fields(type(value))}({','.join(parts)})"
        case "range" if isinstance(value, int):
            return f"{kind}({size_class(value)})"
        case "dtype":
            return f"{kind}({_dtype(value.dtype)})"
        case "value":
            return f"{kind}({_constant(value)})"
        case "name":
            return f"{kind}({_name(value)}{_fields(value)})"
    return kind


def _constant(value: Any) -> str:
    if isinstance(value, int):
        return hex(value)
    if isinstance(value, float | complex):
        return struct.pack("dd", value.real, value.imag).hex()
    if isinstance(value, np.generic):
        return f"{_dtype(value.dtype)},{value.tobytes().hex()}"
    if isinstance(value, np.dtype):
        return _dtype(value)
    return f"{value!r},{value.element!r}" if isinstance(value, ArrayAnnotation) else repr(value)


def _dtype(dtype: np.dtype[Any]) -> str:
    if dtype.subdtype:
        return f"{_dtype(dtype.base)}{dtype.shape}"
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
