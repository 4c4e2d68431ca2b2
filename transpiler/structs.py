"""Between the IR's structs, `NamedTuple` classes and NumPy's structured dtypes."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import math
import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from polykern.transpiler.adapters import adapted
from polykern.transpiler.errors import StructError
from polykern.transpiler.ir.types import Data, Member, Scalar, Struct, Vector, vector_of
from polykern.transpiler.limits import SMALL_ELEMENTS

_ORIGIN = "polykern"  # the key of the class in a dtype's metadata
_HINTS = "_polykern_hints"  # on a class that has been pickled


def is_struct_class(value: object) -> bool:
    """Whether this is a `NamedTuple` with a type for each field."""
    if not (isinstance(value, type) and issubclass(value, tuple)):
        return False
    fields = set(getattr(value, "_fields", ()))
    return bool(fields) and fields <= {
        name for base in value.__mro__ for name in _annotations(base)
    }


def is_struct(value: object) -> bool:
    """Whether this is a `NamedTuple` whose fields are all numbers and structs."""
    try:
        return is_struct_class(value) and bool(of_class(value))
    except StructError:
        return False


def is_users_dataclass(value: object) -> bool:
    """An instance, and not of one of the compiler's own, such as an array's annotation."""
    kind = type(value)
    return dataclasses.is_dataclass(kind) and not kind.__module__.startswith("polykern.transpiler")


def names(struct: Struct) -> tuple[str, ...]:
    return tuple(member.name for member in struct.members)


@functools.lru_cache(maxsize=1024)
def pythons_fields(struct: Struct) -> Mapping[str, type]:
    """Those that its class annotates with one of Python's number types, and not with a dtype."""
    hints = _hints(struct.origin) if is_struct_class(struct.origin) else {}
    plain = (int, float, complex)
    return {name: hint for name, hint in hints.items() if any(hint is each for each in plain)}


def keep_hints(cls: type) -> None:
    """For a class that goes to another process, whose module of that name may be another."""
    with contextlib.suppress(Exception):  # annotations are any code, and then this is no struct
        if is_struct(cls):
            setattr(cls, _HINTS, _hints(cls))


def _hints(cls: Any) -> dict[str, Any]:
    return vars(cls).get(_HINTS) or typing.get_type_hints(cls)


def _annotations(cls: type) -> dict[str, Any]:
    return getattr(cls, "__annotations__", {})


def laid_out(name: str, members: Iterable[tuple[str, Data]], origin: type | None = None) -> Struct:
    """With the offsets that C would choose."""
    placed, end = [], 0
    for member, type in members:
        end += -end % type.alignment
        placed.append(Member(member, type, end))
        end += type.itemsize
    alignment = max(member.type.alignment for member in placed)
    return Struct(name, tuple(placed), end + -end % alignment, origin)


@functools.lru_cache(maxsize=1024)
def of_class(cls: Any, integer: Scalar = Scalar.INT32, real: Scalar = Scalar.FLOAT32) -> Struct:
    """`integer` and `real` are the types of fields annotated with Python's `int` and `float`."""
    try:
        hints = _hints(cls)
    except NameError as error:
        raise StructError(
            f"the types of {cls.__name__}'s fields cannot be read: {error}",
            hint="define the types at the top of the module, or do not postpone annotations",
        ) from None
    plain = {
        bool: Scalar.BOOL,
        int: integer,
        float: real,
        complex: Scalar(f"complex{2 * real.bits}"),
    }

    def type_of(field: str) -> Data:
        hint = hints[field]
        if isinstance(hint, type) and hint in plain:
            return plain[hint]
        if is_struct_class(hint) and hint is not cls:
            return of_class(hint, integer, real)
        if isinstance(hint, np.dtype) or hint in np.sctypeDict.values():
            return _member_type(np.dtype(hint), f"{cls.__name__}.{field}")
        raise StructError(
            f"`{cls.__name__}.{field}` is {getattr(hint, '__name__', hint)}, "
            "and a struct holds only numbers and other structs",
            hint="annotate it with a type such as pk.float32; pass arrays in a plain tuple",
        )

    return laid_out(cls.__name__, ((field, type_of(field)) for field in cls._fields), cls)


def of_tuple(items: Sequence[Data]) -> Struct:
    """The struct that keeps a tuple in memory. Its members have NumPy's usual names."""
    name = {2: "Pair", 3: "Triple"}.get(len(items), f"Tuple{len(items)}")
    return laid_out(name, ((f"f{k}", item) for k, item in enumerate(items)), tuple)


def of_type(
    like: object, integer: Scalar = Scalar.INT32, real: Scalar = Scalar.FLOAT32
) -> Struct | None:
    """What a struct's class or a structured dtype stands for; None for anything else."""
    if is_struct_class(like):
        return of_class(like, integer, real)
    found = of_dtype(like) if isinstance(like, np.dtype) and like.names is not None else None
    return found if isinstance(found, Struct) else None


def of_dtype(dtype: np.dtype[Any]) -> Data | None:
    """None if this is neither structured nor a number that kernels have."""
    if dtype.names is None:
        return Scalar.of(dtype)
    assert dtype.fields is not None
    members = tuple(
        Member(name, _member_type(dtype.fields[name][0], name), dtype.fields[name][1])
        for name in dtype.names
    )
    if not members:
        raise StructError("a structured dtype has no fields", hint="give it at least one")
    for first, second in itertools.pairwise(sorted(members, key=lambda member: member.offset)):
        if first.offset + first.type.itemsize > second.offset:
            raise StructError(
                f"the fields `{first.name}` and `{second.name}` overlap",
                hint="keep one of them, and read it as the other with pk.bitcast",
            )
    origin = dtype.metadata.get(_ORIGIN) if dtype.metadata else None
    if origin is tuple and dtype.names == names(held := of_tuple([m.type for m in members])):
        return Struct(held.name, members, dtype.itemsize, tuple)
    if getattr(origin, "_fields", None) != dtype.names:  # NumPy keeps metadata when it renames
        origin = None
    return Struct(origin.__name__ if origin else "Record", members, dtype.itemsize, origin)


def _member_type(dtype: np.dtype[Any], name: str) -> Data:
    if dtype.subdtype:
        base, shape = dtype.subdtype
        item = _member_type(base, name)
        size = math.prod(shape) * (item.size if isinstance(item, Vector) else 1)
        if not 0 < size <= SMALL_ELEMENTS:
            raise StructError(
                f"the field `{name}` has {size} elements, and may have 1 to {SMALL_ELEMENTS}",
                hint=f"pass that field as an array, `a[{name!r}]`, and the others apart",
            )
        return vector_of(item, shape)
    found = of_dtype(dtype)
    if found is None:
        raise StructError(
            f"the field `{name}` is {dtype}, which kernels do not have",
            hint="pass only the other fields, as in `a[['x', 'y']]`",
        )
    return found


def to_dtype(type: Data) -> np.dtype[Any]:
    """A dtype that remembers the class of each struct in it."""
    if isinstance(type, Scalar):
        return type.dtype
    if isinstance(type, Vector):
        return np.dtype((to_dtype(type.element), type.shape))
    names, types, offsets = zip(*type.members, strict=True)
    formats = list(map(to_dtype, types))
    layout: Any = {
        "names": names,
        "formats": formats,
        "offsets": offsets,
        "itemsize": type.itemsize,
    }
    natural = type == laid_out(type.name, zip(names, types, strict=True), type.origin)
    plain: np.dtype[Any] = np.dtype(layout, align=natural)
    return np.dtype(plain, metadata={_ORIGIN: type.origin}) if type.origin else plain


def dtype(like: Any) -> np.dtype[Any]:
    """The dtype of a `NamedTuple` struct, aligned as in C, or `np.dtype` of anything else.

    In a kernel, an element of an array with a struct's dtype has that struct's methods.
    """
    like = adapted(like)
    if is_struct_class(like):
        return to_dtype(of_class(like))
    if isinstance(like, type) and issubclass(like, tuple):
        raise StructError(
            f"{like.__name__} does not give its fields' types",
            hint="write it as a typing.NamedTuple, with fields such as `x: pk.float32`",
        )
    plain: np.dtype[Any] = np.dtype(like)
    return plain


def typeof(value: Any) -> Any:
    """The dtype that holds a number, a struct or a tuple of those.

    In a kernel it can also be called, to convert a value, and an array of a tuple's gives tuples.
    """
    return to_dtype(_type_of(value))


def _type_of(value: Any) -> Data:
    if struct := of_value(value):
        return struct
    if isinstance(value, tuple) and value:
        return of_tuple(list(map(_type_of, value)))
    plain = {bool: Scalar.BOOL, int: Scalar.INT32, float: Scalar.FLOAT32, complex: Scalar.COMPLEX64}
    found = of_dtype(value.dtype) if isinstance(value, np.generic) else plain.get(type(value))
    if found is None:
        raise StructError(
            f"pk.typeof() needs a number, a struct or a tuple of those, not {type(value).__name__}",
            hint="an array's own type is a.dtype",
        )
    return found


def has_arrays(type: Data) -> bool:
    """Whether it is an array, or has a field that is one."""
    return isinstance(type, Vector) or (
        isinstance(type, Struct) and any(has_arrays(member.type) for member in type.members)
    )


def is_native(dtype: np.dtype[Any]) -> bool:
    """`dtype.isnative` overlooks the fields that are arrays."""
    return dtype.isnative and (dtype.names is None or dtype == dtype.newbyteorder("="))


def has_gaps(type: Data) -> bool:
    return isinstance(type, Struct) and (
        sum(member.type.itemsize for member in type.members) < type.itemsize
        or any(has_gaps(member.type) for member in type.members)
    )


def matches(wanted: Data | None, found: Data) -> bool:
    """Whether two types have the same fields, whatever their layouts and classes."""
    if not (isinstance(wanted, Struct) and isinstance(found, Struct)):
        return wanted in (None, found)
    if isinstance(wanted, Vector) != isinstance(found, Vector):
        return False
    return names(wanted) == names(found) and all(
        matches(a.type, b.type) for a, b in zip(wanted.members, found.members, strict=True)
    )


def adopted(found: Data, wanted: Data) -> Data:
    """A type with its own layout and the classes of another that has the same field names."""
    if not (isinstance(found, Struct) and isinstance(wanted, Struct)):
        return found
    if names(found) != names(wanted) or wanted.origin is None:
        return found
    pairs = zip(found.members, wanted.members, strict=True)
    members = tuple(own._replace(type=adopted(own.type, other.type)) for own, other in pairs)
    same = (members, found.itemsize) == (wanted.members, wanted.itemsize)
    prefix = "" if same else "Packed" if found.alignment < wanted.alignment else "Stored"
    return Struct(prefix + wanted.name, members, found.itemsize, wanted.origin)


def carried_by(value: Any) -> Struct | None:
    """The struct of a class, an instance, a dtype, an array or an array's annotation."""
    if isinstance(value, tuple):
        return of_value(value)
    if isinstance(value, type):
        return of_class(value) if is_struct(value) else None
    if type(value).__module__.partition(".")[0] not in ("numpy", "polykern") and not isinstance(
        value, np.ndarray
    ):
        return None
    element = getattr(value, "element", None)
    return element if isinstance(element, Struct) else of_type(getattr(value, "dtype", value))


def origin_at(value: Any, members: Iterable[str]) -> type | None:
    """The class of the struct that a value carries, or of a member at any depth in it."""
    found: Any = carried_by(value) or of_dtype(value.dtype)
    for name in members:
        found = {member.name: member.type for member in found.members}[name]
    origin: type | None = found.origin
    return origin


def member_of(cls: type, name: str) -> object:
    """A class's attribute as it is defined, or None."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)


def of_value(value: Any) -> Struct | None:
    """The struct that a `NamedTuple` is, if it holds the numbers that its class says."""

    def holds(item: Any, type: Data) -> bool:
        if isinstance(type, Struct):
            same = getattr(item, "_fields", None) == tuple(m.name for m in type.members)
            return same and all(holds(i, m.type) for i, m in zip(item, type.members, strict=True))
        return isinstance(item, int | float | complex | np.generic)

    if not is_struct_class(type(value)):
        return None
    try:
        struct = of_class(value.__class__)
    except StructError:
        return None
    return struct if holds(value, struct) else None
