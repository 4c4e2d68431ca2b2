"""The rewrites of counted `while` loops, and of grid-stride loops that only read."""

import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.harness import build, call, emit, run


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


def rising(low, high, step, out):
    i = pk.global_id()
    if 4 <= i < 12:
        for k in range(low + 3 * (i - 4), high, 8):
            out[i] += k % 7 + 1


def rising_while(low, high, step, out):
    i = pk.global_id()
    if 4 <= i < 12:
        k = low + 3 * (i - 4)
        while k < high:
            out[i] += k % 7 + 1
            k += step


def falling(low, high, step, out):
    i = pk.global_id()
    if 4 <= i < 12:
        for k in range(high + (i - 11), low, -step):
            out[i] += k % 7 + 1


def window(low, high, step, out):
    i = pk.global_id()
    if 4 <= i < 12:
        for k in range(low + (i - 4), high + (i - 11)):
            out[i] += k % 7 + 1


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("kernel", [rising, rising_while, falling, window])
def test_a_shared_loop_runs_its_rounds_at_the_limits_of_its_type(kernel, dtype, monkeypatch):
    """No work-item overflows, but lane 0 would if it entered the loop or stayed in it."""
    limits, out = np.iinfo(dtype), np.zeros(70, np.int32)
    emitted = emit(kernel, dtype(0), dtype(0), dtype(8), out, rank=1)
    assert "k_base" in emitted.text
    entry = build(emitted)
    for low in (limits.min, -20, limits.max - 48):
        out[:], expected = 0, np.zeros_like(out)
        call(entry, emitted.plan, kernel, (dtype(low), dtype(low + 40), dtype(8), out), out.shape)
        for i in range(len(out)):
            monkeypatch.setattr(pk, "global_id", lambda i=i: i)
            kernel(low, low + 40, 8, expected)
        monkeypatch.undo()
        assert expected[4:12].all() and out.tolist() == expected.tolist()


def counts_rounds(low, out):
    for _ in range(low + 4 * pk.group_id(), low + 40, pk.num_groups()):
        out[pk.global_id()] += 1


def counts_rounds_together(low, out):
    for _ in range(low + 4 * pk.group_id(), low + 40, pk.num_groups()):
        out[pk.global_id()] += 1
        pk.barrier()


@pytest.mark.parametrize("kernel", [counts_rounds, counts_rounds_together])
def test_batched_groups_stop_at_the_limit_of_int64(kernel):
    out = np.zeros((10, 8), np.int32)
    arguments = np.int64(2**63 - 50), out.ravel()
    text = run(kernel, *arguments, extent=(10,), group_size=(8,))
    assert "member" in text or kernel is counts_rounds
    assert out[:, 0].tolist() == [len(range(4 * group, 40, 10)) for group in range(10)]
