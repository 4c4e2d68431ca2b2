"""What a NumPy user writes at first gives Python's value, or an error that says what to write."""

from dataclasses import dataclass

import numpy as np
import pytest

from tests.api.contract.support import floats, kernel_of, on_both, refusal
from tests.api.small_arrays.test_values import agrees


@on_both
def test_at_counts_every_repeat(device):
    body = """
        np.add.at(x, k, v); np.subtract.at(x, (k, 1), t); np.add.at(out, [500, 500, 501], w)
        np.add.at(x, ks, m[:2]); np.add.at(x, ks, w); np.add.at(x[0], ks, x[0, :2])
        np.add.at(v, ks, 2); np.bitwise_xor.at(a, ks, a[:1])
        show(v + a)
    """
    agrees(body, device)


def test_at_loses_no_update():
    counts, labels = np.zeros(2, np.int32), np.arange(100_000) % 2
    kernel = kernel_of("np.add.at(counts, labels[pk.global_id()], 1)", "counts, labels")
    kernel(counts, labels, ndrange=len(labels))
    assert counts.tolist() == [50_000, 50_000]
    assert "atomicAdd" in kernel.source("cuda", counts, labels)


@on_both
def test_map_is_taken_apart_at_once(device):
    body = """
        p, q, r = map(int, x[0] * 10)
        x[0, 0], x[0, 1], x[0, 2] = map(abs, x[0, ::-1])
        show(np.array([p, q, r, sum(map(lambda s, n: s * n, v, a)), max(map(abs, w))]))
        show(np.array(list(map(math.floor, v))) + x[tuple(map(int, ks))])
    """
    agrees(body, device)


@dataclass
class State:
    heat: np.ndarray


@on_both
def test_an_array_field_is_updated_in_place(device):
    state = State(floats(20))
    kernel_of("s.heat += 1.5; s.heat *= 2", "s")(state, ndrange=1, device=device)
    assert state.heat.tolist() == [3] * 20
    assert "`.heat[...]`" in refusal("x.heat = x.heat + 1", state).hint


TABLES = """
    import collections, enum, functools, itertools
    MATERIALS, NAMES, COUNTS = {0: {"a": 1}, 1: {"a": 2}}, ["a", "b"], collections.Counter([1])
    Mode = enum.Enum("Mode", "A B")
    def bump(x): x[0] += 1
"""


@pytest.mark.parametrize(
    ("body", "cause", "hint"),
    [
        ("np.where(x[:3] > 0)", "a length that varies", "np.argmax(mask)"),
        ("x[:3].view(np.int32)", "no attribute `view`", "pk.bitcast"),
        ("x[:3].tolist().index(0)", "no attribute `index`", ".argmax()"),
        ("np.meshgrid(x, x)", "cannot be called", "rows[:, None]"),
        ("np.bincount(np.int32(x[:3]))", "cannot be called", "np.arange(n)"),
        ("np.pad(x[:3], 1, 'mean')", "no mode 'mean'", "edge"),
        ("u = [x[0], x[1]]\nwhile len(u) > 1: u = u[1:]", "a list of 2", "pk.unroll"),
        ("np.r_[x[0], 1]", "np.r_", "np.concatenate"),
        ("np.maximum.reduce(x)", "cannot be called", "np.max"),
        ("np.maximum.at(x, 0, 1)", "np.maximum.at()", "pk.atomic_max"),
        ("np.add.at(x, ([0, 0],), 1)", "a tuple of integers", "loop over the indices"),
        ("np.add.at(x, [0, 1], x[:3])", "2 indices and 3 values", "one for each index"),
        ("functools.reduce(max, x)", "cannot be called", "write a loop"),
        ("itertools.combinations(x, 2)", "cannot be called", "range(a + 1, n)"),
        ("for v in map(abs, x[:2]): x[1] = v", "cannot go through map()", "tuple(map("),
        ("any(map(bump, [x, x]))", "changes nothing", "write a loop"),
        ("MATERIALS[int(x[0])]['a']", "only a constant index", "table of numbers"),
        ("NAMES[int(x[0])] == 'a'", "only a constant index", "table of numbers"),
        ("COUNTS[2]", "write .get(key, default)", "its first keys"),
        ("Mode.A == 1", "`Mode.A`", "`.value`"),
    ],
)
def test_a_refusal_gives_its_cause_and_what_to_write(body, cause, hint):
    error = refusal(body, prologue=TABLES)
    assert cause in error.message and hint in error.hint
    assert "in this launch" not in error.message


def test_a_captured_float64_array_is_named_where_there_is_no_float64():
    body = "x[0] = len(x) / 3\nx[:3] += GRAVITY"
    error = refusal(body, target="metal", prologue="GRAVITY = np.array([0.0, -9.8, 0.0])")
    assert "captures `GRAVITY`" in error.message and "np.float32" in error.hint
    mended = kernel_of(body, prologue="GRAVITY = np.array([0.0, -9.8, 0.0], np.float32)")
    assert "GRAVITY" in mended.source("metal", floats(8))
