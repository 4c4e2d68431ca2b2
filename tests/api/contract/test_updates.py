"""`a[index] += v` loses no update, and gives the plain update's value where none is contested."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401
from tests.api.contract.support import TARGETS, floats, ints, kernel_of, on_both

EMULATED = [
    pytest.param(name, marks=pytest.mark.needs("clang")) for name in ("cuda-emu", "metal-emu")
]
OTHERS = [
    pytest.param("hip-emu", marks=[pytest.mark.needs("clang"), pytest.mark.slow]),
    pytest.param("cuda-ptx", marks=[pytest.mark.needs("clang"), pytest.mark.needs("nvrtc")]),
    pytest.param("opencl", marks=pytest.mark.needs("opencl")),
    pytest.param("sycl", marks=[pytest.mark.needs("icpx"), pytest.mark.slow]),
]
everywhere = pytest.mark.parametrize("device", ["cpu", "sim", *EMULATED, *OTHERS])
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


class Vector(NamedTuple):
    x: np.float32
    count: int
    small: np.int8 = 0  # which leaves a gap

    def __add__(self, other):
        x = self.x + other.x
        return Vector(x, other.count + self.count, self.small)


def usable(dtypes, device):
    return [each for each in dtypes if each is not np.float64 or device != "metal-emu"]


@pk.kernel
def add_up(x, total):
    total[0] += x[pk.global_id()]


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.complex128])
def test_a_total_of_many(dtype):
    total = np.zeros(1, dtype)
    add_up(np.ones(2_000_000, dtype), total, ndrange=2_000_000)
    assert total[0] == 2_000_000


@pk.kernel
def scatter(where, values, added, taken, flipped, marks):
    i = pk.global_id()
    j = where[i]
    for k in pk.unroll(range(len(added))):
        added[k][j] += values[i]
    for k in pk.unroll(range(len(taken))):
        taken[k][j] -= 1
        flipped[k][j] ^= values[i]
    marks[0, j] |= values[i] == 1
    marks[1, j] &= values[i] < 2
    marks[2, j] ^= True


@everywhere
def test_every_type_of_element(device):
    n, bins = (300_000, 3001) if device == "cpu" else (300, 7)
    random = np.random.default_rng(0)
    where, values = random.integers(-bins, bins, n, np.int32), random.integers(0, 2, n, np.uint8)
    added = tuple(np.zeros(bins, each) for each in usable(INTEGERS + FLOATS, device))
    taken, flipped = (tuple(np.zeros(bins, t) for t in INTEGERS[1::2]) for _ in range(2))
    marks = np.zeros((3, bins), bool)
    marks[1] = True
    scatter(where, values, added, taken, flipped, marks, ndrange=n, device=device)
    counts, sums = np.bincount(where % bins), np.bincount(where % bins, values).astype(int)
    for each in added:
        np.testing.assert_array_equal(each, sums.astype(each.dtype))
    for less, bits in zip(taken, flipped, strict=True):
        np.testing.assert_array_equal(less, (-counts).astype(less.dtype))
        np.testing.assert_array_equal(bits, sums % 2)
    np.testing.assert_array_equal(marks, [sums > 0, counts >= 0, counts % 2 == 1])


@pk.kernel(group_size=64)
def count_in_group(x, out):
    small, between, halves = pk.shared(3, np.uint8), pk.shared(1, np.int8), pk.shared(3, np.float16)
    lid = pk.local_id()
    if lid < 3:
        small[lid], halves[lid], between[0] = 0, 0, 7
    pk.barrier()
    small[x[pk.global_id()]] += 5
    halves[x[pk.global_id()]] += 1
    pk.barrier()
    if lid < 3:
        out[0, lid] += small[lid] + between[0]
        out[1, lid] += halves[lid]


@everywhere
def test_narrow_elements_of_shared_memory(device):
    x, out = np.random.default_rng(1).integers(0, 3, 128, np.int32), ints(2, 3)
    count_in_group(x, out, ndrange=128, device=device)
    np.testing.assert_array_equal(out, [5 * np.bincount(x) + 14, np.bincount(x)])


@pk.kernel
def push(where, z, vectors, records):
    j = where[pk.global_id()]
    z[j] += 1 + 2j
    z[j] -= np.float32(0.5)
    vectors[j] += Vector(0.5, 2)
    records[j].count += 3
    records["x"][j] -= 1


@everywhere
def test_complex_numbers_and_structs_go_part_by_part(device):
    n = 200_000 if device == "cpu" else 200
    z, (vectors, records) = np.zeros(2, np.complex64), np.zeros((2, 2), pk.dtype(Vector))
    records = records.copy()
    push(np.arange(n, dtype=np.int32) % 2, z, vectors, records, ndrange=n, device=device)
    assert z.tolist() == [n // 2 * (0.5 + 2j)] * 2
    assert vectors.tolist() == [(n / 4, n, 0)] * 2
    assert records.tolist() == [(-n / 2, 3 * n // 2, 0)] * 2


@pk.kernel
def both_ways(order, atomic, plain, values):
    j = order[pk.global_id()]
    for k in pk.unroll(range(len(values))):
        atomic[k][0, j] += values[k][j]
        atomic[k][1, j] -= values[k][j]
        plain[k][0, j] = plain[k][0, j] + values[k][j]
        plain[k][1, j] = plain[k][1, j] - values[k][j]


def compare_with_plain(pairs, device):
    random = np.random.default_rng(2)
    atomic = tuple(random.uniform(50, 70, (2, 40)).astype(own) for own, _ in pairs)
    values = tuple(random.uniform(0, 40, 40).astype(other) for _, other in pairs)
    plain = tuple(each.copy() for each in atomic)
    order = random.permutation(40).astype(np.int32)
    both_ways(order, atomic, plain, values, ndrange=40, device=device)
    for pair, got, expected in zip(pairs, atomic, plain, strict=True):
        assert got.tobytes() == expected.tobytes(), pair


@everywhere
def test_mixed_types_round_as_the_plain_update_does(device):
    pairs = [
        (np.int32, np.float32),
        (np.uint8, np.float16),
        (np.uint32, np.int64),
        (np.int64, np.float32),
        (np.float16, np.float32),
        (np.float32, np.bool_),
        (np.bool_, np.int32),
    ]
    compare_with_plain(pairs + [(np.float32, np.float64)] * (device != "metal-emu"), device)


@pytest.mark.slow
@pytest.mark.parametrize("own", [np.bool_, *INTEGERS, *FLOATS, np.complex64])
def test_every_pair_of_types_is_atomic_and_rounds_alike(own):
    pairs = [(own, other) for other in (np.bool_, *INTEGERS, *FLOATS)]
    if own in INTEGERS:  # no integer holds both a `uint64` and a signed one
        pairs = [p for p in pairs if p[1] not in INTEGERS or np.result_type(*p).kind != "f"]
    compare_with_plain(pairs, "cpu")
    for _, other in pairs:
        add_up(np.zeros(2, other), np.zeros(1, own), ndrange=2, device="sim")  # with no race


@pytest.mark.parametrize("device", ["cpu", "sim", OTHERS[1]])
def test_subnormals_are_kept(device):
    for start, added in ((1e-44, 2e-44), (1e-44, 0), (2e-38, -1.9e-38), (-0.0, -0.0), (1, 2)):
        total, x = np.float32([start]), np.float32([added])
        expected = total + x
        add_up(x, total, ndrange=1, device=device)
        assert total.tobytes() == expected.tobytes()


def bump(a):
    a[0] += 10
    return 1


@on_both
def test_the_element_is_read_before_the_right_side_changes_it(device):
    @pk.kernel
    def overwritten(a):
        a[0] += bump(a)

    @pk.kernel
    def passed_twice(a):
        add_bumped(a, a[:1])

    def add_bumped(a, b):
        a[0] += bump(b)

    for kernel in (overwritten, passed_twice):
        kernel(a := ints(1), ndrange=1, device=device)
        assert a[0] == 1


@on_both
def test_a_right_side_that_writes_to_another_array(device):
    @pk.kernel
    def count_twice(a, b):
        a[0] += bump(b)

    n = 300_000 if device == "cpu" else 300
    count_twice(a := ints(1), b := ints(1), ndrange=n, device=device)
    assert (a[0], b[0]) == (n, 10 * n)


@pytest.mark.parametrize("check", [True, False])
def test_a_thread_on_the_cpu_gathers_its_updates(check):
    @pk.kernel(check=check)
    def gather(x, counts, sums, totals, bits, absent):
        i = pk.global_id()
        if x[i] == 3:
            return
        counts[x[i]] -= 1
        sums[x[i]] += 0.5
        totals[0] += 1.0
        totals[1] -= 2.0
        bits[len(x) % 2] &= ~x[i]
        if x[i] < 0:
            absent[0] += 1

    x = np.random.default_rng(3).integers(0, 5000, 100_001, np.int32)
    out = [ints(9000)[::-1][:5000], np.zeros(5000), np.zeros(2), np.full(2, -1, np.int32), ints(0)]
    gather(x, *out, ndrange=len(x))
    counts = np.bincount(x[x != 3])
    expected = -counts, counts / 2, [counts.sum(), -2 * counts.sum()], [-1, -8192], []
    np.testing.assert_equal(out, [*map(np.asarray, expected)])
    text = gather.source("cpu", x, *out)
    assert all(f"if (owns_{name})" in text for name in ("counts", "sums", "totals", "bits"))


@pytest.mark.parametrize("body", ["a[j[i]] += 1.0; a[j[i]] += 1.0", "for _ in j[:2]: a[j[i]] += 1"])
def test_one_work_items_additions_are_rounded_one_by_one(body):
    a = floats(1000) + 2**24
    kernel_of(f"i = pk.global_id()\n{body}", "a, j")(a, np.arange(1000), ndrange=1000)
    assert (a == 2**24).all()


def test_overlapping_arguments_lose_nothing():
    kernel = kernel_of("i = pk.global_id()\nfor _ in range(9): a[i] += 1; b[i] += 1", "a, b")
    x = ints(200_000)
    kernel(x, x[::-1], ndrange=len(x))
    assert (x == 18).all()


@pytest.mark.parametrize(
    "body",
    [
        "x[0] = x[0] + 1",
        "x[0] *= 2",
        "x[0] += 1; x[1 + pk.global_id()] = x[0]",
        "x[0] += 1\nif pk.global_id() == 1: x[0] = 5",
    ],
)
def test_sim_reports_a_race_with_a_plain_access(body):
    with pytest.raises(pk.KernelError, match="data race on `x\\[0\\]`"):
        kernel_of(body)(floats(9) + 1, ndrange=8, device="sim")


def test_sim_reports_an_update_that_cannot_be_atomic():
    packed = np.zeros(1, [("flag", "u1"), ("count", "i4")])
    with pytest.raises(pk.KernelError, match="data race"):
        kernel_of("x[0]['count'] += 1")(packed, ndrange=2, device="sim")


@pytest.mark.parametrize("target", TARGETS)
def test_only_a_contested_update_is_atomic_in_the_text(target):
    assert "atomic" not in kernel_of("x[pk.global_id()] += 1").source(target, floats(8)).lower()
    assert "atomic" in kernel_of("x[pk.global_id() // 2] += 1").source(target, floats(8)).lower()
