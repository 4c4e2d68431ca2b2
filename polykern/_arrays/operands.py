"""From what a caller passes to arrays on one device, and from a result to what the caller wants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from polykern._arrays.allocation import allocate
from polykern._arrays.array import Array
from polykern._arrays.conversion import (
    as_device_array,
    as_foreign,
    as_local,
    asarray,
    from_python,
    host_value,
    to_host,
    values_of,
)
from polykern._arrays.dtypes import DType, has_float64, is_half
from polykern._arrays.elementwise.launching import assign
from polykern._arrays.errors import ArrayError, ArrayTypeError
from polykern._arrays.shapes import Local, is_contiguous, may_overlap, same_elements
from polykern.runtime import devices, recording
from polykern.runtime.devices import Device
from polykern.runtime.launch.arguments import as_array, describe
from polykern.runtime.launch.scalars import data_of, is_number, same_dtype
from polykern.runtime.memory import copies, overlaps, pinned
from polykern.runtime.memory.interop import borrowing, tensors
from polykern.runtime.memory.storage import HostArray, View
from polykern.runtime.memory.windows import Axes
from polykern.runtime.recording import OPEN
from polykern.transpiler import structs
from polykern.transpiler.errors import LaunchError

_WIDE = ("int64", "uint64", "float64", "complex128")  # beside which a list's floats are doubles
_ARRAY_TYPES = (np.ndarray, View)


class _Listed(NamedTuple):
    """Python's data, whose dtype depends on the other operands."""

    value: Any


class Call:
    """One call of a library function.

    `operands` are the values given, as `Local` arrays on `device`: lists and numbers become
    arrays, and host data is uploaded once. With `scalars=True`, numbers, structs and None stay as
    they are, so that Python's numbers stay weak. Python's floats in an array are `float32`, unless
    another array has doubles or the call is `precise`. Pass `device=call.device` to every launch.
    """

    __slots__ = ("_homeless", "_kind", "_out", "_read", "_target", "device", "operands")

    def __init__(
        self,
        *values: Any,
        device: Any = None,
        out: Any = None,
        scalars: bool = False,
        precise: bool = False,
    ) -> None:
        self._kind: Any = None  # the operand whose kind a new result has; None for NumPy's
        self._out = out
        self._read: Sequence[Any] = ()
        self.device: Device = None if device is None else devices.device(device)  # type: ignore[assignment]
        found = [self._found(value, scalars) for value in values]
        self._target = None if out is None else self._found_out(out)
        self._homeless = None if self.device else (found, precise)  # nothing has chosen a device
        self.device = self.device or devices.device()
        self.operands: list[Any] = self._placed(found, precise)

    @property
    def serial(self) -> bool:
        """Whether to use long serial runs, rather than the form written for a GPU."""
        return self.device._context.traits.serial

    @property
    def out_shape(self) -> Axes:
        """With no `out`, that of a scalar."""
        return () if self._target is None else self._target.shape

    @property
    def out_dtype(self) -> DType | None:
        return None if self._target is None else self._target.dtype

    def reads(self, values: Sequence[Any]) -> None:
        """Tells of other arrays that are read, such as those that a function captures.

        `result` will not overlap them. A call that nothing else has placed moves to their device.
        """
        self._read = [as_local(value) for value in values if isinstance(value, _ARRAY_TYPES)]
        if self._homeless and (home := home_of(values)) not in (None, self.device):
            self.device = home
            self.operands = self._placed(*self._homeless)

    def empty(self, shape: Axes, dtype: Any) -> Local:
        """Uninitialised and contiguous, for scratch."""
        return allocate(self.device, shape, dtype)

    def result(
        self,
        shape: Axes,
        dtype: Any,
        *,
        in_place: bool = False,
        strided: bool = False,
        casting: Any = "same_kind",
    ) -> Local:
        """Checks `out=`, and gives the array to compute the result in, to be passed to `give`.

        It has exactly this shape and dtype, is contiguous, and overlaps no operand: `out` itself
        if that is so, and otherwise a new array. `strided` allows any layout, and `in_place`
        allows the very elements of an operand.
        """
        target = self._target
        if target is None:
            return allocate(self.device, shape, dtype)
        if target.shape != shape:
            raise ArrayError(f"`out` has the shape {target.shape}, but the result has {shape}")
        if target.dtype != dtype:
            check_cast(np.dtype(dtype), target.dtype, casting)
        elif self._is_usable(target, in_place) and (strided or is_contiguous(target)):
            return target
        return allocate(self.device, shape, dtype)

    def give(self, result: Local) -> Any:
        """What to return: `out`, filled, or else `result` as the kind of array that was passed."""
        if self._out is None:
            return self.wrap(result)
        if result is not self._target:
            self._fill_out(result)
        borrowing.note_write(self._out)
        borrowing.write_back(self._out)
        return self._out

    def wrap(self, result: Local) -> Any:
        """A new array as the kind that was passed, whatever `out` is."""
        kind = self._kind
        stays_ours = isinstance(kind, Array) or (OPEN and recording.has_stand_ins())
        if kind is None and not stays_ours:
            return to_host(result)
        if stays_ours:
            array = as_device_array(result)
            array._is_scalar = not array.ndim
            return array
        return as_foreign(result, kind)

    def scalar(self, result: Local) -> Any:
        """The one element of an array, once it is computed: a NumPy scalar, a tuple or a struct."""
        recording.refuse("a result that is one number", "pass a 0-D array as `out=`")
        host = to_host(result)
        return host_value(host[(0,) * host.ndim], host.dtype)

    def give_scalar(self, result: Local) -> Any:
        """A result that is one number. In an operator that is being traced, it stays an array."""
        is_traced = recording.has_stand_ins() or tensors.is_placeholder(self._kind)
        if is_traced and not result.dtype.names:
            return self.wrap(result.reshape(()))
        return self.scalar(result)

    def _found(self, value: Any, scalars: bool) -> Any:
        if type(value) is np.ndarray:
            return value
        if isinstance(value, Array):
            self._kind = value
            return self._claim(value)
        if scalars and (value is None or is_scalar(value)):
            return value
        if value is None:
            raise ArrayTypeError("an array is needed, not None")
        array = as_array("array", value)
        if array is None:
            return _Listed(value)
        if self._kind is None and not isinstance(value, np.ndarray):
            self._kind = value
        return self._claim(array)

    def _found_out(self, out: Any) -> Local:
        borrowing.unshare(out)
        array = as_array("out", out)
        if array is None:
            raise ArrayTypeError(f"`out` must be an array, not {describe(out)}")
        if problem := overlaps.write_problem(array):
            raise ArrayError(f"`out` is {problem}")
        check_element(array.dtype, "out")
        return as_local(self._claim(array))

    def _claim(self, array: Any) -> Any:
        if isinstance(array, View) and array._memory.device is not self.device:
            if self.device is not None:
                raise LaunchError(
                    f"an array is on {array.device}, but the call is on {self.device}: a call "
                    "runs on one device, and `to_device` copies an array to another"
                )
            self.device = array._memory.device
        return array

    def _placed(self, found: list[Any], precise: bool) -> list[Any]:
        if _Listed in map(type, found):
            dtypes = [x.dtype for x in (*found, self._target) if isinstance(x, _ARRAY_TYPES)]
            wide = precise or any(dtype.name in _WIDE for dtype in dtypes)
            wide = wide and has_float64(self.device)
            found = [from_python(x.value, None, wide) if type(x) is _Listed else x for x in found]
        return [self._local(x) if isinstance(x, _ARRAY_TYPES) else x for x in found]

    def _local(self, array: HostArray | View) -> Local:
        if isinstance(array, View):
            return as_local(array)
        if array.dtype.char not in "?bBhHiIlLqQefd":
            check_element(array.dtype)
        if not self.device._context.traits.host_memory:
            return asarray(array, device=self.device)
        if overlaps.is_native(array):
            return array
        native = np.empty(array.shape, array.dtype.newbyteorder("="))
        copies.copy(native, array)
        return native

    def _is_usable(self, target: Local, in_place: bool) -> bool:
        if isinstance(target, np.ndarray) and not (self.serial and overlaps.is_native(target)):
            return False
        if not is_contiguous(target) and overlaps.overlaps_itself(target):
            return False
        if any(may_overlap(target, array) for array in self._read):
            return False
        return not any(
            may_overlap(target, operand) and not (in_place and same_elements(target, operand))
            for operand in self.operands
        )

    def _fill_out(self, result: Local) -> None:
        target: Local = self._target
        if self.serial or not isinstance(target, np.ndarray):
            assign(target, result, self.device)
        elif same_dtype(target.dtype, result.dtype):
            copies.copy(target, result)
        else:  # it is converted on its way to the host
            pinned.settle(target, written=True)
            np.copyto(target, values_of(result, "an `out` of another dtype"), casting="unsafe")


def home_of(values: Sequence[Any]) -> Any:
    """The device of the first value that lives on one, or None."""
    arrays = (as_array("array", value) for value in values)
    return next((array._memory.device for array in arrays if isinstance(array, View)), None)


def is_scalar(value: object) -> bool:
    """A number, a record or a struct."""
    return is_number(value) or isinstance(value, np.void) or structs.of_value(value) is not None


def is_tuple_of_arrays(value: object) -> bool:
    if type(value) is not tuple or not value:
        return False
    return all(as_array("array", item) is not None for item in value)


def check_element(dtype: DType, name: str = "array") -> None:
    try:
        data_of(name, dtype)
    except LaunchError as error:
        raise ArrayTypeError(str(error)) from None


def check_cast(source: DType, target: DType, casting: Any = "same_kind") -> None:
    of, to = (np.dtype(np.float16) if is_half(d) else d for d in (source, target))
    if (of.names is None) != (to.names is None) or not np.can_cast(of, to, casting):
        raise ArrayTypeError(
            f"cannot cast the result from {source} to {target} with casting rule {casting!r}: "
            "convert it with `astype`"
        )
