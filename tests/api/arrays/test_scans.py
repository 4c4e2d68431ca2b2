"""`pk.scan`, `pk.cumsum` and `pk.cumprod`, against NumPy."""

import itertools
import operator
import re
import tracemalloc
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import polykern as pk
from polykern._arrays.algorithms import scan_launches
from polykern._arrays.kernels.scans import scan_tiles
from polykern.runtime.launch.preparing import Launch
from tests.api.arrays.conftest import every_width, examples

# Either side of a block, a subgroup, a group, a tile, one launch, and a group squared.
SIZES = [0, 1, 2, 8, 9, 10, 31, 33, 255, 257, 2048, 4095, 4097, 16385, 65537]
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
VIEWS = {
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1, :, ::-1],
    "stepped": lambda a: a[:, ::2, 1:],
    "permuted": lambda a: a.transpose(1, 0, 2),
    "line": lambda a: a[1, ::-1, 3],
}


class Affine(NamedTuple):
    scale: pk.uint32
    shift: pk.uint32

    def __matmul__(self, then):
        return Affine(self.scale * then.scale, self.shift * then.scale + then.shift)


def compose(f, g):
    """Of maps `a * t + b` on 16 bits, packed in a word. It does not commute."""
    scale = (f >> 16) * (g >> 16)
    shift = (f & 0xFFFF) * (g >> 16) + (g & 0xFFFF)
    return (scale << 16) | (shift & 0xFFFF)


def maps(shape, seed=0):
    """Their scales are odd, so every one of them leaves its mark on all later results."""
    return np.random.default_rng(seed).integers(0, 1 << 32, shape, np.uint32) | (1 << 16)


def composed(x, axis=-1, init=None, exclusive=False):
    y = np.moveaxis(x, axis, 0).copy()
    if init is not None:
        y = np.concatenate([np.full((1, *y.shape[1:]), init, np.uint32), y])
    step = 1
    while step < len(y):
        y[step:] = compose(y[:-step], y[step:])
        step *= 2
    return np.moveaxis(y if init is None else y[:-1] if exclusive else y[1:], 0, axis)


def quickly(cases, *chosen):
    return [pytest.param(case, marks=() if case in chosen else pytest.mark.slow) for case in cases]


def same(actual, expected):
    assert_array_equal(np.asarray(actual), expected, strict=True)


@every_width
@pytest.mark.parametrize(
    ("init", "exclusive"), [(0x30005, True), pytest.param(None, False, marks=pytest.mark.slow)]
)
def test_order_and_init_at_every_size(device, init, exclusive):
    for x in map(maps, SIZES):
        same(pk.scan(compose, x, init, exclusive, device=device), composed(x, 0, init, exclusive))


@settings(examples, max_examples=8)
@given(
    rows=st.integers(1, 40),
    n=st.sampled_from([1, 2, 7, 16, 65, 300, 1025, 4100, 17001]),
    columns=st.sampled_from([1, 3, 33]),
)
def test_any_rows_and_columns(device, rows, n, columns):
    n = min(n, 1025) if columns == 33 else n
    x = maps((min(rows, 40000 // (n * columns) + 1), n, columns), rows)
    same(pk.scan(compose, x, 0x30005, True, 1, device=device), composed(x, 1, 0x30005, True))


def test_more_columns_than_a_cpu_takes_at_once():
    x = maps((300, 1030))
    same(pk.scan(compose, x, 0x30005, True, 0), composed(x, 0, 0x30005, True))


def test_a_group_may_take_several_tiles_of_a_long_row(monkeypatch):
    monkeypatch.setattr(scan_launches, "BUSY_GROUPS", 1)
    x = maps(40001)
    same(pk.scan(compose, x, device="sim"), composed(x))


@pytest.mark.parametrize("view", quickly(VIEWS, "transposed", "stepped"))
@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_views(device, view):
    base = maps((3, 4, 34))
    x, host = VIEWS[view](pk.asarray(base, device=device)), VIEWS[view](base)
    for axis in (*range(x.ndim), None):
        same(pk.cumsum(x, axis, np.uint32), np.cumsum(host, axis, np.uint32))
    expected = np.cumsum(host, 0, np.uint32)
    assert pk.cumsum(x, 0, out=x) is x
    same(x, expected)


def test_a_broadcast_view_and_a_scalar():
    x = np.broadcast_to(np.arange(5), (3, 5))
    same(pk.cumsum(x, 0), np.cumsum(x, 0))
    same(pk.cumsum(np.int64(4), 0), np.cumsum(np.int64(4), 0))
    same(pk.cumsum(np.empty((3, 0, 2), int), 2), np.empty((3, 0, 2), int))


@pytest.mark.parametrize("target", [np.s_[1:], np.s_[:-1], np.s_[:0:-1]])
def test_out_may_overlap(device, target):
    host = maps(17001)
    a = pk.asarray(host, device=device)
    pk.scan(compose, a[:-1], out=a[target])
    host[target] = composed(host[:-1])
    same(a, host)


def test_out_may_be_an_array_that_op_reads():
    x, out = np.ones(20, np.int64), np.full(20, 3)
    same(pk.scan(lambda a, b: a + b + out[0], x, out=out), np.arange(1, 80, 4))


@pytest.mark.parametrize("dtype", quickly(DTYPES, "i1", "f2"))
@pytest.mark.parametrize("device", ["cpu", "sim:8"])
def test_dtypes(device, dtype):
    x = np.random.default_rng(0).integers(-2, 3, 700).astype(dtype)
    same(pk.cumsum(x, device=device), np.cumsum(x))
    x = np.where(x == 0, 1, x)[:12].astype(dtype)
    same(pk.cumprod(x, device=device), np.cumprod(x))


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_dtype_and_out_choose_the_type(device):
    x = np.array([100.5, 100.5, -3.5])
    same(pk.cumsum(x, dtype=np.int8, device=device), np.cumsum(x, dtype=np.int8))
    same(pk.cumsum(x, out=np.empty(3, np.int8), device=device), np.cumsum(x, dtype=np.int8))
    same(pk.scan(operator.add, x.astype(np.int8), device=device), np.cumsum(x, dtype=np.int8))
    wrapping = np.arange(1, 40)
    same(pk.cumprod(wrapping, device=device), np.cumprod(wrapping))


def test_halves_are_summed_in_float32():
    x = np.ones(1000, ml_dtypes.bfloat16)
    same(pk.cumsum(x), np.arange(1, 1001).astype(x.dtype))


def test_structs(device):
    packed = maps(5000)
    x = np.empty(5000, pk.dtype(Affine))
    x["scale"], x["shift"] = packed >> 16, packed & 0xFFFF
    y = pk.scan(operator.matmul, x, Affine(3, 5), device=device)
    same(y["scale"] << 16 | y["shift"] & 0xFFFF, composed(packed, 0, 0x30005))


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_tuples(device):
    def segmented(left, right):
        return right if right[0] else (left[0], left[1] + right[1])

    x = np.arange(50, dtype=np.float32)
    heads = x % 7 == 3
    pairs = [(False, 100), *zip(heads, x, strict=True)]
    expected = np.array(list(itertools.accumulate(pairs, segmented))[1:], "?, f4")
    same(pk.scan(segmented, np.array(pairs[1:], "?, f4"), (False, 100), device=device), expected)
    seen, sums = pk.scan(segmented, (heads, x), (False, 100), out=(None, x), device=device)
    assert sums is x
    same(seen, expected["f0"])
    same(sums, expected["f1"])


@settings(examples, max_examples=15)
@given(st.lists(st.sampled_from([0.0, -0.0, 1.0, -2.0, np.inf, -np.inf, np.nan]), max_size=40))
def test_special_floats(device, values):
    x = np.array(values, np.float32)
    for name in ("cumsum", "cumprod"):
        with np.errstate(invalid="ignore"):
            actual, expected = getattr(pk, name)(x, device=device), getattr(np, name)(x)
        same(actual, expected)
        same(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


def test_a_product_stays_zero_however_large_the_later_factors(device):
    x = np.arange(9000, dtype=np.float32)
    same(pk.cumprod(x, device=device), np.zeros_like(x))


def test_small_terms_count_after_a_large_one(device):
    x = np.full(1 << 22 if device == "cpu" else 40000, 0.1, np.float32)
    x[0] = 1 << 16
    first, second = (pk.cumsum(x, device=device) for _ in range(2))
    assert_allclose(first, np.cumsum(x, dtype=np.float64), rtol=2e-5)
    same(first, second)


def test_scratch_is_for_totals_only():
    x = np.ones(1 << 21, np.float32)
    pk.cumsum(x, out=x)
    tracemalloc.start()
    pk.cumsum(x, out=x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes // 100


@pytest.mark.slow
def test_more_than_2_to_the_31_elements():
    x = np.ones((1 << 31) + 4099, np.uint8)
    pk.scan(operator.add, x, out=x)
    for start in (0, (1 << 31) - 4096):
        same(x[start : start + 8195], np.arange(1, 8196).astype(np.uint8))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"axis": 2}, np.exceptions.AxisError, "axis 2"),
        ({"axis": 0.5}, TypeError, "an axis is an int"),
        ({"axis": None}, ValueError, "`out` has the shape"),
        ({"exclusive": True}, ValueError, "needs `init`"),
        ({"init": 0.5}, TypeError, "keeps the type int8"),
        ({"init": 300}, OverflowError, "does not fit int8"),
        ({"init": (1, 2)}, TypeError, "must be one int8"),
        ({"op": 3}, TypeError, "must be a function"),
        ({"x": np.ones((2, 3))}, TypeError, "cannot cast"),
        ({"x": (np.ones(3), np.ones(3))}, TypeError, "a tuple of 2 arrays"),
    ],
)
def test_misuse_leaves_out_untouched(options, error, message):
    out = np.full((2, 3), 7, np.int8)
    with pytest.raises(error, match=message) as caught:
        pk.scan(**{"op": max, "x": np.ones_like(out), **options}, out=out)
    assert isinstance(caught.value, pk.Error)
    assert (out == 7).all()


def test_structs_have_no_cumsum():
    with pytest.raises(TypeError, match=r"use `pk\.scan`"):
        pk.cumsum(np.zeros(3, pk.dtype(Affine)))


@pytest.mark.parametrize(
    ("shape", "axis", "order"),
    [
        ((40000,), 0, "C"),
        ((3000, 7), 1, "C"),
        ((2, 9000), 1, "C"),
        ((9000, 3), 0, "C"),
        ((200, 64), 0, "C"),
        ((64, 200), 1, "F"),
    ],
)
def test_the_gpu_form_is_coalesced(shape, axis, order):
    x = pk.zeros(shape[::-1], device="sim").T if order == "F" else pk.zeros(shape, device="sim")
    with pk.profile() as report:
        pk.cumsum(x, axis)
    assert report.sectors <= 1.1 * report.fewest_sectors
    # Three columns cannot be spread evenly over the banks.
    assert report.bank_conflicts <= (0.7 * report.shared_requests if 3 in shape else 0)


@pytest.mark.parametrize(("n", "launches"), [(16384, 1), (16385, 3)])
def test_a_small_input_takes_one_launch(n, launches, monkeypatch):
    x, made = pk.zeros(n, device="sim"), []
    monkeypatch.setattr(Launch, "run", lambda launch: made.append(launch))
    pk.cumsum(x)
    assert len(made) == launches


@pytest.mark.needs("nvrtc", "nvdisasm")
def test_both_passes_use_128_bit_accesses(monkeypatch):
    compiled = []

    def compile_instead(*arguments, device, **launch):
        compiled.append(scan_tiles.compile("cuda", *arguments, arch="sm_90", **launch))

    monkeypatch.setattr(scan_launches.kernels, "scan_tiles", compile_instead)
    pk.cumsum(pk.zeros(1 << 16, device="sim"))
    totals, _, final = compiled
    assert len(re.findall(r"\bLDG\.E\.128", totals.assembly)) == 4
    assert len(re.findall(r"\b(?:LDG|STG)\.E\.128", final.assembly)) == 8
    assert totals.spill_bytes == final.spill_bytes == 0
