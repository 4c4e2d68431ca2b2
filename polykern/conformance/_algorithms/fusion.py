"""Fused functions."""

import numpy as np

import polykern as pk
from polykern.conformance._algorithms import Checks

checks = Checks()

_X = (np.arange(37 * 29) % 13).astype(np.float32).reshape(37, 29)
_WEIGHTS = np.arange(29, dtype=np.float32)


def _blend(a, x, y):
    scaled = a * x
    return np.where(scaled > y, scaled - y, y * y).astype(np.int32)


def _centred_energy(x):
    d = x * _WEIGHTS - 3
    return (d * d).sum(axis=0) - x.shape[0]


@checks.add
def fused_expression(device):
    y = _X[::-1].copy()
    yield pk.fuse(_blend)(2.0, _X, y, device=device), _blend(2.0, _X, y)


@checks.add
def fused_reduction(device):
    yield pk.fuse(_centred_energy)(_X, device=device), _centred_energy(_X)
