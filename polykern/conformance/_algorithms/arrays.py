"""Elementwise work, indexing and creation."""

import numpy as np

import polykern as pk
from polykern.conformance._algorithms import Checks

checks = Checks()

SIZE = 1031


def _mixed(x, flag, small):
    return x * 2 + small, flag != (x > 100)


@checks.add
def elementwise_with_wide_accesses(device):
    x, small = np.arange(SIZE + 1, dtype=np.float32), np.arange(SIZE).astype(np.int8)
    flags = small % 3 == 0
    for part in (np.s_[:-1], np.s_[1:]):  # aligned, and not
        results = pk.map(_mixed, pk.asarray(x, device=device)[part], flags, small)
        yield from zip(results, _mixed(x[part], flags, small), strict=True)


@checks.add
def broadcasting_in_place(device):
    x = np.arange(35 * 35, dtype=np.int32).reshape(35, 35)
    a = pk.asarray(x, device=device)
    a += a[:, 3:4]
    yield a, x + x[:, 3:4]
    yield a - a.T, x + x[:, 3:4] - (x + x[:, 3:4]).T


@checks.add
def indexing_by_arrays(device):
    x, indices = np.arange(SIZE, dtype=np.int32), np.arange(-900, 900, dtype=np.int32) * 7 % 99 - 50
    a = pk.asarray(x, device=device)
    yield a[indices], x[indices]
    a[indices] = x[indices] = np.arange(len(indices), dtype=np.int32)
    yield a, x


@checks.add
def ranges_and_random_numbers(device):
    yield pk.linspace(-1, 2, SIZE, device=device), np.linspace(-1, 2, SIZE), 2e-7
    yield pk.random.rand(SIZE, seed=7, device=device), pk.random.uniform(7, np.arange(SIZE))
