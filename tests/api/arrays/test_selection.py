"""`pk.compress`, `pk.bincount` and `pk.searchsorted`, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import polykern as pk
from polykern._arrays.algorithms.selection import Selection
from polykern._arrays.kernels.counting import add_count
from tests.api.arrays.conftest import every_width, examples

SIZES = st.sampled_from([0, 1, 15, 17, 33, 257, 4095, 4096, 4097, 16385, 65537])
SPECIAL = [-np.inf, -1.5, -0.0, 0.0, 1e-45, 0.1, 2.0, np.inf, np.nan, -np.nan]
two_forms = pytest.mark.parametrize("device", ["cpu", "sim"])


def same(actual, expected):
    assert_array_equal(np.asarray(actual), expected, strict=True)


@every_width
@settings(examples, max_examples=10)
@given(n=SIZES, density=st.sampled_from([0, 0.001, 0.5, 1]))
def test_compress(device, n, density):
    random = np.random.default_rng(n)
    x, mask = random.random(n, np.float32), random.random(n) < density
    same(pk.compress(mask, x, device=device), x[mask])
    positions = Selection(
        mask if device == "cpu" else pk.asarray(mask, device=device), pk.device(device)
    ).positions()
    same(positions, np.flatnonzero(mask))


@two_forms
@pytest.mark.parametrize("dtype", ["?", "f2", "c16", "i1, f8"])
def test_compress_takes_any_dtype(device, dtype):
    x = np.arange(50).astype(dtype)
    mask = np.array([0, np.nan, -0.0, 0.5, -2] * 10)
    same(pk.compress(mask, x, device=device), np.compress(mask, x))


@two_forms
def test_compress_along_axes_and_by_masks_of_several(device):
    host = np.arange(4 * 5 * 35, dtype=np.float32).reshape(4, 5, 35)
    x, host = pk.asarray(host, device=device)[::-1], host[::-1]
    for axis in (None, 0, 1, -1):
        for mask in ([True, False, True], [], [0, 1] + [0] * 800):
            same(pk.compress(mask, x, axis), np.compress(mask, host, axis))
    for mask in (host % 3 == 0, host[..., 0] % 2 == 0, np.asfortranarray(host > 99)):
        same(pk.compress(mask, x), host[mask])
    same(pk.compress([1, 1], x[:, :0], 0), host[:2, :0])


def test_compress_into_its_input(device):
    host = np.arange(20000, dtype=np.float32)
    x = pk.asarray(host, device=device)
    pk.compress(host % 2 == 1, x, out=x[5000:15000])
    host[5000:15000] = host[1::2].copy()
    same(x, host)


@settings(examples, max_examples=10)
@given(n=SIZES, bins=st.sampled_from([1, 9, 33, 257, 5000]), minlength=st.sampled_from([0, 40]))
def test_bincount(device, n, bins, minlength):
    x = np.random.default_rng(n).integers(0, bins, n, np.int32)
    same(pk.bincount(x, minlength=minlength, device=device), np.bincount(x, minlength=minlength))


@two_forms
@pytest.mark.parametrize("bins", [1, 30, 3000])
def test_weighted_sums_are_right_and_repeat(device, bins):
    random = np.random.default_rng(bins)
    n = 100001 if device == "cpu" else 5001
    x, weights = random.integers(0, bins, n, np.int32), random.random(n, np.float32)
    x[:3], weights[:3] = (0, bins - 1, bins - 1), (np.inf, np.nan, 1)
    first, second = (pk.bincount(x, weights, 40, device=device) for _ in range(2))
    assert_allclose(first, np.bincount(x, weights, 40), rtol=1e-12, strict=True)
    same(first, second)


@two_forms
@pytest.mark.parametrize("dtype", ["?", "i1", "u8"])
def test_bincount_of_views_and_other_integers(device, dtype):
    host = (np.arange(300) % 101).astype(dtype)
    same(pk.bincount(pk.asarray(host, device=device)[::-2]), np.bincount(host[::-2].astype(int)))


def test_bincount_of_nothing_and_into_its_input(device):
    same(pk.bincount([], minlength=2, device=device), np.zeros(2, np.int64))
    x = pk.asarray(np.array([3, 0, 3, 1]), device=device)
    same(pk.bincount(x, out=x), np.array([1, 1, 0, 2]))


def test_many_searches_go_in_batches():
    a, v = np.arange(0, 900, 3, dtype=np.int32), np.arange(70_001, dtype=np.int32) % 1000 - 9
    same(pk.searchsorted(a, v), np.searchsorted(a, v))


def test_a_count_carries_into_its_high_word():
    @pk.kernel
    def add(words):
        add_count(words, 0, np.uint32(3 << 30))

    count = np.zeros(1, np.int64)
    add(count.view(np.uint32), ndrange=7, device="sim")
    assert count[0] == 21 << 30


@examples
@given(*[st.lists(st.sampled_from(SPECIAL), max_size=35)] * 2, st.sampled_from(["left", "right"]))
def test_searchsorted(device, items, values, side):
    a = np.sort(np.array(items, np.float32))
    for v in (np.array(values, np.float32), values):
        same(pk.searchsorted(a, v, side, device=device), np.searchsorted(a, v, side))


@two_forms
@pytest.mark.parametrize(
    ("a", "v"),
    [
        (np.array([-128, -1, 0, 127], "i1"), np.array([[0, 200], [127, 255]], "u1").T),
        (np.array([-5, 1 << 24, (1 << 24) + 1], "i4"), np.array([1 << 24, np.nan], "f4")),
        (np.array([0, 2, 3, 255], "u1"), [-1e30, -0.5, 2, 2.5, 300, np.nan]),
        (np.array([0.1, 1 << 24, np.inf], "f4"), [0.1, (1 << 24) + 1, 1e300]),
        (np.sort([1j, 1, complex(0, np.nan), np.nan, 0]), [0.5j, 1, complex(np.nan, 0)]),
        (np.array([(1, 2), (1, 5), (2, 0)], "i4, f4"), np.array([(1, 5), (0, 9)], "i4, f4")),
        (np.arange(9, 0, -1)[::-2], 3),
    ],
)
def test_searchsorted_compares_as_numpy_does(device, a, v):
    for side in ("left", "right"):
        actual, expected = pk.searchsorted(a, v, side, device=device), np.searchsorted(a, v, side)
        assert type(actual) is type(expected)
        same(actual, expected)


def test_searchsorted_into_its_input_and_among_halves():
    a = np.arange(0, 50, 5)
    same(pk.searchsorted(a, a[::-1], out=a), np.arange(10)[::-1])
    assert pk.searchsorted(a[::-1].astype(ml_dtypes.bfloat16), np.float16(2.5)) == 3


@pytest.mark.slow
def test_more_than_2_to_the_31_elements():
    n = (1 << 31) + 5
    x = np.zeros(n, np.uint8)
    x[-2:] = 1, 2
    same(pk.compress(x, x), x[-2:])
    same(pk.bincount(x), np.array([n - 2, 1, 1]))
    same(pk.searchsorted(x, np.uint8([1, 3])), np.array([n - 2, n]))


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (pk.compress, ([0, 1, 1], [5, 6]), IndexError, "past the end"),
        (pk.compress, ([[1, 1]], [5, 6]), IndexError, "match the first axes"),
        (pk.compress, ([[1, 1]], [[5, 6]], 0), ValueError, "must be 1-D"),
        (pk.compress, (True, [5, 6]), ValueError, "must be 1-D"),
        (pk.compress, ([1, 1], [5, 6], 1), np.exceptions.AxisError, "axis 1"),
        (pk.compress, ([1, 0], [5, 6]), ValueError, "`out` has the shape"),
        (pk.compress, (np.ones(2, "i4, i4"), [5, 6]), TypeError, "not structs"),
        (pk.bincount, ([1, -1],), ValueError, "no negative"),
        (pk.bincount, ([1.0],), TypeError, "must hold integers"),
        (pk.bincount, ([[1]],), ValueError, "must be 1-D"),
        (pk.bincount, ([1 << 62],), ValueError, "that many bins"),
        (pk.bincount, ([1], [1, 2]), ValueError, "`weights` has the shape"),
        (pk.bincount, ([1], [1j]), TypeError, "real numbers"),
        (pk.bincount, ([1], None, -1), ValueError, "must not be negative"),
        (pk.bincount, ([1], None, 2.0), TypeError, "is an int"),
        (pk.searchsorted, ([[1]], [1, 2]), ValueError, "must be 1-D"),
        (pk.searchsorted, ([1], [1, 2], "up"), ValueError, '"left" or "right"'),
        (pk.searchsorted, ([1], [[1], [2, 3]]), ValueError, "cannot become an array"),
        (pk.searchsorted, ([1], np.ones(2, "i4, i4")), TypeError, "cannot be compared"),
    ],
)
def test_misuse_leaves_out_untouched(function, arguments, error, message):
    out = np.full(2, 7)
    with pytest.raises(error, match=message) as caught:
        function(*arguments, out=out)
    assert isinstance(caught.value, pk.Error)
    assert (out == 7).all()


def test_the_gpu_forms_are_coalesced():
    x = pk.asarray(np.arange(16384, dtype=np.int32) // 4 % 32, device="sim")
    mask, weights = pk.asarray(np.ones(16384, bool), device="sim"), pk.zeros(16384, device="sim")
    with pk.profile() as report:
        pk.compress(mask, weights)
        pk.bincount(x, weights)
        pk.bincount(x)
    assert report.sectors <= 1.1 * report.fewest_sectors
    assert report.bank_conflicts == 0
