"""A launch like an earlier one takes a short way, which must never go stale."""

import gc
import weakref

import numpy as np
import pytest

import polykern as pk
from polykern.runtime import kernel
from tests.runtime.devices.variants import install, move

pytestmark = [pytest.mark.needs("clang"), pytest.mark.filterwarnings("error")]

SCALE = 2


@pytest.fixture(params=["cpu", "gpu"])
def device(request, monkeypatch):
    install(monkeypatch)
    return request.param


@pytest.fixture
def in_full(monkeypatch):
    """Grows by one for each launch that is checked in full."""
    calls, original = [], kernel.prepare
    monkeypatch.setattr(kernel, "prepare", lambda *args: calls.append(1) or original(*args))
    return calls


def fresh(function):
    return pk.kernel(function.__wrapped__)


@pk.kernel
def apply(f, out, *arrays):
    i = pk.global_id()
    out[i] = f(*tuple(x[i] for x in arrays))


def test_new_lambdas_repeat_and_are_not_kept(device, in_full):
    launch, kept, launches = fresh(apply), [], 0
    for k in range(12):
        n = 5 + 100 * k
        table = pk.asarray(np.arange(n, dtype=np.int32) * k, device=device)
        x = pk.asarray(np.arange(n, dtype=np.int32)[::-1].copy(), device=device)
        out = pk.empty(n, np.int32, device=device)

        def f(i, shift=-k):
            return table[i] + k + shift * 3  # noqa: B023

        before = len(in_full)
        launch(f, out, x, ndrange=n)
        launches += len(in_full) - before
        np.testing.assert_array_equal(out.numpy(), (np.arange(n)[::-1] - 2) * k)
        kept += weakref.ref(f), weakref.ref(table), weakref.ref(out)
    assert launches == 1
    f = table = out = None
    gc.collect()
    assert not any(reference() for reference in kept)


def test_what_changes_is_seen(device, monkeypatch):
    @pk.kernel
    def fill(out, value, negate: bool):
        out[pk.global_id()] = -value * SCALE if negate else value * SCALE

    out = pk.zeros(8, np.int32, device=device)
    fill(out, 1, 0, ndrange=8)
    fill(out[2:], 3, 0, ndrange=2)
    fill(out[4:], 3, 7, ndrange=1, stream=pk.Stream(device))
    fill(out[5:], 4, 2, ndrange=1, stream=pk.Stream(device))
    monkeypatch.setitem(globals(), "SCALE", 5)
    fill(out[::-1], 1, 0, ndrange=1)
    fill(out, 2, 0, ndrange=1)
    assert out.numpy().tolist() == [10, 2, 6, 6, -6, -8, 2, 5]
    elsewhere = "gpu:1" if device == "gpu" else "gpu"
    with pytest.raises(pk.LaunchError, match="one device"):
        fill(out, 1, 0, ndrange=1, stream=pk.Stream(elsewhere))
    with pytest.raises(pk.LaunchError, match="ndrange"):
        fill(out, 1, 0, ndrange=-1)


def test_arrays_that_may_not_be_written_are_still_refused(device):
    launch = fresh(move)
    x, y = (pk.zeros(4, np.int32, device=device) for _ in range(2))
    launch(x, y, ndrange=4)
    with pytest.raises(pk.LaunchError, match="read-only"):
        launch(type(x)(x._memory, x.dtype, x._window, writable=False), y, ndrange=4)


def test_overlap_is_checked_each_time(device, in_full):
    launch = fresh(move)
    x = pk.asarray(np.arange(8, dtype=np.int32), device=device)
    in_full.clear()
    launch(x[:2], x[2:4], ndrange=2)
    launch(x[4:6], x[6:], ndrange=2)
    assert len(in_full) == 1
    launch(x, x, ndrange=8)
    launch(x[1:], x[1:], ndrange=7)
    assert len(in_full) == 2
    assert x.numpy().tolist() == [2, 3, 2, 3, 6, 7, 6, 7]


def test_a_kernel_keeps_the_routes_of_many_types(in_full):
    launch = fresh(apply)
    # Subclasses need routes of their own, and no compilation.
    arrays = [np.ones(3, np.float32).view(type("Own", (np.ndarray,), {})) for _ in range(100)]
    for x in arrays * 2:
        launch(np.negative, x, np.asarray(x).copy(), ndrange=3)
    assert len(in_full) == len(arrays)
    assert all((x == 1).all() for x in arrays)


def test_a_passed_function_may_bring_others_with_no_warning():
    x, out = np.full(2, 0.5, np.float32), np.empty(2, np.float32)
    for g in (np.sin, np.cos, np.exp, np.sqrt, np.tanh, np.log, np.square):
        apply(lambda a: 2 * g(a), out, x, ndrange=2, device="sim")  # noqa: B023
        np.testing.assert_allclose(out, 2 * g(x), rtol=1e-6)
