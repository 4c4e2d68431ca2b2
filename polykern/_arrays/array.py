"""`pk.Array`: its views, its elements, and the protocols by which Python and NumPy use it.

What computes is elsewhere, and is reached through `late`.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from polykern import _pickles
from polykern._arrays import display, late
from polykern._arrays.dtypes import requested
from polykern._arrays.errors import ArrayError, ArrayIndexError, ArrayTypeError
from polykern._arrays.operators import Operators
from polykern._arrays.shapes import is_contiguous, normal_axes, normal_axis
from polykern.runtime import devices, recording
from polykern.runtime.devices import Device
from polykern.runtime.launch.scalars import data_of
from polykern.runtime.memory import copies
from polykern.runtime.memory.interop import lending
from polykern.runtime.memory.storage import HostArray, Memory, View, on_host, spanned
from polykern.runtime.memory.windows import Window, is_basic, parse_shape, slowest_first
from polykern.transpiler.specialisation import Strided

_BATCH = 256  # elements that an iteration copies into one allocation

if not TYPE_CHECKING:
    __getattr__ = _pickles.moved_from(__name__)


class Array(Operators, View):
    """An array in a device's memory, which behaves like NumPy's and computes where it is."""

    __module__ = "polykern"

    # It is 0-D, and stands where NumPy has a scalar: `+=` makes a new one, and it hashes by value.
    _is_scalar = False

    def __init__(self, memory: Memory, *layout: Any, **options: Any) -> None:
        if not isinstance(memory, Memory):
            raise ArrayTypeError("a pk.Array is made by pk.asarray, pk.zeros and their like")
        View.__init__(self, memory, *layout, **options)

    @staticmethod
    def _around(host: HostArray) -> Array:
        """On `cpu`, over the same memory."""
        if not host.flags.c_contiguous:
            buffer, window = spanned(host)
            return Array(Memory(devices.CPU, buffer), host.dtype, window, host.flags.writeable)
        array = object.__new__(Array)  # every result comes this way, so nothing is made twice
        Strided.__init__(array, host.dtype, host.shape, host.strides)
        array._memory, array._window = Memory(devices.CPU, host), Window(
            0, host.shape, host.strides
        )
        array._writable, array._host = host.flags.writeable, host
        return array

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    # Views

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self._through(self._window.transposed(range(self.ndim)[::-1]))

    @property
    def mT(self) -> Array:
        """A view with the last two axes exchanged."""
        return self.swapaxes(-2, -1)

    def transpose(self, *axes: Any) -> Array:
        """A view with the axes in this order; by default, reversed."""
        given = axes[0] if len(axes) == 1 else axes
        if not axes or given is None:
            return self.T
        order = normal_axes(given, self.ndim)
        if len(order) != self.ndim:
            raise ArrayError(f"{given} is not an order of the axes of a {self.ndim}-D array")
        return self._through(self._window.transposed(order))

    def swapaxes(self, first: int, second: int) -> Array:
        """A view with two axes exchanged."""
        a, b = (normal_axis(axis, self.ndim) for axis in (first, second))
        return self.transpose([{a: b, b: a}.get(axis, axis) for axis in range(self.ndim)])

    def squeeze(self, axis: Any = None) -> Array:
        """A view without these axes of one element; by default, without any."""
        ones = [k for k, n in enumerate(self.shape) if n == 1]
        axes = ones if axis is None else normal_axes(axis, self.ndim)
        if not set(axes) <= set(ones):
            raise ArrayError(f"axis {axis} of the shape {self.shape} has not one element")
        return self._view(tuple(0 if k in axes else slice(None) for k in range(self.ndim)))

    def reshape(self, *shape: Any) -> Array:
        """As in NumPy: a view where strides allow it, and otherwise a copy."""
        axes = parse_shape(shape[0] if len(shape) == 1 else shape, self.size)
        window = self._window.reshaped(axes, self.itemsize)
        return self._through(window) if window else self.copy().reshape(axes)

    def ravel(self) -> Array:
        """On one axis and contiguous: a view if the array is contiguous, and otherwise a copy."""
        return self.reshape(-1) if is_contiguous(self) else self.flatten()

    def view(self, dtype: Any) -> Array:
        """The same bytes as another dtype. One of another size changes the last axis."""
        wanted, (offset, shape, strides) = requested(dtype), self._window
        if wanted.itemsize != self.itemsize:
            packed = shape and (shape[-1] == 1 or strides[-1] == self.itemsize or not self.size)
            if not packed or shape[-1] * self.itemsize % wanted.itemsize:
                raise ArrayError(f"the last axis is not a contiguous, whole number of {wanted}s")
            shape = (*shape[:-1], shape[-1] * self.itemsize // wanted.itemsize)
            strides = (*strides[:-1], wanted.itemsize)
        return self._retyped(Window(offset, shape, strides), wanted)

    @property
    def real(self) -> Array:
        """A view of the real parts."""
        return self._part(0) if self.dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Array:
        """A view of the imaginary parts. Those of a real array are read-only zeros."""
        if self.dtype.kind == "c":
            return self._part(1)
        nothing = late.zeros(self.shape, self.dtype, device=self.device)
        return Array(nothing._memory, self.dtype, nothing._window, writable=False)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise ArrayTypeError(f"an array of {self.dtype} has no imaginary part to set")
        self.imag[...] = value

    def _part(self, which: int) -> Array:
        real = np.finfo(self.dtype).dtype
        return self._at(which * real.itemsize, real)

    def _at(self, offset: int, dtype: np.dtype[Any]) -> Array:
        """What is this many bytes into each element."""
        window = self._window._replace(offset=self._window.offset + offset)
        while dtype.subdtype:  # a field that is an array brings its own axes
            dtype, shape = dtype.subdtype
            strides = Window.packed(shape, dtype.itemsize).strides
            window = Window(window.offset, window.shape + shape, window.strides + strides)
        return self._retyped(window, dtype)

    def _retyped(self, window: Window, dtype: np.dtype[Any]) -> Array:
        """Only on `cpu` can a launch copy an array that kernels cannot address."""
        steps = [stride for n, stride in zip(*window[1:], strict=True) if n > 1]
        unaligned = window.offset % data_of("the view", dtype).alignment
        if self._host is None and (unaligned or any(step % dtype.itemsize for step in steps)):
            raise ArrayError(
                f"on {self.device}, a view's elements must be aligned and a whole number of "
                f"elements apart, and these {dtype}s are not: read them with pk.map"
            )
        view = self._through(window, dtype)
        view._is_scalar = self._is_scalar and not window.shape
        return view

    def _fields(self, key: str | list[str]) -> Array:
        fields: Any = self.dtype.fields
        if not fields:
            raise ArrayIndexError(f"an array of {self.dtype} has no fields")
        for name in [key] if isinstance(key, str) else key:
            if name not in fields:
                raise ArrayError(f"there is no field {name!r}: the fields are {', '.join(fields)}")
        if isinstance(key, str):
            return self._at(fields[key][1], fields[key][0])
        return self._at(0, self.dtype[key])

    def _view(self, key: Any) -> Array:
        """For a basic key, also one that has an int on every axis."""
        return self._through(self._window.indexed(key))

    def __getitem__(self, key: Any) -> Array:
        if not (is_basic(key) or is_basic(key := _with_ints(key))):
            if _names_fields(key):
                return self._fields(key)
            taken: Array = late.take(self, key)
            return taken if taken.ndim or _has_ellipsis(key) else _as_element(taken)
        window = self._window.indexed(key)
        if window.shape or _has_ellipsis(key):
            return self._through(window)
        if self._host is None or recording.current():
            element = Array._allocate(self.device, (), self.dtype)
            copies.copy(element, self._through(window))
        else:
            element = Array._around(on_host(self._memory.buffer, self.dtype, window).copy())
        return _as_element(element)

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is int and type(value) is Array and value._memory is self._memory:
            late.refuse_shuffle(value, sys._getframe(1))
        if _names_fields(key):
            late.put(self._fields(key), ..., value)
        else:
            late.put(self, _with_ints(key), value)

    def fill(self, value: Any) -> None:
        """Sets every element to one value."""
        self[...] = value

    # Copies

    def copy(self) -> Array:
        """A contiguous copy on the same device."""
        return self.astype(self.dtype)

    def flatten(self) -> Array:
        """A copy on one axis."""
        return self.copy().reshape(-1)

    def astype(self, dtype: Any, *, copy: bool = True) -> Array:
        """Converted on its device. With `copy=False`, the array itself if it has that dtype."""
        dtype = requested(dtype)
        if not copy and dtype == self.dtype:
            return self
        result = Array._allocate(self.device, self.shape, dtype)
        result[...], result._is_scalar = self, self._is_scalar
        return result

    def to_device(self, device: str | Device) -> Array:
        """This array if it is on that device, and otherwise a copy there."""
        moved: Array = late.asarray(self, device=devices.device(device))
        return moved

    def round(self, decimals: int = 0, out: Any = None) -> Any:
        """Rounded to this many decimals, and a half to the even neighbour."""
        return late.round_on_arrays(self, decimals, out)

    def nonzero(self) -> tuple[Array, ...]:
        """For each axis, the indices of the elements that are not zero."""
        return tuple(late.where(self))

    def sort(self, axis: int = -1, kind: Any = None, *, stable: Any = None, **options: Any) -> None:
        """`pk.sort`, in place. Every `kind` is stable."""
        late.sort(self, axis=axis, out=self, **options)

    def argsort(
        self, axis: int | None = -1, kind: Any = None, *, stable: Any = None, **options: Any
    ) -> Any:
        """`pk.argsort`, with the axis first as in NumPy. Every `kind` is stable."""
        return late.argsort(self, axis=axis, **options)

    # On the host

    def numpy(self) -> HostArray:
        """A copy in a new NumPy array, made once the work that writes this one has finished."""
        recording.refuse("reading a pk.Array")
        result = np.empty(self.shape, self.dtype)
        copies.copy(result, self)
        return result

    def tolist(self) -> Any:
        """Nested lists of Python's numbers."""
        return self.numpy().tolist()

    def item(self, *index: int) -> Any:
        """The only element, or the one at a flat index or at a full one, as a Python number."""
        if len(index) == 1 and self.ndim != 1 and not isinstance(index[0], tuple):
            position = Window.packed((self.size,), 1).indexed(index).offset
            index = tuple(map(int, np.unravel_index(position, self.shape)))
        key = _with_ints(index[0] if len(index) == 1 else index)
        element = self._view(key) if is_basic(key) else self[key]
        if element.size != 1:
            raise ArrayError(f"an array of {element.size} elements is not one number")
        return element.numpy().item()

    def _number(self) -> Any:
        if self.size != 1:
            raise ArrayTypeError(f"an array of {self.size} elements is not one number")
        return self.item()

    def __int__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._number(), digits)

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise ArrayTypeError("only a 0-D array of integers is an index")
        return int(self)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ArrayError(
                f"an array of {self.size} elements is neither true nor false: "
                "use its `.any()` or `.all()`"
            )
        return bool(self.numpy())

    def __len__(self) -> int:
        if not self.shape:
            raise ArrayTypeError("a 0-D array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        if len(self) and self.ndim == 1 and self._host is None:
            return self._elements()
        return map(self.__getitem__, range(len(self)))

    def _elements(self) -> Iterator[Array]:
        """Each is copied only when its turn comes, so that it shows the writes made until then."""
        for i in range(len(self)):
            if i % _BATCH == 0:
                batch = Array._allocate(self.device, (min(_BATCH, len(self) - i),), self.dtype)
            element = batch._view(i % _BATCH)
            copies.copy(element, self._view(i))
            yield _as_element(element)

    def __hash__(self) -> int:
        return hash(self.item()) if self._is_scalar else object.__hash__(self)

    def __contains__(self, value: object) -> bool:
        equal = self == value
        return isinstance(equal, Array) and bool(equal.any())

    def __repr__(self) -> str:
        return display.as_repr(self)

    def __str__(self) -> str:
        return display.as_str(self)

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if self.ndim else format(self.numpy(), spec)

    # With other libraries

    def __array_ufunc__(self, f: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return late.array_ufunc(f, method, args, kwargs)

    def __array_function__(self, f: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return late.array_function(f, types, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        recording.refuse("giving a pk.Array to NumPy")
        if self._host is not None:
            return np.array(self._host.view(), dtype, copy=copy)
        if copy is False:
            raise ArrayError(f"NumPy cannot see an array on {self.device} without a copy")
        # On `cpu` a write would arrive, so here it must fail. NumPy copies or not by the order and
        # the direction of the axes, and a write to a copy fails nowhere, so both are kept.
        steps = (-1 if stride < 0 and not copy else 1 for stride in self.strides)
        forwards: Any = (*(slice(None, None, n) for n in steps), ...)
        order = slowest_first(self.strides)
        values = self._view(forwards).transpose(order).numpy()
        values.flags.writeable = bool(copy)
        values = np.asarray(values.transpose(np.argsort(order))[forwards], dtype)
        caller = sys._getframe().f_back
        if caller and caller.f_code is np.require.__code__:
            late.refuse_writable(self, values, caller)
        return values

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        _refuse_stand_in()
        if dl_device == lending.HOST and self._host is None:
            if copy is False:
                raise BufferError(f"only a copy of an array on {self.device} can be on the CPU")
            has_flags = max_version is not None and max_version[0] >= 1  # such as read-only
            values = np.array(self)
            values.flags.writeable = bool(copy) or not has_flags
            return Array._around(values).__dlpack__(max_version=max_version)
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"an array on {self.device} goes to another GPU by `to_device`")
        return lending.capsule(late.asarray(self, copy=copy), stream, max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return lending.dlpack_device(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        _refuse_stand_in()
        return lending.cuda_array_interface(self)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"_is_scalar": True} if self._is_scalar else None
        return functools.partial(late.asarray, device=self.device), (self.numpy(),), state


def _refuse_stand_in() -> None:
    if recording.has_stand_ins():
        recording.refuse("another library", "use its functions outside the operator")


class _Record(Array):
    """A struct element. Kernels write `a[i].x = v`, which here would only set an attribute."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise ArrayError(f"an element is a read-only copy: write a[{name!r}][i] = ...")
        super().__setattr__(name, value)


def _as_element(copy: Array) -> Array:
    """Takes over a new 0-D array."""
    copy._writable, copy._is_scalar = False, True
    if copy._host is not None:
        copy._host.flags.writeable = False
    if copy.dtype.names:
        copy.__class__ = _Record
    return copy


def _with_ints(key: Any) -> Any:
    """An integer element indexes as NumPy's scalars do, so that `a[order[0]]` is a view."""
    if isinstance(key, tuple):
        return tuple(map(_with_ints, key))
    is_int = isinstance(key, Array) and key._is_scalar and key.dtype.kind in "iu"
    return int(key) if is_int else key


def _has_ellipsis(key: Any) -> bool:
    return any(item is ... for item in key) if isinstance(key, tuple) else key is ...


def _names_fields(key: object) -> bool:
    names = key if isinstance(key, list) else [key]
    return bool(names) and all(isinstance(name, str) for name in names)
