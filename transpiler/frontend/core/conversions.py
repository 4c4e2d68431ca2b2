"""Dtypes and annotations, and the conversions that they ask for."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

import numpy as np

from polykern.transpiler import language, structs
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.captures import scalar_of
from polykern.transpiler.frontend.core.frame import Frame, Pin
from polykern.transpiler.frontend.core.values import (
    Closure,
    Home,
    Lazy,
    Maybe,
    Number,
    Small,
    Static,
    Strength,
    Value,
    View,
    describe,
    is_known,
    leaves,
)
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir.types import Scalar, Struct
from polykern.transpiler.source import syntax
from polykern.transpiler.specialisation import Capture, Step

PYTHON_TYPES = (bool, int, float, complex)
_OF_ML_DTYPES = {scalar.value for scalar in Scalar if scalar.is_from_ml_dtypes}


def is_dtype(held: object) -> bool:
    return isinstance(held, np.dtype) or (isinstance(held, type) and issubclass(held, np.generic))


def as_scalar_type(frame: Frame, value: Value, user: str) -> Scalar:
    held: Any = value.value if isinstance(value, Static) else None
    if held is int:
        return frame.widths.index_type
    if any(held is kind for kind in PYTHON_TYPES):
        return numbers.weak_type(held(), frame.widths)
    if isinstance(held, str) and held in _OF_ML_DTYPES:  # NumPy knows it only once that is loaded
        return Scalar(held)
    if is_dtype(held) or isinstance(held, str):
        with contextlib.suppress(TypeError):
            return scalar_of(np.dtype(held))
    raise CompileError(
        f"{user} needs a dtype, not {describe(value)}",
        hint="write one such as pk.float32, or take an array's: a.dtype",
    )


def is_about_dtypes(function: object) -> bool:
    """Whether this is `np.finfo` or its like. ml_dtypes is known by name, so as not to load it."""
    if getattr(function, "__module__", None) in ("ml_dtypes", "ml_dtypes._finfo"):
        return getattr(function, "__name__", None) == "finfo"
    return any(function is known for known in (np.dtype, np.iinfo, np.finfo, np.issubdtype))


def about_dtypes(function: Any, dtypes: Sequence[Any]) -> object:
    """Calls `np.finfo` or its like, which do not know that those of ml_dtypes are floats."""
    first = dtypes[0] if dtypes else None
    if _OF_ML_DTYPES.isdisjoint((getattr(first, "__name__", None), getattr(first, "name", None))):
        return function(*dtypes)
    import ml_dtypes

    if function is np.issubdtype and len(dtypes) == 2:
        return dtypes[1] in (np.floating, np.inexact, np.number) or function(*dtypes)
    return (ml_dtypes.finfo if function is np.finfo else function)(*dtypes)


def to_int(frame: Frame, number: Number) -> Number:
    """Python's `int()`, in a type that narrows nothing."""
    if number.weak and isinstance(number.value, float) and math.isfinite(number.value):
        return frame.weak(int(number.value))
    if number.type is Scalar.BOOL or (number.type.is_integer and not number.typed):
        return replace(numbers.counted(number, frame.widths), flags=None)
    if number.type is Scalar.UINT64:
        return replace(number, strength=Strength.WIDENED)
    if number.has_64_bits:
        return numbers.convert(number, Scalar.INT64)
    wide = number.type in (Scalar.INT64, Scalar.UINT32)
    return numbers.held_in(number, Scalar.INT64 if wide else Scalar.INT)


def to_float(frame: Frame, number: Number) -> Number:
    """Python's `float()`, in a type that narrows nothing."""
    if number.weak and number.type.is_float:
        return number
    if numbers.is_pythons_constant(number) and number.value is not None:
        return frame.weak(numbers.converted(number.value, Scalar.FLOAT64, wrap=False))
    if number.typed and number.type.bits == 64 and number.type is not Scalar.INT:
        return numbers.convert(number, frame.widths.widest_float)
    weakly = numbers.counted(number, frame.widths).weak
    return numbers.convert(
        number, frame.widths.default_float, Strength.WEAK if weakly else Strength.TYPED
    )


def to_complex(frame: Frame, number: Number) -> Number:
    """Python's `complex()` of one number, in a type that narrows no float."""
    if number.type.is_complex:
        return number
    return numbers.from_parts(number, frame.weak(0), numbers.floating(frame.widths, number))


def of_function(frame: Frame, callee: Static | Closure, node: syntax.Function) -> dict[str, object]:
    """The annotations of a helper's parameters and `return` that mean something in a kernel."""
    written = {p.name: p.annotation for p in node.parameters} | {"return": node.returns}
    found: dict[str, object] = {}
    for name, annotation in written.items():
        if annotation is None or (isinstance(callee, Static) and callee.reference is None):
            continue
        if isinstance(callee, Closure):
            held = _looked_up(frame, callee.home, annotation)
        else:
            held = _recorded(frame, callee, name)
            if isinstance(held, str):
                assert isinstance(callee.value, FunctionType)
                held = _looked_up(frame, Home(callee.value, callee.reference), annotation)
        meaningful = any(held is known for known in (*PYTHON_TYPES, language.constexpr))
        meaningful |= structs.is_struct(held)
        if meaningful or is_dtype(held) or isinstance(held, language.ArrayAnnotation):
            found[name] = held
    return found


def _recorded(frame: Frame, callee: Static, name: str) -> object:
    assert callee.reference is not None
    reference, held = callee.reference, callee.value
    for step in (Step("attribute", "__annotations__"), Step("item", name)):
        try:
            reference, held = reference.then(step), step.take(held)
        except KeyError:
            return None
        frame.program.captures.recorded[reference] = Capture(reference, held, hidden=False)
    return held


def _looked_up(frame: Frame, home: Home, node: syntax.Expr) -> object:
    """An annotation that Python left unevaluated. Names for type checkers alone may be missing."""
    captures = frame.program.captures

    def look_up(part: syntax.Expr) -> Value | None:
        match part:
            case syntax.Name(name):
                return captures.look_up(home, name, frame.receive)
            case syntax.Attribute(base, name) if isinstance(owner := look_up(base), Static):
                return captures.follow(owner, Step("attribute", name), frame.receive)
            case syntax.Subscript(base, index):
                array, dtype = look_up(base), look_up(index)
                if isinstance(array, Static) and isinstance(array.value, language.ArrayAnnotation):
                    assert dtype is not None
                    if isinstance(dtype, Static) and structs.is_struct(dtype.value):
                        return Static(array.value[dtype.value])
                    return Static(array.value[as_scalar_type(frame, dtype, "an array").dtype])
        return None

    with contextlib.suppress(CompileError, AttributeError):
        if isinstance(value := look_up(node), Static):
            return value.value
    return None


def apply(frame: Frame, annotation: object, value: Value, subject: str) -> Value:
    if isinstance(value, Maybe) and not value.or_number and annotation is not language.constexpr:
        return Maybe((value.has_value, apply(frame, annotation, value.held, subject)))
    if (seen := struct_values.annotated(frame.widths, annotation, value, subject)) is not None:
        return seen
    if annotation is language.constexpr:
        if not all(map(is_known, leaves(value))):
            raise CompileError(
                f"{subject} is annotated pk.constexpr, but is not known when compiling",
                hint="pass a constant, or remove the annotation",
            )
        return value
    if isinstance(annotation, language.ArrayAnnotation):
        rank = len(value.shape) if isinstance(value, View | Small | Lazy) else None
        element = value.element if isinstance(value, View) else None
        if isinstance(value, Small | Lazy):
            element = Scalar.INT64 if value.type is Scalar.INT else value.type
        if rank != annotation.ndim or annotation.element not in (None, element):
            raise CompileError(
                f"{subject} is annotated {annotation}, but is {describe(value)}",
                hint="pass such an array, or change the annotation",
            )
        return value
    number = numbers.as_number(value, f"{subject}, by its annotation,")
    if annotation is bool:
        return number
    if annotation in (float, complex) and _would_round(frame, number):
        return number
    if annotation is complex:
        return to_complex(frame, number)
    if annotation is float:
        return number if number.type.is_float else to_float(frame, number)
    if annotation is int:
        numbers.refuse_fraction(number, subject)
        return number if number.type.is_integer else to_int(frame, number)
    return numbers.typed(number, as_scalar_type(frame, Static(annotation), subject))


def pinned(frame: Frame, pin: Pin, value: Value, name: str) -> Value:
    """What a variable's annotation makes of a value. A dtype converts it, but one of Python's
    types is only a hint, which may widen it and no more."""
    if isinstance(pin, Struct):
        return struct_values.by_class(value, pin, f"`{name}`, which is annotated {pin},")
    if isinstance(pin, Scalar):
        return struct_values.convert(value, pin, f"`{name}`, which is annotated {pin},")
    number = numbers.as_number(apply(frame, pin, value, f"`{name}`"), f"`{name}`")
    if pin is bool or not isinstance(value, Number) or value.flags or _would_round(frame, value):
        return number
    held = numbers.weak_type(pin(), frame.widths)
    if pin is int and (number.type.bits >= held.bits or number.weak):
        return number
    return numbers.held_in(value, held)


def _would_round(frame: Frame, number: Number) -> bool:
    """Whether the default float lacks some values of a typed number."""
    own, held = number.type.real, frame.widths.default_float
    lacks = own.bits >= held.bits if own.is_integer else own.bits > held.bits
    return lacks and number.typed


def called_as(call: syntax.Node) -> str:
    """A name for a lambda: the one that it is called by."""
    match call:
        case syntax.Call(syntax.Name(name) | syntax.Attribute(name=name)):
            return name
    return "function"
