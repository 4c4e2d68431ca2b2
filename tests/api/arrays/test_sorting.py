"""`sort`, `argsort` and `sort_by_key`, bit for bit against NumPy's stable sorts."""

import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import polykern as pk
from polykern._arrays.algorithms import sort_methods
from tests.api.arrays.conftest import every_width, examples

NUMBERS = (
    *(np.bool_, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64),
    *(np.float16, pk.bfloat16, np.float32, np.float64, np.complex64, np.complex128),
)
NESTED = np.dtype([("a", "i1"), ("b", [("x", "f4"), ("z", "c8")]), ("c", "u2")])
PAIR = np.dtype([("a", "i4"), ("b", "f4")])
SPREADS = ("bits", "few", "clustered", "sorted", "reversed", "constant")
EDGES = (0, 1, 2, 7, 8, 9, 31, 33, 63, 64, 65, 127, 129, 257, 1025, 2047, 2048, 2049, 4097)


class Point(NamedTuple):
    x: pk.float32
    y: pk.float32

    def __getitem__(self, k):  # which sorting must not take for the fields
        return -self.y


def is_float(dtype):
    return dtype.kind == "f" or dtype.name == "bfloat16"


def make(dtype, shape, spread="bits", seed=0):
    """Floats include both zeros, infinities, subnormals, and NaNs with different bits."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    x = np.zeros(shape, dtype)
    if dtype.names or dtype.kind == "c":
        for k, part in enumerate([x[name] for name in dtype.names or ()] or [x.real, x.imag]):
            part[...] = make(part.dtype, shape, "few" if spread == "bits" else spread, seed + k)
        return x
    bits = np.frombuffer(rng.bytes(x.nbytes), f"u{dtype.itemsize}").copy()
    if spread == "clustered":  # keys that tie on many digits, at every depth
        bits >>= rng.choice(np.arange(0, 8 * dtype.itemsize, 7), x.size).astype(bits.dtype)
    if spread in ("few", "constant") and x.size:
        bits = rng.choice(bits[: 1 if spread == "constant" else 3], x.size)
    x = (bits & 1 if dtype.kind == "b" else bits).view(dtype)
    if is_float(dtype) and spread != "constant":
        special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan], np.float32).astype(dtype)
        x = np.where(rng.random(x.size) < 0.3, rng.choice(special, x.size), x)
    if spread in ("sorted", "reversed"):
        x = x[order(x, spread == "reversed")]
    return x.reshape(shape)


def ranks(x, descending):
    """Integer arrays that `lexsort` orders as wanted, the most significant first."""
    if x.dtype.names:
        return [rank for name in x.dtype.names for rank in ranks(x[name], descending)]
    if x.dtype.kind == "c":
        parts = (*ranks(x.real, descending), *ranks(x.imag, descending))
        return [np.isnan(x.real), np.isnan(x.imag), *parts]
    with np.errstate(invalid="ignore"):
        x = x.astype(np.float64) if is_float(x.dtype) else x
    rank = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return [np.where(x != x, x.size, -rank if descending else rank)]


def order(x, descending=False, axis=-1):
    if axis is None:
        x, axis = x.reshape(-1), 0
    return np.lexsort(ranks(x, descending)[::-1], axis=axis)


def same(actual, expected):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.names:
        for name in expected.dtype.names:
            same(actual[name], expected[name])
    else:
        np.testing.assert_array_equal(
            *(np.frombuffer(a.tobytes(), "u1") for a in (actual, expected))
        )


def check_sort(x, device, descending=False, axis=-1):
    expected = np.take_along_axis(
        x.ravel() if axis is None else x, order(x, descending, axis), axis
    )
    same(pk.sort(x, descending=descending, axis=axis, device=device), expected)


def check_argsort(x, device, descending=False, axis=-1):
    same(pk.argsort(x, None, descending, axis, device=device), order(x, descending, axis))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.complex64, NESTED], ids=str)
def test_the_reference_is_numpys_order(dtype):
    x = make(dtype, 500)
    same(order(x), np.argsort(x, kind="stable"))


@every_width
@settings(examples, max_examples=8)
@given(n=st.sampled_from(EDGES), spread=st.sampled_from(SPREADS), descending=st.booleans())
@example(n=2049, spread="bits", descending=False)
def test_sizes_and_spreads(device, n, spread, descending):
    check_argsort(make(np.float32, n, spread, n), device, descending)


@pytest.mark.parametrize("dtype", [*NUMBERS, NESTED], ids=lambda d: np.dtype(d).name)
def test_every_dtype(dtype):
    for descending in (False, True):
        check_sort(make(dtype, 60), "sim:64", descending)


@pytest.mark.parametrize("dtype", [np.bool_, pk.bfloat16, np.int64], ids=str)
def test_radix_passes_for_each_width(dtype):
    check_sort(make(dtype, 2100), "sim:64", descending=True)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, NESTED], ids=str)
@examples
@given(
    n=st.sampled_from(EDGES) | st.integers(0, 9000),
    spread=st.sampled_from(SPREADS),
    descending=st.booleans(),
)
def test_widths_of_key_on_the_cpu(dtype, n, spread, descending):
    check_sort(make(dtype, n, spread, n), "cpu", descending)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [*NUMBERS, NESTED], ids=lambda d: np.dtype(d).name)
def test_every_dtype_and_spread(dtype):
    check_sort(make(dtype, 4100), "sim:16")
    check_argsort(make(dtype, 4100), "sim:64", descending=True)
    for spread in SPREADS:
        for n in (*EDGES, 70_001):
            check_sort(make(dtype, n, spread), "cpu", n % 3 == 0)
            check_argsort(make(dtype, n, spread), "cpu", n % 3 == 1)


@pytest.mark.parametrize("spread", SPREADS)
def test_long_rows_on_the_cpu(spread):
    for descending, shape in ((False, sort_methods.LONG_ROW), (True, (2, 70_001))):
        x, values = make(np.float64, shape, spread), make(np.int32, shape)
        positions = order(x, descending)
        same(pk.argsort(x, descending=descending), positions)
        expected = [np.take_along_axis(a, positions, -1) for a in (x, values)]
        pk.sort_by_key(x, values, descending, out=(x, values))
        same(x, expected[0])
        same(values, expected[1])


def test_one_key_out_of_order_between_two_shares():
    n = 2 * sort_methods.LONG_ROW
    for cut in (1, n // 8, n // 4, n // 2, n - 1):
        x = np.roll(np.arange(n, dtype=np.float64), cut)
        same(pk.argsort(x), np.argsort(x))


def test_spans_of_several_tiles(gpu_form, monkeypatch):
    monkeypatch.setattr(sort_methods, "MAX_SPANS", 4)
    check_argsort(make(np.int8, (2, 9001)), gpu_form)


def test_more_spans_than_work_items_that_sum_them():
    check_sort(make(np.uint8, 35 * 2048 + 5), "sim:64")


@settings(examples, max_examples=4)
@given(n=st.sampled_from(EDGES), rows=st.integers(1, 2), descending=st.booleans())
@example(n=4500, rows=2, descending=True)
def test_merging_is_stable(device, n, rows, descending):
    check_argsort(make(PAIR, (rows, n), seed=n), device, descending)


@settings(examples, max_examples=15)
@given(
    shape=st.lists(st.sampled_from((0, 1, 2, 3, 5, 17)), min_size=1, max_size=3),
    axis=st.none() | st.integers(-3, 2),
    descending=st.booleans(),
)
def test_axes(device, shape, axis, descending):
    x = make(np.float32, shape)
    axis = axis if axis is None else axis % x.ndim - x.ndim * (axis < 0)
    check_sort(x, device, descending, axis)
    check_argsort(x, device, descending, axis)


def test_many_short_rows(device):
    check_sort(make(np.float32, (1500, 3)), device)
    check_sort(make(np.float32, (70, 130)), device, axis=0)


@pytest.mark.parametrize(
    "view",
    [lambda a: a.T, lambda a: a[::-1, ::-2], lambda a: a[2:, 1:5], lambda a: a[:, 3]],
    ids=["transposed", "reversed", "window", "column"],
)
def test_views_as_input_and_as_out(device, view):
    x = make(np.float32, (9, 11))
    whole = pk.asarray(x, device=device)
    expected = np.take_along_axis(view(x), order(view(x)), -1)
    same(pk.sort(view(whole)).numpy(), expected)
    part = view(whole)
    assert pk.sort(part, out=part) is part
    view(x)[...] = expected
    same(whole.numpy(), x)


def test_broadcast_swapped_and_listed_input(device):
    x = make(np.float32, 9)
    check_sort(np.broadcast_to(x, (3, 9)), device)
    check_argsort(np.broadcast_to(x, (3, 9)), device, axis=0)
    same(pk.sort(x.astype(">f4"), device=device), x[order(x)])
    assert pk.argsort([2.5, -1.0, 0.5], device=device).tolist() == [1, 2, 0]
    assert pk.argsort(np.float32(1), device=device).tolist() == [0]


@pytest.mark.parametrize(("dtype", "offset"), [("i1", 0), ("i1", 1), ("f4", 0), (PAIR, 0)], ids=str)
def test_out_overlaps_the_input(dtype, offset):
    for device in ("cpu", "sim:64"):
        x = make(dtype, 2101)
        whole = pk.asarray(x, device=device)
        pk.sort(whole[:2100], out=whole[offset : 2100 + offset])
        x[offset : 2100 + offset] = x[order(x[:2100])]
        same(whole.numpy(), x)


def test_argsort_into_its_input(device):
    x = make(np.int64, 100)
    whole = pk.asarray(x, device=device)
    pk.argsort(whole, out=whole)
    same(whole.numpy(), order(x))


def test_keys(device):
    x = np.random.default_rng(0).integers(-50, 50, 200).astype(np.int32)
    for key in (abs, lambda v: (v % 3, -0.5 * v), lambda v: Point(v % 3, v // 7)):
        wanted = sorted(range(len(x)), key=lambda i, key=key: key(int(x[i])), reverse=True)
        same(pk.sort(x, key, descending=True, device=device), x[wanted])
    same(pk.argsort(x, key=abs, device=device), np.argsort(abs(x), kind="stable"))


def test_a_key_reads_structs_and_captured_arrays(device):
    points = make(pk.dtype(Point), (30, 3))
    expected = np.take_along_axis(points, order(points["y"], axis=0), 0)
    same(pk.sort(points, key=lambda p: p.y, axis=0, out=points, device=device), expected)
    table = pk.asarray(np.array([3, 0, 2, 1], np.int32), device=device)
    pk.sort(table, key=lambda i: table[i], out=table)
    assert table.numpy().tolist() == [1, 3, 2, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.complex128, NESTED], ids=str)
def test_values_of_any_dtype(dtype):
    for device in ("cpu", "sim:64"):
        keys, values = make(np.int8, (2100, 1)), make(dtype, (2100, 1))
        positions = order(keys, axis=0)
        results = pk.sort_by_key(keys, values, axis=0, device=device)
        for result, original in zip(results, (keys, values), strict=True):
            same(result, np.take_along_axis(original, positions, 0))


def test_keys_and_values_may_share_memory_with_either_out(device):
    keys, values = make(np.float32, 100, seed=1), make(np.float32, 100, seed=2)
    a, b = (pk.asarray(x, device=device) for x in (keys, values))
    pk.sort_by_key(a, b, out=(b, a))
    same(b.numpy(), keys[order(keys)])
    same(a.numpy(), values[order(keys)])
    expected = a.numpy()[order(a.numpy())]
    for result in pk.sort_by_key(a, a, out=(a, None)):
        same(result.numpy(), expected)

    records = make(PAIR, 100)
    expected = records[order(records["b"])]
    whole = pk.asarray(records, device=device)
    pk.sort_by_key(whole["b"], whole["a"], out=(whole["b"], whole["a"]))
    same(whole.numpy(), expected)


def test_each_result_is_of_its_inputs_kind():
    keys, values = pk.sort_by_key(np.float32([2, 1]), pk.asarray(np.int32([5, 6]), device="sim"))
    assert keys.tolist() == [1, 2]
    assert (values.device, values.numpy().tolist()) == (pk.device("sim"), [6, 5])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x, out: pk.sort(x, axis=1, out=out), np.exceptions.AxisError, "axis 1"),
        (lambda x, out: pk.sort(x[0, ...], out=out), np.exceptions.AxisError, "axis -1"),
        (lambda x, out: pk.sort(x, axis=(0,), out=out), TypeError, "an axis is an int"),
        (lambda x, out: pk.sort(x[1:], out=out), ValueError, "`out` has the shape"),
        (lambda x, out: pk.sort(x, 0, out=out), TypeError, "`axis=`"),
        (lambda x, out: pk.sort(x, descending="no", out=out), TypeError, "True or False"),
        (lambda x, out: pk.argsort(x, out=out.view("u4")), TypeError, "cannot cast"),
        (lambda x, out: pk.sort_by_key(x, x[1:], out=(out, None)), ValueError, "argsort"),
        (lambda x, out: pk.sort_by_key(x, x, out=out), TypeError, "a pair"),
        (lambda x, out: pk.sort_by_key(x, x, out=(out, x[1:])), ValueError, "`out` has the shape"),
        (lambda x, out: pk.sort_by_key(x, x, out=(out, out)), ValueError, "two arrays"),
    ],
)
def test_misuse_leaves_out_alone(call, error, words):
    out = np.zeros(3, np.float32)
    with pytest.raises(error, match=words) as caught:
        call(np.float32([3, 1, 2]), out)
    assert isinstance(caught.value, pk.Error)
    assert not out.any()


def test_a_sort_in_place_takes_one_more_copy(monkeypatch):
    monkeypatch.setattr(sort_methods, "_shares", lambda keys: 8)  # the counters grow with the cores
    x = make(np.float64, 1 << 20)
    pk.sort(x.copy())
    tracemalloc.start()
    pk.sort(x, out=x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * x.nbytes


def test_sorting_within_a_group_wastes_no_access():
    with pk.profile() as report:
        pk.argsort(make(np.float32, (4, 256)), device="sim")
    assert report.sectors == report.fewest_sectors
    conflicts = [line.text for line in report.lines if line.bank_conflicts]
    assert conflicts == ["target[1][row, start + i] = tile[1][origins[slot]]"]


def test_radix_accesses_are_coalesced_but_for_the_ends_of_each_digits_run():
    x = np.random.default_rng(0).integers(0, 1 << 32, 4096, dtype=np.uint32)
    with pk.profile() as report:
        pk.sort(x, device="sim")
    (stores,) = (line for line in report.lines if line.sectors > line.fewest_sectors)
    assert stores.text == "target[c][row, to] = tile[c][place]"
    assert stores.sectors < 2.1 * stores.fewest_sectors  # storing directly would take 8 times
    assert report.bank_conflicts < report.shared_requests


@pytest.mark.slow
def test_more_than_two_to_the_31_keys():
    x = np.resize(make(np.uint8, 1 << 20), (1 << 31) + (1 << 20))
    ends = np.cumsum(np.bincount(x[: 1 << 20])) * 2049
    pk.sort(x, out=x)
    for value, part in enumerate(np.split(x, ends[:-1])):
        assert (part == value).all()


@pytest.mark.needs("clang")
def test_bfloat16_nans_keep_their_bits_in_metals_own_type():
    import tests.emulators  # noqa: F401

    check_sort(make(pk.bfloat16, 100), "metal-emu")
