"""The edges of subgroups, atomics and halves in CUDA and HIP. Each text runs on the emulators,
and the vendor's compiler must take it."""

import itertools
import operator
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import polykern as pk
from polykern.conformance._kernels import collectives, subgroups
from polykern.runtime.devices import backends
from tests.emulators.backends import CudaEmulator, HipEmulator, PtxEmulator
from tests.runtime.devices.variants import open_anew
from tests.support.vendors import complaints

HALVES = (np.float16, ml_dtypes.bfloat16)
INTEGERS = (np.int32, np.uint32, np.int64, np.uint64)
FLOATS = (np.float32, np.float64)
SCALARS = (np.bool_, np.int8, np.uint8, np.int16, np.uint16, *INTEGERS, *HALVES, *FLOATS)
CUDA = pytest.param(("cuda", 32), id="cuda", marks=pytest.mark.needs("clang", "nvrtc"))
RDNA = pytest.param(("hip", 32), id="hip32", marks=pytest.mark.needs("clang", "hiprtc"))
CDNA = pytest.param(("hip", 64), id="hip64", marks=pytest.mark.needs("clang", "hiprtc"))
at_one_width = pytest.mark.parametrize("gpu", [CUDA, CDNA], indirect=True)


class Gpu:
    def __init__(self, target, lanes):
        self.target, self.lanes = target, lanes
        self.backend = PtxEmulator() if target == "cuda" else HipEmulator(lanes)

    def run(self, kernel, *arguments, **launch):
        kernel(*arguments, **launch, device="gpu")
        text = kernel.source(self.target, *arguments, **launch)
        check = {32: "hiprtc-rdna", 64: "hiprtc-cdna"}[self.lanes]
        assert complaints("nvrtc" if self.target == "cuda" else check, {"text": text}) == {}
        return text


@pytest.fixture(params=[CUDA, RDNA, CDNA])
def gpu(request, monkeypatch):
    gpu = Gpu(*request.param)
    monkeypatch.setattr(backends, "_registered", backends._registered | {"gpu": gpu.backend})
    open_anew(monkeypatch)
    return gpu


def moved(values, lanes, source):
    """What each work-item gets from lane `source(lane)`."""
    item = np.arange(len(values))
    lane = item % lanes
    wanted = source(lane)
    exists = (wanted >= 0) & (wanted < lanes) & (item - lane + wanted < len(values))
    return values[np.where(exists, item - lane + wanted, item)]


def shuffled(values, lanes, operand):
    sources = (lambda lane, n: lane * 0 + n, operator.sub, operator.add, operator.xor)
    return [moved(values, lanes, lambda lane, f=f: f(lane, operand)) for f in sources]


@pytest.mark.parametrize("gpu", [RDNA], indirect=True)
def test_the_corpus_at_32_lanes_on_hip(gpu):
    for case in (*subgroups.cases, *collectives.cases):
        case.check("gpu")


@pk.kernel
def shuffle_by_any(operands, out, votes):
    i = pk.local_linear_id()
    for k, n in enumerate(operands):
        out[k, 0, i] = pk.shuffle(i, n)
        out[k, 1, i] = pk.shuffle_up(i, n)
        out[k, 2, i] = pk.shuffle_down(i, n)
        out[k, 3, i] = pk.shuffle_xor(i, n)
    pk.subgroup_barrier()
    votes[i] = pk.ballot(i % 3 != 1)


@pytest.mark.parametrize("group", [(20,), (3, 32), (3, 5, 7), (2, 64)], ids=str)
def test_a_shuffle_takes_any_operand_in_any_block(gpu, group):
    operands = np.array([0, 1, 7, 31, 32, 33, 63, 64, 65, -1, -33, 2**31 - 1, -(2**31)], np.int32)
    items = np.arange(np.prod(group))
    out, votes = np.zeros((len(operands), 4, len(items)), np.int32), np.zeros(len(items), np.uint64)
    gpu.run(shuffle_by_any, operands, out, votes, groups=(1,) * len(group), group_size=group)
    np.testing.assert_array_equal(out, [shuffled(items, gpu.lanes, int(n)) for n in operands])
    warps = [range(len(items))[i - i % gpu.lanes :][: gpu.lanes] for i in items]
    assert votes.tolist() == [sum((i % 3 != 1) << k for k, i in enumerate(w)) for w in warps]


@pk.kernel(group_size=128)
def shuffle_every_type(arrays, far):
    i = pk.local_id()
    for k in pk.unroll(range(len(arrays))):
        a = arrays[k]
        v = a[0, i]
        a[1, i] = pk.shuffle(v, 5)
        a[2, i] = pk.shuffle_up(v, 5)
        a[3, i] = pk.shuffle_down(v, 5)
        a[4, i] = pk.shuffle_xor(v, 5)
        a[5, i] = pk.shuffle_down(v, far)


def test_every_type_keeps_its_bits_through_every_shuffle(gpu):
    random = np.random.default_rng(0)
    arrays = [random.integers(0, 256, (6, 128 * np.dtype(t).itemsize), np.uint8) for t in SCALARS]
    arrays[0] &= 1
    typed = tuple(a.view(type) for a, type in zip(arrays, SCALARS, strict=True))
    text = gpu.run(shuffle_every_type, typed, 40, groups=1)
    for array in typed:
        bits = array.view(f"u{array.itemsize}")
        expected = [*shuffled(bits[0], gpu.lanes, 5), shuffled(bits[0], gpu.lanes, 40)[2]]
        np.testing.assert_array_equal(bits[1:], expected, err_msg=str(array.dtype))
    assert "warp_shuffle_down(" in text
    assert "warp_shuffle_xor(" not in text, "a constant that is in range needs no test"


WARP_SIZE = 4


@pk.kernel(group_size=64)
def count_quads(out):
    out[pk.local_id()] = pk.subgroup_size() // WARP_SIZE


@pytest.mark.parametrize("gpu", [CUDA], indirect=True)
def test_a_user_may_have_a_warp_size_too(gpu):
    out = np.zeros(64, np.int32)
    assert "constexpr int WARP_SIZE = 4;" in gpu.run(count_quads, out, groups=1)
    assert set(out) == {8}


@pk.kernel(group_size=128)
def reduce_integers(arrays):
    i = pk.local_id()
    for k in pk.unroll(range(len(arrays))):
        a = arrays[k]
        v = a[0, i]
        a[1, i] = pk.subgroup_reduce(operator.add, v)
        a[2, i] = pk.subgroup_reduce(min, v)
        a[3, i] = pk.subgroup_reduce(max, v)
        a[4, i] = pk.subgroup_reduce(operator.and_, v | 0x7F00)
        a[5, i] = pk.subgroup_reduce(operator.or_, v & -v)
        a[6, i] = pk.subgroup_reduce(operator.xor, v)


def test_integers_reduce_with_and_without_an_instruction(gpu):
    check_integer_reductions(gpu)


@pytest.mark.parametrize("gpu", [CUDA], indirect=True)
def test_integers_reduce_before_sm_80(gpu):
    backends._registered["gpu"] = PtxEmulator([(7, 5)] * 2)
    check_integer_reductions(gpu)


def check_integer_reductions(gpu):
    values = np.random.default_rng(0).integers(-(10**6), 10**6, (7, 128))
    arrays = values.astype(np.int32), values.astype(np.uint32)
    gpu.run(reduce_integers, arrays, groups=1)
    for a in arrays:
        v = a[0].reshape(-1, gpu.lanes)
        operands = v, v, v, v | 0x7F00, v & -v, v
        ufuncs = np.add, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor
        for row, ufunc, operand in zip(a[1:], ufuncs, operands, strict=True):
            expected = ufunc.reduce(operand, axis=1, dtype=a.dtype).repeat(gpu.lanes)
            np.testing.assert_array_equal(row, expected, err_msg=ufunc.__name__)


def update(cells, olds, v, i):
    pk.atomic_add(cells, 0, v)
    pk.atomic_sub(cells, 1, v)
    pk.atomic_min(cells, 2, v)
    pk.atomic_max(cells, 3, v)
    olds[0, i] = pk.atomic_exchange(cells, 4, v)
    olds[1, i] = pk.atomic_cas(cells, 5, 3, v)
    pk.atomic_store(cells, 6, pk.atomic_load(cells, 7))
    if np.issubdtype(cells.dtype, np.integer):
        pk.atomic_and(cells, 8, v | 1)
        pk.atomic_or(cells, 9, v)
        pk.atomic_xor(cells, 10, v)


@pk.kernel(group_size=37)
def every_atomic(values, cells, olds):
    i = pk.local_id()
    for k in pk.unroll(range(len(values))):
        near = pk.shared(11, values[k].dtype)
        if i < 11:
            near[i] = cells[k][1, i]
        pk.barrier()
        update(cells[k][0], olds[k][0], values[k][i], i)
        update(near, olds[k][1], values[k][i], i)
        pk.barrier()
        if i < 11:
            cells[k][1, i] = near[i]


@at_one_width
def test_every_atomic_on_every_type_in_both_spaces(gpu):
    whole = np.random.default_rng(0).integers(-(1 << 16), 1 << 16, 37)
    types = INTEGERS + FLOATS
    values = tuple((whole << 8 * (np.dtype(t).itemsize - 4)).astype(t) for t in types)
    cells = tuple(np.full((2, 11), 3, t) for t in types)
    olds = tuple(np.zeros((2, 2, 37), t) for t in types)
    for table in cells:
        table[:, 7] = 99
    gpu.run(every_atomic, values, cells, olds, groups=1)
    for v, table, old in zip(values, cells, olds, strict=True):
        for row, (exchanged, compared) in zip(table, old, strict=True):
            every = np.append(v, v.dtype.type(3))
            folds = np.add, np.subtract, np.minimum, np.maximum
            assert list(row[:4]) == [f.reduce(every[::-1], dtype=v.dtype) for f in folds]
            assert sorted([*exchanged, row[4]]) == sorted(every)
            assert list(compared) == [3 if x == row[5] else row[5] for x in v]
            assert row[6] == 99
            if v.dtype.kind != "f":
                folds = np.bitwise_or.reduce(every), np.bitwise_xor.reduce(every)
                assert list(row[8:]) == [np.bitwise_and.reduce(every | 1), *folds]


@pk.kernel
def compute_on_halves(pairs, results, truths, scales, doubles):
    i = pk.global_id()
    for k in pk.unroll(range(2)):
        a, b = pairs[k][i, 0], pairs[k][i, 1]
        row, truth = results[k][i], truths[k, i]
        row[0], row[1], row[2], row[3], row[4] = a + b, a - b, a * b, a / b, -a
        row[5], row[6], row[7] = a * scales[k], doubles[i], i
        row[8] = pk.bitcast(pk.bitcast(a, np.int16), a.dtype)
        row[9] = a
        row[9] += 0.5
        truth[0], truth[1], truth[2] = a < b, a <= b, a == b
        truth[3], truth[4], truth[5], truth[6] = a > b, a >= b, a != b, bool(a)


@at_one_width
def test_halves_compute_and_compare_as_in_numpy(gpu):
    specials = [0.0, -0.0, 1.0, -3.14, 0.333, 6e-8, 60000.0, np.inf, np.nan]
    pairs = tuple(np.array(list(itertools.product(specials, specials)), t) for t in HALVES)
    doubles = np.linspace(-7, 7, 81)
    doubles[0] = 1 + 2.0**-11 + 2.0**-40  # a tie once it is a float32
    results, truths = tuple(np.zeros((81, 10), t) for t in HALVES), np.zeros((2, 81, 7), bool)
    scales = tuple(t(1.7) for t in HALVES)
    gpu.run(compute_on_halves, pairs, results, truths, scales, doubles, ndrange=81)
    for (a, b), result, truth, scale in zip(
        map(np.transpose, pairs), results, truths, scales, strict=True
    ):
        with np.errstate(all="ignore"):
            expected = [
                a + b,
                a - b,
                a * b,
                a / b,
                -a,
                a * scale,
                doubles,
                np.arange(81),
                a,
                a + a.dtype.type(0.5),
            ]
            expected = np.array([x.astype(a.dtype).astype(float) for x in expected])
            np.testing.assert_array_equal(result.T.astype(float), expected)
            np.testing.assert_array_equal(
                truth.T, [a < b, a <= b, a == b, a > b, a >= b, a != b, a != 0]
            )


@pk.kernel
def report(x, h):
    i = pk.global_id()
    print(f"{i}: 100% {x[i]}", h[i], x[i] < 0)


@at_one_width
def test_a_launch_has_printed_when_it_returns(gpu, capfd):
    gpu.run(report, np.array([-(2**40)]), np.array([1.5], np.float16), ndrange=1)
    assert capfd.readouterr().out == "0: 100% -1099511627776 1.5 True\n"


@pk.kernel(group_size=32)
def reverse_through_large_arrays(points, codes):
    odd = pk.shared(3, np.uint8)
    staged = pk.shared(2501, points.dtype)
    letters = pk.shared(513, np.uint8)
    i = pk.local_id()
    odd[i % 3] = 1
    staged[2500 - i] = points[i]
    pk.store_vec(letters, 16 * i, pk.load_vec(codes, 16 * i, 16))
    pk.barrier()
    points[i] = staged[2469 + i]
    pk.store_vec(codes, 16 * i, pk.load_vec(letters, 16 * (31 - i) * odd[0], 16))


@at_one_width
def test_structs_and_wide_accesses_are_aligned_in_dynamic_shared_memory(gpu):
    layout = np.dtype([("tag", "u1"), ("x", "f8"), ("h", "f2")], align=True)
    points = np.array([(k, k / 2, -k) for k in range(32)], layout)
    codes = np.arange(512).astype(np.uint8)
    expected = points[::-1].copy(), codes.reshape(32, 16)[::-1].flatten()
    text = gpu.run(reverse_through_large_arrays, points, codes, groups=1)
    np.testing.assert_array_equal(points, expected[0])
    np.testing.assert_array_equal(codes, expected[1])
    assert ("extern __shared__" in text) == (gpu.target == "cuda")


@pytest.mark.parametrize("gpu", [CUDA], indirect=True)
def test_the_tensor_core_example_multiplies(gpu):
    backends._registered["gpu"] = CudaEmulator()  # which has WMMA
    product = runpy.run_path(str(Path(__file__).parents[3] / "examples/tensor_cores.py"))["product"]
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 9, shape).astype(np.float16) for shape in [(20, 40), (40, 17)])
    np.testing.assert_array_equal(product(a, b, "gpu"), a.astype(int) @ b.astype(int))


@pk.kernel(group_size=8)
def weigh_windows(x, out, N: pk.constexpr):
    staged = pk.shared(32, x.dtype)
    i = pk.local_id()
    for k in range(i, 32, 8):
        staged[k] = x[k]
    pk.barrier()
    far, near = pk.load_vec(x, i, N), pk.load_vec(staged, i, N)
    for k in pk.unroll(range(N)):
        out[i, k] = far[k] + near[N - 1 - k]


@pytest.mark.needs("clang", "nvrtc")
@pytest.mark.parametrize(("dtype", "count"), [("f4", 4), ("f8", 2), ("u2", 4), ("i1", 4)])
def test_a_wide_load_keeps_its_test_of_alignment_on_blackwell(dtype, count):
    x, out = np.arange(32).astype(dtype), np.zeros((8, count), dtype)
    weigh_windows(x, out, count, groups=1, device="cuda-ptx:1")
    assert out.tolist() == [[2 * i + count - 1] * count for i in range(8)]
