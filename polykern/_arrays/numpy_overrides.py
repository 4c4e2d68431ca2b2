"""What NumPy's own functions do with a `pk.Array`.

Those that are elementwise in the kernel language run on its device. Any other works on the host,
on the array's values, and gives what it gives for NumPy's arrays.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

import polykern as pk
from polykern._arrays import functions, mathematics
from polykern._arrays.array import Array
from polykern.runtime import copies
from polykern.runtime.storage import HostArray

_UFUNCS = {f.original for f in vars(functions).values() if isinstance(f, np.ufunc)}  # type: ignore[attr-defined]
_ATTRIBUTES = {
    np.real: "real",
    np.imag: "imag",
    np.shape: "shape",
    np.ndim: "ndim",
    np.size: "size",
}
_WRITING_THEIR_FIRST = (
    np.copyto,
    np.put,
    np.place,
    np.putmask,
    np.fill_diagonal,
    np.put_along_axis,
)


def array_ufunc(f: np.ufunc, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given = [x for x in (*args, *kwargs.get("out", ())) if x is not None]
    if any(map(_overrides, given)):
        return NotImplemented
    plain = method == "__call__" and kwargs.keys() <= {"out"}
    if plain and all(map(mathematics.is_operand, given)):
        if f is np.matmul:
            return pk.matmul(args[0], args[1], out=kwargs.get("out", (None,))[0])
        if f in _UFUNCS:
            try:
                return mathematics.call_ufunc(f, *args, **kwargs)
            except mathematics.TypesRefusedError:
                pass  # NumPy has more, such as an order of complex numbers
    return _on_host(getattr(f, method), args, kwargs, writes_first=method == "at")


def array_function(
    f: Any, types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if not all(issubclass(each, Array | np.ndarray) for each in types):
        return NotImplemented
    if f in _ATTRIBUTES and len(args) == 1 and not kwargs:
        return getattr(args[0], _ATTRIBUTES[f])
    if all(x is None or mathematics.is_operand(x) for x in args):
        if f is np.where and len(args) == 3:
            return mathematics.where_on_arrays(*args)
        if f is np.clip and kwargs.keys() <= {"out", "a_min", "a_max", "min", "max"}:
            return mathematics.clip_on_arrays(*args, **kwargs)
    undispatched = getattr(f, "_implementation", f)
    return _on_host(undispatched, args, kwargs, writes_first=f in _WRITING_THEIR_FIRST)


def _overrides(value: object) -> bool:
    own = (Array.__array_ufunc__, np.ndarray.__array_ufunc__)
    unknown = not mathematics.is_operand(value)
    return unknown and getattr(type(value), "__array_ufunc__", own[0]) not in own


def _on_host(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any], writes_first: bool) -> Any:
    """A download is read-only unless it will be uploaded again, so that no write is lost."""
    written: list[tuple[Array, HostArray]] = []
    downloads: list[HostArray] = []

    def seen(value: Any, writes: bool = False) -> Any:
        if type(value) in (list, tuple):
            return type(value)(seen(item, writes) for item in value)
        if not isinstance(value, Array):
            return value
        host = np.asarray(value)
        if writes:
            written.append((value, host))
        elif value._host is None:
            host.flags.writeable = False
            downloads.append(host)
        return host

    def returned(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(returned, value))
        if isinstance(value, np.ndarray) and any(np.may_share_memory(value, d) for d in downloads):
            return value.copy()
        return next((array for array, host in written if host is value), value)

    result = f(
        *(seen(value, writes_first and not place) for place, value in enumerate(args)),
        **{name: seen(value, name == "out") for name, value in kwargs.items()},
    )
    for array, host in written:
        if array._host is None:
            copies.copy(array, host)
    return returned(result)
