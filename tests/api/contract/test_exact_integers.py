"""Integers keep their digits where they meet floats and rounding."""

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import on_both, put, same_as_python

STAMPS = np.array([1700000001, 1700000003, 1700000002])


@on_both
def test_rounding_an_integer_gives_that_integer(device):
    def rounded(big, small, n, out):
        put(out[0], np.floor(big[0]), np.ceil(big[0]), np.trunc(big[0]), np.round(big[0]))
        put(out[1], np.floor(small[0]), np.ceil(n), np.trunc(n) & 1, small[np.floor(len(big))])

    big, small = np.array([2**62 + 1]), STAMPS.astype(np.int32)
    same_as_python(rounded, big, small, 2**24 + 1, np.zeros((2, 4), np.int64), device=device)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
def test_rounding_an_array_of_integers_keeps_it(dtype):
    @pk.fuse
    def fused(x):
        return np.floor(x), np.ceil(x), np.trunc(x), np.round(x)

    x = np.array([1, np.iinfo(dtype).max], dtype)
    a = pk.asarray(x)
    for result in (*fused(a), np.floor(a), pk.ceil(a), pk.trunc(a), np.round(a)):
        np.testing.assert_array_equal(np.asarray(result), x, strict=True)
