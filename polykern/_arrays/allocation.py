"""New arrays that no kernel has to compute, so that making one imports little."""

from __future__ import annotations

from typing import Any

import numpy as np

from polykern._arrays.array import Array
from polykern._arrays.shapes import (
    Local,
)
from polykern.runtime import devices, recording
from polykern.runtime.devices import Device
from polykern.runtime.launch.scalars import element_dtype
from polykern.runtime.memory import copies
from polykern.runtime.memory.windows import Axes, parse_shape
from polykern.runtime.recording import OPEN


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


def allocate(device: Device, shape: Axes, dtype: Any) -> Local:
    if not device._context.traits.host_memory:
        return Array._allocate(device, shape, np.dtype(dtype))
    try:
        if not (OPEN and recording.current()):  # which may have memory of its own
            return np.empty(shape, dtype)
    except (MemoryError, ValueError):  # for the error that every device gives
        pass
    return Array._allocate(device, shape, np.dtype(dtype))._host
