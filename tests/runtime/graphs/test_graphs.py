"""`pk.capture` and `replay`, on each way that a graph is run."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polykern as pk
from tests.emulators import EMULATORS
from tests.runtime.devices import variants
from tests.runtime.devices.variants import step


def ints(values, device):
    return pk.asarray(np.array(values, np.int32), device=device)


@pk.kernel
def gather(out, x, index):
    i = pk.global_id()
    out[i] = x[index[i]]


@pk.kernel
def annotated(a, k: int, scale: pk.float32):
    a[pk.global_id()] += k * int(scale)


def test_nothing_runs_until_a_replay_and_then_all_in_order(device):
    a = ints([0, 1], device)
    with pk.capture() as graph:
        for k in (1, 2, 0):
            step(a, k, ndrange=2)
    assert a.tolist() == [0, 1]
    assert graph.device is pk.device(device)
    graph.replay()
    assert a.tolist() == [15, 42]
    graph.replay(pk.Stream(device))
    graph.replay()
    assert a.tolist() == [(15 * 27 + 15) * 27 + 15, (42 * 27 + 15) * 27 + 15]


def test_a_0_d_array_carries_a_number_that_changes(device):
    a, k, on_host = ints([0], device), ints(1, device), np.array(1, np.int32)
    with pk.capture(device) as graph:
        step(a, k, ndrange=1)
        step(a, on_host, ndrange=1)
        k += 1
    graph.replay()
    on_host[...] = 100
    graph.replay()
    assert a.tolist() == [(4 * 3 + 2) * 3 + 100]


def test_a_0_d_array_carries_an_annotated_number_too(device):
    a, k, scale = (
        ints([0], device),
        pk.asarray(np.int64(1), device=device),
        pk.ones((), device=device),
    )
    with pk.capture() as graph:
        annotated(a, k, scale, ndrange=1)
    k[...], scale[...] = 7, 3
    graph.replay()
    assert a.tolist() == [21]


def test_an_annotated_number_is_neither_narrowed_nor_written_back():
    @pk.kernel
    def halving(a, dt: float):
        dt *= 0.5
        a[0] = dt

    with pk.capture():
        with pytest.raises(pk.LaunchError, match="a number of another type"):
            annotated(np.zeros(1, np.int32), np.array(1, np.int8), 1.0, ndrange=1)
        with pytest.raises(pk.LaunchError, match="`dt` is read-only"):
            halving(np.zeros(1), np.array(1.0), ndrange=1)


def test_captured_arrays_are_read_at_each_replay(device):
    a, table = ints([0, 0], device), ints([0, 0], device)

    def add(i):
        a[i] += table[1 - i]

    with pk.capture() as graph:
        pk.foreach(add, 2)
    table[...] = 1, 2
    graph.replay()
    assert a.tolist() == [2, 1]


@pytest.mark.needs("clang")
def test_a_loop_that_spins_gives_up_only_in_the_replay_that_fails():
    device = "cuda-emu"

    @pk.kernel
    def hand_over(flag, x, index):
        if pk.global_id() == 0:
            pk.atomic_exchange(flag, 0, x[index[0]])
        elif pk.global_id() == 1:
            while pk.atomic_load(flag, 0) < 1 or pk.atomic_add(flag, 1, 1) < 1000:
                pass
            flag[2] = 1

    flag, x, index, good = (ints(values, device) for values in ([0, 0, 0], [1], [9], [0]))
    with pk.capture() as graph:
        flag[...] = 0
        hand_over(flag, x, index, ndrange=2)
        index[...] = good
    with pytest.raises(IndexError):
        graph.replay()
        graph.replay()
        pk.synchronize(device)
    assert flag.tolist() == [1, 1001, 1]


def test_numpys_arrays_are_read_and_written_at_each_replay(device):
    x, y, swapped = np.zeros(4, np.int32), np.zeros(4, np.int32), np.zeros(4, ">i4")
    with pk.capture(device) as graph:
        a = pk.asarray(x, device=device)
        step(a, 1, ndrange=4)
        pk.copy(y, a)
        step(y, 2, ndrange=4, device=device)
        pk.copy(swapped, y)
        step(swapped, 0, ndrange=4, device=device)
    for start in (1, 2):
        x[:] = start
        graph.replay()
        assert y.tolist() == [9 * start + 5] * 4
        assert_array_equal(swapped, 3 * y)


def test_copies_of_any_layout_and_zeros_are_repeated(device):
    a, b = ints(range(8), device), pk.asarray(np.arange(8, dtype=np.uint8), device=device)

    def work(a, b, zeros):
        a[1:] = a[:-1]
        a[::2] = a[1::2]
        b[1:4] = b[5:]
        b[4:] = b[::-2]
        total = zeros(8, np.int32)
        total += a
        return total

    with pk.capture() as graph:
        total = work(a, b, lambda *given: pk.zeros(*given, device=device))
    expected = a.numpy(), b.numpy()
    for _ in range(2):
        graph.replay()
        assert_array_equal(total.numpy(), work(*expected, np.zeros))
        assert_array_equal(b.numpy(), expected[1])


def test_strided_copies_on_the_cpu_need_no_python(monkeypatch):
    def work(grid, copy):
        copy(grid[:, 0], grid[:, -2])
        copy(grid[1:, ::2], grid[:-1, ::-2])
        copy(grid[:2].T, grid[2:].T)

    grid, expected = (np.arange(20.0).reshape(4, 5) * 1j for _ in range(2))
    with pk.capture() as graph:
        work(grid, pk.copy)
    work(expected, np.copyto)
    monkeypatch.setattr(np, "copyto", None)
    graph.replay()
    assert_array_equal(grid, expected)


def test_a_graph_keeps_its_arrays_and_then_lets_them_go(device):
    out, index = ints([0, 0], device), ints([1, 0], device)
    with pk.capture() as graph:
        scratch = pk.zeros(2, np.int32, device=device)
        step(scratch, 7, ndrange=2)
        gather(out, scratch, index, ndrange=2)
    memory = weakref.ref(scratch._memory)
    del scratch, index
    gc.collect()
    others = [ints([-1, -1], device) for _ in range(4)]
    graph.replay()
    del graph
    assert out.tolist() == [7, 7]
    assert all(other.tolist() == [-1, -1] for other in others)
    gc.collect()
    assert memory() is None


def test_each_fault_is_raised_once_with_its_line(device):
    out, x, index = ints([0, 0], device), ints([5, 6], device), ints([1, 0], device)
    with pk.capture() as graph:
        step(x, 0, ndrange=2)
        gather(out, x, index, ndrange=2)
    for wild, stream in ((9, None), (-7, pk.Stream(device))):
        index[1] = wild
        with pytest.raises(IndexError, match=rf"(?s)index {wild} is out.*gather\(\).*x\[index"):
            graph.replay(stream)
            pk.synchronize(device)
        index[1], x[...] = 0, [1, 2]
        graph.replay(stream)
        pk.synchronize(device)
        assert out.tolist() == [6, 3]


def test_a_replay_is_ordered_with_work_on_other_streams(device):
    a, (first, second) = ints([0], device), (pk.Stream(device), pk.Stream(device))
    with pk.capture() as graph:
        step(a, 1, ndrange=1, stream=first)
        step(a, 2, ndrange=1, stream=second)
    step(a, 1, ndrange=1, stream=first)
    graph.replay(second)
    step(a, 0, ndrange=1, stream=first)
    assert a.tolist() == [42]


def test_a_replay_is_recorded_by_another_capture(device):
    a = ints([0], device)
    with pk.capture() as outer:
        with pk.capture() as inner:
            step(a, 1, ndrange=1)
        inner.replay()
        inner.replay()
    assert a.tolist() == [0]
    outer.replay()
    assert a.tolist() == [4]


def test_a_tuned_kernel_is_recorded_and_not_tried(monkeypatch, tmp_path):
    monkeypatch.setenv("POLYKERN_CACHE_DIR", str(tmp_path))

    @pk.autotune(K=[1, 2])
    @pk.kernel
    def tuned(a, K: pk.constexpr):
        a[pk.global_id()] += K

    a = np.zeros(4, np.int32)
    with pk.capture() as first:
        tuned(a, ndrange=4)
    assert not (a.any() or tuned.report())
    first.replay()
    assert a.tolist() == [1] * 4
    a[:] = 0
    for _ in range(2):
        tuned(a, ndrange=4)
    chosen = a[0] // 2
    with pk.capture() as second:
        tuned(a, ndrange=4)
    assert a[0] == 2 * chosen
    second.replay()
    assert a[0] == 3 * chosen


def test_a_kernel_prints_at_each_replay(capfd):
    @pk.kernel
    def show(a):
        print(a[0])

    a = np.zeros(1, np.int32)
    with pk.capture() as graph:
        step(a, 1, ndrange=1)
        show(a, ndrange=1)
    graph.replay()
    graph.replay()
    assert capfd.readouterr().out.split() == ["1", "4"]


def test_misuses():
    a = ints([0], "sim")
    elsewhere = pytest.raises(pk.LaunchError, match="on sim, but the capture is on cpu")
    with elsewhere, pk.capture("cpu") as failed:
        step(a, 1, ndrange=1)
    with pytest.raises(pk.LaunchError, match="ended in an error"):
        failed.replay()
    with pk.capture() as graph:
        step(a, 1, ndrange=1)
        with pytest.raises(pk.LaunchError, match="has not ended"):
            graph.replay()
        with pytest.raises(pk.LaunchError, match="on cpu, but the capture is on sim"):
            step(np.zeros(1, np.int32), 1, ndrange=1)
    with pytest.raises(pk.LaunchError, match="`stream` is on cpu, but the graph is on sim"):
        graph.replay(pk.Stream("cpu"))
    with pytest.raises(pk.LaunchError, match="`stream` must be"):
        graph.replay("sim")
    with pytest.raises(TypeError, match="bound to this process"):
        pickle.dumps(graph)
    with pk.capture() as empty:
        pass
    empty.replay()


@pytest.mark.needs("clang")
@pytest.mark.parametrize("name", ["cuda-emu", "hip-emu"])
def test_the_vendor_launches_one_graph(name, monkeypatch):
    cuda, a = EMULATORS[name].binding().cuda, ints([0], f"{name}:1")
    with pk.capture() as graph:
        for _ in range(3):
            step(a, 1, ndrange=1)
            a[...] = a.copy() + pk.zeros_like(a)
            a[a < 0] = 0
    calls, launch = [], cuda.runtime.graphLaunch
    monkeypatch.setattr(cuda.runtime, "graphLaunch", lambda *args: calls.append(launch(*args)))
    monkeypatch.setattr(type(cuda.driver), "launchKernel", None)
    graph.replay()
    assert (len(calls), a.tolist()) == (1, [13])


@pytest.mark.needs("clang")
def test_a_driver_with_no_graphs_and_a_small_grid(monkeypatch):
    backend = variants.install(monkeypatch, max_groups=(2, 2, 2), pointer_offsets=False)
    monkeypatch.delattr("polykern.runtime.devices.cupy_driver.CupyDriver.capture")
    a = ints(range(5000), "gpu")
    with pk.capture() as graph:
        step(a[1:], 1, ndrange=4999)
        a[0] = 7
    compiled = len(backend.calls_of("compile"))
    graph.replay()
    assert a.tolist() == [7, *range(4, 15000, 3)]
    assert len(backend.calls_of("compile")) == compiled
