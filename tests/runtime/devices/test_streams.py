"""Order across streams. An emulator runs a stream's work only when something waits for it."""

import gc
import weakref

import numpy as np
import pytest

import polykern as pk
from polykern.runtime.devices import queues
from tests.runtime.devices import variants
from tests.runtime.devices.variants import move, step

pytestmark = pytest.mark.needs("clang")


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    return variants.install(monkeypatch)


def ones(n=4, device="gpu"):
    return pk.asarray(np.ones(n, np.int32), device=device)


@pytest.mark.parametrize("device", ["cpu", "gpu:1"])
def test_streams_and_events(device):
    a, first, second = ones(device=device), pk.Stream(device), pk.Stream(device, priority=-1)
    assert (second.device, second.priority) == (pk.device(device), -1)
    start = pk.Event().record(first)
    step(a, 1, ndrange=4, stream=first)
    second.wait(first)
    step(a, 2, ndrange=4, stream=second)
    end = second.record()
    assert end.query() == (device == "cpu")
    assert start.elapsed_time(end) > 0
    assert start.query()
    assert end.query()
    assert a.numpy().tolist() == [14] * 4


def test_work_on_the_same_bytes_keeps_its_order():
    a, seen = ones(), ones()
    streams = [pk.Stream("gpu") for _ in range(3)]
    step(a, 1, ndrange=4, stream=streams[0])
    move(seen, a, ndrange=4, stream=streams[1])
    step(a[1:], 2, ndrange=3, stream=streams[2])
    assert a.numpy().tolist() == [4, 14, 14, 14]
    assert seen.numpy().tolist() == [4] * 4


def test_streams_that_write_different_bytes_do_not_wait(gpu):
    a, source, streams = ones(8), ones(), [pk.Stream("gpu"), pk.Stream("gpu")]
    for _ in range(2):
        move(a[:4], source, ndrange=4, stream=streams[0])
        move(a[4:], source, ndrange=4, stream=streams[1])
    assert not gpu.calls_of("wait")


def test_an_explicit_wait_is_not_repeated(gpu):
    a, first, second = ones(), pk.Stream("gpu"), pk.Stream("gpu")
    step(a, 1, ndrange=4, stream=first)
    second.wait(first.record())
    step(a, 2, ndrange=4, stream=second)
    assert len(gpu.calls_of("wait")) == 1


def test_many_ranges_are_all_remembered():
    count = 2 * queues.MAX_RANGES + 1
    a, stream = ones(count), pk.Stream("gpu")
    for i in range(count):
        step(a[i : i + 1], 1, ndrange=1, stream=stream)
    assert a[:1].numpy().tolist() == [4]


def test_reused_memory_waits_for_its_last_user(gpu):
    source, result, stream = ones(), pk.zeros(4, np.int32, device="gpu"), pk.Stream("gpu")
    move(result, source, ndrange=4, stream=stream)
    del source, stream
    other = pk.asarray(np.full(4, 9, np.int32), device="gpu")
    assert len(gpu.calls_of("allocate")) == 2
    assert (result.numpy().tolist(), other.numpy().tolist()) == ([1] * 4, [9] * 4)


def test_pinned_copies_are_asynchronous():
    a, stream = ones(), pk.Stream("gpu")
    host = pk.pinned_empty(6, np.int32, device="gpu")
    host[:] = 0
    pk.copy(host[1:5], a, stream)
    assert not host.any()
    stream.synchronize()
    assert host.tolist() == [0, 1, 1, 1, 1, 0]


@pytest.mark.parametrize("reader", ["host", "stream", "device", "launch"])
def test_what_reads_pinned_memory_waits_for_a_copy_into_it(reader):
    host = pk.pinned_empty(4, np.int32, device="gpu")
    host[:] = 0
    result = np.zeros(4, np.int32)
    if reader in ("stream", "device"):
        result = pk.asarray(result, device="gpu:0" if reader == "stream" else "gpu:1")
    pk.copy(host, ones(), pk.Stream("gpu"))
    if reader == "launch":
        move(result, host, ndrange=4, device="gpu")
    else:
        pk.copy(result, host, pk.Stream(getattr(result, "device", "cpu")))
    assert np.asarray(result).tolist() == [1] * 4


def test_pinned_memory_lives_as_long_as_its_copy():
    a, host = ones(), pk.pinned_empty(4, np.int32, device="gpu")
    host[:] = 5
    pk.copy(a, host, pk.Stream("gpu"))
    alive = weakref.ref(host.base)
    del host
    gc.collect()
    assert alive() is not None
    pk.synchronize()
    assert alive() is None
    assert a.numpy().tolist() == [5] * 4


def test_ordinary_host_memory_is_done_with_when_a_copy_returns():
    a, host, stream = ones(), np.full(4, 5, np.int32), pk.Stream("gpu")
    pk.copy(a, host, stream)
    host[:] = 0
    pk.copy(host, a, stream)
    assert host.tolist() == [5] * 4


def test_synchronize_waits_for_an_event_on_an_idle_stream():
    event = pk.Stream("gpu").record()
    pk.synchronize()
    assert event.query()


def test_waiting_across_devices():
    waits = [lambda e: pk.Stream("gpu:1").wait(e), lambda e: pk.synchronize("gpu")]
    for wait in waits:
        stream = pk.Stream("gpu")
        step(ones(), 1, ndrange=4, stream=stream)
        event = stream.record()
        pk.synchronize("gpu:1")
        assert not event.query()
        wait(event)
        assert event.query()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: pk.Stream("gpu", "high"), "`priority` must be an int, not 'high'"),
        (lambda: pk.Stream().wait(1), "a pk.Event or a pk.Stream, not 1"),
        (lambda: pk.Stream().wait(pk.Event()), "has not been recorded"),
        (lambda: pk.Event().record().elapsed_time(1), "`end` must be a pk.Event"),
        (lambda: pk.Event().record().elapsed_time(pk.Event().record("gpu")), "on cpu and gpu:0"),
    ],
)
def test_errors(action, message):
    with pytest.raises(pk.DeviceError, match=message):
        action()
