"""Launches on the current stream of CuPy or PyTorch, and in their graph captures."""

import collections
import gc
import importlib
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polykern as pk
import tests.emulators  # noqa: F401
from polykern.conformance._kernels.devices import relay, step, stepped
from polykern.runtime import devices
from polykern.runtime.memory.interop import lenders
from tests.gpu_check import interop
from tests.gpu_check.interop import VALUES, our_step, their_step
from tests.runtime.devices.emulated_library import Library, LibraryStream, as_cuda_tensors

pytestmark = pytest.mark.needs("clang")


@pytest.fixture
def device(monkeypatch):
    both = [pk.device("cuda-emu:1"), pk.device("cuda-emu:0")]
    monkeypatch.setattr(devices, "opened", lambda: both)
    return both[0]


@pytest.fixture
def cupy(device, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", library := Library(device))
    with library.on_new_stream():
        yield library


@pytest.fixture(params=["cupy", pytest.param("torch", marks=pytest.mark.needs("torch"))])
def theirs(request, cupy, monkeypatch):
    """Gives a launch each array as that library's."""
    if request.param == "cupy":
        return lambda array: array
    return as_cuda_tensors(importlib.import_module("torch"), cupy, monkeypatch)


@pytest.fixture
def captured(cupy, device):
    return interop.CuPy(cupy, device).captured


@pytest.fixture
def calls(cupy, monkeypatch):
    """Counts the vendor's calls that order work."""
    counts, runtime = collections.Counter(), cupy.driver._runtime

    def counted(name, original):
        return lambda *args: counts.update([name]) or original(*args)

    for name in ("eventRecord", "eventSynchronize", "streamWaitEvent", "streamSynchronize"):
        monkeypatch.setattr(runtime, name, counted(name, getattr(runtime, name)))
    return counts


def test_a_launch_is_warm_and_needs_no_event(cupy, theirs, calls, slow_launches):
    x = cupy.array(VALUES)
    for k in range(50):
        their_step(x, k)
        step(theirs(x[k:]), theirs(x[k:]), k, ndrange=len(VALUES) - k)
    assert (len(slow_launches), calls) == (1, {})
    expected = VALUES.copy()
    for k in range(50):
        expected = stepped(expected, k)
        expected[k:] = stepped(expected[k:], k)
    assert_array_equal(cupy.asnumpy(x), expected)


def test_a_warm_launch_follows_the_current_stream(cupy, theirs, device):
    our_step(theirs(cupy.array(VALUES)), 1)
    with cupy.on_new_stream():
        x = cupy.array(VALUES)
        their_step(x, 1)
        our_step(theirs(x), 2)
    gc.collect()  # the stream would go, were it not kept
    pk.synchronize(device)
    assert_array_equal(x.elements, stepped(VALUES, 1, 2))


def test_a_warm_launch_sees_overlap_with_either_kind_of_array(cupy, theirs, device, slow_launches):
    def relayed(pair):
        out = pk.asarray(np.zeros(200, np.int32), device=device)
        relay(*pair(cupy.array(VALUES)), out, ndrange=200)
        return out.numpy()

    for second in (theirs, lambda array: pk.asarray(array, copy=False)):
        slow_launches.clear()
        for _ in range(2):
            relayed(lambda x, second=second: (theirs(x[:500]), second(x[500:])))
        assert len(slow_launches) == 1
        for _ in range(2):
            overlapping = relayed(lambda x, second=second: (theirs(x[:-1]), second(x[1:])))
            assert_array_equal(overlapping, range(200))
        assert len(slow_launches) == 2


def test_warm_launches_with_strides(cupy, theirs, slow_launches):
    x, y = cupy.array(VALUES), cupy.array(VALUES)
    for k in (2, 3, 5):
        step(theirs(x[1::k]), theirs(y[::2]), 0, ndrange=100)
        assert_array_equal(cupy.asnumpy(y)[:200:2], 3 * VALUES[1::k][:100])
    assert len(slow_launches) == 1


def test_a_warm_launch_takes_reversed_arrays_and_refuses_unaligned_ones(cupy):
    x, y = cupy.array(VALUES), cupy.array(VALUES)
    for k in (1, 2):
        step(x[::-k], y, 0, ndrange=100)
        assert_array_equal(cupy.asnumpy(y)[:100], 3 * VALUES[::-k][:100])
    shifted = cupy.ndarray(cupy, x.elements.view(np.uint8)[1:-3].view(np.int32))
    with pytest.raises(pk.LaunchError, match="unaligned"):
        step(shifted[::-1], y, 0, ndrange=100)


def test_a_warm_launch_notices_another_gpu(cupy, theirs):
    x = cupy.array(VALUES)
    our_step(theirs(x), 1)
    elsewhere = Library(pk.device("cuda-emu:0")).array(VALUES)
    elsewhere.__class__ = cupy.ndarray
    with pytest.raises(pk.LaunchError, match="a launch runs on one device"):
        step(theirs(x), theirs(elsewhere), 1, ndrange=1)


def test_a_capture_takes_first_and_warm_launches(cupy, theirs, captured):
    x = cupy.array(VALUES)

    def work():
        fresh = pk.kernel(step.__wrapped__)
        for k in (1, 2):
            fresh(theirs(x), theirs(x), k, ndrange=len(VALUES))

    replay = captured(work)
    gc.collect()
    assert_array_equal(cupy.asnumpy(x), VALUES)
    replay()
    replay()
    assert_array_equal(cupy.asnumpy(x), stepped(VALUES, 1, 2, 1, 2))


def test_a_capture_takes_work_on_polykerns_arrays_alone(
    cupy, theirs, captured, device, monkeypatch
):
    ours, spare = pk.asarray(VALUES, device=device), pk.asarray(-VALUES, device=device)
    if theirs(x := cupy.array(VALUES)) is not x:  # then only PyTorch tells of the capture
        monkeypatch.delitem(sys.modules, "cupy")
    with pk.capture() as graph:
        our_step(ours, 3)
    step(spare, spare, 0, ndrange=len(VALUES))
    pk.synchronize(device)

    def work():
        step(ours, ours, 1, ndrange=len(VALUES))
        pk.kernel(step.__wrapped__)(ours, ours, 2, ndrange=len(VALUES))
        graph.replay()
        pk.copy(spare, ours)
        with pytest.raises(pk.DeviceError, match="is capturing a graph"):
            ours.numpy()

    replay = captured(work)
    assert_array_equal(ours.numpy(), VALUES)
    replay()
    replay()
    assert_array_equal(spare.numpy(), stepped(VALUES, *[1, 2, 3] * 2))


@pytest.mark.needs("torch")
def test_a_resized_tensors_memory_is_not_used_again(cupy, monkeypatch):
    torch = importlib.import_module("torch")
    x = as_cuda_tensors(torch, cupy, monkeypatch)(cupy.array(VALUES))
    x.set_(torch.from_numpy(VALUES).clone())  # a storage that can be resized
    wrapped = pk.asarray(x, copy=False)
    with pk.capture() as graph:
        our_step(x, 1)
    graph.replay()
    x.resize_(100_000)
    for use in (graph.replay, wrapped.numpy, lambda: our_step(wrapped, 1)):
        with pytest.raises(pk.LaunchError, match="has been resized"):
            use()


def test_memory_that_a_capture_has_is_never_used_again(cupy, captured, device):
    x, ours = cupy.array(VALUES), [pk.asarray(VALUES, device=device)]
    replay = captured(lambda: step(ours.pop(), x, 1, ndrange=1001))
    successors = [pk.asarray(-VALUES, device=device) for _ in range(20)]
    replay()
    assert_array_equal(cupy.asnumpy(x), stepped(VALUES, 1))
    assert_array_equal(successors[0].numpy(), -VALUES)


def test_a_capture_takes_one_of_polykerns_graphs(cupy, captured):
    x = cupy.array(VALUES)
    with pk.capture() as graph:
        our_step(x, 1)
    captured(graph.replay)()
    assert_array_equal(cupy.asnumpy(x), stepped(VALUES, 1))


def test_what_a_capture_cannot_hold_is_refused_and_harms_nothing(cupy, captured, device):
    x, host, ours = cupy.array(VALUES), VALUES.copy(), pk.asarray(VALUES, device=device)
    other, busy = pk.Stream(device), pk.asarray(VALUES, device=device)
    pk.sqrt(x), pk.synchronize(device)  # so that the pool has room
    our_step(busy, 1)
    refused = {
        "takes NumPy's arrays": lambda: step(x, host, 1, ndrange=1),
        "another stream needs": lambda: our_step(x, 1, other),
        "no `pk.synchronize": lambda: step(busy, x, 1, ndrange=1),
        "wait for another stream": lambda: cupy.from_dlpack(ours),
        "writes the host's memory": lambda: pk.copy(host, ours, cupy.current),
        "is capturing a graph": lambda: pk.sqrt(x),
    }

    def work():
        for message, use in refused.items():
            with pytest.raises(pk.DeviceError, match=message):
                use()
        our_step(x, 2)

    captured(work)()
    assert_array_equal(cupy.asnumpy(x), stepped(VALUES, 2))


def test_any_stream_of_the_protocol(cupy, device, slow_launches):
    ours, handle = pk.asarray(VALUES, device=device), cupy.current.ptr
    fresh = pk.kernel(step.__wrapped__)
    for stream in (cupy.current, cupy.current, SimpleNamespace(__cuda_stream__=(0, handle))):
        fresh(ours, ours, 1, ndrange=1001, stream=stream)
    assert len(slow_launches) == 2
    pk.copy(x := cupy.array(VALUES), ours, cupy.current)
    own = pk.Stream(device)
    own.wait(cupy.current)
    own.synchronize()
    assert_array_equal(x.elements, stepped(VALUES, 1, 1, 1))
    with pytest.raises(pk.DeviceError, match="version 1"):
        our_step(ours, 1, SimpleNamespace(__cuda_stream__=lambda: (1, handle)))
    with pytest.raises(pk.LaunchError, match="but this work is on cpu"):
        our_step(VALUES.copy(), 1, cupy.current)
    with pytest.raises(pk.DeviceError, match="no stream of CUDA's"):
        pk.Stream("cpu").__cuda_stream__()


def test_a_stream_that_a_library_has_only_the_handle_of_outlives_its_work(cupy, device):
    ours = [pk.Stream(device)]
    with LibraryStream(cupy, ours[0].__cuda_stream__()[1]):
        our_step(x := cupy.array(VALUES), 1)
    ours.clear()
    gc.collect()
    pk.synchronize(device)
    assert_array_equal(x.elements, stepped(VALUES, 1))


def test_streams_that_nobody_synchronises_do_not_pile_up(cupy, monkeypatch):
    monkeypatch.setattr(lenders, "MAX_BUSY", 2)
    monkeypatch.setattr(cupy.driver, "has_happened", lambda event: True)
    x, streams = cupy.array(VALUES), []
    for _ in range(12):
        with cupy.on_new_stream() as stream:
            our_step(x, 1)
            cupy.asnumpy(x)
        streams.append(weakref.ref(stream))
    gc.collect()
    assert sum(stream() is not None for stream in streams) <= 4


@pytest.mark.needs("torch")
def test_autograd_hears_of_a_warm_write_on_a_gpu(cupy, monkeypatch):
    theirs = as_cuda_tensors(importlib.import_module("torch"), cupy, monkeypatch)
    x, y = (theirs(cupy.array(VALUES)) for _ in range(2))
    for k in range(3):
        step(x, y, 1, ndrange=1)
        assert (x._version, y._version) == (0, k + 1)


def test_a_cupy_that_has_no_gpu_is_in_nobodys_way(cupy, device):
    def get_current_stream(index):
        raise RuntimeError("cudaErrorInsufficientDriver")

    cupy.cuda.get_current_stream = get_current_stream
    our_step(ours := pk.asarray(VALUES, device=device), 1)
    assert_array_equal(ours.numpy(), stepped(VALUES, 1))
