"""The rewrites of counted `while` loops, and of grid-stride loops that only read."""

import numpy as np
import pytest

import polykern as pk
from tests.cpu.harness import build, call, emit, run


def counted(x, out):
    i, k, total = pk.global_id(), 1, 0
    while k < len(x):
        total += x[k] * i
        k += 3
    out[i] = total


def counter_read_afterwards(x, out):
    i, k, total = pk.global_id(), 1, 0
    while k < len(x):
        total += x[k] * i
        k += 3
    out[i] = total + k


@pytest.mark.parametrize(("kernel", "last"), [(counted, 0), (counter_read_afterwards, 22)])
def test_a_while_that_only_counts_is_a_for(kernel, last):
    x, out = np.arange(20, dtype=np.int32), np.zeros(50, np.int32)
    assert ("while (k" in run(kernel, x, out, extent=out.shape)) == bool(last)
    assert out.tolist() == [x[1::3].sum() * i + last for i in range(50)]


def strided_hash(x, out):
    i, total = pk.global_id(), 0
    pk.barrier()
    for k in range(i, len(x), pk.global_size()):
        total = total * 3 + x[k]
    out[i] = total


def test_rounds_read_side_by_side_keep_their_order():
    values = np.random.default_rng(0).integers(1, 9, 1200, np.int32)
    out = np.zeros(5 * 24, np.int32)
    emitted = emit(strided_hash, values, out, rank=1, group_size=(24,))
    assert "k_round" in emitted.text
    entry = build(emitted)
    for length in (1, 119, 360, 361, 479, 480, 481, 900, 1200):
        x = values[:length]
        call(entry, emitted.plan, strided_hash, (x, out), (5,))
        assert out.tolist() == [np.polyval(x[i :: len(out)], 3) for i in range(len(out))]
