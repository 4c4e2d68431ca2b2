"""What the vectoriser makes of an operation gives NumPy's bits, whichever short cut it takes."""

import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.harness import run
from tests.targets.cpu.vectorise.test_primitives import assert_same, edges

COMPILERS = [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("gcc", "clang")]


def pairs(dtype):
    with np.errstate(all="ignore"):
        return [each.ravel() for each in np.meshgrid(*[edges(np.dtype(dtype))] * 2)]


def extremes(x, y, out):
    i = pk.global_id()
    a, b = x[i], y[i]
    found = min(a, b), min(a, 0.0), min(0.0, a), min(a, 1.5), min(a, np.nan), min(np.nan, a)
    found += max(a, b), max(a, 0.0), max(0.0, a), max(a, 1.5), max(a, np.nan), max(np.nan, a)
    for k in pk.unroll(range(len(found))):
        out[k, i] = found[k]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extremes_keep_nan_and_choose_the_same_zero(dtype):
    a, b = pairs(dtype)
    out, plain = np.zeros((2, 12, len(a)), dtype)
    assert "min_v" in run(extremes, a, b, out, extent=a.shape)
    run(extremes, a, b, plain, extent=a.shape, optimise=False)
    assert_same(out, plain)
    np.testing.assert_array_equal(out[0], np.minimum(a, b))


def products(x, y, out):
    i = pk.global_id()
    a, b = x[i], y[i]
    low, other = np.uint32(a), np.uint32(b)
    out[0, i] = np.int64(np.uint64(low) * np.uint64(other))
    out[1, i] = np.int64(np.int32(a)) * np.int64(np.int32(b))
    out[2, i] = (a >> 32) * (b >> 32)
    out[3, i] = (a & 0xFFFFFFFF) * 0xD2511F53
    # Neither kind of 32 bits holds both factors of these.
    out[4, i] = np.int64(low) * np.int64(np.int32(b))
    out[5, i] = (a >> 31) * (b >> 32)
    out[6, i] = np.int64(low) * 0x100000001
    out[7, i] = np.int64(np.uint64(np.int32(a)) * np.uint64(other))


def test_products_of_narrow_factors():
    a, b = pairs(np.int64)
    out = np.zeros((8, len(a)), np.int64)
    text = run(products, a, b, out, extent=a.shape)
    assert "narrow_product_vlong" in text and "narrow_product_vulong" in text
    low, other, x, y = a & 0xFFFFFFFF, b & 0xFFFFFFFF, a << 32 >> 32, b << 32 >> 32
    expected = [low * other, x * y, (a >> 32) * (b >> 32), low * 0xD2511F53]
    expected += [low * y, (a >> 31) * (b >> 32), low * 0x100000001, x * other]
    np.testing.assert_array_equal(out, expected)


def divisions(x, y, out):
    i = pk.global_id()
    out[0, i], out[1, i] = x[i] // y[i], x[i] % y[i]


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_integers_divide(dtype):
    a, b = pairs(dtype)
    a, b = a[b != 0], b[b != 0]
    out = np.zeros((2, len(a)), dtype)
    run(divisions, a, b, out, extent=a.shape)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, [a // b, a % b])


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_long_integers_divide_on_both_sides_of_a_multiple(dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, (2, 100_000), dtype)
    a, b = a >> rng.integers(18, size=len(a), dtype=dtype), b >> rng.integers(
        64, size=len(b), dtype=dtype
    )
    a, b = a[b != 0], b[b != 0]
    a = a - a % b + rng.integers(-1, 2, len(a)).astype(dtype)
    out = np.zeros((2, len(a)), dtype)
    run(divisions, a, b, out, extent=a.shape)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, [a // b, a % b])


def parts(x, out):
    i = pk.global_id()
    a = x[i]
    out[0, i], out[1, i], out[2, i], out[3, i] = a // 10, a % 10, a // 8, np.uint32(a >> 32)
    out[4, i], out[5, i] = np.uint32(a >> 31), np.uint32(a >> 32 >> 32)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_constants_take_long_integers_apart(dtype):
    a = edges(np.dtype(dtype))
    out = np.zeros((6, len(a)), dtype)
    assert "long_div" in run(parts, a, out, extent=a.shape)
    words = [part & 0xFFFFFFFF for part in (a >> 32, a >> 31, a >> 32 >> 32)]
    np.testing.assert_array_equal(out, [a // 10, a % 10, a // 8, *words])


def truncations(x, out):
    i = pk.global_id()
    a = x[i]
    out[0, i], out[1, i], out[2, i] = np.int32(a), np.uint32(a), np.int64(a)
    out[3, i], out[4, i], out[5, i] = np.int64(np.uint64(a)), np.int8(a), np.uint16(a)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_truncate_as_they_do_one_at_a_time(dtype):
    a, _ = pairs(dtype)
    out, plain = np.zeros((2, 6, len(a)), np.int64)
    run(truncations, a, out, extent=a.shape)
    run(truncations, a, plain, extent=a.shape, optimise=False)
    np.testing.assert_array_equal(out, plain)


def round_trips(x, counts, out):
    i = pk.global_id()
    out[0, i] = np.float64(np.float32(x[i]))
    out[1, i] = np.float64(np.float16(np.float32(x[i])))
    out[2, i] = np.float64(counts[i])


@pytest.mark.parametrize("compiler", COMPILERS)
def test_no_rounding_is_dropped(compiler):
    x, counts, out = np.arange(100) / 7, np.arange(100, dtype=np.int32), np.zeros((3, 100))
    run(round_trips, x, counts, out, extent=x.shape, compiler=compiler)
    np.testing.assert_array_equal(out, [x.astype("f4"), x.astype("f4").astype("f2"), counts])


def complex_products(x, out):
    i = pk.global_id()
    out[i] = x[i] * x[i]


@pytest.mark.parametrize("optimise", [False, True])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_without_fma_a_complex_product_is_not_fused(compiler, optimise):
    re, im = np.random.default_rng(0).random((2, 100))
    x, out = re + 1j * im, np.zeros(100, complex)
    run(complex_products, x, out, extent=x.shape, compiler=compiler, fma=False, optimise=optimise)
    np.testing.assert_array_equal([out.real, out.imag], [re * re - im * im, 2 * re * im])
