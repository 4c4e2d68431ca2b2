"""Each fault that `sim` finds in one work-item, and what its error says."""

from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk

TABLE = (4, 5, 6)


def fault(kernel, *arguments, device="sim", **launch):
    with pytest.raises(pk.KernelError) as caught:
        kernel(*arguments, device=device, **launch)
    return str(caught.value)


@pk.kernel
def apply(f, a, b, out):
    i = pk.global_id()
    out[i] = f(a[i], b[i])


def test_an_index_is_checked_on_each_axis():
    @pk.kernel
    def shift(a, out):
        i, j = pk.global_id()
        out[i, j] = a[i, j + 1]

    a = np.zeros((3, 5), np.float32)
    message = fault(shift, a, a.copy(), ndrange=(2, 5))  # its flat offset is in bounds
    assert "index 5 is out of bounds for axis 1 of `a`, of length 5" in message
    assert "work-item (0, 4) of shift()" in message
    assert f"test_faults.py:{shift.__wrapped__.__code__.co_firstlineno + 3}:" in message
    assert "out[i, j] = a[i, j + 1]" in message


@pytest.mark.parametrize("index", [np.int32(-5), np.int64(2**32), np.uint64(2**63), np.uint8(4)])
def test_an_index_is_checked_before_it_is_narrowed(index):
    @pk.kernel
    def pick(a, k):
        a[k] = 1

    assert f"index {index} is out of bounds" in fault(pick, np.zeros(4), index, ndrange=1)


def test_views_tuples_and_local_arrays_have_bounds():
    @pk.kernel(group_size=1)
    def reach(a, which, k):
        tile = pk.shared((2, 3), np.int32)
        own = pk.private(3, np.int32, fill=0)
        row = a[2:5]
        if which == 0:
            row[k] = 1
        elif which == 1:
            tile[0, k] = 1
        elif which == 2:
            own[k] += 1
        else:
            a[0] = TABLE[k]

    a = np.zeros(9, np.int32)
    for which, name in enumerate(["row", "tile", "own", "TABLE"]):
        reach(a, which, 2, groups=1, device="sim")
        assert f"of `{name}`, of length 3" in fault(reach, a, which, 3, groups=1)


def test_a_guard_keeps_an_access_from_happening():
    @pk.kernel
    def guarded(a, out):
        i = pk.global_id()
        out[i] = (a[i] if i < len(a) else -1) + (i < len(a) and a[i] > 0)

    out = np.zeros(4, np.int32)
    guarded(np.int32([0, 5]), out, ndrange=4, device="sim")
    assert out.tolist() == [0, 6, -1, -1]


def test_a_fault_in_a_helper_shows_the_call():
    def right_of(row, k):
        return row[k + 1]

    @pk.kernel
    def outer(a, out):
        i = pk.global_id()
        out[i] = right_of(a, i) if i > 1 else 0

    message = fault(outer, np.zeros(4), np.zeros(4), ndrange=4)
    assert "return row[k + 1]" in message and "work-item 3 of outer()" in message
    assert "in `right_of`, called here:" in message and "right_of(a, i)" in message


def test_uninitialised_shared_and_private_memory():
    @pk.kernel(group_size=4)
    def half_filled(out, private):
        tile = pk.shared((2, 4), np.float32)
        own = pk.private(2, np.float32)
        k = pk.local_id()
        own[0] = 1
        if pk.group_id() == 0 or k != 2:
            tile[1, k] = k
        out[pk.global_id()] = own[1] if private else tile[1, k]

    message = fault(half_filled, np.zeros(8), False, groups=2)
    assert "uninitialised shared memory: `tile[1, 2]`" in message
    assert "work-item 6 (group 1, local id 2)" in message
    assert "uninitialised private memory: `own[1]`" in fault(
        half_filled, np.zeros(8), True, groups=2
    )


def test_a_private_array_is_new_at_each_call():
    def remember(k):
        own = pk.private(1, np.int32)
        if k == 0:
            own[0] = 7
        return own[0]

    @pk.kernel
    def twice(out):
        for k in range(2):
            out[k] = remember(k)

    assert "uninitialised private" in fault(twice, np.zeros(2), ndrange=1)


def test_empty_memory_stays_uninitialised_until_it_is_written():
    @pk.kernel
    def assign(target, source):
        i = pk.global_id()
        target[i] = source[i]

    out = pk.zeros(8, device="sim")
    assign(out, pk.zeros(8, device="sim"), ndrange=8)  # which leaves memory to be used again
    a, b = pk.empty(8, device="sim"), pk.empty(8, device="sim")
    assign(a[::2], out, ndrange=4)
    pk.copy(b[::-1], a)
    assign(out, b[1::2], ndrange=4)
    assert "uninitialised global memory: `source[0]`" in fault(assign, out, b, ndrange=8)
    assert "`source[1]`" in fault(assign, out, b[::-1], ndrange=8)


def test_members_of_a_struct_are_initialised_apart():
    class Pair(NamedTuple):
        small: np.int8
        large: np.float64

    @pk.kernel
    def partly(p, out, whole):
        p[0].small = 3
        out[0] = p[0].large if whole else p[0].small

    pairs, out = pk.empty(2, pk.dtype(Pair), device="sim"), np.zeros(1)
    partly(pairs, out, False, ndrange=1)
    assert out[0] == 3
    assert "`p[0].large` has not been written" in fault(partly, pairs, out, True, ndrange=1)


def test_an_atomic_reads_what_it_updates():
    @pk.kernel(group_size=8)
    def count(out):
        total = pk.shared(1, np.int32)
        pk.atomic_add(total, 0, 1)

    assert "uninitialised shared memory: `total[0]`" in fault(count, np.zeros(1), groups=1)


def test_an_exchange_reads_only_if_its_result_is_used():
    @pk.kernel
    def swap(a, out, used):
        if used:
            out[0] = pk.atomic_exchange(a, 0, 1)
        pk.atomic_exchange(a, 1, 1)

    a, out = pk.empty(2, np.int32, device="sim"), np.zeros(1)
    swap(a, out, False, ndrange=1)
    assert "`a[0]` has not been written" in fault(swap, a, out, True, ndrange=1)


def test_lengths_that_python_would_refuse():
    @pk.kernel
    def products(points, weights, out):
        x, y = points[0]
        for a, b in zip(out, weights, strict=True):
            out[0] = x * a + y * b

    products(np.ones((1, 2)), np.ones(3), np.ones(3), ndrange=1, device="sim")
    for columns in (1, 3):
        message = fault(products, np.ones((1, columns)), np.ones(3), np.ones(3), ndrange=1)
        assert "unpacked into 2 names must have 2 items" in message
    assert "lengths differ" in fault(products, np.ones((1, 2)), np.ones(4), np.ones(3), ndrange=1)


@pytest.mark.parametrize("step", [2**32 + 1, -(2**32) - 1, 2**62, -(2**63), 3])
def test_a_slice_may_have_any_step(step):
    @pk.kernel
    def count(a, steps, out):
        out[0], out[1] = len(a[:: steps[0]]), len(a[:: 1 << 32])

    a, out = np.zeros(5), np.zeros(2)
    count(a, np.int64([step]), out, ndrange=1, device="sim")
    assert out.tolist() == [len(a[::step]), 1]


def test_the_lowest_integer_is_no_overflow_where_the_result_fits():
    a, out = np.int32([-(2**31)]), np.zeros(1, np.int32)
    for f in (lambda a, b: np.bitwise_count(a), lambda a, b: np.lcm(a, b)):
        apply(f, a, a * 0, out, ndrange=1, device="sim")
        assert out == f(a, a * 0)


def test_an_unassigned_variable():
    @pk.kernel
    def constant(a):
        i = pk.global_id()
        if a[i] > 0:
            sign = 1.0
        a[i] = sign

    @pk.kernel
    def counter(a):
        i = pk.global_id()
        for k in range(int(a[i])):  # noqa: B007
            pass
        a[i] = k

    @pk.kernel
    def partly_constant(a):
        i = pk.global_id()
        if a[i] > 0:
            pair = 1.0, a[i]
        a[i] = pair[0]

    for kernel, name in ((constant, "sign"), (counter, "k"), (partly_constant, "pair")):
        kernel(np.ones(3), ndrange=3, device="sim")
        message = fault(kernel, np.array([1.0, 1, 0]), ndrange=3)
        assert f"`{name}` is read, but is unassigned" in message and "work-item 2 " in message


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_arithmetic(dtype):
    low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
    root = int(high**0.5)
    name = np.dtype(dtype).name
    for f, good, bad, problem in [
        (lambda a, b: a + b, (high - 1, 1), (high, 1), f"{name} overflow in {high} + 1"),
        (lambda a, b: a - b, (-1, high), (-2, high), f"{name} overflow in -2 - {high}"),
        (lambda a, b: a * b, (root, root), (root + 1, root + 1), "overflow"),
        (lambda a, b: -a, (low + 1, 0), (low, 0), "overflow"),
        (lambda a, b: abs(a), (low + 1, 0), (low, 0), "overflow"),
        (lambda a, b: a**b, (-2, bits - 1), (2, bits - 1), "overflow"),
        (lambda a, b: a // b, (low, 1), (low, -1), "overflow"),
        (lambda a, b: a // b, (-7, 2), (7, 0), "integer division by zero"),
        (lambda a, b: a % b, (low, -1), (7, 0), "integer division by zero"),
        (lambda a, b: a >> b, (-8, bits), (8, -1), "count -1 is negative"),
        (lambda a, b: a << b, (-1, bits - 1), (8, -1), "count -1 is negative"),
        (lambda a, b: a << b, (1, bits - 2), (1, bits - 1), "overflow"),
    ]:
        a, b = np.array([good, bad], dtype).T
        out = np.zeros(2, dtype)
        apply(f, a, b, out, ndrange=1, device="sim")
        assert out[0] == f(*good)
        message = fault(apply, f, a, b, out, ndrange=2)
        assert problem in message and "work-item 1 " in message and "prelude" not in message


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.uint32, np.uint64])
def test_other_integers_wrap(dtype):
    a, out = np.array([np.iinfo(dtype).max], dtype), np.zeros(1, dtype)
    apply(lambda a, b: -(a * b + a) << 3, a, a, out, ndrange=1, device="sim")
    assert out == -(a * a + a) << 3


@pytest.mark.parametrize(
    ("dtype", "good", "bad"),
    [
        (np.int32, -(2.0**31), 2.0**31),
        (np.int64, 2.0**62, 2.0**63),
        (np.uint8, 255.9, 256.0),
        (np.uint32, -0.9, -1.0),
        (np.int32, 0.0, np.nan),
    ],
)
def test_a_float_must_fit_its_integer(dtype, good, bad):
    a, out = np.array([good, bad]), np.zeros(2, dtype)
    apply(lambda a, b: a, a, a, out, ndrange=1, device="sim")
    assert out[0] == int(good)
    assert f"does not fit {np.dtype(dtype)}" in fault(apply, lambda a, b: a, a, a, out, ndrange=2)


def test_a_failed_assertion():
    @pk.kernel
    def positive(a):
        assert a[pk.global_id()] > 0, "needs a positive value"

    message = fault(positive, np.array([1, 2, -3]), ndrange=3)
    assert "needs a positive value" in message and "work-item 2 " in message

    @pk.kernel
    def formatted(a):
        assert a[0] > 0, f"{a[0]} is too small"

    assert "is too small" in fault(formatted, np.zeros(1), ndrange=1).splitlines()[0]


def test_a_broken_promise_of_uniformity():
    @pk.kernel(group_size=4)
    def promising(a):
        if pk.uniform(a[pk.global_id()]):
            pk.barrier()

    promising(np.repeat([1, 0], 4), groups=2, device="sim")
    message = fault(promising, np.array([1, 1, 1, 1, 0, 0, 5, 0]), groups=2)
    assert "pk.uniform() was given 0, but 5 in work-item 6 (group 1, local id 2)" in message


def test_a_step_of_zero():
    @pk.kernel
    def stepping(a, step):
        for k in range(0, 3, step):
            a[0] = k

    assert "a step is zero" in fault(stepping, np.zeros(1), 0, ndrange=1)


def test_waiting_for_another_work_item():
    @pk.kernel
    def locking(lock, total):
        while pk.atomic_cas(lock, 0, 0, 1) != 0:
            pass
        total[0] += 1
        pk.atomic_store(lock, 0, 0)

    assert "never ends" in fault(locking, np.zeros(1, np.int32), np.zeros(1), ndrange=2)


def test_a_kernel_that_assumes_32_lanes():
    @pk.kernel(group_size=64)
    def sums(a, out):
        total = pk.subgroup_reduce(lambda x, y: x + y, a[pk.global_id()])
        if pk.lane_id() == 0:
            out[pk.subgroup_id()] = total

    a, out = np.arange(64), np.zeros(2, int)
    sums(a, out, groups=1, device="sim")
    assert out.tolist() == [496, 1520]
    sums(a, out, groups=1, device="sim:64")
    assert out[0] == 2016
    assert "index 2 is out of bounds" in fault(sums, a, out, groups=1, device="sim:8")
    assert [pk.device(f"sim:{n}").subgroup_size for n in (8, 16, 32, 64)] == [8, 16, 32, 64]
    with pytest.raises(pk.DeviceError, match="8, 16, 32 or 64"):
        pk.device("sim:12")


def test_what_was_printed_before_a_fault_is_shown(capsys):
    @pk.kernel
    def talking(a):
        i = pk.global_id()
        print("item", i, end=": ")
        print(f"{a[0] * i}")
        a[i + 1] = 0

    fault(talking, np.float32([0.1, 0]), ndrange=2)
    assert capsys.readouterr().out == "item 0: 0.0\nitem 1: 0.1\n"
