"""Matrix products: tiles, dot products and small batches."""

import numpy as np

import polykern as pk
from polykern.conformance._algorithms import Checks

checks = Checks()


def _whole_numbers(*shape):
    """Their sums are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


@checks.add
def tiled_product(device):
    a, b = _whole_numbers(133, 21), _whole_numbers(21, 70)
    a[132, 20] = np.inf  # beside the padding
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(axis=1)
    yield pk.matmul(a, b, device=device), expected


@checks.add
def matrix_times_vector(device):
    a, x = _whole_numbers(11, 301), _whole_numbers(301)
    yield pk.matmul(a, x, device=device), a @ x


@checks.add
def small_products(device):
    a, b = _whole_numbers(50, 3, 4).astype(np.int8) * 7, _whole_numbers(50, 4, 2).astype(np.int8)
    yield pk.matmul(a, b, device=device), a @ b
