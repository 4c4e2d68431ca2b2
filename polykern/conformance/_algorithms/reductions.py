"""Reductions, by each of the GPU form's kernels."""

import numpy as np

import polykern as pk
from polykern.conformance._algorithms import Checks

checks = Checks()


def _values(*shape):
    return np.random.default_rng(0).integers(-50, 50, shape).astype(np.float32)


@checks.add
def sum_of_long_rows(device):
    for x in (_values(2051), _values(3, 2100)):
        yield pk.sum(x, axis=-1, device=device), x.sum(axis=-1)


@checks.add
def first_greatest_of_short_rows(device):
    x = _values(70, 11)
    x[::3, 4::2] = np.nan
    yield pk.argmax(x, axis=1, device=device), x.argmax(axis=1)


@checks.add
def least_of_columns(device):
    x = _values(3, 21, 40)
    yield pk.min(x, axis=1, device=device), x.min(axis=1)


@checks.add
def ordered_reduction_of_tuples(device):
    x = _values(203)
    ends = pk.mapreduce(
        lambda v: (v, v, 1),
        lambda a, b: (a[0], b[1], a[2] + b[2]),
        x,
        init=(-99, 0, 5),
        device=device,
    )
    yield ends, (-99, x[-1], 208)
