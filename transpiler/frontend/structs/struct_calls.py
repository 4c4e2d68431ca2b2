"""The calls that make or take structs, and those that compare tuples."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from polykern.transpiler import structs
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins import datatypes, number_methods
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core.choices import choose
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.numbers import boolean
from polykern.transpiler.frontend.core.values import (
    NONE,
    Array,
    Column,
    Lazy,
    List,
    Method,
    Number,
    Record,
    Small,
    Static,
    Tuple,
    Value,
    View,
    describe,
)
from polykern.transpiler.frontend.operators import members, sequences
from polykern.transpiler.frontend.structs import methods, struct_values
from polykern.transpiler.ir.types import Struct

_OPERATORS: dict[object, tuple[Callable[..., Value], str, int]] = {
    getattr(operator, f"__{name}__"): (apply, symbol, count)
    for apply, names, count in (
        (members.binary, methods.BINARY, 2),
        (members.compare, methods.COMPARISONS, 2),
        (members.unary, methods.UNARY, 1),
    )
    for symbol, name in names.items()
}
_SPECIAL = {abs: "abs", operator.abs: "abs", len: "len", float: "float", int: "int"}


def call(
    frame: Frame, callee: Value, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value | None:
    """None for a call that is none of these."""
    match callee:
        case Method():
            return _method(frame, callee, arguments, keywords)
        case Record() | Tuple():
            return methods.special(frame, callee, "call", *arguments, **keywords)
        case Static(type() as cls) if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            return methods.construct(frame, callee, arguments, keywords)
        case Static(np.dtype(names=tuple()) as dtype):
            if len(arguments) != 1 or keywords:
                hint = "put the fields in a tuple: T((x, y))"
                raise CompileError("a cast takes one value", hint=hint)
            struct = datatypes.as_data_type(frame, Static(dtype), "a cast")
            same = isinstance(arguments[0], Record) and arguments[0].type == struct
            value = arguments[0] if same else frame.shareable(arguments[0])
            return struct_values.convert(sequences.for_fields(frame, value, struct), struct)
        case Static(function) if isinstance(function, type | BuiltinFunctionType):
            return _built_in(frame, function, arguments, keywords)
    return None


def _method(
    frame: Frame, method: Method, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    match method.name, method.items, arguments:
        case _, (owner, function), _:
            return methods.invoke(frame, function, [owner, *arguments], keywords)
        case "_replace", (Record() | Tuple() as owner,), []:
            return methods.replaced(frame, owner, keywords)
        case "_make", (Static() as cls,), [iterable] if not keywords:
            items = sequences.all_items(frame, iterable, "_make()")
            return methods.construct(frame, cls, items, {})
        case _, (Number() as number,), _:
            return number_methods.call(frame, method.name, number, arguments, keywords)
    takes = {"_replace": "only keywords, as in v._replace(x=0)", "_make": "one tuple"}
    raise CompileError(
        f"{method.name}() cannot take these arguments",
        hint=f"it takes {takes.get(method.name, 'none')}",
    )


def _built_in(
    frame: Frame, function: Any, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value | None:
    struct = next((argument for argument in arguments if isinstance(argument, Record)), None)
    if function is sum and arguments:
        return _sum(frame, arguments[0], [*arguments[1:], *keywords.values()])
    if keywords or not arguments:
        return None
    if function is min or function is max:
        return _extreme(frame, "<" if function is min else ">", arguments)
    if function in _OPERATORS and (struct or all(isinstance(a, Tuple) for a in arguments)):
        apply, symbol, count = _OPERATORS[function]
        return apply(frame, symbol, *arguments) if len(arguments) == count else None
    if struct is None and len(arguments) == 1 and methods.has_class(only := arguments[0]):
        if function in _SPECIAL:
            return methods.special(frame, only, _SPECIAL[function])
        return methods.own_class(frame, only) if function is type else None
    if struct is None or len(arguments) != 1:
        return None
    if function is type:
        return methods.class_of(frame, struct, "type()")
    if function is bool:
        return members.truth_of(frame, struct)
    if function in _SPECIAL:
        result = methods.special(frame, struct, name := _SPECIAL[function])
        if result is None and function is not len:
            raise methods.lacks(frame, struct, f"{name}()", name)
        return result
    return None


def _holds_structs(sequence: Value) -> bool:
    if isinstance(sequence, View | Column):
        return isinstance(sequence.element, Struct)
    return isinstance(sequence, Tuple) and any(
        isinstance(item, Record | Tuple) for item in sequence.items
    )


def _sum(frame: Frame, iterable: Value, start: Sequence[Value]) -> Value | None:
    has_arrays = isinstance(iterable, Tuple) and any(isinstance(v, Array) for v in iterable.items)
    has_arrays |= isinstance(iterable, Array) and len(iterable.shape) > 1
    has_arrays |= any(isinstance(value, Array) for value in start)
    if not (has_arrays or _holds_structs(iterable)) or len(start) > 1:
        return None
    items = sequences.all_items(frame, iterable, "sum()")
    add = functools.partial(members.binary, frame, "+")
    return functools.reduce(add, items, start[0] if start else frame.weak(0))


def _extreme(frame: Frame, symbol: str, arguments: Sequence[Value]) -> Value | None:
    """As in Python, the first of equals wins."""
    sequence = arguments[0] if len(arguments) == 1 else Tuple(tuple(arguments))
    if not _holds_structs(sequence):
        return None

    def better(best: Value, other: Value) -> Value:
        best, other = frame.reusable(best, "best"), frame.reusable(other, "other")
        test = members.compare(frame, symbol, other, best)
        return choose(frame, test, lambda: other, lambda: best)

    return functools.reduce(better, sequences.all_items(frame, sequence, "min() or max()"))


@lowers(getattr)
def _getattr(frame: Frame, owner: Value, name: Value, /) -> Value:
    if not (isinstance(name, Static) and isinstance(name.value, str)):
        raise CompileError(
            f"getattr() needs a constant name, not {describe(name)}",
            hint="index the struct with a number to choose a field at run time",
        )
    return members.attribute(frame, owner, name.value)


@lowers(isinstance)
def _isinstance(frame: Frame, value: Value, classes: Value, /) -> Value:
    """A number is an instance of Python's type for its kind, and of its own NumPy type."""
    if isinstance(classes, Tuple):
        tests = (_isinstance(frame, value, item) for item in classes.items)
        return boolean(any(isinstance(test, Number) and test.value for test in tests))
    wanted = classes.value if isinstance(classes, Static) else NONE
    if not isinstance(wanted, type):
        raise CompileError(
            f"isinstance() needs a class or a tuple of them, not {describe(classes)}",
            hint="compare dtypes with ==, as in `a.dtype == np.float32`",
        )
    if structs.is_struct(wanted):
        frame.program.classes.find(wanted)  # so that a launch sees if it is replaced
    return boolean(any(issubclass(cls, wanted) for cls in _classes_of(frame, value)))


def _classes_of(frame: Frame, value: Value) -> tuple[type, ...]:
    match value:
        case Record():
            return (methods.with_class(frame, value).type.origin or np.void,)
        case Number(type=scalar):
            plain = {"b": bool, "f": float, "c": complex}.get(scalar.kind, int)
            return (
                (plain,) if value.weak or scalar.is_from_ml_dtypes else (plain, scalar.dtype.type)
            )
        case Tuple():
            return (value.origin or (list if isinstance(value, List) else tuple),)
        case View() | Column() | Small() | Lazy():
            return (np.ndarray,)
        case Static(held):
            return (type(held),)
    return (object,)
