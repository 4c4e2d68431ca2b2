"""Making arrays."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import polykern as pk
from tests.api.arrays.conftest import examples


def same(actual, expected):
    assert isinstance(actual, pk.Array)
    assert_array_equal(actual.numpy(), expected, strict=True)


def test_constant_arrays(device):
    same(pk.ones((2, 3), device=device), np.ones((2, 3), np.float32))
    same(pk.ones(0, bool, device=device), np.ones(0, bool))
    same(pk.full((), 2.5, device=device), np.array(2.5, np.float32))
    same(pk.full(5, -3, device=device), np.full(5, -3))
    same(pk.full(5, 0.1, np.float64, device=device), np.full(5, 0.1))
    same(pk.full((2, 2), np.int8([1, 2]), device=device), np.int8([[1, 2], [1, 2]]))


def test_arrays_like_another():
    x = np.arange(6, dtype=np.float32).reshape(2, 3).T
    a = pk.asarray(x, device="sim")
    assert (pk.empty_like(a).shape, pk.empty_like(a).device) == (x.shape, a.device)
    same(pk.zeros_like(a), np.zeros_like(x))
    same(pk.ones_like(x, np.uint8, device="sim"), np.ones_like(x, np.uint8))
    same(pk.full_like(a, 4, shape=2), np.full(2, 4, np.float32))
    assert type(pk.ones_like(x)) is np.ndarray and pk.ones_like(x).all()


@examples
@given(*[st.integers(-100, 100)] * 2, st.integers(-9, 9).filter(bool))
def test_arange(device, start, stop, step):
    same(pk.arange(start, stop, step, device=device), np.arange(start, stop, step))
    same(
        pk.arange(start, stop, step * 99, "i2", device=device),
        np.arange(start, stop, step * 99, "i2"),
    )
    floats = start / 7, stop / 7, step / 10
    same(pk.arange(*floats, device=device), np.arange(*floats).astype(np.float32))


@examples
@given(*[st.floats(-1e6, 1e6, width=32)] * 2, st.integers(0, 70), st.booleans())
def test_linspace(device, start, stop, num, endpoint):
    expected = np.linspace(start, stop, num, endpoint)
    same(pk.linspace(start, stop, num, endpoint, device=device), expected.astype(np.float32))
    same(pk.linspace(start, stop, num, endpoint, dtype="f8", device=device), expected)


def test_ranges_of_other_types():
    same(pk.arange(2**62, 2**62 + 2, device="sim"), np.arange(2**62, 2**62 + 2))
    same(pk.arange(np.float64(3), device="sim"), np.arange(3.0))
    same(pk.linspace(-3, 2, 4, dtype=int, device="sim"), np.linspace(-3, 2, 4, dtype=int))
    same(pk.linspace(0, 1 + 2j, 5, device="sim"), np.linspace(0, 1 + 2j, 5, dtype=np.complex64))
    assert pk.linspace(0, 1, 5, retstep=True, device="sim")[1] == 0.25


def test_ranges_without_float64(monkeypatch):
    driver = pk.device("sim:16")._context.driver
    narrow = dataclasses.replace(driver.properties, dtypes=frozenset({"float32", "int32"}))
    monkeypatch.setattr(driver, "properties", narrow)
    actual = pk.linspace(-100, 0.3, 5001, device="sim:16")
    assert_allclose(actual, np.linspace(-100, 0.3, 5001), rtol=3e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_random_arrays_are_the_same_on_every_device(device, dtype):
    counters = np.arange(60).reshape(6, 10)
    uniform = pk.random.rand((6, 10), seed=-3, dtype=dtype, device=device)
    same(uniform, pk.random.uniform(-3, counters, dtype=dtype))
    normal = pk.random.randn(6, 10, seed=2**63, dtype=dtype, device=device)
    assert_allclose(normal, pk.random.normal(2**63, counters, dtype=dtype), atol=1e-5)


def test_random_halves_stay_below_one_and_unseeded_arrays_differ():
    assert 0.99 < pk.random.rand(50_000, seed=1, dtype=np.float16).numpy().max() < 1
    assert pk.random.rand(8).tolist() != pk.random.rand(8).tolist()


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
def test_flip(device, axis):
    x = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    a = pk.asarray(x, device=device)
    flipped = pk.flip(a, axis)
    assert pk.flip(a, axis, out=a) is a
    same(a, np.flip(x, axis))
    same(flipped, np.flip(x, axis))


@pytest.mark.parametrize(
    ("action", "kind", "message"),
    [
        (lambda: pk.ones(1.5), TypeError, "a shape is an int"),
        (lambda: pk.full(3, 300, np.uint8), OverflowError, "out of bounds for uint8"),
        (lambda: pk.full(3, [1, 2]), ValueError, "cannot be broadcast"),
        (lambda: pk.arange(0, 1, 0), ZeroDivisionError, "cannot be zero"),
        (lambda: pk.arange(np.inf), ValueError, "cannot count from 0 to inf"),
        (lambda: pk.arange(-1, 3, dtype=np.uint8), OverflowError, "out of bounds for uint8"),
        (lambda: pk.arange("3"), TypeError, "takes numbers, not a str"),
        (lambda: pk.linspace(0, 1, -1), ValueError, "cannot be negative"),
        (lambda: pk.linspace(0, 1, 2.5), TypeError, "`num` must be an int"),
        (lambda: pk.random.rand(3, dtype=int), TypeError, "of real floats, not of int64"),
        (lambda: pk.random.rand(3, seed=0.5), TypeError, "`seed` must be an int"),
        (lambda: pk.flip(np.ones(3), 1), np.exceptions.AxisError, "axis 1 is out of bounds"),
    ],
)
def test_errors(action, kind, message):
    with pytest.raises(kind, match=message) as caught:
        action()
    assert isinstance(caught.value, pk.Error)


@pytest.mark.parametrize(
    "make",
    [
        lambda v, dtype: pk.asarray(np.array([v]), dtype, device="sim"),
        lambda v, dtype: pk.asarray(pk.asarray(np.array([v]), device="sim"), dtype),
        lambda v, dtype: pk.asarray([[v, 1]], dtype)[0],
        lambda v, dtype: pk.asarray([np.array([v])], dtype)[0],
        lambda v, dtype: pk.full(1, v, dtype, device="sim"),
        lambda v, dtype: pk.full_like(np.ones(1, np.float32), v, dtype, device="sim"),
        lambda v, dtype: pk.zeros_like(np.array([v]), dtype, device="sim") + v.item(),
        lambda v, dtype: pk.arange(v, v + 2, dtype=dtype, device="sim"),
        lambda v, dtype: pk.linspace(v, 0, 2, dtype=dtype, device="sim"),
    ],
)
@pytest.mark.parametrize(("python", "narrow"), [(float, np.float32), (complex, np.complex64)])
def test_pythons_float_never_narrows_64_bits(make, python, narrow):
    for value in (np.float64(1 + 1e-12), np.int64(2**40 + 1)):
        made = make(value, python)
        assert (made.dtype, made.item(0)) == (np.dtype(python), value)
    assert make(np.float32(1), python).dtype == make(np.int32(1), python).dtype == narrow


def test_pythons_float_has_32_bits_for_pythons_numbers():
    made = pk.asarray([0.1, 2], float), pk.full(1, 0.1, float), pk.arange(2, dtype=float)
    assert {array.dtype.name for array in made} == {"float32"}
    assert pk.asarray(np.complex64([1]), complex).dtype == np.complex64
    assert pk.asarray(np.complex128([1]), complex).dtype == np.complex128
