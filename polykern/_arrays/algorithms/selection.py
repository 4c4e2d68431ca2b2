"""Selecting by a mask: `pk.compress`."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from polykern._arrays.algorithms.scan_launches import Scan, scan_folded, tile_shape
from polykern._arrays.allocation import allocate
from polykern._arrays.conversion import values_of
from polykern._arrays.elementwise.launching import assign
from polykern._arrays.errors import ArrayError, ArrayIndexError, ArrayTypeError
from polykern._arrays.kernels import selection as kernels
from polykern._arrays.operands import Call
from polykern._arrays.shapes import Local, is_contiguous, normal_axis
from polykern.runtime.devices import Device

RUN = 1 << 14  # flags that a CPU's thread takes at a time
INDEX = np.dtype(np.int64)


class MaskShapeError(ArrayError, IndexError):
    """A `ValueError` as from `np.compress`, and an `IndexError` as from `x[mask]`."""


class Selection:
    """The set flags of a `Local` mask, in row-major order. Counting them waits for the device."""

    def __init__(self, mask: Local, device: Device) -> None:
        self._device = device
        self._serial = device._context.traits.serial
        self._flags = _as_flags(mask, device)
        self._group = 1 if self._serial else tile_shape(device, 4)[0]
        parts = -(-mask.size // (RUN if self._serial else self._group * kernels.FLAGS))
        self._ends = allocate(device, (parts,), INDEX)
        self._launch = {"groups": parts, "group_size": self._group, "device": device}
        if self._serial:
            kernels.count_runs(self._flags, self._ends, RUN, **self._launch)
        else:
            kernels.count_tiles(self._flags, self._ends, **self._launch)
        if parts > 1:
            ends = self._ends.reshape(1, parts, 1)
            scan_folded(Scan(operator.add, INDEX, device), ends, ends)
        self.count = int(values_of(self._ends[-1:], "counting a mask")[0]) if parts else 0

    def gather(self, x: Local | None, out: Local) -> None:
        """Fills 1-D `out` with the selected elements of 1-D `x`, or else with their positions."""
        if not self.count:
            return
        if self._serial:
            kernels.select_runs(self._flags, x, self._ends, out, RUN, **self._launch)
        else:
            kernels.select_tiles(self._flags, x, self._ends, out, **self._launch)

    def positions(self) -> Local:
        """As `np.flatnonzero`."""
        positions = allocate(self._device, (self.count,), INDEX)
        self.gather(None, positions)
        return positions


def compress(
    mask: Any, x: Any, axis: int | None = None, out: Any = None, *, device: Any = None
) -> Any:
    """The elements of `x` where `mask` is true, in order.

    A 1-D mask selects as in `np.compress`: along `axis`, or from the flattened array. One with more
    axes selects as `x[mask]` does.
    """
    call = Call(mask, x, device=device, out=out)
    mask, x = call.operands
    if mask.ndim == 1:
        x = x.reshape(-1) if axis is None or not x.ndim else x
        axis = 0 if axis is None else normal_axis(axis, x.ndim)
        before, n, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if len(mask) > n and Selection(mask[n:], call.device).count:
            raise ArrayIndexError(f"the mask selects past the end of an axis of {n} elements")
        mask = mask[:n]
    elif mask.ndim and axis is None and mask.shape == x.shape[: mask.ndim]:
        before, n, after = (), mask.size, x.shape[mask.ndim :]
    else:
        rule = "1-D" if axis is not None else f"1-D, or match the first axes of {x.shape}"
        raise MaskShapeError(f"the mask has the shape {mask.shape}, but it must be {rule}")

    selection = Selection(mask, call.device)
    result = call.result((*before, selection.count, *after), x.dtype)
    if result.size == selection.count:
        selection.gather(x.reshape(-1), result.reshape(-1))
    elif result.size:
        slices = x.reshape(math.prod(before), n, math.prod(after))
        kernels.take_slices(
            slices,
            selection.positions(),
            result.reshape(-1),
            ndrange=result.size,
            device=call.device,
        )
    return call.give(result)


def _as_flags(mask: Local, device: Device) -> Local:
    """Contiguous bytes, which a GPU can read 16 at a time."""
    if mask.dtype.names:
        raise ArrayTypeError("a mask holds bools or numbers, not structs")
    if mask.dtype.itemsize > 1 or not is_contiguous(mask):
        flags = allocate(device, mask.shape, np.bool_)
        assign(flags, mask, device)
        mask = flags
    return mask.reshape(-1).view(np.uint8)
