"""polykern's CUDA and HIP compile to about as few instructions as an expert's."""

import numpy as np
import pytest

import polykern as pk
from benchmarks import linalg, small_arrays
from benchmarks.handwritten.instructions import ARCHITECTURES, GOAL, Counts, compare, mean_ratio

NEEDS = {"sm": pytest.mark.needs("nvrtc", "nvdisasm"), "gf": pytest.mark.needs("hiprtc")}


@pytest.mark.parametrize("arch", [pytest.param(a, marks=NEEDS[a[:2]]) for a in ARCHITECTURES])
def test_the_bounds(arch):
    counts = compare(arch)
    assert mean_ratio(counts) <= GOAL
    for name, (ours, theirs) in counts.items():
        assert 10 < theirs.instructions < 200, name
        assert ours.instructions <= 1.5 * theirs.instructions, name
        assert ours.registers <= theirs.registers + 4, name
        assert (ours.spill_bytes, ours.divisions, ours.wide_operations) == (0, 0, 0), name


@pytest.mark.parametrize(
    ("target", "arch"),
    [
        pytest.param("cuda", "sm_90", marks=NEEDS["sm"]),
        pytest.param("hip", "gfx942", marks=NEEDS["gf"]),
    ],
)
def test_divisions_and_wide_indices_are_noticed(target, arch):
    @pk.kernel(index_type=pk.int64)
    def wasteful(a, n):
        i, j = pk.global_id()
        a[i, j] = i // n

    counts = Counts.of(wasteful.compile(target, np.zeros((2, 2)), 3, ndrange=(2, 2), arch=arch))
    assert counts.divisions and counts.wide_operations


@pytest.mark.parametrize("name", small_arrays.PAIRS)
def test_small_arrays_and_scalars_do_the_same_work(name):
    small_arrays.check(small_arrays.PAIRS[name])


@pytest.mark.parametrize("arch", [pytest.param(a, marks=NEEDS[a[:2]]) for a in ("sm_90", "gfx942")])
def test_small_arrays_cost_no_more_than_scalars(arch):
    for name, pair in small_arrays.PAIRS.items():
        arrays, scalars = small_arrays.compiled(pair, arch)
        limit = small_arrays.GOAL * Counts.of(scalars).instructions
        assert Counts.of(arrays).instructions <= limit and arrays.local_bytes == 0, name


@pytest.mark.parametrize("arch", [pytest.param(a, marks=NEEDS[a[:2]]) for a in ("sm_90", "gfx942")])
def test_linear_algebra_stays_in_registers(arch):
    a, v = np.zeros((1, 3, 3), np.float32), np.zeros((1, 3), np.float32)
    for kernel, arguments in (
        (linalg.singular_values, (a, a.copy(), v, a.copy())),
        (linalg.eigenvalues, (a, v, a.copy())),
        (linalg.inverses, (a, v, v[0].copy(), a.copy(), v.copy())),
    ):
        target = "cuda" if arch.startswith("sm") else "hip"
        assert kernel.compile(target, *arguments, ndrange=1, arch=arch).local_bytes == 0
