"""Another library's array as one of polykern's, over the same memory."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from polykern.runtime import devices
from polykern.runtime.locks import COMPILING
from polykern.runtime.memory.storage import HostArray, Memory, View
from polykern.transpiler.errors import Error, LaunchError

if TYPE_CHECKING:
    from polykern.runtime.memory.interop.owners import Shortcuts


def is_foreign(value: object) -> bool:
    if isinstance(value, type | np.ndarray | np.generic | View):
        return False
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def borrow(name: object, value: Any) -> HostArray | View:
    try:
        array: HostArray | View = _adopting().adopt(value)
    except Error:
        raise
    except Exception as error:  # libraries refuse in many ways
        raise LaunchError(f"`{name}` cannot be shared with polykern: {error}") from error
    return array


def host_memory(array: object, buffer: HostArray) -> tuple[Memory, bool]:
    """On `cpu`, over the bytes of NumPy's array or another library's; and if that allows writes."""
    if not is_foreign(array):
        return Memory(devices.CPU, buffer), True
    found: tuple[Memory, bool] = _adopting().host_memory(array, buffer)
    return found


def unshare(*outputs: object) -> bool:
    """Comes before a write. True if any has moved to new memory, and must be borrowed again."""
    moved = [_adopting().unshare(output) for output in outputs if is_foreign(output)]
    return any(moved)


def shortcuts(array: object) -> Shortcuts | None:
    found: Shortcuts | None = _adopting().shortcuts(array)
    return found


def note_write(value: object) -> None:
    """Of another library's array, or one of polykern's over such an array's memory."""
    if isinstance(value, View):
        value._memory.note_write()
    elif is_foreign(value):
        _adopting().note_write(value)


def write_back(value: object) -> None:
    """Follows each write to what `borrow` gave, which may have been a copy."""
    if is_foreign(value):
        _adopting().write_back(value)


@functools.cache
def _adopting() -> Any:
    """Imported on first use, since most programs pass no other library's arrays."""
    with COMPILING:
        from polykern.runtime.memory.interop import adopting

    return adopting
