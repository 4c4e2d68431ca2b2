"""A launch with tests in it is as warm as any other, and the next wait raises its fault."""

import gc
import operator
import threading
import weakref

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401 (registers the emulators)
from tests.runtime.devices import variants

needs = pytest.mark.needs
pytestmark = needs("clang")


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    return variants.install(monkeypatch)


@pk.kernel
def gather(out, x, index):
    i = pk.global_id()
    out[i] = x[index[i]]


@pk.kernel
def follow(steps, links):
    i = pk.global_id()
    k = i
    while k != 0:
        k = links[k]
        steps[i] += 1


def arrays(device, last=3):
    values = [0] * 4, [10, 11, 12, 13], [0, 1, 2, last]
    return [pk.asarray(np.array(v, np.int32), device=device) for v in values]


def raises(index=9, kernel="gather"):
    return pytest.raises(pk.KernelError, match=rf"(?s)^index {index} is out of bounds.* {kernel}\(")


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        "gpu",
        "metal-emu",
        pytest.param("opencl", marks=needs("opencl")),
        pytest.param("cuda-ptx", marks=needs("nvrtc")),
    ],
)
def test_warm_launches_raise_each_fault_once(device, slow_launches):
    kernel, good, bad = pk.kernel(gather.__wrapped__), arrays(device), arrays(device, 9)
    slow_launches.clear()
    for _ in range(3):
        with raises() as caught:
            kernel(*bad, ndrange=4)
            pk.synchronize(device)
        assert isinstance(caught.value, IndexError)
        assert "work-item 3" in str(caught.value) and "x[index[i]]" in str(caught.value)
        kernel(*good, ndrange=4)
        assert good[0].numpy().tolist() == [10, 11, 12, 13]
    assert len(slow_launches) <= 2  # a launch that raises leaves no route


def test_a_launch_neither_waits_nor_copies(gpu):
    good = arrays("gpu")
    gather(*good, ndrange=4)
    pk.synchronize("gpu")
    gpu.calls.clear()
    for _ in range(3):
        gather(*good, ndrange=4)
    assert not gpu.calls
    for _ in range(2):
        pk.synchronize("gpu")
    assert len(gpu.calls_of("download")) == 1


WAITS = {
    "everything": lambda stream, out: pk.synchronize(),
    "stream": lambda stream, out: stream.synchronize(),
    "event": lambda stream, out: stream.record().synchronize(),
    "result": lambda stream, out: out.numpy(),
    "result of a result": lambda stream, out: _moved(out, pk.Stream("gpu")).numpy(),
    "reduction": lambda stream, out: out.sum(),
    "launch": lambda stream, out: variants.move(np.zeros(4, np.int32), out, ndrange=4),
}


def _moved(array, stream):
    target = pk.empty(4, np.int32, device="gpu")
    variants.move(target, array, ndrange=4, stream=stream)
    return target


@pytest.mark.parametrize("wait", WAITS)
def test_every_wait_that_depends_on_it_raises_it(wait):
    stream, bad = pk.Stream("gpu"), arrays("gpu", 9)
    gather(*bad, ndrange=4, stream=stream)
    pk.Stream("gpu").synchronize()
    with raises():
        WAITS[wait](stream, bad[0])
    WAITS[wait](stream, bad[0])
    pk.synchronize()


def test_an_event_leaves_later_faults_for_later():
    good, bad, stream = arrays("gpu"), arrays("gpu", 9), pk.Stream("gpu")
    gather(*good, ndrange=4, stream=stream)
    event = stream.record()
    gather(*bad, ndrange=4, stream=stream)
    event.synchronize()
    with raises():
        stream.synchronize()


def test_one_error_tells_of_every_kernel_that_failed():
    bad, (steps, _, links) = arrays("gpu", 9), arrays("gpu", 0)
    links[1:] = 7
    gather(*bad, ndrange=4)
    follow(steps, links, ndrange=4)
    with raises() as caught:
        pk.synchronize()
    (note,) = caught.value.__notes__
    assert "index 7 is out of bounds" in note and "follow()" in note
    pk.synchronize()


def test_a_fault_does_not_disturb_the_next_launch():
    bad, good = (pk.asarray(np.int32(v), device="gpu") for v in ([0, 7, 7, 7], [0, 0, 1, 2]))
    spoilt, steps = arrays("gpu")[0], arrays("gpu")[0]
    follow(spoilt, bad, ndrange=4)
    follow(steps, good, ndrange=4)
    with raises(7, "follow"):
        pk.synchronize()
    assert steps.numpy().tolist() == [0, 1, 2, 3]


@pk.kernel
def count_down(counters, which):
    while pk.atomic_add(counters, which[0], -1) > 1:
        pass


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_nor_does_it_end_a_later_launchs_spinning(device):
    counters, _, good = arrays(device)
    counters[:] = 5
    bad = arrays(device, 9)[2][3:]
    for _ in range(2):
        with raises(kernel="count_down"):
            count_down(counters, bad, ndrange=1)
            count_down(counters, good[1:], ndrange=1)
            pk.synchronize()
    count_down(counters, good[2:], ndrange=1)
    assert counters.numpy().tolist() == [5, 5 if device == "cpu" else -1, 0, 5]


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_a_launch_that_waits_gets_its_own_fault_in_any_thread(device):
    outcomes = {}

    def work(last):
        host = [array.numpy() for array in hosts[last]]
        for _ in range(30):
            try:
                gather(*host, ndrange=4, device=device)
                outcomes.setdefault(last, set()).add(None)
            except IndexError as error:
                outcomes.setdefault(last, set()).add(int(str(error).split()[1]))

    hosts = {last: arrays("cpu", last) for last in (3, 8, 9)}
    threads = [threading.Thread(target=work, args=(last,)) for last in hosts]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert outcomes == {3: {None}, 8: {8}, 9: {9}}


def test_a_report_keeps_no_stream_once_it_is_read():
    stream = pk.Stream("gpu")
    gather(*arrays("gpu"), ndrange=4, stream=stream)
    stream.synchronize()
    queue, stream = weakref.ref(stream._queue), None
    gc.collect()
    pk.device("gpu").release_memory()
    assert queue() is None


def test_checking_everything_waits_and_checking_nothing_does_not_test(monkeypatch):
    unchecked = pk.kernel(gather.__wrapped__, check=False)
    out, x, index = arrays("gpu")
    unchecked(out, x[:3], index, ndrange=4)
    assert out.numpy().tolist() == [10, 11, 12, 13]
    monkeypatch.setenv("POLYKERN_CHECK", "1")
    for _ in range(2):
        unchecked(out, x, index, ndrange=4)
        with raises(3):
            unchecked(out, x[:3], index, ndrange=4)


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_the_library_tests_a_users_function_and_not_its_own(device):
    _, x, index = arrays(device, 9)
    with raises(kernel="map_(elements|vectors)"):
        pk.map(lambda k: x[k], index).numpy()
    x //= index
    assert not pk.device(device)._context.reports.unread


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_a_fused_function_is_tested_unless_it_says_not(device):
    def halved(x, n):
        assert n % 2 == 0, "odd"
        return x // 2

    x = arrays(device)[1]
    for _ in range(2):
        assert pk.fuse(check=False)(halved)(x, 1).numpy().tolist() == [5, 5, 6, 6]
        with pytest.raises(pk.KernelError, match="assertion failed: odd"):
            pk.fuse(halved)(x, 1).numpy()


@pytest.mark.parametrize("device", ["sim", "gpu"])
def test_arrays_divide_by_zero_as_numpys_do(device):
    x, y = np.int8([7, -7, 0, 5]), np.int8([0, 0, 0, -2])
    for f in (operator.floordiv, np.fmod, divmod):
        for divisor in (y, y != 0, y.tolist(), 0):
            with np.errstate(all="ignore"):
                expected = np.asarray(f(x, divisor))
            found = np.asarray(f(pk.asarray(x, device=device), divisor))
            assert found.tolist() == expected.tolist()
            assert found.dtype == expected.dtype or isinstance(divisor, list)


def test_a_fault_that_nothing_waits_for_is_told_at_exit(run_script):
    script = """
    import polykern as pk, tests.emulators

    @pk.kernel
    def stray(a):
        a[a[0] + 5] = 1

    stray(pk.zeros(2, pk.int32, device="cuda-emu"), ndrange=1)
    """
    told = run_script(script)
    assert "failed on cuda-emu:0, and nothing waited for it: index 5 is out of bounds" in told
