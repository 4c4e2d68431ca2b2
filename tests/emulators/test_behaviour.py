"""What all three emulators do, through the real drivers: each way that they show up a fault."""

import threading

import pytest

from polykern.runtime.devices.contract import Address
from polykern.transpiler.errors import DeviceError, InternalError
from tests.emulators.backends import CudaEmulator, HipEmulator, MetalEmulator
from tests.emulators.hardware import PATIENCE
from tests.emulators.support import get, load, put, run, source

pytestmark = pytest.mark.needs("clang")

POISON = 0x7FF77FF7
BODIES = {
    "add": "a[i] += n;",
    "double": "a[i] *= 2;",
    "reverse": "SHARED int t[4]; t[i] = a[4 * group + i]; BARRIER; a[4 * group + i] = t[3 - i];",
    "racy": "SHARED int t[4]; t[i] = a[4 * group + i]; a[4 * group + i] = t[3 - i];",
    "leftover": "SHARED int t[1]; a[group] = t[0]; t[0] = 5;",
    "divide": """long wide = a[0]; unsigned short narrow = n; int spill[64] = {n};
        a[1] = a[0] / n + a[0] % spill[0] + wide / n + (unsigned)a[0] / narrow; a[2] = 7;""",
    "store": "a[n] = 1;",
    "trap": "__builtin_trap();",
    "some_leave": "if (i == 2) return; BARRIER;",
    "two_barriers": "if (i == 2) { BARRIER; } else { BARRIER; }",
    "deep": "int big[1 << 19]; big[0] = 1; a[0] = big[n];",
}


@pytest.fixture(scope="module", params=[CudaEmulator, HipEmulator, MetalEmulator])
def backend(request):
    return request.param()


@pytest.fixture(scope="module")
def driver(backend):
    return backend.open(0)


@pytest.fixture(scope="module")
def programs(driver):
    sources = [source(driver.target, body) for body in BODIES.values()]
    return dict(zip(BODIES, load(driver, *sources), strict=True))


@pytest.fixture
def stream(driver):
    return driver.create_stream(0)


def test_describes_two_devices(backend, driver):
    assert backend.count() == 2
    assert driver.properties.subgroup_size == (64 if driver.target == "hip" else 32)
    assert driver.compiler.identity.startswith(f"{driver.target}-emu ")


def test_work_waits_for_a_synchronisation_of_its_own_stream(driver, programs, stream):
    a = put(driver, [1])
    run(programs["add"], a, stream, 2)
    event = driver.record(stream)
    assert get(driver, a, 1) == [1]
    assert not driver.has_happened(event)
    driver.synchronize(stream)
    assert get(driver, a, 1) == [3]
    assert driver.has_happened(event)


@pytest.mark.parametrize(("waits", "expected"), [(True, 6), (False, 4)])
def test_a_missing_wait_gives_a_wrong_result(driver, programs, stream, waits, expected):
    a, consumer = put(driver, [1]), driver.create_stream(0)
    run(programs["add"], a, stream, 2)
    if waits:
        driver.wait(consumer, driver.record(stream))
    run(programs["double"], a, consumer)
    driver.synchronize(consumer)
    assert get(driver, a, 1, stream) == [expected]


def test_an_event_runs_only_what_came_before_it(driver, programs, stream):
    a, start = put(driver, [1]), driver.record(stream)
    run(programs["add"], a, stream, 2)
    end = driver.record(stream)
    run(programs["double"], a, stream)
    driver.wait_for(end)
    assert get(driver, a, 1) == [3]
    assert driver.elapsed(start, end) > 0


def test_a_polling_loop_ends(driver, stream):
    event = driver.record(stream)
    assert any(driver.has_happened(event) for _ in range(PATIENCE))


def test_fresh_memory_is_poison(driver, programs, stream):
    assert get(driver, Address(driver.allocate(8)), 2) == [POISON] * 2
    a = put(driver, [0, 0, 0])
    run(programs["leftover"], a, stream, groups=3)
    assert get(driver, a, 3, stream) == [POISON] * 3


@pytest.mark.parametrize(("name", "is_right"), [("reverse", True), ("racy", False)])
def test_a_barrier_is_needed(driver, programs, stream, name, is_right):
    a = put(driver, range(8))
    run(programs[name], a, stream, items=4, groups=2)
    assert (get(driver, a, 8, stream) == [3, 2, 1, 0, 7, 6, 5, 4]) == is_right


@pytest.mark.parametrize("divisor", [0, -1])
def test_survives_a_division_that_traps_on_the_host(driver, programs, stream, divisor):
    a = put(driver, [-(2**31), 0, 0])
    run(programs["divide"], a, stream, divisor)
    assert get(driver, a, 3, stream)[2] == 7


@pytest.mark.parametrize(
    ("name", "n", "words"),
    [
        ("store", 64, "illegal memory access"),
        ("deep", 0, "illegal memory access"),
        ("trap", 0, "trapped"),
        ("some_leave", 0, "the same barrier"),
        ("two_barriers", 0, "the same barrier"),
    ],
)
def test_a_fault_is_an_error_at_the_next_synchronisation(driver, programs, stream, name, n, words):
    a = put(driver, range(64))
    run(programs[name], a, stream, n, items=4)
    with pytest.raises(DeviceError, match=words):
        driver.synchronize(stream)
    run(programs["reverse"], a, stream, items=4)
    assert get(driver, a, 4, stream) == [3, 2, 1, 0]


def test_memory_has_a_limit_and_comes_back(backend):
    gpu, driver = backend.gpus[1], backend.open(1)
    gpu.memory_limit = gpu.memory_used + 1000
    held = driver.allocate(600)
    with pytest.raises(MemoryError):
        driver.allocate(600)
    del held
    assert driver.allocate(600)


def test_threads_take_turns(driver, programs):
    arrays = [put(driver, range(4)) for _ in range(4)]

    def reverse_often(a):
        stream = driver.create_stream(0)
        for _ in range(25):
            run(programs["reverse"], a, stream, items=4)
            driver.synchronize(stream)

    threads = [threading.Thread(target=reverse_often, args=[a]) for a in arrays]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [get(driver, a, 4) for a in arrays] == [[3, 2, 1, 0]] * 4


def test_a_compare_and_swap_can_lose(driver, stream):
    if driver.target == "metal":
        order = "memory_order_relaxed"
        won = f"atomic_compare_exchange_weak_explicit((device atomic_int*)a, &old, old + 1, {order}"
        won += f", {order})"
    else:
        won = "atomicCAS(a, old, old + 1) == old"
    body = f"for (int old = a[0]; !({won}); old = a[0]) ++a[1];"
    a = put(driver, [0, 0])
    run(*load(driver, source(driver.target, body)), a, stream, items=32)
    total, retries = get(driver, a, 2, stream)
    assert total == 32
    assert retries > 0


def test_rejected_text_keeps_its_log(driver, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(InternalError, match="undeclared identifier 'missing'"):
        load(driver, source(driver.target, "a[0] = missing;"))
    assert list(tmp_path.glob("*/log.txt"))
