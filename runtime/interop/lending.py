"""polykern's arrays, exported to other libraries."""

from __future__ import annotations

from typing import Any

from polykern.runtime.interop import dlpack, lenders, owners
from polykern.runtime.interop.layout import CPU, CUDA, Layout
from polykern.runtime.storage import View

HOST = (CPU, 0)
_DEFAULT, _PER_THREAD = 0, 2  # the handles of a vendor's own streams


def dlpack_device(view: View) -> tuple[int, int]:
    if device := HOST if view._host is not None else view.device._context.properties.dlpack_device:
        return device
    raise BufferError(f"DLPack cannot share memory on {view.device}: use `to_device('cpu')` first")


def capsule(view: View, stream: int | None, max_version: tuple[int, int] | None) -> object:
    device = dlpack_device(view)
    if view._host is not None:
        return dlpack.of_numpy(view._host, max_version)
    if stream != owners.UNORDERED:
        _lend(view, _handle(stream, device[0]))
    return dlpack.make(_layout(view), device, view, max_version)


def cuda_array_interface(view: View) -> dict[str, Any]:
    context = view.device._context
    if context.is_host or (context.properties.dlpack_device or HOST)[0] != CUDA:
        raise AttributeError(f"an array on {view.device} has no __cuda_array_interface__")
    # The consumer names no stream, so the likeliest is taken: one that the user has made current.
    handle = max(owners.current_streams(dlpack_device(view)[1]), default=_DEFAULT)
    _lend(view, handle)
    context.queue.synchronize()  # since some consumers ignore the interface's stream
    return _layout(view).interface() | {"stream": None}


def _layout(view: View) -> Layout:
    address = view._memory.address + view._window.offset
    return Layout(address, view.shape, view.strides, view.dtype, view._writable)


def _handle(stream: object, kind: int) -> int:
    """On CUDA 1 is the default stream, and 2 the thread's own. ROCm has neither."""
    if stream is None or (stream == 1 and kind == CUDA):
        return _DEFAULT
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
        consumer = lenders.adopted(context, handle)
        consumer.wait(context.queue.mark())
        if handle > _PER_THREAD:
            consumer.keeper = consumer.keeper or owners.current_streams(index).get(handle)
        if consumer.keeper or handle == _DEFAULT:
            usage.lender = consumer
