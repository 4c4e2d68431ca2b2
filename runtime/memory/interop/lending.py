"""polykern's arrays, exported to other libraries."""

from __future__ import annotations

import sys
import traceback
from typing import Any

from polykern.runtime.memory.interop import dlpack, lenders, owners
from polykern.runtime.memory.interop.layout import CPU, CUDA, Layout
from polykern.runtime.memory.interop.lenders import DEFAULT, PER_THREAD
from polykern.runtime.memory.storage import View

HOST = (CPU, 0)


def dlpack_device(view: View) -> tuple[int, int]:
    if device := HOST if view._host is not None else view.device._context.properties.dlpack_device:
        return device
    raise BufferError(f"DLPack cannot share memory on {view.device}: use `to_device('cpu')` first")


def capsule(view: View, stream: int | None, max_version: tuple[int, int] | None) -> object:
    device = dlpack_device(view)
    view = _forwards_where_possible(view)
    if _is_reversed(view) and _may_be_for_pytorch(max_version):
        raise BufferError(
            "PyTorch has no negative strides, so it cannot share a reversed view: "
            "pass `copy=True` to `from_dlpack`, or reverse the tensor with its `flip`"
        )
    if view._host is not None:
        return dlpack.of_numpy(view._host, max_version)
    if stream != owners.UNORDERED:
        _lend(view, _handle(stream, device[0]))
    return dlpack.make(_layout(view), device, view, max_version)


def cuda_array_interface(view: View) -> dict[str, Any]:
    context = view.device._context
    if (context.properties.dlpack_device or HOST)[0] != CUDA:
        raise AttributeError(f"an array on {view.device} has no __cuda_array_interface__")
    # The consumer names no stream, so the likeliest is taken: one that the user has made current.
    handle = max(owners.current_streams(dlpack_device(view)[1]), default=DEFAULT)
    _lend(view, handle)
    context.queue.synchronize()  # since some consumers ignore the interface's stream
    view = _forwards_where_possible(view)
    layout = _layout(view)
    if _is_reversed(view) and sys.modules.get("torch"):
        # Nothing tells who is asking. PyTorch refuses this flag, and CuPy ignores it.
        layout = layout._replace(writable=False)
    return layout.interface() | {"stream": None}


def _forwards_where_possible(view: View) -> View:
    """The sign of a stride means nothing along an axis that is never stepped along."""
    if not _is_reversed(view):
        return view
    axes = zip(view.shape, view.strides, strict=True)
    strides = tuple(step if n > 1 and view.size else abs(step) for n, step in axes)
    return view._through(view._window._replace(strides=strides))


def _is_reversed(view: View) -> bool:
    """Given such an array, PyTorch aborts the process."""
    return any(step < 0 for step in view.strides)


def _may_be_for_pytorch(max_version: tuple[int, int] | None) -> bool:
    """The protocol does not name the consumer. NumPy and CuPy give a version; a request with none
    is a user's own, whose capsule may go anywhere."""
    if not sys.modules.get("torch"):
        return False
    callers = (
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    return max_version is None or "torch.utils.dlpack" in callers


def _layout(view: View) -> Layout:
    address = view._memory.address + view._window.offset
    return Layout(address, view.shape, view.strides, view.dtype, view._writable)


def _handle(stream: object, kind: int) -> int:
    """On CUDA 1 is the default stream, and 2 the thread's own. ROCm has neither."""
    if stream is None or (stream == 1 and kind == CUDA):
        return DEFAULT
    if not isinstance(stream, int) or stream < 0 or (stream in (1, 2) and kind != CUDA):
        raise BufferError(f"{stream!r} is not one of DLPack's streams for this device")
    return stream


def _lend(view: View, handle: int) -> None:
    """The consumer's stream waits for the work on the array. Later work is ordered with that
    stream too, unless the stream might by then have been destroyed."""
    context, usage = view.device._context, view._memory.usage
    _, index = dlpack_device(view)
    with context.lock:
        with context.queue.submitting([view._access(written=True)]):
            pass  # the default queue now follows all work on the array
        keeper = owners.current_streams(index).get(handle) if handle > PER_THREAD else None
        consumer = lenders.adopted(context, handle, keeper)
        consumer.wait(context.queue.mark())
        if (consumer.keepers and handle > PER_THREAD) or handle == DEFAULT:
            usage.lender = consumer
