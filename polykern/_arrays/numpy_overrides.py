"""What NumPy's own functions do with a `pk.Array`.

Those that are elementwise in the kernel language run on its device. Any other works on the host,
on the array's values, and gives what it gives for NumPy's arrays.
"""

from __future__ import annotations

import dis
from collections.abc import Collection
from types import FrameType, SimpleNamespace
from typing import Any

import numpy as np

import polykern as pk
from polykern._arrays import mathematics
from polykern._arrays.array import Array
from polykern._arrays.conversion import Download
from polykern._arrays.elementwise import functions
from polykern._arrays.errors import ArrayError
from polykern._arrays.shapes import is_contiguous
from polykern.runtime import recording
from polykern.runtime.memory import copies, overlaps
from polykern.runtime.memory.storage import HostArray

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
_FIRST_NAMES = ("a", "arr", "dst")  # of those functions' parameters
_OVERLAPS = (np.may_share_memory, np.shares_memory)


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
    if f in _OVERLAPS and len(args) > 1 and any(map(_is_off_host, args)):
        return _overlap(f, *args, **kwargs)
    if all(x is None or mathematics.is_operand(x) for x in args):
        if f is np.where and len(args) == 3:
            return mathematics.where_on_arrays(*args)
        if f is np.clip and kwargs.keys() <= {"out", "a_min", "a_max", "min", "max"}:
            return mathematics.clip_on_arrays(*args, **kwargs)
    undispatched = getattr(f, "_implementation", f)
    return _on_host(undispatched, args, kwargs, writes_first=f in _WRITING_THEIR_FIRST)


def refuse_shuffle(row: Array, caller: FrameType) -> None:
    """Called before a view is assigned to a row of its own array.

    NumPy's shuffles cannot be overridden. They swap with `x[i], x[j] = x[j], x[i]`, which loses a
    row where rows are views. They are compiled, so the caller is at a call, not at an assignment.
    """
    code = caller.f_code
    assigns = dis.opname[code.co_code[caller.f_lasti]] == "STORE_SUBSCR"
    if row.ndim and not (assigns or {"setitem", "__setitem__"}.intersection(code.co_names)):
        raise ArrayError(
            "NumPy's shuffle would lose rows of a pk.Array: write a[...] = "
            "a[rng.permutation(len(a))]. Other compiled code must assign a `.copy()` of a row"
        )


def refuse_writable(array: Array, download: HostArray, caller: FrameType) -> None:
    """Called from `np.require`, which cannot be overridden, and copies what is read-only.

    That is an error only where `cpu` would give the array's own memory, for writes to reach.
    """
    wanted, order = caller.f_locals["requirements"], caller.f_locals.get("order")
    if not wanted or "W" not in wanted or "O" in wanted or not array._writable:
        return
    is_in_order = order == "A" or is_contiguous(array.T if order == "F" else array)
    if is_in_order and download.dtype == array.dtype:
        raise ArrayError(
            f"NumPy cannot write to an array on {array.device}: "
            "write to a copy, `h = np.array(a)`, and store that with `a[...] = h`"
        )


def _is_off_host(value: object) -> bool:
    return isinstance(value, Array) and value._host is None


def _overlap(f: Any, a: Any, b: Any, *args: Any, **kwargs: Any) -> bool:
    """A read-only array may be a download, so that whoever asks before writing makes a copy."""
    if not (_is_off_host(a) and _is_off_host(b)):
        hosts = [x for x in (a, b) if isinstance(x, np.ndarray)]
        return f is np.may_share_memory and any(not x.flags.writeable for x in hosts)
    if not a._may_overlap(b):
        return False
    shift = 0 if a._memory is b._memory else b._memory.address - a._memory.address
    return bool(f(_laid_out_like(a, 0), _laid_out_like(b, shift), *args, **kwargs))


def _laid_out_like(array: Array, shift: int) -> HostArray:
    """At an address that has no memory, for NumPy to compute with and never to read."""
    offset, shape, strides = array._window
    interface = {"shape": shape, "strides": strides, "typestr": f"|V{array.itemsize}", "version": 3}
    data = (1 << 48) + shift + offset, True
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"data": data}))


def _overrides(value: object) -> bool:
    own = (Array.__array_ufunc__, np.ndarray.__array_ufunc__)
    unknown = not mathematics.is_operand(value)
    return unknown and getattr(type(value), "__array_ufunc__", own[0]) not in own


def _on_host(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any], writes_first: bool) -> Any:
    """A download and its views are read-only unless it is uploaded again, so no write is lost."""
    recording.refuse(f"NumPy's {f.__name__}()")
    written: list[tuple[Array, HostArray]] = []
    read: list[Array] = []

    def seen(value: Any, writes: bool = False) -> Any:
        if type(value) in (list, tuple):
            return type(value)(seen(item, writes) for item in value)
        if not isinstance(value, Array):
            return value
        if not writes:
            read.append(value)
            return np.asarray(value)
        if problem := overlaps.write_problem(value):  # a ufunc's `at` does not check
            raise ArrayError(f"the array is {problem}")
        host = value.numpy() if value._host is None else np.asarray(value)
        written.append((value, host))
        return host

    def returned(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(returned, value))
        if type(value) is np.ndarray and not value.flags.writeable and any(map(_is_off_host, read)):
            return value.view(Download)
        return next((array for array, host in written if host is value), value)

    outputs = ("out", *_FIRST_NAMES) if writes_first else ("out",)
    result = f(
        *(seen(value, writes_first and not place) for place, value in enumerate(args)),
        **{name: seen(value, name in outputs) for name, value in kwargs.items()},
    )
    for array, host in written:
        array._memory.note_write()
        if array._host is None:
            copies.copy(array, host)
    return returned(result)
