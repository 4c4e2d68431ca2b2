"""`sim` with subgroups of other widths than 32."""

import operator

import numpy as np
import pytest

import polykern as pk


@pk.kernel(group_size=96)
def scan_and_reduce(x, scanned, reduced):
    i = pk.local_id()
    scanned[i] = pk.group_scan(operator.add, x[i])
    reduced[i] = pk.group_reduce(operator.add, x[i]) + pk.subgroup_reduce(operator.add, x[i])


@pytest.mark.parametrize("width", [8, 16, 64])
def test_collectives_at_every_width(width):
    x = np.arange(96, dtype=np.int32)
    scanned, reduced = np.zeros_like(x), np.zeros_like(x)
    scan_and_reduce(x, scanned, reduced, groups=1, device=f"sim:{width}")
    assert scanned.tolist() == np.cumsum(x).tolist()
    assert reduced.tolist() == [x.sum() + x[x // width == i // width].sum() for i in x]
