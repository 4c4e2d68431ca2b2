"""Operators and mathematical functions on whole arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polykern._arrays.array import Array
from polykern._arrays.conversion import Download, from_python
from polykern._arrays.elementwise.mapping import apply
from polykern._arrays.errors import ArrayError, ArrayTypeError, named
from polykern._arrays.indexing import nonzero
from polykern._arrays.kernels.elementwise import (
    angle_in_degrees,
    converting_to,
    dividing,
    identity,
    rounding_to,
    select,
)
from polykern._arrays.operands import Call, is_scalar
from polykern.runtime import recording
from polykern.runtime.launch.arguments import as_array
from polykern.runtime.memory.interop.borrowing import is_foreign
from polykern.transpiler.aliases import Alias
from polykern.transpiler.errors import CompileError, FitError, UnsupportedError
from polykern.transpiler.frontend.fusion import bools

_PLAIN_ARRAYS = (np.ndarray, np.recarray, np.memmap, Download)
_HOST_TYPES = frozenset({np.ndarray, bool, int, float, complex, list, tuple, type(None)})
# With how many results each has.
_DIVISIONS = {
    **dict.fromkeys((operator.floordiv, operator.mod, np.floor_divide, np.remainder, np.fmod), 1),
    **dict.fromkeys((divmod, np.divmod), 2),
}


class TypesRefusedError(ArrayTypeError, CompileError):
    """An operation is not defined for its operands' types."""


class Elementwise(Alias):
    """One of NumPy's functions, or the language's, extended to arrays on any device.

    In a kernel it is the original. So it is on the host for numbers and NumPy's arrays, unless it
    is given `device=` or is being recorded. It also has the original's attributes, and equals it.
    """

    def __init__(self, original: Any, name: str, on_arrays: Callable[..., Any]) -> None:
        super().__init__(original)
        self.__name__ = self.__qualname__ = name
        self.__module__, self.__doc__ = "polykern", original.__doc__
        self._on_arrays = on_arrays

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.pop("device", None)
        given = (*args, *_flat(kwargs.values())) if kwargs else args
        if device is None and not (any(map(self._needs_kernel, given)) and _takes(args, kwargs)):
            return self.original(*args, **kwargs)
        return self._on_arrays(*args, **kwargs, device=device)

    def _needs_kernel(self, value: object) -> bool:
        if type(value) is np.ndarray:
            return recording.current() is not None
        return type(value) not in _HOST_TYPES and (isinstance(value, Array) or is_foreign(value))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def __eq__(self, other: object) -> bool:
        return bool(self.original is (other.original if isinstance(other, Alias) else other))

    def __hash__(self) -> int:
        return hash(self.original)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<polykern function {self.__name__}>"


class _Ufunc(Elementwise):
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(pk.add, np.ufunc)` holds."""
        return np.ufunc


class _OnlyInKernels(Elementwise):
    def _needs_kernel(self, value: object) -> bool:
        return isinstance(value, np.ndarray) or super()._needs_kernel(value)


@functools.cache
def ufunc(original: np.ufunc) -> Any:
    return _Ufunc(original, original.__name__, functools.partial(call_ufunc, original))


def intrinsic(original: Callable[..., Any], works_on_host: bool = False) -> Any:
    def on_arrays(*values: Any, out: Any = None, device: Any = None) -> Any:
        return operate(original, values, out, device)

    return (Elementwise if works_on_host else _OnlyInKernels)(
        original, original.__name__, on_arrays
    )


def call_ufunc(f: np.ufunc, /, *args: Any, out: Any = None, device: Any = None, **rest: Any) -> Any:
    if rest:
        raise ArrayTypeError(f"on a device, {f.__name__}() takes no `{next(iter(rest))}=`")
    values, outs = args[: f.nin], args[f.nin :]
    if len(values) < f.nin or len(outs) > (f.nout if out is None else 0):
        raise ArrayTypeError(f"{f.__name__}() takes {f.nin} operands, not {len(args)}")
    out = outs + (None,) * (f.nout - len(outs)) if outs else out
    if isinstance(out, tuple) and len(out) == f.nout == 1:
        (out,) = out
    return operate(f, values, out, device)


def operate(f: Any, values: Sequence[Any], out: Any = None, device: Any = None) -> Any:
    """Applies an operator or a function of the language."""
    if any(value is None for value in values):
        raise ArrayTypeError(f"{f.__name__}() takes arrays and numbers, not None")
    if f is operator.pow or f is np.power:
        f, values = _power(f, *values)
    try:
        function = _for_bools(f, values)
        if f in _DIVISIONS and _may_divide_by_zero(*values):
            function = dividing(function, _DIVISIONS[f])
        return apply(function, values, device, out)
    except CompileError as error:
        if isinstance(error, UnsupportedError):
            raise
        types = ", ".join(str(getattr(v, "dtype", type(v).__name__)) for v in values)
        raise TypesRefusedError(f"{f.__name__}() cannot take ({types}): {error.message}") from None
    except FitError as error:
        raise named(error, lambda place: f"x{place + 1}") from None


def is_operand(value: object) -> bool:
    """Whether operators take it. A class with an `__array_ufunc__` of its own is left to that."""
    if isinstance(value, np.ndarray):
        return type(value) in _PLAIN_ARRAYS and value.dtype.kind in "biufcV"
    return isinstance(value, Array | list | tuple | range) or is_scalar(value) or is_foreign(value)


def _flat(values: Any) -> list[Any]:
    return [item for value in values for item in (value if type(value) is tuple else (value,))]


def _takes(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """What kernels do not take is left to NumPy, and to the operands' own overrides."""
    known = kwargs.keys() <= {"out", "a_min", "a_max", "min", "max", "deg"}
    return known and all(x is None or is_operand(x) for x in args)


def _for_bools(f: Any, values: Sequence[Any]) -> Any:
    """`f`, unless NumPy has a rule of its own for these operands."""
    if not (any(map(_is_bool, values)) or (bools.is_shift(f) and type(values[0]) is int)):
        return f
    try:
        f, dtype = bools.adapted(f, [_dtype_of(value) for value in values])
    except bools.UndefinedError as error:
        raise CompileError(f"{error.message}: {error.hint}") from None
    return f if dtype is None else converting_to(dtype.type, f)


def _may_divide_by_zero(dividend: Any, divisor: Any) -> bool:
    if is_scalar(divisor) and divisor:
        return False
    return all(
        isinstance(x, int | np.integer | np.bool_) if is_scalar(x) else _dtype_of(x).kind in "biu"
        for x in (dividend, divisor)
    )


def _is_bool(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_is_bool, value))
    dtype = getattr(value, "dtype", None)
    if dtype is None or isinstance(dtype, np.dtype):
        return isinstance(value, bool) if dtype is None else dtype.kind == "b"
    return str(dtype).endswith("bool")  # as PyTorch's is


def _dtype_of(value: Any) -> Any:
    if type(value) is int:
        return int
    array = as_array("array", value)
    return (from_python(value, None) if array is None else array).dtype


def _kind(value: Any) -> str:
    return str(getattr(getattr(value, "dtype", None), "kind", ""))


def _power(f: Any, base: Any, exponent: Any) -> tuple[Any, Sequence[Any]]:
    """A kernel gets the exponent at run time, so the cheap ones are picked here."""
    kind = _kind(base)
    if kind in ("b", "i", "u") and isinstance(exponent, int | np.integer) and exponent < 0:
        raise ArrayError("integers have no negative integer powers: write the exponent as a float")
    if kind in ("f", "c") and type(exponent) in (int, float):
        cheaper = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}.get(exponent)
        return (cheaper, (base,)) if cheaper else (f, (base, exponent))
    if kind in ("i", "u") and type(exponent) is int and exponent == 2:
        return np.square, (base,)
    return f, (base, exponent)


def where_on_arrays(condition: Any, /, *choices: Any, out: Any = None, device: Any = None) -> Any:
    if len(choices) == 2:
        structured = any(getattr(getattr(x, "dtype", None), "names", None) for x in choices)
        return operate(select if structured else np.where, (condition, *choices), out, device)
    if choices or out is not None:
        raise ArrayError("where() takes a condition alone, or with both `x` and `y`")
    call = Call(condition, device=device)
    return tuple(map(call.wrap, nonzero(call.operands[0], call.device)))


def clip_on_arrays(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    device: Any = None,
) -> Any:
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    if _kind(a) in ("i", "u"):  # as in NumPy, a bound past the type's own is none
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    if low is None:
        f, bounds = (np.positive, ()) if high is None else (np.minimum, (high,))
        return operate(f, (a, *bounds), out, device)
    if high is None:
        return operate(np.maximum, (a, low), out, device)
    return operate(np.clip, (a, low, high), out, device)


def round_on_arrays(a: Array, decimals: int, out: Any) -> Any:
    if a.dtype.kind in "biu" and decimals >= 0:
        return apply(identity, (a,), out=out)
    return operate(rounding_to(operator.index(decimals)), (a,), out)


def angle_on_arrays(z: Any, deg: bool = False, *, out: Any = None, device: Any = None) -> Any:
    return operate(angle_in_degrees if deg else np.angle, (z,), out, device)
