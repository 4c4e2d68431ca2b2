"""Between the kinds of array: Python's data, NumPy's arrays, `pk.Array` and other libraries'."""

from __future__ import annotations

import sys
from typing import Any, SupportsIndex

import numpy as np

from polykern._arrays.array import Array
from polykern._arrays.dtypes import DType, holding
from polykern._arrays.errors import ArrayError, ArrayOverflowError
from polykern._arrays.shapes import (
    Local,
)
from polykern.runtime import devices, recording
from polykern.runtime.devices import Device
from polykern.runtime.launch.arguments import as_array
from polykern.runtime.launch.scalars import WEAK, element_dtype, same_dtype
from polykern.runtime.memory import copies, overlaps
from polykern.runtime.memory.interop import borrowing, tensors
from polykern.runtime.memory.storage import HostArray, View, spanned
from polykern.transpiler import structs

_CONVERT_FIRST = "give one array, which has the right dtype already"


def asarray(
    x: Any, dtype: Any = None, *, device: str | Device | None = None, copy: bool | None = None
) -> Array:
    """`x` as a `pk.Array`: on `device`, or else where it is, or for host data the default device.

    Host data is copied unless `copy` is False, which only `cpu` allows. A `pk.Array` is copied
    only if it must be, or if `copy` is True. An element `a[i]` becomes a new array to write to.
    """
    if isinstance(x, Array) and x._is_scalar:
        x = x._view(...) if x._writable or copy is False else x._view(...).copy()
    dtype = holding(dtype, x)
    found = as_array("x", x)
    source = from_python(x, dtype) if found is None else found
    wanted = element_dtype(source.dtype if dtype is None else dtype)
    home = source.device if isinstance(source, View) else None
    chosen = home if home and device is None else devices.device(device)
    if not copy and source.dtype == wanted:
        if isinstance(source, Array) and chosen is home:
            return source
        if isinstance(source, View) and chosen is home:
            return Array(source._memory, wanted, source._window, source._writable)
        shareable = isinstance(found, np.ndarray) and overlaps.is_native(found)
        shareable &= not tensors.is_mirrored(x)
        if copy is False and shareable and chosen is devices.CPU:
            assert isinstance(found, np.ndarray)
            buffer, window = spanned(found)
            memory, takes_writes = borrowing.host_memory(x, buffer)
            return Array(memory, wanted, window, takes_writes and found.flags.writeable)
    if copy is False:
        change = f"on {chosen}" if source.dtype == wanted else f"{wanted} on {chosen}"
        raise ArrayError(f"`copy` is False, but only a copy can be {change}")
    if not same_dtype(source.dtype, wanted):
        if chosen is home is not devices.CPU and all(map(chosen.supports, (source.dtype, wanted))):
            return asarray(source).astype(wanted)
        if recording.current() and all(map(chosen.supports, (source.dtype, wanted))):
            return asarray(source, device=chosen).astype(wanted)
        recording.refuse(f"converting {source.dtype} to {wanted}", _CONVERT_FIRST)
        host = np.empty(source.shape, source.dtype)
        copies.copy(host, source)
        source = host.astype(wanted)
    result = Array._allocate(chosen, source.shape, wanted)
    copies.copy(result, source)
    return result


def from_python(x: Any, dtype: Any, wide: bool = False) -> HostArray:
    """Python's own floats have no width, so unless `wide` they become `float32`, or its complex."""
    dtype = None if dtype is None else element_dtype(dtype)
    try:
        array = np.asarray(x, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        kind = ArrayOverflowError if isinstance(error, OverflowError) else ArrayError
        raise kind(f"this {type(x).__name__} cannot become an array: {error}") from None
    if recording.current() and array is not x and _has_arrays(x):
        recording.refuse("converting or stacking NumPy's arrays", _CONVERT_FIRST)
    if dtype is None and not wide and array.dtype.kind in "fc" and _is_python(x):
        return array.astype(np.float32 if array.dtype.kind == "f" else np.complex64)
    return array


def _is_python(x: Any) -> bool:
    return all(map(_is_python, x)) if isinstance(x, list | tuple) else type(x) in WEAK


def _has_arrays(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return any(map(_has_arrays, x))
    return isinstance(x, np.ndarray) or borrowing.is_foreign(x)


def as_local(array: HostArray | View) -> Local:
    """An array on `cpu` as NumPy's, and any other as a `pk.Array`."""
    if not isinstance(array, View):
        return array
    if array._host is not None:
        return array._host
    return array if isinstance(array, Array) else asarray(array)


def as_device_array(array: Local) -> Array:
    return array if isinstance(array, Array) else Array._around(array)


def values_of(array: Local, what: str) -> HostArray:
    """`to_host`, for code that reads the elements at once. `what` needs them."""
    recording.refuse(what)
    return to_host(array)


def to_host(array: Local) -> HostArray:
    """A `Local` array as NumPy's, which on `cpu` is itself. A recording leaves it unfilled."""
    if isinstance(array, np.ndarray):
        return array
    host = np.empty(array.shape, array.dtype)
    copies.copy(host, array)
    return host


def host_value(element: Any, dtype: DType) -> Any:
    """A record as the tuple or the struct that its dtype was made from."""
    if dtype.names is None:
        return element
    origin: Any = getattr(structs.of_dtype(dtype), "origin", None)
    if origin is None:
        return element.copy()
    items = (host_value(element[name], dtype[name]) for name in dtype.names)
    return tuple(items) if origin is tuple else origin._make(items)


def as_foreign(result: Local, like: Any) -> Any:
    """In the memory where `like` is. What its library cannot import stays a `pk.Array`."""
    if tensors.is_placeholder(like) and not result.dtype.names:
        return like.new_empty(result.shape, dtype=tensors.dtype_for(result.dtype))
    if tensors.is_mirrored(like) and not result.dtype.names:
        return sys.modules["torch"].from_dlpack(Array._around(to_host(result))).to(like.device)
    if isinstance(as_array("array", like), np.ndarray):
        result = Array._around(to_host(result))
    if result.dtype.names:
        return result
    jax: Any = sys.modules.get("jax")
    if isinstance(like, getattr(jax, "Array", ())):
        recording.refuse(
            "a result for JAX, whose arrays never change,", "pass a pk.Array as `out=`"
        )
        with _keeping_64_bits(jax):
            return jax.numpy.from_dlpack(result)
    for module, name in (("torch", "Tensor"), ("cupy", "ndarray")):
        if isinstance(like, getattr(sys.modules.get(module), name, ())):
            return sys.modules[module].from_dlpack(result)
    mlx: Any = sys.modules.get("mlx.core")
    if result.dtype == np.float64 and isinstance(like, getattr(mlx, "array", ())):
        return mlx.asarray(result, dtype=mlx.float64)  # or it would silently narrow them
    if hasattr(like, "__array_namespace__"):
        return like.__array_namespace__().from_dlpack(result)
    return result


def _keeping_64_bits(jax: Any) -> Any:
    """By default, JAX silently narrows what it imports. The switch moved in its version 0.8."""
    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True)


class Download(np.ndarray[Any, Any]):
    """A read-only view that a NumPy function gives of a download.

    A ufunc's `at` ignores the read-only flag, and only a subclass gets to see that call.
    """

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "at" and args[0] is self and not self.flags.writeable:
            raise ArrayError(
                "this is a read-only download: pass the pk.Array itself to "
                f"np.{ufunc.__name__}.at, or one of its own views, such as `a.ravel()`"
            )
        if "out" in kwargs:
            kwargs["out"] = tuple(map(_plain, kwargs["out"]))
        keywords = {name: _plain(value) for name, value in kwargs.items()}
        return getattr(ufunc, method)(*map(_plain, args), **keywords)

    def __repr__(self) -> str:
        return repr(_plain(self))

    def __reduce_ex__(self, protocol: SupportsIndex, /) -> Any:
        return _plain(self).__reduce_ex__(protocol)


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, Download) else value
