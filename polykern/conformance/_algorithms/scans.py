"""Scans, selection, counting and searching."""

import numpy as np

import polykern as pk
from polykern.conformance._algorithms import Checks

checks = Checks()


def _scrambled(n, limit):
    return (np.arange(n) * 7919 % 10007 % limit).astype(np.int32)


def _last_nonzero(left, right):
    return right if right else left


@checks.add
def running_sums(device):
    x = _scrambled(20001, 9).astype(np.float32)
    yield pk.cumsum(x, device=device), np.cumsum(x)
    columns = x[:1980].reshape(60, 33)
    yield pk.cumsum(columns, 0, device=device), np.cumsum(columns, 0)


@checks.add
def running_product(device):
    x = np.array([0.5, -3, 0, 1e30, 1e30, 1e30] * 9, np.float32)
    yield pk.cumprod(x, device=device), np.cumprod(x)


@checks.add
def exclusive_scan_in_order(device):
    x = np.maximum(_scrambled(6300, 50) - 40, 0).reshape(21, 100, 3)
    padded = np.insert(x[:, :-1], 0, 77, axis=1)
    latest = np.maximum.accumulate((padded != 0) * np.arange(100)[:, None], axis=1)
    expected = np.take_along_axis(padded, latest, axis=1)
    yield pk.scan(_last_nonzero, x, 77, exclusive=True, axis=1, device=device), expected


@checks.add
def selection(device):
    x = _scrambled(9001, 1000)
    yield pk.compress(x % 3 == 0, x, device=device), x[x % 3 == 0]


@checks.add
def counts_and_weights(device):
    for bins in (7, 5000):
        x = _scrambled(9001, bins)
        yield pk.bincount(x, device=device), np.bincount(x)
    x = _scrambled(9001, 7)
    yield pk.bincount(x, x, device=device), np.bincount(x, x)


@checks.add
def binary_search(device):
    a = np.array([-np.inf, -0.0, 0.0, 0.1, 0.1, 7, np.nan], np.float32)
    values = [0.0, 0.1, 7.0, np.inf, np.nan]
    yield pk.searchsorted(a, values, "right", device=device), np.searchsorted(a, values, "right")
