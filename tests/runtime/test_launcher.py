"""The compiled launcher takes the launches that it should, and passes what Python would."""

import sys

import numpy as np
import pytest

import polykern as pk
from tests.runtime.kernels import count, number_groups, saxpy


def test_sizes_and_values_may_vary(slow_launches):
    kernel = pk.kernel(saxpy)
    for n in range(1, 20):
        x, y = np.arange(n, dtype="f4"), np.ones(n, "f4")
        kernel(n / 2, x, y, ndrange=x.shape)
        np.testing.assert_array_equal(y, n / 2 * x + 1)
    assert len(slow_launches) == 1


def test_each_form_of_a_cooperative_launch(slow_launches):
    kernel = pk.kernel(number_groups, group_size=4)
    for groups in (2, 3, 5):
        forms = [
            {"groups": groups},
            {"ndrange": [4 * groups]},
            {"groups": (np.int64(groups),), "group_size": (4,), "device": "cpu", "stream": None},
        ]
        for keywords in forms:
            out = np.zeros(20, "i4")
            kernel(out, **keywords)
            expected = [4000 * groups + 10 * g + i for g in range(groups) for i in range(4)]
            assert list(out) == expected + [0] * (20 - len(expected))
    assert len(slow_launches) == 3


def test_every_type_of_scalar(slow_launches):
    @pk.kernel
    def store(integers, reals, a, b, c, d, e, f, g, h, i, j, k, flag, n, x):
        integers[0], integers[1], integers[2], integers[3], integers[4] = a, b, c, d, e
        integers[5], integers[6], integers[7], integers[8], integers[9] = f, g, h, i, flag
        integers[10], reals[0], reals[1], reals[2] = n, j, k, x

    signed = [t(np.iinfo(t).min) for t in (np.int8, np.int16, np.int32, np.int64)]
    unsigned = [t(np.iinfo(t).max) for t in (np.uint8, np.uint16, np.uint32, np.uint64)]
    floats = [np.float32(0.1), np.float64(0.1)]
    for _ in range(2):
        integers, reals = np.zeros(11, "i8"), np.zeros(3)
        store(integers, reals, *signed, *unsigned, np.True_, *floats, True, -1, -1.0, ndrange=1)
        assert list(integers) == [*signed, *unsigned[:3], -1, 1, 1, -1]
        assert list(reals) == [*floats, -1]
    assert len(slow_launches) == 1


def test_fresh_lambdas_stay_on_the_fast_path(slow_launches):
    @pk.kernel
    def apply(f, out):
        out[0] = f(out[0])

    out = np.zeros(1)
    for k in range(5):
        apply(lambda v, k=k: v + k, out, ndrange=1)
    assert (out[0], len(slow_launches)) == (10, 1)


def test_variadic_parameters(slow_launches):
    @pk.kernel
    def total(out, *terms, scale=1):
        out[0] = 0
        for term in terms:
            out[0] += scale * term

    out = np.zeros(1)
    for k in range(3):
        total(out, 1, k, ndrange=1)
        assert out[0] == 1 + k
        total(out, 1, k, 5, scale=k, ndrange=1)
        assert out[0] == k * (6 + k)
    assert len(slow_launches) == 2


def test_no_reference_is_kept():
    x, y, a, shape = np.ones(4, "f4"), np.ones(4, "f4"), float("2.5"), tuple(np.ones(1, int) * 4)
    saxpy(a, x, y, ndrange=shape)
    watched = (x, y, a, shape, saxpy.__wrapped__)
    before = list(map(sys.getrefcount, watched))
    for _ in range(10):
        saxpy(a, x, y, ndrange=shape)
        with pytest.raises(pk.LaunchError):
            saxpy(a, x, y, ndrange=(-1,))
    assert list(map(sys.getrefcount, watched)) == before


@pytest.mark.parametrize("n", [1, 63, 4097, 65_537, 1_000_003])
def test_each_work_item_runs_once(n):
    visits = np.zeros(n + 1, "i4")
    for _ in range(20):
        count(visits, ndrange=n)
    assert (visits[:n] == 20).all()
    assert visits[n] == 0
