"""What Metal does in its own way: SIMD-groups, packed vectors, atomics and coherence."""

import operator

import numpy as np
import pytest
from ml_dtypes import bfloat16

import polykern as pk
from tests.emulators import EMULATORS
from tests.targets.support import assert_compiles

pytestmark = pytest.mark.needs("clang")

FLOATS, INTS = pk.Array1D[pk.float32], pk.Array1D[pk.int32]
ITEMS = 70


def below(value, delta):
    return pk.shuffle_up(value, delta), pk.ballot(value > 0)


@pk.kernel(group_size=ITEMS)
def exchange(x, delta, moved, votes, sums):
    i = pk.local_id()
    moved[0, i], votes[i] = below(x[i], delta)
    moved[1, i] = pk.shuffle_down(x[i], 2**31 - 1)
    moved[2, i] = pk.shuffle_xor(x[i], 8)
    sums[0, i] = pk.subgroup_reduce(operator.add, i)
    sums[1, i] = pk.subgroup_scan(operator.add, i)
    sums[2, i] = pk.subgroup_reduce(max, i)
    sums[3, i] = pk.subgroup_scan(min, i)


@pytest.mark.parametrize("width", [8, 32, 64])
def test_lanes_that_do_not_exist_take_no_part(width, monkeypatch):
    monkeypatch.setattr(EMULATORS["metal-emu"].gpus[0], "lanes", width)
    i = np.arange(ITEMS)
    x, first = (i % 7 - 3).astype(bfloat16), i - i % width
    moved, votes = np.empty((3, ITEMS), bfloat16), np.empty(ITEMS, np.uint64)
    sums = np.empty((4, ITEMS), np.int32)
    exchange(x, 3, moved, votes, sums, groups=1, device="metal-emu")
    lanes = [range(start, min(start + width, ITEMS)) for start in first.tolist()]
    for row, sources in zip(moved, (i - 3, i, i ^ 8), strict=True):
        assert row.tolist() == [x[s if s in lanes[k] else k] for k, s in enumerate(sources)]
    assert votes.tolist() == [sum(1 << k % width for k in own if x[k] > 0) for own in lanes]
    expected = [
        (sum(own), sum(range(own[0], k + 1)), own[-1], own[0]) for k, own in enumerate(lanes)
    ]
    np.testing.assert_array_equal(sums.T, expected)


@pytest.mark.parametrize(
    ("op", "array", "call"),
    [
        (operator.add, FLOATS, "simd_sum("),
        (min, INTS, "simd_min("),
        (min, FLOATS, "simd_shuffle("),  # simd_min would drop a NaN
        (operator.add, pk.Array1D[pk.int64], "simd_shuffle("),
    ],
)
def test_a_primitive_serves_only_where_it_means_the_same(op, array, call):
    @pk.kernel(group_size=64)
    def combine(x, op):
        x[pk.local_id()] = pk.subgroup_reduce(op, x[pk.local_id()])

    text = combine.source("metal", array, op)
    assert call in text
    assert ("[[thread_index_in_simdgroup]]" in text) == (call == "simd_shuffle(")
    assert_compiles("metal", {"combine": text})


@pk.kernel(group_size=4)
def publish(x, largest, out):
    staged = pk.shared(4, x.dtype)
    i = pk.local_id()
    pk.atomic_store(staged, i, x[i])
    pk.atomic_max(largest, 0, np.uint64(i) << 40)
    pk.atomic_min(x, i, 2)
    pk.fence()
    pk.atomic_store(out, i, pk.atomic_load(staged, i) + pk.atomic_load(x, i))


def test_a_fence_makes_the_buffers_coherent():
    x, largest, out = np.arange(4, dtype="f4"), np.zeros(1, "u8"), np.zeros(4, "f4")
    publish(x, largest, out, groups=1, device="metal-emu")
    assert (largest.tolist(), out.tolist()) == ([3 << 40], [0, 2, 4, 5])
    text = publish.source("metal", x, largest, out)
    assert "// Needs Metal 3.2.\n" in text
    assert "coherent(device) device float* out [[buffer(2)]]" in text
    assert_compiles("metal", {"publish": text})


@pk.kernel
def reverse_runs(x, out, N: pk.constexpr):
    i = pk.global_id() * N
    run = pk.load_vec(x, i, N)
    pk.store_vec(out, i, tuple(run[N - 1 - k] for k in range(N)))


@pytest.mark.parametrize(("dtype", "n", "vector"), [("f4", 4, "float4"), (bfloat16, 6, "bfloat2")])
def test_packed_vectors_need_no_alignment(dtype, n, vector):
    x, out = np.arange(3 * n + 1).astype(dtype)[1:], np.zeros(3 * n, dtype)
    reverse_runs(x, out, n, ndrange=3, device="metal-emu")
    assert out.tolist() == x.reshape(3, n)[:, ::-1].ravel().tolist()
    assert f"(device const packed_{vector}*)" in reverse_runs.source("metal", x, out, n)
