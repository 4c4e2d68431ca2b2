"""`pk.copy`, between any two arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polykern.runtime import recording
from polykern.runtime.devices.queues import Queue
from polykern.runtime.devices.streams import (
    WHAT_STREAMS_ARE,
    Stream,
    as_stream,
    default_queue,
    home_of,
    is_foreign,
)
from polykern.runtime.launch.arguments import as_array, describe
from polykern.runtime.launch.scalars import data_of, same_dtype
from polykern.runtime.memory import file_maps, overlaps, pinned, transfers
from polykern.runtime.memory.interop import borrowing
from polykern.runtime.memory.storage import HostArray, View, spanned
from polykern.runtime.memory.windows import Window, merge_axes, slowest_first
from polykern.transpiler import structs
from polykern.transpiler.errors import ArrayError
from polykern.transpiler.specialisation import MAX_RANK, layout_of


class Copy(NamedTuple):
    """As a recorded step. The two have one shape and dtype, are not empty, and may overlap."""

    target: HostArray | View
    source: HostArray | View
    output: object  # the target, as the caller has it
    stream: Stream | None

    def run(self) -> None:
        copy(self.output, self.source, self.stream)


class Clear(NamedTuple):
    """As a recorded step. The target is the whole of its memory, and is not empty."""

    target: View

    def run(self) -> None:
        clear(self.target, is_new=False)


def copy(dst: Any, src: Any, stream: Any = None) -> None:
    """Copies `src` into `dst`, which has the same shape and dtype. They may overlap.

    With a `stream`, a copy within its device, or between that and its pinned memory, may return
    before it has finished. Later work on the device waits for it, but code on the host
    must synchronise before it touches the pinned array.
    """
    borrowing.unshare(dst)
    target, source = _operand("dst", dst), _operand("src", src)
    if target.shape != source.shape or not same_dtype(target.dtype, source.dtype):
        raise ArrayError(
            f"cannot copy {source.dtype} of shape {source.shape} into {target.dtype} of shape "
            f"{target.shape}: the dtypes and the shapes must be the same"
        )
    if problem := overlaps.write_problem(target):
        raise ArrayError(f"`dst` is {problem}")
    homes = [array.device for array in (target, source) if isinstance(array, View)]
    if is_foreign(stream):
        stream = as_stream(stream, homes[0]) if homes else None
    if stream is not None and not isinstance(stream, Stream):
        raise ArrayError(f"{WHAT_STREAMS_ARE}, not {describe(stream)}")
    if stream and homes and stream.device not in homes:
        raise ArrayError(f"`stream` is on {stream.device}, but the copy uses {homes[0]}")
    if not target.size:
        return
    if recorded := recording.current():
        recorded.add(Copy(target, source, dst, stream))
        return
    borrowing.note_write(dst)
    if isinstance(target, View) and isinstance(source, View) and homes[0] is not homes[1]:
        between = np.empty(source.shape, source.dtype)
        _download(between, source, _on(source, stream))
        _upload(target, between, _on(target, stream))
    elif isinstance(target, View):
        if isinstance(source, View):
            _within_device(target, source, stream)
        else:
            _upload(target, source, stream)
    elif isinstance(source, View):
        _download(target, source, stream)
    else:
        pinned.settle(target, written=True)
        pinned.settle(source, written=False)
        np.copyto(target, source.copy() if file_maps.may_overlap(target, source) else source)
    borrowing.write_back(dst)


def clear(view: View, is_new: bool = True) -> None:
    """Zeroes an array that is the whole of its memory."""
    if recorded := recording.current():
        if view.size:
            recorded.add(Clear(view))
    elif hasattr(view.device._context.driver, "clear"):
        transfers.clear(_queue(view, None), view)
    elif view.device._context.traits.pooled:
        _clear_by_kernel(view)
    elif not is_new:
        copy(view, np.zeros(view.shape, view.dtype))


def simplified(step: Copy | Clear) -> list[Any]:
    """A step within a GPU, as launches and as copies of packed whole words that do not overlap."""
    with recording.Recording() as recorded:
        if isinstance(step, Clear):
            _clear_by_kernel(step.target)
        else:
            assert isinstance(step.target, View) and isinstance(step.source, View)
            _within_device(step.target, step.source, None)
    return recorded.steps


def _clear_by_kernel(view: View) -> None:
    from polykern.runtime.memory import copy_kernels

    words = -(-view.size * view.itemsize // 4)  # the pool rounds sizes up
    whole = view._through(Window.packed((words,), 4), np.dtype(np.uint32))
    copy_kernels.clear(whole, ndrange=words)


def _operand(name: str, value: object) -> HostArray | View:
    array = as_array(name, value)
    if array is None:
        raise ArrayError(f"`{name}` must be an array, not {describe(value)}")
    return overlaps.located(array)


def _on(view: View, stream: Stream | None) -> Stream | None:
    return stream if stream and stream.device is view.device else None


def _queue(view: View, stream: Stream | None) -> Queue:
    return stream._queue if stream else default_queue(view.device._context)


def _upload(target: View, source: HostArray, stream: Stream | None) -> None:
    order = slowest_first(target.strides)
    target, source = target._through(target._window.transposed(order)), source.transpose(order)
    packed = target if _is_packed(target) else _like(target)
    queue = _queue(target, stream)
    queue.refuse_capture("a copy reads the host's memory")
    found = pinned.access(source, written=False)
    if stream and found and found[0] is queue.context and _is_packed(source):
        transfers.upload(queue, packed, spanned(source)[0], [found[1]])
    else:
        pinned.settle(source, written=False)
        transfers.upload(queue, packed, spanned(np.asarray(source, target.dtype, "C"))[0])
        queue.synchronize()  # the caller is free to change the source
    if packed is not target:
        _copy_strided(target, packed, stream)


def _download(target: HostArray, source: View, stream: Stream | None) -> None:
    order = slowest_first(source.strides)
    target, source = target.transpose(order), source._through(source._window.transposed(order))
    if not _is_packed(source):
        source, scattered = _like(source), source
        _copy_strided(source, scattered, stream)
    queue = _queue(source, stream)
    queue.refuse_capture("a copy writes the host's memory")
    found = pinned.access(target, written=True)
    if stream and found and found[0] is queue.context and _is_packed(target):
        transfers.download(queue, spanned(target)[0], source, [found[1]])
        return
    pinned.settle(target, written=True)
    packed = target if _is_packed(target) else np.empty(source.shape, source.dtype)
    transfers.download(queue, spanned(packed)[0], source)
    queue.synchronize()
    if packed is not target:
        np.copyto(target, packed)


def _within_device(target: View, source: View, stream: Stream | None) -> None:
    order = slowest_first(target.strides)
    target, source = (v._through(v._window.transposed(order)) for v in (target, source))
    if target._may_overlap(source):
        source, original = _like(source), source
        _within_device(source, original, stream)
    if not (_is_packed(target) and _is_packed(source)):
        _copy_strided(target, source, stream)
    elif not (recorded := recording.current()):
        usages = target._memory.usage, source._memory.usage
        queue = stream._queue if stream else home_of(usages, target.device._context)
        transfers.copy(queue, target, source)
    elif (target._window.offset | source._window.offset | target.size * target.itemsize) % 4:
        _copy_strided(target, source, stream)  # Metal would wait, and copy on the host
    else:
        recorded.add(Copy(target, source, target, stream))


def _copy_strided(target: View, source: View, stream: Stream | None) -> None:
    if hasattr(target.device._context.driver, "copy_strided") and not recording.current():
        transfers.copy_strided(_queue(target, stream), target, source)
        return
    from polykern.runtime.memory import copy_kernels

    # As words: there are fewer kernels, and the device may lack the dtype.
    word = data_of("dst", target.dtype).alignment
    bits, words = np.dtype(f"u{word}"), target.itemsize // word
    to, of = merge_axes(
        [Window(v._window.offset, (*v.shape, words), (*v.strides, word)) for v in (target, source)]
    )
    for index in np.ndindex(to.shape[:-MAX_RANK]):
        part = target._through(to.indexed(index), bits)
        copy_kernels.copy_elements(
            part, source._through(of.indexed(index), bits), ndrange=part.shape, stream=stream
        )


def _like(view: View) -> View:
    return View._allocate(view.device, view.shape, view.dtype)


def _is_packed(array: HostArray | View) -> bool:
    return layout_of(array) == "contiguous" and structs.is_native(array.dtype)
