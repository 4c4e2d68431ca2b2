"""Where a launch runs, what it copies, and the limits that it must keep."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import polykern as pk
from polykern.runtime.compile import compilations
from polykern.runtime.compile.variants import Variants
from polykern.runtime.launch import preparing
from tests.runtime.devices import variants
from tests.runtime.devices.variants import move, step

pytestmark = pytest.mark.needs("clang")


@pytest.fixture
def gpu(monkeypatch):
    return variants.install(monkeypatch)


def count(n=4, device=None):
    values = np.arange(n, dtype=np.int32)
    return pk.asarray(values, device=device) if device else values


def stepper(a):
    @pk.kernel
    def captured():
        a[pk.global_id()] += 1

    return captured


@pk.kernel
def number_groups(out, words: pk.constexpr = 1):
    tile = pk.shared(words, np.int32)
    tile[pk.local_linear_id() % words] = pk.group_id(0)
    pk.barrier()
    out[pk.group_id(0)] = tile[0]


def test_a_launch_runs_where_its_arrays_are(gpu, monkeypatch):
    monkeypatch.setenv("POLYKERN_DEVICE", "no-such-device")
    for name in ("cpu", "gpu:1", "cpu", "gpu:0"):
        a, out = count(device=name), np.zeros(4, np.int32)
        step(a, 1, ndrange=4)
        move(out, a, ndrange=4)
        assert out.tolist() == [1, 4, 7, 10]


def test_the_default_device(gpu, monkeypatch):
    monkeypatch.setenv("POLYKERN_DEVICE", "gpu:1")
    step(count(), 1, ndrange=4)
    assert gpu.gpus[1].memory_used
    assert pk.empty(1).device is pk.Stream().device is pk.device("gpu:1")


def test_captured_arrays_decide_the_device(gpu, monkeypatch):
    arrays = [count(device=name) for name in ("gpu:1", None, "gpu:0", "cpu")]
    for a in arrays:
        stepper(a)(ndrange=4)
    monkeypatch.setattr(compilations, "_obtain", None)  # all is compiled by now
    for a in arrays:
        stepper(a)(ndrange=4)
        assert np.asarray(a).tolist() == [2, 3, 4, 5]


def test_a_captured_numpy_array_is_copied(gpu):
    a = count()
    stepper(a)(ndrange=4, device="gpu")
    assert a.tolist() == [1, 2, 3, 4]
    assert len(gpu.calls_of("download")) == 1


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_arrays_in_tuples_and_in_source(gpu, name):
    @pk.kernel
    def shift(pair: tuple, out: pk.Array1D[pk.int32]):
        i = pk.global_id()
        out[i] = pair[0][i] + pair[1]

    a, host = count(8, name), count(8)
    for _ in range(2):
        shift((a[:4], 10), a[4:], ndrange=4)
        assert a.numpy().tolist() == [0, 1, 2, 3, 10, 11, 12, 13]
    for key in (np.s_[4:], np.s_[2::2]):
        text = shift.source("cuda", (a[:4], 1), a[key])
        assert text == shift.source("cuda", (host[:4], 1), host[key])


def test_one_device_for_a_launch(gpu):
    a, b = count(device="gpu:0"), count(device="gpu:1")
    for action, message in [
        (lambda: move(a, b, ndrange=4), "`target` is on gpu:0, but `source` is on gpu:1"),
        (lambda: move(a, count(device="cpu"), ndrange=4), "but `source` is on cpu"),
        (lambda: step(a, 1, ndrange=4, device="cpu"), "`a` is on gpu:0, but `device` is cpu"),
        (lambda: step(a, 1, ndrange=4, stream=pk.Stream("gpu:1")), "but `stream` is on gpu:1"),
        (lambda: stepper(b)(ndrange=4, device="gpu"), "`device` is gpu:0, but `a` is on gpu:1"),
    ]:
        with pytest.raises(pk.LaunchError, match=message):
            action()
    assert a.numpy().tolist() == b.numpy().tolist() == [0, 1, 2, 3]


def test_only_what_is_viewed_goes_in_and_only_what_is_written_comes_back(gpu):
    big = np.zeros((50, 10_000), np.int32)
    big[:, 7] = range(50)
    expected = big.copy()
    expected[::-1, 8] = range(50)
    move(big[::-1, 8], big[:, 7], ndrange=50, device="gpu")
    np.testing.assert_array_equal(big, expected)
    assert [size for _, size, _ in gpu.calls_of("upload")] == [200, 200]
    assert [size for size, _, _ in gpu.calls_of("download")] == [200]


@pytest.mark.parametrize("pointer_offsets", [True, False])
def test_overlapping_arguments_see_each_other(monkeypatch, pointer_offsets):
    @pk.kernel
    def chain(after, before):
        for i in range(len(after)):
            after[i] = before[i] + 1

    gpu = variants.install(monkeypatch, pointer_offsets=pointer_offsets)
    big = np.zeros((6, 10_000), np.int32)
    for whole in (big, pk.asarray(big, device="gpu")):
        gpu.calls.clear()
        column = whole[::-1, 5]
        chain(column[1:], column[:-1], ndrange=1, device="gpu")
        assert sum(size for _, size, _ in gpu.calls_of("upload")) <= 24
        assert np.asarray(whole)[:, 5].tolist() == [5, 4, 3, 2, 1, 0]
        assert np.asarray(whole).sum() == 15


def test_odd_numpy_arrays(gpu):
    records = np.zeros(4, [("tag", "i1"), ("value", ">i4")])
    records["tag"] = 7
    move(records["value"], np.broadcast_to(np.int32(5), 4), ndrange=4, device="gpu")
    assert records.tolist() == [(7, 5)] * 4


def test_empty_launches_and_arrays(gpu):
    @pk.kernel
    def total(out, values):
        out[0] = 1
        for i in range(len(values)):
            out[0] += values[i]

    step(count(0), 1, ndrange=0, device="gpu")
    assert not gpu.calls
    for empty in (count(0), count(0, "gpu"), count(4, "gpu")[9:]):
        out = count(1)
        total(out, empty, ndrange=1, device="gpu")
        assert out[0] == 1


def test_a_launch_past_the_grid_is_split_and_compiled_once(monkeypatch):
    gpu = variants.install(monkeypatch, max_groups=(3, 3, 3))
    out, a = np.zeros(11, np.int16), np.zeros(2000, np.int16)
    number_groups(out, groups=11, group_size=2, device="gpu")
    step(a, 1, ndrange=2000, device="gpu")
    assert out.tolist() == list(range(11))
    assert (a == 1).all()
    assert len(gpu.calls_of("compile")) == 2
    monkeypatch.setattr(compilations, "_loaded", Variants())
    monkeypatch.setattr(compilations, "_translate", None)  # the disk has all that it takes
    step(a, 1, ndrange=2000, device="gpu")
    monkeypatch.undo()
    variants.install(monkeypatch)
    step(a, 1, ndrange=2000, device="gpu")  # of this text the disk had only the plan
    assert (a == 13).all()


@pytest.mark.parametrize(
    ("limits", "keywords", "message"),
    [
        ({"max_group_size": 64}, {"group_size": 65}, "on gpu:0, a group has at most 64 work-items"),
        ({}, {"group_size": (65, 1, 1), "groups": (1, 1, 1)}, r"at most \(64, 1024, 1024\)"),
        ({"shared_bytes": 400}, {"words": 101}, "needs 404 bytes .* gpu:0 has 400"),
        ({"shared_bytes": 400}, {"words": 1 << 20}, "needs 4194304 bytes .* gpu:0 has 400"),
        ({"argument_bytes": 4}, {}, "arguments take 8 bytes, and gpu:0 allows 4"),
    ],
)
def test_limits(monkeypatch, limits, keywords, message):
    gpu = variants.install(monkeypatch, **limits)
    with pytest.raises(pk.LaunchError, match=message):
        number_groups(count(), **{"groups": 1, "group_size": 1} | keywords, device="gpu")
    assert not gpu.calls


def test_a_kernel_may_allow_less_than_its_device(gpu):
    prepared = number_groups._prepare((count(),), {"groups": 1, "group_size": 64, "device": "gpu"})
    prepared.compilation.program = variants.Spy(None, [], max_group_size=32)
    with pytest.raises(pk.LaunchError, match="a group of this kernel has at most 32 work-items"):
        prepared.run()


def test_a_plain_kernel_gets_groups_that_it_allows(gpu):
    a, sizes = np.zeros(100, np.int8), []
    prepared = step._prepare((a, 1), {"ndrange": 100, "device": "gpu"})
    program = prepared.program()

    def launching(arguments, groups, size, stream):
        sizes.append(size)
        program.launch(arguments, groups, size, stream)

    prepared.compilation.program = variants.Spy(None, [], max_group_size=32, launch=launching)
    prepared.run()
    assert sizes == [(32, 1, 1)]
    assert (a == 1).all()


def test_a_dtype_that_the_device_lacks(monkeypatch):
    variants.install(monkeypatch, dtypes=frozenset(["bool", "int32", "int64", "float32"]))
    assert not pk.device("gpu").supports(np.float64)
    with pytest.raises(pk.UnsupportedError, match="gpu:0 has no float64") as caught:
        step(np.ones(4), 1, ndrange=4, device="gpu")
    assert caught.value.span.text.strip() == "a[i] = a[i] * 3 + k"


def test_launches_compile_together(gpu):
    arrays = [np.ones(4, dtype) for dtype in ("u2", "u8", "u2")]
    preparing.compile_together(
        step._prepare((a, 1), {"ndrange": 4, "device": "gpu"}) for a in arrays
    )
    for a in arrays:
        step(a, 1, ndrange=4, device="gpu")
        assert a.tolist() == [4] * 4
    assert gpu.calls_of("compile") == [(2,)]


def test_a_launch_keeps_no_argument_alive(gpu):
    a, b = count(), count(device="gpu")
    move(a, b, ndrange=4)
    gc.disable()
    try:
        move(a, b, ndrange=4)
        alive = [weakref.ref(a), weakref.ref(b)]
        del a, b
        assert [reference() for reference in alive] == [None, None]
    finally:
        gc.enable()


def test_threads(gpu):
    host, shared = np.zeros(4 * 8, np.int32), pk.zeros(8, np.int32, device="gpu")

    def work(k):
        stream = pk.Stream("gpu")
        for _ in range(4):
            step(host[k::4], k, ndrange=8, device=f"gpu:{k % 2}")  # between the others' elements
            step(shared, 1, ndrange=8, stream=stream)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert host.tolist() == [0, 40, 80, 120] * 8
    assert shared.numpy().tolist() == [(3**16 - 1) // 2] * 8
