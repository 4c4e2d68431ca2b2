"""Each kind of fault raises at its line on every device, and the work-item stops there."""

import math
import operator

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401 (registers the emulators)
from tests.api.contract.support import kernel_of

needs = pytest.mark.needs
REAL = [
    "cpu",
    pytest.param("opencl", marks=needs("opencl")),
    pytest.param("cuda-ptx", marks=needs("clang", "nvrtc")),
    *(pytest.param(f"{v}-emu", marks=[needs("clang"), pytest.mark.slow]) for v in ("hip", "metal")),
    pytest.param("sycl", marks=[needs("icpx"), pytest.mark.slow]),
]
DEVICES = ["sim", *REAL]
TABLE = (4, 5, 6)


@pytest.fixture(autouse=True, params=["", pytest.param("1", marks=pytest.mark.slow)])
def setting(request, monkeypatch):
    """By default the kernel tests only what is not proven."""
    monkeypatch.setenv("POLYKERN_CHECK", request.param)


def failure(kernel, *arguments, device, **geometry):
    with pytest.raises(pk.KernelError) as caught:
        kernel(*arguments, device=device, **geometry)
        pk.synchronize(device)
    return caught.value


def ints(*values):
    return np.array(values, np.int32)


def maybe(n):
    if n > 0:
        result = n
    return result


@pk.kernel
def arithmetic(way, given, rows, out):
    a, b = given[0], given[1]
    if way == 0:
        out[0] = a // b
    elif way == 1:
        out[0] = a % b
    elif way == 2:
        out[0] = divmod(a, b)[1]
    elif way == 3:
        out[0] = pk.cdiv(a, b)
    elif way == 4:
        out[0] = pow(a, 2, b)
    elif way == 5:
        out[0] = np.floor_divide(a, b) + np.fmod(a, b)
    elif way == 6:
        out[0] = math.ceil(a / b)
    elif way == 7:
        out[0] = a if b else a // 0
    elif way == 8:
        for k in range(0, a, b):
            out[0] = k
    elif way == 9:
        out[0] = given[::b][0]
    elif way == 10:
        out[0] = a << (b - 1)
    elif way == 11:
        out[0] = a >> (b - 1)
    elif way == 12:
        out[0] = a ** (b - 1)
    elif way == 13:
        out[0] = pow(a, b - 1, 5)
    elif way == 14:
        first, second = rows[0, :b]
        out[0] = first + second
    elif way == 15:
        out[0] = maybe(b)
    elif way == 16:
        for k in range(b):
            row = rows[k]
        out[0] = row[0] if a > 0 else 0
    elif way == 17:
        assert b, "b is wanted"
        out[0] = 1
    else:
        for k in range(b):
            last = k
        out[0] = (b > 0 and last > 0) + (last if b else 7)


PROBLEMS = [
    *["integer division by zero"] * 8,
    *["a step is zero"] * 2,
    *["the shift count -1 is negative"] * 2,
    *["an integer cannot be raised to the negative integer power -1"] * 2,
    "an array that is unpacked into 2 names must have 2 items",
    "`result` is read, but is unassigned on the path that was taken",
    "`row` is read, but is unassigned on the path that was taken",
    "assertion failed: b is wanted",
]


def pythons_line(function, *arguments):
    """The line at which the function raises in Python, with ints that raise as Python's do."""
    with pytest.raises(Exception) as caught, np.errstate(all="raise"):
        function(*arguments)
    return [entry.lineno + 1 for entry in caught.traceback if str(entry.path) == __file__][-1]


@pytest.mark.parametrize("device", DEVICES)
def test_bad_arithmetic_raises_at_its_line(device):
    rows = ints([3, 4], [5, 6])
    for way, problem in enumerate(PROBLEMS):
        out, expected = pk.zeros(1, np.int32, device=device), [0]
        error = failure(arithmetic, way, ints(7, 0), rows, out, ndrange=1, device=device)
        assert str(error).splitlines()[0] == problem
        assert not isinstance(error, IndexError) and not out.numpy().any()
        if "power" not in problem:  # NumPy raises there, where Python has an answer
            line = pythons_line(arithmetic.__wrapped__, way, [7, 0], rows, expected)
            assert f"test_faults.py:{line}:" in str(error)

        arithmetic(way, ints(7, 2), rows, out, ndrange=1, device=device)
        arithmetic.__wrapped__(way, [7, 2], rows, expected)
        assert out.numpy().tolist() == expected
    arithmetic(len(PROBLEMS), ints(7, 0), rows, out, ndrange=1, device=device)
    assert out.numpy()[0] == 7


@pytest.mark.parametrize("device", DEVICES[:3])
def test_whole_arrays_keep_numpys_results(device):
    a, b = ints(7, -7, 0, 8), ints(0, 0, 0, -1)
    x, y = (pk.asarray(each, device=device) for each in (a, b))

    def mixed(a, b):
        return a // b + a % b + (a << b) + (a >> b)

    with np.errstate(all="ignore"):
        assert mixed(x, y).numpy().tolist() == mixed(a, b).tolist()
        assert pk.fuse(mixed)(x, y).numpy().tolist() == mixed(a, b).tolist()


@pk.kernel
def pick(a, picks, out):
    i = pk.global_id()
    k = picks[i]
    out[i] = a[k, k] + a[k][-1] + TABLE[k] + pk.load_vec(a, (k, k), 1)[0]


@pytest.mark.parametrize("device", DEVICES[:3])
@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_an_index_of_any_type_counts_from_the_end(device, dtype):
    a, limits = np.arange(9, dtype=np.int32).reshape(3, 3), np.iinfo(dtype)
    picks = np.array([k for k in range(-3, 3) if k >= limits.min], dtype)
    out = np.zeros(len(picks), np.int32)
    pick(a, picks, out, ndrange=len(picks), device=device)
    assert out.tolist() == [2 * a[k, k] + a[k, -1] + TABLE[k] for k in picks]
    for bad in {3, -4, 2**32, 1 - 2**32, limits.max, limits.min} - {0}:
        if limits.min <= bad <= limits.max:
            picks[1] = bad
            error = failure(pick, a, picks, out, ndrange=len(picks), device=device)
            assert isinstance(error, IndexError)
            assert f"index {bad} is out of bounds for axis 0 of `a`, of length 3" in str(error)


@pytest.mark.parametrize("device", DEVICES[:2])
@pytest.mark.parametrize(
    "text",
    [
        "len(a[k])",
        "a[k].shape[0]",
        "a[k].ndim",
        "a[k].size",
        "a[k, 1:].size",
        "len(a[k][::2])",
        "a[k, 0] ** 0",
        "a[k, 0] >= 0",
        "0; a[k, 0]",
        "(5, 5)[k]",
        "0; assert int(a[a[0, 0] * k, 0]) < 256",
    ],
)
def test_an_index_is_tested_though_its_element_is_not_needed(text, device):
    kernel = kernel_of(f"out[0] = {text}", "a, k, out")
    a, out, expected = np.ones((2, 3), np.uint8), ints(9), ints(9)
    kernel(a, 1, out, ndrange=1, device=device)
    kernel.__wrapped__(a, 1, expected)
    assert out == expected
    assert "index 2 is out" in str(failure(kernel, a, 2, out, ndrange=1, device=device))


def row_of(a, k):
    return a[k], a[k, 0]


@pk.kernel
def astray(way, memory, rows, given):
    """Would write outside `rows`, or spend hours, if it went on after its fault."""
    k = given[0]
    if way == 0:
        row, _ = row_of(rows, k)
        row[1] = 9
    elif way == 1:
        pk.store_vec(rows, (0, k - 2), (9, 9))
    elif way == 2:
        pk.atomic_add(rows[:0], (k - 4, 0), 9)
    elif way == 3:
        for j in range(k, np.int64(k) << 58):
            rows[0, 0] += memory[j, 0]
    elif way == 4:
        while memory[k, 0] == 0:
            k += 1
    rows[0, 0] = 9


@pytest.mark.parametrize("device", REAL)
def test_a_work_item_goes_no_further(device):
    for way in range(5):
        memory = pk.zeros((8, 3), np.int32, device=device)
        error = failure(astray, way, memory, memory[2:6], ints(4), ndrange=1, device=device)
        assert isinstance(error, IndexError) and not memory.numpy().any()


@pk.kernel
def windows(x, bounds, shift, out):
    i = pk.global_id()
    total = 0
    for k in range(bounds[i, 0], bounds[i, 1]):
        total += x[k] + 2 * x[k + shift] + 3 * x[shift]
    for k in range(bounds[i, 1] - 1, bounds[i, 0] - 1, -1):
        total += 5 * x[k - shift]
    out[i] = total


@pytest.mark.parametrize("device", REAL[:2])
def test_a_loop_that_is_tested_once_means_the_same(device):
    memory = np.arange(100, 116, dtype=np.int32)
    x, out = pk.asarray(memory, device=device)[6:10], np.zeros(1, np.int32)
    for low in (-5, -4, -1, 0, 1, 3):
        for high in (low, 0, 3, 4, 5):
            for shift in (-1, 0, 1):
                bounds = ints([low, high])
                try:
                    expected = sum(
                        int(v[k] + 2 * v[k + shift] + 3 * v[shift] + 5 * v[k - shift])
                        for v in [memory[6:10]]
                        for k in range(low, high)
                    )
                except IndexError:
                    failure(windows, x, bounds, shift, out, ndrange=1, device=device)
                else:
                    windows(x, bounds, shift, out, ndrange=1, device=device)
                    assert out[0] == expected


@pk.kernel
def relocate(a, links):
    k = links[0]
    a[k] += 1
    k += 1
    a[k] += 1
    a[links[1]] += 1
    links[1] += 2
    a[links[1]] += 1


def test_an_index_is_tested_again_once_it_may_have_changed():
    a = np.zeros(4, np.int32)
    relocate(a, ints(0, 1), ndrange=1)
    assert a.tolist() == [1, 2, 0, 1]
    for links in (3, 0), (0, 2):
        assert "index 4 is" in str(failure(relocate, a, ints(*links), ndrange=1, device="cpu"))


def publish(tile, value, slots):
    tile[slots[pk.local_id()]] = value
    pk.barrier()


@pk.kernel(group_size=64)
def cooperate(way, slots, out):
    """One work-item fails before others wait for it, or for what it should have written."""
    tile, lid = pk.shared(64, np.int32), pk.local_id()
    total = 0
    if way == 0:
        rounds = 0
        for _ in range(3):
            total += slots[slots[lid]]
            rounds += 1
        while rounds > 0:
            pk.barrier()
            rounds -= 1
    elif way == 1:
        for k in range(3):
            publish(tile, k, slots)
            if tile[0] == 1:
                break
            total += tile[lid]
            pk.barrier()
    elif way == 2:
        for k in range(3):
            total += pk.shuffle_xor(slots[slots[lid]], 1)
            if lid % 2:
                continue
            total += k
        pk.barrier()
    else:
        total = pk.group_reduce(lambda a, b: a + b + slots[slots[a % 64]] * 0, lid)
    out[pk.global_id()] = pk.group_reduce(operator.add, total) + 1


@pytest.mark.parametrize("device", REAL)
def test_a_group_stops_together(device):
    for way in range(4):
        slots, out = np.arange(64, dtype=np.int32), pk.zeros(128, np.int32, device=device)
        expected = pk.zeros(128, np.int32, device="sim")
        cooperate(way, slots, expected, groups=2, device="sim")
        cooperate(way, slots, out, groups=2, device=device)
        assert out.numpy().tolist() == expected.numpy().tolist()

        out.fill(0)
        slots[slice(37, 38) if way < 3 else slice(None)] = 64
        error = failure(cooperate, way, slots, out, groups=2, device=device)
        assert "index 64 is out of bounds" in str(error) and not out.numpy().any()


@pk.kernel(group_size=64)
def filling(slots, values):
    tile, lid = pk.shared(32 * 1024 // values.itemsize, values.dtype), pk.local_id()
    for _ in range(2):
        publish(tile, values[lid], slots)
        values[lid] = tile[63 - lid]
        pk.barrier()
        values[lid] += tile[slots[0]]
        pk.barrier()


@pytest.mark.parametrize("device", [*REAL[1:3], pytest.param("metal-emu", marks=needs("clang"))])
@pytest.mark.parametrize("dtype", [np.int32, np.float16])
def test_tests_fit_a_kernel_that_takes_all_shared_memory(device, dtype):
    slots, values = np.arange(64, dtype=np.int32), np.arange(64).astype(dtype)
    expected = values.copy()
    filling(slots, expected, groups=1, device="sim")
    filling(slots, values, groups=1, device=device)
    assert values.tolist() == expected.tolist()
    slots[5] = 2**20
    for first in 0, 1:
        values = pk.full(64, first, dtype, device=device)
        assert "work-item 5 " in str(failure(filling, slots, values, groups=1, device=device))
        assert (values.numpy() == first).all()


@pk.kernel(group_size=1)
def locked(lock, a, links):
    while pk.atomic_cas(lock, 0, 0, 1) != 0:
        pass
    pk.fence()
    a[links[pk.group_id()]] = 1
    pk.fence()
    pk.atomic_exchange(lock, 0, 0)


@pytest.mark.parametrize("device", REAL[:2])
def test_nobody_waits_for_a_lock_whose_holder_has_stopped(device):
    links, a = np.zeros(4000, np.int32), np.zeros(1, np.int32)
    links[7] = 5
    error = failure(locked, ints(0), a, links, groups=len(links), device=device)
    assert "index 5 is out of bounds" in str(error) and "work-item 7 " in str(error)


@pytest.mark.parametrize("device", DEVICES)
def test_a_helper_raises_though_its_result_is_known(device):
    helper = "def zero(a, k):\n    v = a[k]\n    return 0"
    kernel = kernel_of("x[1] = zero(x, x[0])", prologue=helper)
    assert "index 7" in str(failure(kernel, ints(7, 1), device=device, ndrange=1))
    assert "__device__" not in kernel.source("cuda", ints(7, 1))
