"""Checks of memory, order and limits. Each takes a device, and raises if the device is wrong."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.testing import assert_array_equal
from numpy.typing import NDArray

import polykern as pk
from polykern.conformance._case import Data
from polykern.conformance._kernels.devices import (
    DTYPES,
    choose,
    choosing,
    mirror,
    pun,
    step,
    stepped,
)
from polykern.runtime.devices import Device

SIZE = 100_003
MORE_THAN_ANY_MEMORY = 1 << 50


def _values(start: int = 0) -> NDArray[np.int32]:
    return np.arange(start, start + SIZE, dtype=np.int32)


def _steps(array: Any, *ks: int, stream: Any = None) -> None:
    for k in ks:
        step(array, array, k, ndrange=array.shape, stream=stream)


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


@contextlib.contextmanager
def raising(kind: type[Exception], saying: object = "") -> Iterator[None]:
    try:
        yield
    except kind as error:
        _require(str(saying) in str(error).replace(",", ""), f"{saying} is not in: {error}")
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def _still_works(device: Device) -> None:
    array = pk.asarray(_values(), device=device)
    _steps(array, 1)
    assert_array_equal(array.numpy(), stepped(_values(), 1))


def round_trips(device: Device) -> None:
    for dtype in filter(device.supports, DTYPES):
        for shape in ((), (0, 3), (1,), (3, 5, 7)):
            host = Data().ints(*shape, low=0, high=100, dtype=dtype)
            array = pk.asarray(host, device=device)
            _require(array.device == device, f"an array for {device} is on {array.device}")
            assert_array_equal(array.numpy(), host, strict=True)


def zeros_in_used_memory(device: Device) -> None:
    pk.asarray(_values(1), device=device).numpy()
    assert_array_equal(pk.zeros(SIZE, np.int32, device=device).numpy(), 0)


def to_another_device(device: Device) -> None:
    array = pk.asarray(_values(), device="cpu").to_device(device)
    _steps(array, 1)
    assert_array_equal(array.to_device("cpu").numpy(), stepped(_values(), 1))


def pinned_copies(device: Device) -> None:
    source, result = (pk.pinned_empty(SIZE, np.int32, device=device) for _ in range(2))
    source[:] = _values()
    first, second = (pk.empty(SIZE, np.int32, device=device) for _ in range(2))
    stream = pk.Stream(device)
    pk.copy(first, source, stream)
    _steps(first, 1, stream=stream)
    pk.copy(second, first, stream)
    pk.copy(result, second, stream)
    stream.synchronize()
    assert_array_equal(result, stepped(_values(), 1))


def out_of_memory(device: Device) -> None:
    with raising(MemoryError):
        pk.empty(MORE_THAN_ANY_MEMORY, np.uint8, device=device)
    _still_works(device)


def launches_on_device_views(device: Device) -> None:
    host = _values()
    array = pk.asarray(host, device=device)
    for source, target in (np.s_[3:104, 501:602], np.s_[1300:999:-3, 1001:1302:3]):
        step(array[source], array[target], 1, ndrange=101)
        host[target] = stepped(host[source], 1)
    assert_array_equal(array.numpy(), host)


def copies_of_device_views(device: Device) -> None:
    host = _values()[:143].reshape(11, 13)
    array = pk.asarray(host, device=device)
    assert_array_equal(array[9:2:-2, 1::3].numpy(), host[9:2:-2, 1::3])
    pk.copy(array[1:4, ::2], -host[:3, :7])
    host[1:4, ::2] = -host[:3, :7]
    assert_array_equal(array.numpy(), host)


def overlapping_copy(device: Device) -> None:
    array = pk.asarray(_values(), device=device)
    pk.copy(array[5:], array[:-5])
    assert_array_equal(array.numpy(), np.concatenate([_values()[:5], _values()[:-5]]))


def overlapping_dtypes(device: Device) -> None:
    floats, out = np.zeros(4, np.float32), np.zeros(1, np.float32)
    if device.name == "cpu":
        pun(floats, floats.view(np.int32), out, ndrange=1, device=device)
        assert_array_equal(out, [2])
    else:
        with raising(pk.LaunchError, "different dtypes"):
            pun(floats, floats.view(np.int32), out, ndrange=1, device=device)
    fields = np.zeros(4, "f4, i4")  # interleaved, but apart
    pun(fields["f0"], fields["f1"], out, ndrange=1, device=device)
    assert_array_equal([out[0], *fields[0].item()], [1, 1, 0x40000000])


def order_in_a_stream(device: Device) -> None:
    for stream in (None, pk.Stream(device), pk.Stream(device, priority=-1)):
        array = pk.asarray(_values(), device=device)
        pk.synchronize(device)
        _steps(array, *range(8), stream=stream)
        pk.synchronize(device)
        assert_array_equal(array.numpy(), stepped(_values(), *range(8)))


def events_between_streams(device: Device) -> None:
    array = pk.asarray(_values(), device=device)
    pk.synchronize(device)
    one, other = pk.Stream(device), pk.Stream(device)
    for k in range(8):
        _steps(array, k, stream=one)
        other.wait(one.record())
        one, other = other, one
    one.synchronize()
    assert_array_equal(array.numpy(), stepped(_values(), *range(8)))


def elapsed_time(device: Device) -> None:
    array, stream = pk.asarray(_values(), device=device), pk.Stream(device)
    start = stream.record()
    _steps(array, *range(8), stream=stream)
    end = stream.record()
    end.synchronize()
    _require(start.query() and end.query(), "an event is not done after a wait for it")
    _require(start.elapsed_time(end) > 0, "eight launches took no time")


def dropped_while_in_use(device: Device) -> None:
    stream = pk.Stream(device)
    source, result = pk.asarray(_values(), device=device), pk.empty(SIZE, np.int32, device=device)
    pk.synchronize(device)
    step(source, result, 1, ndrange=SIZE, stream=stream)
    del source
    gc.collect()
    for successor in [pk.asarray(_values(7), device=device) for _ in range(3)]:
        assert_array_equal(successor.numpy(), _values(7))
    stream.synchronize()
    assert_array_equal(result.numpy(), stepped(_values(), 1))


def dropped_in_a_cycle(device: Device) -> None:
    cycle: list[object] = [pk.asarray(_values(), device=device)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    _still_works(device)


def host_data_changed_after_upload(device: Device) -> None:
    host = _values()
    array = pk.asarray(host, device=device)
    host[:] = 0
    assert_array_equal(array.numpy(), _values())


def too_large_a_group(device: Device) -> None:
    items = device.max_group_size + 1
    with raising(pk.LaunchError, device.max_group_size):
        mirror(_values(), items, groups=1, group_size=items, device=device)
    _still_works(device)


def too_much_shared_memory(device: Device) -> None:
    with raising(pk.LaunchError, device.shared_bytes):
        mirror(_values(), device.shared_bytes // 4 + 1, groups=1, group_size=8, device=device)
    _still_works(device)


def dtypes_that_it_lacks(device: Device) -> None:
    for dtype in DTYPES:
        if not device.supports(dtype):
            launch = choosing(Data(), dtype)
            with raising(pk.UnsupportedError, dtype):
                choose(*launch.arguments, **launch.keywords, device=device)


def host_keeps_subnormals(device: Device) -> None:
    """A library that was built with fast math can switch them off for the whole process."""
    smallest = np.ones(1, np.uint32).view(np.float32)
    assert_array_equal((smallest * 2).view(np.uint32), 2)
