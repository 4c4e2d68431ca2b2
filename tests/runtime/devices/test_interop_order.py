"""Arrays shared on emulated GPUs, where work is so late that any missing wait shows."""

import gc
import sys
import weakref
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polykern as pk
import tests.emulators  # noqa: F401
from polykern.conformance._kernels.devices import relay, step, stepped
from polykern.runtime import devices
from polykern.runtime.devices import queues
from polykern.runtime.memory.interop import dlpack, owners
from tests.gpu_check import interop
from tests.gpu_check.interop import VALUES, our_step, their_step
from tests.runtime.devices.emulated_library import Library

pytestmark = pytest.mark.needs("clang")


@pytest.fixture
def device(request, monkeypatch):
    """Of all that claim the same GPU, the one that is found."""
    chosen = pk.device(getattr(request, "param", "cuda-emu"))
    monkeypatch.setattr(devices, "opened", lambda: [chosen, pk.device("cuda-emu:0")])
    monkeypatch.setitem(sys.modules, "cupy", None)  # the real one has no GPU here
    monkeypatch.setitem(sys.modules, "torch", None)  # whether or not another test has imported it
    monkeypatch.setattr(interop, "LARGE", 2000)
    monkeypatch.setattr(queues, "MAX_LOAN_BYTES", 4004)
    return chosen


@pytest.fixture
def stranger(device):
    library = Library(device)
    with library.on_new_stream():
        yield library


@pytest.fixture
def cupy(device, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", Library(device))
    return sys.modules["cupy"]


def failures(device):
    results = list(interop.run("cupy", device))
    assert len(results) >= 6
    return {result.name: result.detail for result in results if result.status != "passed"}


def interface_of(array, **changes):
    interface = array.elements.__array_interface__ | changes
    return SimpleNamespace(__cuda_array_interface__=interface, owner=array)


@pytest.mark.parametrize("device", ["cuda-emu:0", "cuda-emu:1", "hip-emu"], indirect=True)
def test_order_with_cupy(device, cupy):
    assert failures(device) == {}


def test_the_checks_notice_the_wrong_stream(device, cupy, monkeypatch):
    monkeypatch.setattr(owners._CuPy, "stream_finder", lambda self: lambda: (0, None))
    wrong = {"launch_waits_for_library", "library_waits_for_launch", "launches_land_in_a_capture"}
    assert wrong <= failures(device).keys()


def test_order_on_the_default_stream(device, cupy):
    library = interop.CuPy(cupy, device)
    for check in interop.WRITABLE:
        check(library, device)


def test_a_launch_does_not_hold_back_the_host(cupy):
    x = cupy.array(VALUES)
    cupy.asnumpy(x)
    our_step(x, 1)
    assert_array_equal(x.elements, VALUES)
    assert_array_equal(cupy.asnumpy(x), stepped(VALUES, 1))


def test_a_library_that_does_not_tell_its_stream(stranger):
    x = stranger.array(VALUES)
    their_step(x, 1)
    our_step(x, 2)
    their_step(x, 3)
    assert_array_equal(stranger.asnumpy(x), stepped(VALUES, 1, 2, 3))


@pytest.mark.parametrize("device", ["cuda-emu:0", "cuda-emu:1"], indirect=True)
def test_the_cuda_array_interface_alone(device, stranger):
    x = stranger.array(VALUES)
    shared = interface_of(x[::-1], stream=stranger.current.ptr)
    assert pk.asarray(shared).device is device
    their_step(x, 1)
    our_step(shared, 2)
    their_step(x, 3)
    assert_array_equal(stranger.asnumpy(x), stepped(VALUES, 1, 2, 3))


def test_an_interface_with_no_stream(stranger):
    x = stranger.array(VALUES)
    stranger.asnumpy(x)
    our_step(interface_of(x, version=2), 1)
    assert_array_equal(x.elements, stepped(VALUES, 1))


@pytest.mark.parametrize("device", ["cuda-emu:0", "cuda-emu:1"], indirect=True)
@pytest.mark.parametrize(
    "use",
    [
        lambda shared, other: our_step(shared, 2),
        lambda shared, other: our_step(shared, 2, pk.Stream(other.device)),
        lambda shared, other: [our_step(pk.asarray(shared, copy=False), 2)],
        lambda shared, other: [pk.copy(other, shared), our_step(other, 2), pk.copy(shared, other)],
    ],
    ids=["launch", "stream", "asarray", "copy"],
)
def test_an_interface_with_no_stream_is_ordered_with_the_default_one(device, use):
    """As numba-cuda's arrays are."""
    library, other = Library(device), pk.empty(1001, np.int32, device=device)
    x = library.array(VALUES)
    for _ in range(2):  # the second launch is warm
        their_step(x, 1)
        use(interface_of(x, stream=None), other)
        their_step(x, 3)
    assert_array_equal(library.asnumpy(x), stepped(VALUES, *[1, 2, 3] * 2))


def test_a_reversed_view_is_exported_so_that_pytorch_refuses_it(device, cupy, monkeypatch):
    ours = pk.asarray(VALUES, device=device)
    monkeypatch.setitem(sys.modules, "torch", mock.Mock(**{"cuda.is_initialized": bool}, Tensor=()))
    views = (ours, ours[::-1][:1], ours[::-1])
    assert [view.__cuda_array_interface__["data"][1] for view in views] == [False, False, True]
    assert views[1].__cuda_array_interface__["strides"] == (4,)
    assert_array_equal(cupy.asnumpy(cupy.from_dlpack(ours[::-1])), VALUES[::-1])
    monkeypatch.setitem(sys.modules, "torch", None)
    assert ours[::-1].__cuda_array_interface__["data"][1] is False


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda start: {"data": (start, True)}, "`target` is read-only"),
        (lambda start: {"data": (start + 1, False)}, "unaligned or byte-swapped"),
        (lambda start: {"strides": (2,)}, "unaligned or byte-swapped"),
        (lambda start: {"typestr": ">i4"}, "unaligned or byte-swapped"),
        (lambda start: {"mask": VALUES}, "it has a mask"),
        (lambda start: {"data": (VALUES.ctypes.data, False)}, "in no GPU's memory"),
    ],
)
def test_interfaces_that_are_refused(stranger, changes, message):
    x = stranger.array(VALUES)
    with pytest.raises(pk.LaunchError, match=message):
        our_step(interface_of(x, **changes(x.elements.ctypes.data)), 1)


def test_overlapping_views_of_a_foreign_array(cupy):
    x, out = cupy.array(VALUES), np.zeros(500, np.int32)
    assert "restrict" not in relay.source("cuda", x[:-1], x[1:], out)
    assert "restrict" in relay.source("cuda", x[:500], x[500:], out)
    relay(x[:-1], x[1:], out, ndrange=500)
    assert_array_equal(out, range(500))


def test_a_foreign_array_decides_the_device(device, cupy):
    with pytest.raises(pk.LaunchError, match=f"`source` is on {device}, but `device` is cpu"):
        step(cupy.array(VALUES), VALUES.copy(), 1, ndrange=1, device="cpu")


def test_an_empty_foreign_array(device, cupy):
    assert pk.asarray(cupy.array(VALUES)[:0]).numpy().shape == (0,)


@pytest.mark.parametrize("earlier", [0, 1], ids=["first", "warm"])
def test_a_foreign_array_lives_as_long_as_a_launch_on_another_stream(device, cupy, earlier):
    out, stream = pk.empty(1001, np.int32, device=device), pk.Stream(device)
    for _ in range(1 + earlier):
        step(x := cupy.array(VALUES), out, 1, ndrange=1001, stream=stream)
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive()
    stream.synchronize()
    assert_array_equal(out.numpy(), stepped(VALUES, 1))
    gc.collect()
    assert not alive()


def test_exported_memory_is_reused_only_after_the_consumers_work(device, cupy):
    with cupy.on_new_stream():
        theirs = cupy.from_dlpack(pk.asarray(VALUES, device=device))
        address, seen = theirs.elements.ctypes.data, []
        raw = dlpack.read(theirs.__dlpack__(stream=-1)).as_numpy(None)
        cupy.queue(lambda: seen.append(raw.copy()))
        del theirs
        gc.collect()
        successor = pk.asarray(-VALUES, device=device)
        assert successor.__cuda_array_interface__["data"][0] == address
        assert_array_equal(seen, [VALUES])


def test_an_export_by_interface_is_ordered_with_the_current_stream(device, cupy):
    ours = pk.asarray(VALUES, device=device)
    with cupy.on_new_stream():
        their_step(cupy.asarray(ours), 1)
    assert_array_equal(ours.numpy(), stepped(VALUES, 1))


def test_a_strangers_stream_may_be_destroyed_after_an_export(device):
    library, ours = Library(device), pk.asarray(VALUES, device=device)
    our_step(ours, 1)
    with library.on_new_stream():
        assert_array_equal(library.asnumpy(library.from_dlpack(ours)), stepped(VALUES, 1))
    gc.collect()
    our_step(ours, 2)
    assert_array_equal(ours.numpy(), stepped(VALUES, 1, 2))


@pytest.mark.parametrize(
    ("device", "place"), [("cuda-emu:1", (2, 1)), ("hip-emu", (10, 0))], indirect=["device"]
)
@pytest.mark.parametrize("max_version", [None, (1, 1)])
def test_a_capsule_names_the_device_and_holds_the_array(device, place, max_version):
    ours = pk.asarray(VALUES.reshape(77, 13), device=device)[5::-2, 1:]
    capsule, alive = ours.__dlpack__(max_version=max_version), weakref.ref(ours._memory)
    assert ours.__dlpack_device__() == tuple(dlpack._open(capsule)[0].device) == place
    assert ('"dltensor_versioned"' if max_version else '"dltensor"') in repr(capsule)
    del ours
    gc.collect()
    assert_array_equal(dlpack.read(capsule).as_numpy(None), VALUES.reshape(77, 13)[5::-2, 1:])
    del capsule
    assert not alive()


def test_an_export_to_the_cpu_is_a_copy(device):
    ours = pk.asarray(VALUES, device=device)
    assert_array_equal(np.from_dlpack(ours, device="cpu"), VALUES)
    with pytest.raises(BufferError, match="only a copy"):
        np.from_dlpack(ours, device="cpu", copy=False)
    with pytest.raises(BufferError, match="another GPU"):
        ours.__dlpack__(dl_device=(2, 1))


@pytest.mark.parametrize(("name", "stream"), [("cuda-emu", -2), ("cuda-emu", "0"), ("hip-emu", 1)])
def test_streams_that_dlpack_forbids(name, stream):
    with pytest.raises(BufferError, match="not one of DLPack's streams"):
        pk.empty(3, device=name).__dlpack__(stream=stream)


def test_what_other_devices_do_not_export():
    for name in ("cpu", "hip-emu", "metal-emu"):
        assert not hasattr(pk.empty(3, device=name), "__cuda_array_interface__")
    with pytest.raises(BufferError, match="DLPack cannot share memory on metal-emu:0"):
        pk.empty(3, device="metal-emu").__dlpack__()


@pytest.mark.parametrize(("limit", "value"), [("MAX_LOANS", 3), ("MAX_LOAN_BYTES", 2 * 32)])
def test_borrowed_temporaries_do_not_pile_up(cupy, monkeypatch, limit, value):
    monkeypatch.setattr(queues, limit, value)
    source, seen = pk.asarray(np.arange(8, dtype=np.int32), device="cuda-emu"), []
    stream = pk.Stream("cuda-emu")
    for _ in range(10):
        temporary = cupy.array(np.zeros(8, np.int32))
        step(source, temporary, 1, ndrange=8, stream=stream)
        seen.append(weakref.ref(temporary))
    gc.collect()
    assert sum(each() is not None for each in seen) == 3
    assert_array_equal(cupy.asnumpy(temporary), stepped(np.arange(8, dtype=np.int32), 1))
