"""`pk.Array`, `pk.copy` and the pool."""

import copy
import pickle

import numpy as np
import pytest

import polykern as pk
from polykern.runtime.memory import pool
from tests.runtime.devices import variants
from tests.runtime.devices.variants import step

pytestmark = pytest.mark.needs("clang")

CUBE = np.arange(2 * 3 * 4, dtype=np.int32).reshape(2, 3, 4)


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    return variants.install(monkeypatch)


@pytest.fixture(params=["cpu", "gpu:0"])
def device(request):
    return pk.device(request.param)


def test_an_array_describes_itself(device):
    a = pk.asarray(CUBE, device=device)
    for name in ("shape", "dtype", "ndim", "size", "strides", "nbytes"):
        assert getattr(a, name) == getattr(CUBE, name)
    assert (a.device, len(a), [row.shape for row in a]) == (device, 2, [(3, 4)] * 2)
    assert repr(a[0, 0]) == f"pk.Array([0, 1, 2, 3], dtype=int32, device='{device}')"
    assert (bool(a[0, 0, 0]), bool(a[0, 0, 1])) == (False, True)


def test_creation(device):
    assert pk.empty(3, device=device).dtype == np.float32
    assert pk.zeros(3, float, device=device).dtype == np.float32
    assert pk.asarray([0.5, 1], device=device).dtype == np.float32
    assert pk.asarray(np.ones(2), device=device).dtype == np.float64
    assert pk.asarray([0.1], np.float64, device=device).numpy()[0] == 0.1
    assert pk.asarray(7, device=device).numpy()[()] == 7
    assert pk.asarray(pk.asarray([1.5], device=device), np.int8).numpy().tolist() == [1]
    assert pk.asarray(np.array([1, 2], ">i2"), device=device).numpy().tolist() == [1, 2]
    assert pk.zeros((3, 0), device=device).T.numpy().shape == (0, 3)
    pk.asarray(np.full(7, 255, np.uint8), device=device)  # leaves a used block
    assert pk.zeros(7, np.uint8, device=device).numpy().tolist() == [0] * 7


def test_what_is_copied(device):
    host = CUBE.copy()
    a = pk.asarray(host, device=device)
    host[...] = 0
    a.numpy()[...] = 0
    assert pk.asarray(a) is pk.asarray(a, copy=False) is a.to_device(device) is a
    twins = [pk.asarray(a, copy=True), copy.copy(a), pickle.loads(pickle.dumps(a))]
    pk.copy(a, host)
    assert not np.asarray(a).any()
    assert all(twin.device is device and (twin.numpy() == CUBE).all() for twin in twins)


def test_cpu_shares_memory_when_asked():
    host = np.arange(6, dtype=np.int32)
    a = pk.asarray(host[::-2], copy=False)
    step(a, 1, ndrange=3)
    assert host.tolist() == [0, 4, 2, 10, 4, 16]
    assert np.shares_memory(np.asarray(a), host)
    host.flags.writeable = False
    with pytest.raises(pk.LaunchError, match="`a` is read-only"):
        step(pk.asarray(host[::-2], copy=False)[1:], 1, ndrange=2)


def test_views_see_and_change_their_array(device):
    a, expected = pk.asarray(CUBE, device=device), CUBE.copy()
    for view in (lambda x: x[::-1, 1:, ::3], lambda x: x.T, lambda x: x.reshape(6, -1)[:, 2]):
        np.testing.assert_array_equal(view(a).numpy(), view(expected), strict=True)
        pk.copy(view(a), view(expected) + 100)
        view(expected)[...] += 100
    np.testing.assert_array_equal(a.T.reshape(-1).numpy(), expected.T.reshape(-1))


@pytest.mark.parametrize(
    ("target", "source"),
    [np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[:, ::-1], np.s_[::2, :6], np.s_[::2, 1::2]],
)
def test_copies_may_overlap(device, target, source):
    expected = np.arange(12, dtype=np.int32)
    a = pk.asarray(expected, device=device)
    pk.copy(a[target], a[source])
    expected[target] = expected[source].copy()
    assert a.numpy().tolist() == expected.tolist()


def test_copies_between_every_two_places():
    def places():
        yield np.zeros((4, 6), np.int32)
        yield pk.pinned_empty((4, 6), np.int32, device="gpu:0")
        yield from (pk.empty((4, 6), np.int32, device=name) for name in ("cpu", "gpu:0", "gpu:1"))

    values = CUBE.reshape(4, 6)
    expected = -values
    expected[1:, ::2] = values[:3, :2:-1]
    for target in places():
        for source in places():
            pk.copy(target, -values)
            pk.copy(source, values)
            pk.copy(target[1:, ::2], source[:3, :2:-1])
            np.testing.assert_array_equal(np.asarray(target), expected)


def test_a_copy_with_more_axes_than_a_launch():
    values = np.arange(3**7, dtype=np.int32).reshape((3,) * 7)
    key = (slice(None, None, 2),) * 7
    np.testing.assert_array_equal(pk.asarray(values, device="gpu")[key].numpy(), values[key])


@pytest.mark.parametrize(
    ("action", "kind", "message"),
    [
        (lambda a: pk.empty(-1), ValueError, "cannot be negative"),
        (lambda a: pk.empty(1.5), ValueError, "an int or a tuple of ints, not 1.5"),
        (lambda a: pk.empty(1, "junk"), ValueError, "'junk' is not a dtype"),
        (lambda a: pk.asarray(["a"]), ValueError, "no arrays of <U1"),
        (lambda a: pk.asarray([[1], []]), ValueError, "cannot become an array"),
        (lambda a: pk.asarray(CUBE, device="gpu", copy=False), ValueError, "only a copy can be"),
        (lambda a: np.asarray(a, copy=False), ValueError, "on gpu:0 without a copy"),
        (lambda a: a.reshape(5, -1), ValueError, r"24 elements cannot take the shape \(5, -1\)"),
        (lambda a: bool(a), ValueError, "24 elements is neither true nor false"),
        (lambda a: len(a[0, 0, 0]), TypeError, "0-D array has no length"),
        (lambda a: a[:, 3], IndexError, "index 3 is out of bounds for axis 1, which has 3"),
        (lambda a: a[0, 0, 0, 0], IndexError, "4 indices are too many for a 3-D array"),
        (lambda a: a[..., ...], IndexError, "only one `...`"),
        (lambda a: a[0.5], IndexError, "not by a float"),
        (lambda a: a[::0], IndexError, "step cannot be zero"),
        (lambda a: pk.copy(a, CUBE[0]), ValueError, r"int32 of shape \(3, 4\) into int32 of"),
        (lambda a: pk.copy(a, CUBE * 1.0), ValueError, "cannot copy float64"),
        (lambda a: pk.copy(a, [1]), ValueError, "`src` must be an array, not a value of type list"),
        (lambda a: pk.copy(np.broadcast_to(CUBE, a.shape), a), ValueError, "`dst` is read-only"),
        (lambda a: pk.copy(a, a, 0), ValueError, "`stream` must be a pk.Stream"),
        (lambda a: pk.copy(a, a, pk.Stream("gpu:1")), ValueError, "on gpu:1, but the copy uses"),
        (lambda a: pk.empty(1 << 59), MemoryError, "out of memory: cpu cannot allocate"),
        (lambda a: pk.empty(1 << 99, device="gpu"), MemoryError, "out of memory: gpu:0"),
    ],
)
def test_errors(action, kind, message):
    with pytest.raises(kind, match=message) as caught:
        action(pk.asarray(CUBE, device="gpu"))
    assert isinstance(caught.value, pk.Error)


def test_a_loop_allocates_once_and_never_waits(gpu):
    for k in range(20):
        step(pk.empty(1000 + k, np.int32, device="gpu"), k, ndrange=1000)
    assert len(gpu.calls_of("allocate")) == 1
    assert not gpu.calls_of("synchronize")
    assert not gpu.calls_of("record") + gpu.calls_of("record_untimed")


def test_out_of_memory_frees_what_is_spare_and_is_survived(gpu):
    gpu.gpus[0].memory_limit = 1 << 20
    kept = pk.asarray(CUBE, device="gpu")
    cycle = [pk.zeros(600_000, np.uint8, device="gpu")]  # its fill is still queued
    cycle.append(cycle)
    del cycle
    large = pk.empty((1 << 20) - 512, np.uint8, device="gpu")  # fits only if it is not rounded up
    with pytest.raises(pk.DeviceError, match="out of memory: gpu:0 cannot allocate") as caught:
        step(np.zeros(1000, np.int32), 1, ndrange=1000, device="gpu")
    assert isinstance(caught.value, MemoryError)
    del large
    assert not pk.zeros(1000, device="gpu").numpy().any()
    assert (kept.numpy() == CUBE).all()


def test_spare_memory_is_bounded(gpu, monkeypatch):
    monkeypatch.setattr(pool, "MIN_SPARE", 0)
    for size in range(10_000, 400_000, 10_000):
        pk.empty(size, np.uint8, device="gpu")
        assert gpu.gpus[0].memory_used < 3 * size


def test_an_array_is_not_compared_by_identity(device):
    a = pk.asarray([1, 2, 3], device=device)
    assert (bool(a[0] == 1), bool(a[0] != 1), (a == a[:]).tolist()) == (True, False, [True] * 3)
    assert {a: 1}[a] == 1


def test_what_is_no_dtype_is_not_supported(device):
    assert [device.supports(x) for x in ("foo", 3, ("i4", -1), "i4")] == [False] * 3 + [True]
