"""Making arrays. Floats are `float32` unless a dtype, or a NumPy value, says otherwise."""

from __future__ import annotations

import math
import operator
import os
import sys
from typing import Any

import numpy as np

from polykern._arrays.allocation import empty
from polykern._arrays.array import Array
from polykern._arrays.conversion import as_foreign, as_local, asarray, from_python
from polykern._arrays.dtypes import holding
from polykern._arrays.elementwise.launching import assign
from polykern._arrays.errors import ArrayError, ArrayTypeError, ZeroStepError
from polykern._arrays.kernels import creation as kernels
from polykern._arrays.operands import Call
from polykern._arrays.shapes import normal_axes
from polykern.runtime import recording
from polykern.runtime.devices import Device
from polykern.runtime.kernel import Kernel
from polykern.runtime.launch.arguments import as_array
from polykern.runtime.launch.scalars import element_dtype, is_number
from polykern.runtime.memory.interop import tensors
from polykern.runtime.memory.interop.borrowing import is_foreign
from polykern.runtime.memory.storage import View
from polykern.runtime.memory.windows import parse_shape
from polykern.transpiler import structs
from polykern.transpiler.ir.types import Scalar

Where = str | Device | None


def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: Where = None) -> Array:
    """An array of one value, or of an array that is broadcast. The dtype is by default its own."""
    given = as_array("fill_value", fill_value)
    if dtype is None and structs.of_value(fill_value):
        dtype = type(fill_value)
    elif dtype is None:
        dtype = (from_python(fill_value, None) if given is None else given).dtype
    home = given.device if isinstance(given, View) and device is None else device
    result = empty(shape, holding(dtype, fill_value), device=home)
    result[...] = fill_value
    return result


def ones(shape: Any, dtype: Any = None, *, device: Where = None) -> Array:
    """An array of ones, of `float32` by default."""
    return full(shape, 1, element_dtype(dtype), device=device)


def empty_like(x: Any, dtype: Any = None, *, shape: Any = None, device: Where = None) -> Any:
    """Uninitialised, with `x`'s shape and dtype. It is the kind of array that `x` is, and where
    `x` is; with `device=`, a `pk.Array` there."""
    torch = sys.modules.get("torch")
    is_plain = dtype is None and shape is None and device is None
    if is_plain and torch and type(x) is torch.Tensor and x.is_contiguous():
        return torch.empty_like(x)  # as nearly every call of an operator does
    return _like(x, None, dtype, shape, device)


def zeros_like(x: Any, dtype: Any = None, *, shape: Any = None, device: Where = None) -> Any:
    """`empty_like`, filled with zeros."""
    return _like(x, 0, dtype, shape, device)


def ones_like(x: Any, dtype: Any = None, *, shape: Any = None, device: Where = None) -> Any:
    """`empty_like`, filled with ones."""
    return _like(x, 1, dtype, shape, device)


def full_like(
    x: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None, device: Where = None
) -> Any:
    """`empty_like`, filled with a value."""
    if fill_value is None:
        raise ArrayTypeError("`fill_value` must be a number, a struct or an array, not None")
    return _like(x, fill_value, dtype, shape, device)


def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Where = None
) -> Array:
    """From `start` up to `stop`, in steps: `int64` for integers, and `float32` for floats."""
    given = (0, start, step) if stop is None else (start, stop, 1 if step is None else step)
    start, stop, step = (_real("arange", x) for x in given)
    whole = all(isinstance(x, int) for x in (start, stop, step))
    usual = np.int64 if whole else _float_of(given)
    dtype = element_dtype(usual if dtype is None else holding(dtype, *given))
    try:
        count = max(-((start - stop) // step) if whole else math.ceil((stop - start) / step), 0)
    except ZeroDivisionError:
        raise ZeroStepError("the step of arange() cannot be zero") from None
    except (OverflowError, ValueError):
        raise ArrayError(f"arange() cannot count from {start} to {stop} by {step}") from None
    result = _numbers(count, dtype, device)
    if dtype.kind in "iu":
        word = np.uint64 if dtype.itemsize == 8 else np.uint32
        first, second = int(start), int(start + step)
        from_python([first, second][:count], dtype)  # raises if they do not fit
        wrapped = (word(n % (1 << np.iinfo(word).bits)) for n in (first, second - first))
        kernels.count_integers(result, *wrapped, ndrange=count)
    else:
        _count(result, start, (start + step) - start)
    return result


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    *,
    device: Where = None,
) -> Any:
    """`num` evenly spaced numbers from `start` to `stop`; with `retstep`, also their spacing."""
    try:
        count = operator.index(num)
    except TypeError:
        raise ArrayTypeError(f"`num` must be an int, not {num!r}") from None
    ends = [_number("linspace", x) for x in (start, stop)]
    dtype = element_dtype(
        _float_of((start, stop)) if dtype is None else holding(dtype, start, stop)
    )
    result = _numbers(count, dtype, device)
    intervals = count - bool(endpoint)
    step = (ends[1] - ends[0]) / intervals if intervals > 0 else math.nan
    _count(result, ends[0], step if intervals > 0 else 0.0)
    if endpoint and count > 1:
        result[-1] = math.floor(ends[1]) if dtype.kind in "iu" else ends[1]
    return (result, step) if retstep else result


def rand(*shape: Any, seed: int | None = None, dtype: Any = None, device: Where = None) -> Array:
    """Uniform random floats in [0, 1). Element `i` is `pk.random.uniform(seed, i)`.

    With no `seed`, each call takes a new one from the operating system.
    """
    return _drawn(kernels.draw_uniform, shape, seed, dtype, device)


def randn(*shape: Any, seed: int | None = None, dtype: Any = None, device: Where = None) -> Array:
    """Standard normal random floats. Element `i` is `pk.random.normal(seed, i)`."""
    return _drawn(kernels.draw_normal, shape, seed, dtype, device)


def flip(x: Any, axis: Any = None, *, out: Any = None, device: Where = None) -> Any:
    """A new array with these axes, or all of them, reversed. `x[::-1]` is a view."""
    call = Call(x, device=device, out=out)
    (x,) = call.operands
    axes = normal_axes(axis, x.ndim)
    result = call.result(x.shape, x.dtype, strided=True)
    key = (slice(None, None, -1 if k in axes else 1) for k in range(x.ndim))
    assign(result, x[(*key, ...)], call.device)
    return call.give(result)


def _like(x: Any, value: Any, dtype: Any, shape: Any, device: Where) -> Any:
    is_tensor = device is None and tensors.is_tensor(x)
    if is_tensor and (tensor := _tensor_like(x, value, dtype, shape)) is not None:
        return tensor
    found = as_array("x", x)
    model = from_python(x, None) if found is None else found
    home = model.device if isinstance(model, View) else "cpu"
    result = empty(
        model.shape if shape is None else shape,
        model.dtype if dtype is None else holding(dtype, x, value),
        device=home if device is None else device,
    )
    if value is not None:
        result[...] = value
    if device is not None or isinstance(x, Array) or recording.has_stand_ins():
        return result
    return as_foreign(as_local(result), x) if is_foreign(x) else as_local(result)


def _tensor_like(x: Any, value: Any, dtype: Any, shape: Any) -> Any:
    """By PyTorch itself, so that its tracers, its streams and its graph captures all see it, and
    lengths stay symbolic. None for a dtype that PyTorch lacks, or memory that we cannot fill."""
    torch = sys.modules["torch"]
    if dtype is None and shape is None and x.is_contiguous():
        result = torch.empty_like(x)
    else:
        own = np.empty(0, element_dtype(x.dtype))  # `x` itself may have no memory
        wanted = own.dtype if dtype is None else element_dtype(holding(dtype, own, value))
        if (wanted := tensors.dtype_for(wanted)) is None:
            return None
        axes = x.shape if shape is None else shape if np.iterable(shape) else (shape,)
        if not any(isinstance(n, torch.SymInt) for n in axes):
            axes = parse_shape(axes)
        result = x.new_empty(tuple(axes), dtype=wanted)
    if value is None or recording.wants_only_shapes():
        return result
    if type(value) is int and value in (0, 1) and not recording.current():
        return result.fill_(value)
    if tensors.is_mirrored(result):
        return None
    asarray(result, copy=False, device="cpu" if result.is_cpu else None)[...] = value
    return result


def _number(user: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        recording.refuse(f"an array that is given to {user}()")
    number = value.item() if getattr(value, "shape", None) == () else value
    if not is_number(number):
        raise ArrayTypeError(f"{user}() takes numbers, not a {type(value).__name__}")
    return number


def _real(user: str, value: Any) -> Any:
    if isinstance(number := _number(user, value), complex):
        raise ArrayTypeError(f"{user}() takes real numbers, not {number}")
    return number


def _float_of(values: Any) -> np.dtype[Any]:
    typed = (x.dtype for x in values if hasattr(x, "dtype") and x.dtype.kind in "fc")
    return np.result_type(np.float32, *typed, *(1j for x in values if type(x) is complex))


def _numbers(count: int, dtype: np.dtype[Any], device: Where) -> Array:
    if dtype.names or dtype.kind == "b":
        raise ArrayTypeError(f"a range is of integers, floats or complex numbers, not of {dtype}")
    return empty(count, dtype, device=device)


def _count(result: Array, start: Any, step: Any) -> None:
    """In double precision, or as near to it as the device comes, and rounded once."""
    if result.dtype.kind == "c":
        _count(result.real, start.real, step.real)
        _count(result.imag, start.imag, step.imag)
    elif isinstance(start + step, complex):
        raise ArrayTypeError(f"complex ends need a complex dtype, not {result.dtype}")
    elif result.device.supports(np.float64):
        kernels.count_floats(result, np.float64(start), np.float64(step), ndrange=result.size)
    else:
        pairs = ((np.float32(x), np.float32(x - float(np.float32(x)))) for x in (start, step))
        kernels.count_floats_narrowly(result, *pairs, ndrange=result.size)


def _drawn(kernel: Kernel, shape: tuple[Any, ...], seed: Any, dtype: Any, device: Where) -> Array:
    scalar = Scalar.of(dtype := element_dtype(dtype))
    if not (scalar and scalar.is_float):
        raise ArrayTypeError(f"random arrays are of real floats, not of {dtype}")
    if seed is None:
        recording.refuse(
            "a new seed for each call",
            "give a `seed`, or for new numbers at each replay, draw them in a kernel whose seed is "
            "a 0-D array",
        )
    try:
        key = int.from_bytes(os.urandom(8)) if seed is None else operator.index(seed)
    except TypeError:
        raise ArrayTypeError(f"`seed` must be an int, not {seed!r}") from None
    result = empty(parse_shape(shape[0] if len(shape) == 1 else shape), dtype, device=device)
    kernel(result.reshape(-1), np.uint64(key % 2**64), ndrange=result.size)
    return result
