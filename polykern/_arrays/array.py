"""`pk.Array`, and the functions that make one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from polykern._arrays.shapes import normal_axes
from polykern.runtime import copies, devices, memory
from polykern.runtime.arguments import as_array
from polykern.runtime.array import _restore
from polykern.runtime.devices import Device
from polykern.runtime.interop import lending
from polykern.runtime.scalars import WEAK, element_dtype, same_dtype
from polykern.runtime.storage import HostArray, Memory, View, spanned
from polykern.runtime.strides import parse_shape
from polykern.transpiler.errors import ArrayError, ArrayTypeError


class Array(View):
    """An array in a device's memory. `pk.asarray`, `pk.empty` and `pk.zeros` make one."""

    @staticmethod
    def _around(host: HostArray) -> Array:
        """On `cpu`, over the same memory."""
        buffer, window = spanned(host)
        return Array(Memory(devices.CPU, buffer), host.dtype, window, host.flags.writeable)

    def transpose(self, *axes: Any) -> Array:
        order = normal_axes(axes[0] if len(axes) == 1 else axes, self.ndim)
        return self._through(self._window.transposed(order))

    def view(self, dtype: Any) -> Array:
        """The same bytes as another dtype of the same size."""
        return self._through(self._window, element_dtype(dtype))

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self._through(self._window.transposed(range(self.ndim)[::-1]))

    def reshape(self, *shape: Any) -> Array:
        """As in NumPy: a view where strides allow it, and otherwise a copy."""
        axes = parse_shape(shape[0] if len(shape) == 1 else shape, self.size)
        window = self._window.reshaped(axes, self.itemsize)
        return self._through(window) if window else asarray(self, copy=True).reshape(axes)

    def numpy(self) -> HostArray:
        """A copy in a new NumPy array, made once the work that writes this one has finished."""
        result = np.empty(self.shape, self.dtype)
        copies.copy(result, self)
        return result

    def to_device(self, device: str | Device) -> Array:
        """This array if it is on that device, and otherwise a copy there."""
        return asarray(self, device=devices.device(device))

    def __getitem__(self, key: Any) -> Array:
        if isinstance(key, str):
            dtype, offset = self.dtype.fields[key][:2]
            return self._through(self._window._replace(offset=self._window.offset + offset), dtype)
        return self._through(self._window.indexed(key))

    def __len__(self) -> int:
        if not self.shape:
            raise ArrayTypeError("a 0-D array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ArrayError(f"an array of {self.size} elements is neither true nor false")
        return bool(self.numpy())

    def __eq__(self, other: object) -> NoReturn:
        """Python would compare identities, for `!=` as well."""
        raise ArrayTypeError("a pk.Array cannot be compared: compare its `.numpy()`")

    def __contains__(self, value: object) -> NoReturn:
        raise ArrayTypeError("a pk.Array cannot be searched with `in`: search its `.numpy()`")

    __hash__ = View.__hash__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if self._host is not None:
            return np.array(self._host.view(), dtype, copy=copy)
        if copy is False:
            raise ArrayError(f"NumPy cannot see an array on {self.device} without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device == lending.HOST and self._host is None:
            if copy is False:
                raise BufferError(f"only a copy of an array on {self.device} can be on the CPU")
            return asarray(self, device=devices.CPU).__dlpack__(max_version=max_version)
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"an array on {self.device} goes to another GPU by `to_device`")
        return lending.capsule(asarray(self, copy=copy), stream, max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return lending.dlpack_device(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return lending.cuda_array_interface(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.numpy(), self.device)

    def __repr__(self) -> str:
        return f"pk.Array(shape={self.shape}, dtype={self.dtype}, device={self.device.name!r})"


def asarray(
    x: Any, dtype: Any = None, *, device: str | Device | None = None, copy: bool | None = None
) -> Array:
    """`x` as a `pk.Array`: on `device`, or else where it is, or for host data the default device.

    Host data is copied unless `copy` is False, which only `cpu` allows. A `pk.Array` is copied
    only if it must be, or if `copy` is True.
    """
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
        shareable = isinstance(found, np.ndarray) and memory.is_native(found)
        if copy is False and shareable and chosen is devices.CPU:
            assert isinstance(found, np.ndarray)
            buffer, window = spanned(found)
            return Array(Memory(chosen, buffer), wanted, window, found.flags.writeable)
    if copy is False:
        raise ArrayError(f"`copy` is False, but only a copy can be {wanted} on {chosen}")
    if not same_dtype(source.dtype, wanted):
        host = np.empty(source.shape, source.dtype)
        copies.copy(host, source)
        source = host.astype(wanted)
    result = Array._allocate(chosen, source.shape, wanted)
    copies.copy(result, source)
    return result


def empty(
    shape: int | tuple[int, ...], dtype: Any = None, *, device: str | Device | None = None
) -> Array:
    """An uninitialised array, of `float32` by default."""
    return Array._allocate(devices.device(device), parse_shape(shape), element_dtype(dtype))


def zeros(
    shape: int | tuple[int, ...], dtype: Any = None, *, device: str | Device | None = None
) -> Array:
    """An array of zeros, of `float32` by default."""
    result = empty(shape, dtype, device=device)
    copies.clear(result)
    return result


def from_python(x: Any, dtype: Any) -> HostArray:
    """Python's own floats have no width, so they become `float32`, or its complex."""
    dtype = None if dtype is None else element_dtype(dtype)
    try:
        array = np.asarray(x, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise ArrayError(f"this {type(x).__name__} cannot become an array: {error}") from None
    if dtype is None and array.dtype.kind in "fc" and _is_python(x):
        return array.astype(np.float32 if array.dtype.kind == "f" else np.complex64)
    return array


def _is_python(x: Any) -> bool:
    return all(map(_is_python, x)) if isinstance(x, list | tuple) else type(x) in WEAK
