"""The public reductions. Their names hide Python's own in this module."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from polykern._arrays.algorithms.reduction.rules import check_one_axis, custom, named
from polykern._arrays.algorithms.reduction.running import run
from polykern._arrays.callables import check_function
from polykern._arrays.kernels.combiners import gathered
from polykern._arrays.operands import is_tuple_of_arrays
from polykern.runtime.devices import Device

Axis = int | tuple[int, ...] | None
Function = Callable[..., Any]
Where = str | Device | None


def reduce(
    op: Function,
    x: Any,
    init: Any = None,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    commutative: bool = False,
    out: Any = None,
    device: Where = None,
) -> Any:
    """Combines `init` and then the elements of `x`, in row-major order, with an associative `op`.

    `commutative=True` allows any fixed order, which is faster. For a tuple of arrays, `op`
    combines tuples of their elements.
    """
    f, arrays = (gathered, x) if is_tuple_of_arrays(x) else (None, (x,))
    return _by(op, init, commutative, f, arrays, axis, keepdims, out, device)


def mapreduce(
    f: Function,
    op: Function,
    *arrays: Any,
    init: Any = None,
    axis: Axis = None,
    keepdims: bool = False,
    commutative: bool = False,
    out: Any = None,
    device: Where = None,
) -> Any:
    """`reduce` of `f` over arrays and scalars that broadcast, without storing what `f` returns."""
    check_function(f)
    return _by(op, init, commutative, f, arrays, axis, keepdims, out, device)


def sum(
    x: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    device: Where = None,
) -> Any:
    """The sum. Bools and small integers widen to 64 bits, and halves are added in `float32`."""
    return run(named("sum", dtype, initial=initial), None, (x,), axis, keepdims, out, device)


def prod(
    x: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    device: Where = None,
) -> Any:
    """The product, in the same types as `sum`."""
    return run(named("prod", dtype, initial=initial), None, (x,), axis, keepdims, out, device)


def mean(
    x: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    device: Where = None,
) -> Any:
    """The mean. That of integers is `float64`, or `float32` on a device that has none."""
    return run(named("mean", dtype), None, (x,), axis, keepdims, out, device)


def min(
    x: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    device: Where = None,
) -> Any:
    """The least element, or NaN if there is one."""
    return run(named("min", initial=initial), None, (x,), axis, keepdims, out, device)


def max(
    x: Any,
    axis: Axis = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    device: Where = None,
) -> Any:
    """The greatest element, or NaN if there is one."""
    return run(named("max", initial=initial), None, (x,), axis, keepdims, out, device)


def argmin(
    x: Any,
    axis: int | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    device: Where = None,
) -> Any:
    """The position of the first NaN, or else of the first least element."""
    check_one_axis(axis)
    return run(named("argmin"), None, (x,), axis, keepdims, out, device)


def argmax(
    x: Any,
    axis: int | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    device: Where = None,
) -> Any:
    """The position of the first NaN, or else of the first greatest element."""
    check_one_axis(axis)
    return run(named("argmax"), None, (x,), axis, keepdims, out, device)


def any(
    x: Any, axis: Axis = None, out: Any = None, keepdims: bool = False, *, device: Where = None
) -> Any:
    """Whether some element is not zero."""
    return run(named("any"), None, (x,), axis, keepdims, out, device)


def all(
    x: Any, axis: Axis = None, out: Any = None, keepdims: bool = False, *, device: Where = None
) -> Any:
    """Whether no element is zero."""
    return run(named("all"), None, (x,), axis, keepdims, out, device)


def count_nonzero(
    x: Any, axis: Axis = None, out: Any = None, keepdims: bool = False, *, device: Where = None
) -> Any:
    """How many elements are not zero."""
    return run(named("count_nonzero"), None, (x,), axis, keepdims, out, device)


def _by(op: Function, init: Any, commutative: bool, *rest: Any) -> Any:
    result = run(custom(op, init, commutative), *rest)
    return _as_tuple(result) if type(init) is tuple else result


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, value)) if isinstance(value, np.void) else value  # type: ignore[call-overload]
