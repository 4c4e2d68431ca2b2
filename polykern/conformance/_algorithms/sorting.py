"""Sorting: within one group, by radix, and by merging."""

import numpy as np

import polykern as pk
from polykern.conformance._algorithms import Checks

checks = Checks()


def floats(shape):
    """With many ties, both zeros, infinities and NaN."""
    rng = np.random.default_rng(0)
    choices = np.append(rng.standard_normal(300), [0.0, -0.0, np.inf, -np.inf, np.nan] * 10)
    return rng.choice(choices.astype(np.float32), shape)


@checks.add
def sort_short_rows(device):
    x = floats((45, 37))
    yield pk.sort(x, device=device).view(np.uint32), np.sort(x, kind="stable").view(np.uint32)


@checks.add
def sort_by_radix(device):
    keys, values = floats(4501), np.arange(4501, dtype=np.int32)
    keys_after, values_after = pk.sort_by_key(keys, values, descending=True, device=device)
    order = np.argsort(-keys, kind="stable")
    yield keys_after.view(np.uint32), keys[order].view(np.uint32)
    yield values_after, order


@checks.add
def sort_by_merging(device):
    x = floats(2 * 4501).view(np.complex64)
    yield pk.sort(x, device=device).view(np.uint32), np.sort(x, kind="stable").view(np.uint32)
