"""Which updates stay plain. Each kernel is `k(y, c, j, n)`: a vector, a matrix, ints and an int."""

import textwrap

import numpy as np
import pytest

import polykern as pk
from polykern import targets
from polykern.transpiler import pipeline
from polykern.transpiler.conditions import holds
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.specialisation import ArrayArgument, ScalarArgument, Specialisation

HELPERS = """
import operator
def bump(a, k):
    a[k] += 1
def row_of(a, k):
    return a[k]
def wait():
    pk.barrier()
"""
ONE = "i = pk.global_id()\n"
TWO = "i, k = pk.global_id()\n"
GROUP = "i, lid, g = pk.global_id(), pk.local_id(), pk.group_id(); s = pk.shared(64, np.int32)\n"
GROUP += "s[lid] = 0; pk.barrier()\n"
SHOW = "\npk.barrier(); j[i] = s[lid]"

OWNED = [
    ONE + "y[i] += 1",
    ONE + "y[i] -= 1; y[i] |= 1; y[i] &= 3; y[i] ^= 2",
    ONE + "y[i + n] += 1",
    ONE + "y[i - 1] += 1",
    ONE + "y[-1 - i] += 1",
    ONE + "y[n - 1 - i] += 1",
    ONE + "y[i * n] += 1",
    ONE + "y[np.int32(i)] += 1",
    ONE + "y[::-1][i] += 1",
    ONE + "y[2 * i] += 1; y[2 * i + 1] += 1",
    ONE + "y[i] += 1; y[i + n] += 1",
    ONE + "y[i] += 1; j[i] += 1",
    ONE + "c[i // n, i % n] += 1",
    ONE + "c[i >> 2, i & 3] += 1",
    ONE + "r, k = divmod(i, n); y[r * n + k] += 1",
    ONE + "r = i // n; c[r, i - r * n] += 1",
    ONE + "c[i, j[i]] += 1",
    ONE + "c[j[i], i] += 1",
    ONE + "row = c[i]; row[j[i]] += 1",
    ONE + "column = c[:, i]; column[j[i]] += 1",
    ONE + "c.T[i, 0] += 1; c[1, i] += 1",
    ONE + "bump(y, i); bump(y, i)",
    ONE + "bump(c[i], j[i]); row_of(c, i)[0] += 1",
    ONE + "for k in range(n): c[i, k] += 1",
    ONE + "for k in range(n): y[i * n + k] += 1",
    ONE + "for k in range(i + 1, n): y[i * n + k] += 1",
    ONE + "for k in range(n): y[k * pk.global_size() + i] += 1",
    ONE + "for k in pk.unroll(range(100)): y[100 * i + k] += 1",
    ONE + "for k in range(i, len(y), pk.global_size()): y[k] += 1",
    ONE + "while i < len(y): y[i] += 1; i += pk.global_size()",
    ONE + "for k in range(i * n, (i + 1) * n): y[k] += 1",
    ONE + "for k in range(i * n, min((i + 1) * n, len(y))): y[k] += 1",
    ONE + "m = pk.cdiv(len(y), pk.global_size())\n"
    "for k in range(i * m, min(i * m + m, len(y))): y[k] += 1",
    ONE + "part = y[i * n : (i + 1) * n]\nfor k in range(len(part)): part[k] += 1",
    ONE + "part = y[i :: pk.global_size()]\nfor k in range(len(part)): part[k] += 1",
    ONE + "if i == 0: y[0] += 1",
    ONE + "if i == n - 1: y[j[0]] += 1",
    ONE + "if i > 0: return\nfor k in range(n): y[j[k]] += 1",
    ONE + "y[i] += 1\nif i == 0: y[0] += 1",
    ONE + "if i == 0: y[0] += 1\nelse: y[i] += 1",
    TWO + "c[i, k] += 1",
    TWO + "c[i][k] += 1",
    TWO + "c[k, i] += 1",
    TWO + "c[i + 1, k + 1] += 1",
    TWO + "c[1:-1, 1:-1][i, k] += 1",
    TWO + "y[i * n + k] += 1",
    TWO + "if k < n: y[i * n + k] += 1",
    TWO + "y[i * (n + 2) + k + 1] += 1",
    TWO + "y[i * n + (n - 1 - k)] += 1",
    TWO + "if k == 0: y[i] += 1",
    TWO + "for a in pk.unroll(range(4)):\n"
    "    for b in pk.unroll(range(4)): y[(4 * i + a) * n + 4 * k + b] += 1",
    GROUP + "y[i] += 1",
    GROUP + "c[g, lid] += 1",
    GROUP + "if lid == 0: y[g] += 1",
    GROUP + "if i == 0: y[0] += 1",
    GROUP + "if lid == 0: y[g] += pk.atomic_add(j, 0, 1)",
    GROUP + "c[g, 0 + lid] += pk.group_reduce(operator.add, 1)",
    GROUP + "for k in range(i, len(y), pk.global_size()): y[k] += 1",
    GROUP + "for k in range(lid, n, pk.group_size()): c[g, k] += 1",
    GROUP + "k = lid\nwhile k < n: c[g, k] += 1; k += pk.group_size()",
    GROUP + "for r in range(g, len(c), pk.num_groups()):\n"
    "    for k in range(lid, c.shape[1], pk.group_size()): c[r, k] += 1",
    GROUP + "if pk.lane_id() == 0: s[pk.subgroup_id()] += 1" + SHOW,
    GROUP + "if pk.lane_id() == 0: y[i // pk.subgroup_size()] += 1",
    GROUP + "if lid % 32 == 0: s[lid // 32] += 1" + SHOW,
    GROUP + "d = 32\nwhile d > 0:\n"
    "    if lid < d: s[lid] += s[lid + d]\n    pk.barrier(); d //= 2" + SHOW,
    GROUP + "s[lid] += 1; wait(); s[63 - lid] += 1" + SHOW,
    GROUP + "d = 1\nwhile d < 64:\n"
    "    if 2 * d * lid < 64: s[2 * d * lid] += s[2 * d * lid + d]\n    pk.barrier(); d *= 2"
    + SHOW,
    GROUP + "for level in range(6):\n    d = 1 << level; pk.barrier()\n"
    "    if lid < 32 >> level: s[d * (2 * lid + 2) - 1] += s[d * (2 * lid + 1) - 1]\n"
    "for level in range(4, -1, -1):\n    d = 1 << level; pk.barrier(); at = d * (2 * lid + 2) - 1\n"
    "    if at + d < 64: s[at + d] += s[at]" + SHOW,
    GROUP + "for k in range(n):\n    s[(lid + k) % 64] += 1; pk.barrier()" + SHOW,
]

CONTESTED = [
    ONE + "y[0] += 1",
    ONE + "y[n] += 1",
    ONE + "y[j[i]] += 1",
    ONE + "y[i // 2] += 1",
    ONE + "y[i % n] += 1",
    ONE + "y[i & 15] += 1",
    ONE + "y[i * i - 2000 * i] += 1",
    ONE + "y[i + j[i]] += 1",
    ONE + "y[np.uint8(i)] += 1",
    ONE + "y[i] += 1; y[i + 1] += 1",
    ONE + "y[i] += 1; y[i + 2] += 1",
    ONE + "y[i] += 1; y[::-1][i] += 1",
    ONE + "y[i] += 1; y[1:][i] += 1",
    ONE + "y[2 * i] += 1; y[2 * i + 2] += 1",
    ONE + "y[2 * i] += 1; y[3 * i] += 1",
    ONE + "v = len(y) + n; c[v % len(c) - 1, v] += i",
    ONE + "y[i] += 1; pk.atomic_add(y, 0, 1)",
    ONE + "y[i] += 1; j[i] = pk.atomic_load(y, 0)",
    ONE + "y[i] += 1\nif i == 1: y[0] += 1",
    ONE + "c[i, 0] += 1; c[0, i] += 1; c[i, 1] += 1",
    ONE + "c[i // n, 0] += 1",
    ONE + "c[i // n, i % (n + 1)] += 1",
    ONE + "v = c if j[i] else c.T; v[i, 1] += 1",
    ONE + "v = y if j[i] else y[1:]; v[i] += 1",
    ONE + "a, b = y, y[1:]\nfor _ in range(n): a[i] += 1; a, b = b, a",
    ONE + "bump(y, i); bump(y, 0)",
    ONE + "for k in range(n): y[i + k] += 1",
    ONE + "for k in range(3): y[2 * i + k] += 1",
    ONE + "for k in range(i * n, (i + 1) * n + 1): y[k] += 1",
    ONE + "for k in range(i, len(y), pk.global_size() - 1): y[k] += 1",
    ONE + "for k in range(j[i], j[i + 1]): y[k] += 1",
    ONE + "while i < len(y): y[i] += 1; i += j[i]",
    ONE + "if i <= 1: y[0] += 1",
    ONE + "if i == j[i]: y[0] += 1",
    ONE + "if i == 0: y[0] += 1\nif i == 1: y[0] += 1",
    TWO + "y[i] += 1",
    TWO + "y[i + k] += 1",
    TWO + "c[i, k] += 1; c[k, i] += 1",
    TWO + "if k <= n: y[i * n + n - k] += 1; y[i * n + n] += 1",
    TWO + "if i == k: y[0] += 1",
    GROUP + "y[lid] += 1",
    GROUP + "y[g] += 1",
    GROUP + "y[g * 63 + lid] += 1",
    GROUP + "if lid == 0: y[0] += 1",
    GROUP + "if lid == 0: y[0] += pk.atomic_add(j, 0, 1)",
    GROUP + "y[i] += 1; pk.barrier(); y[i + 1] += 1",
    GROUP + "s[lid // 2] += 1" + SHOW,
    GROUP + "if pk.lane_id() == 0: y[i // 64] += 1",
    GROUP + "s[pk.lane_id()] += 1" + SHOW,
    GROUP + "s[lid] += 1; s[63 - lid] += 1" + SHOW,
    GROUP + "s[lid] += 1; j[i] = pk.group_reduce(operator.add, 1); s[63 - lid] += 1" + SHOW,
    GROUP + "s[lid] += 1\nif n: pk.barrier()\ns[63 - lid] += 1" + SHOW,
    GROUP + "s[lid] += 1\nfor k in range(n): pk.barrier()\ns[63 - lid] += 1" + SHOW,
    GROUP + "for k in range(n): s[lid] += 1; pk.barrier(); s[63 - lid] += 1" + SHOW,
    GROUP + "for k in range(n): s[(lid + k) % 64] += 1" + SHOW,
    GROUP + "for k in range(n):\n    s[(lid + k) % 64] += 1\n    if j[k]: pk.barrier()" + SHOW,
    GROUP + "d = 0\nfor k in range(n): s[(lid + d) % 64] += 1; d += lid; pk.barrier()" + SHOW,
]


def transpiled(body, layout="contiguous", **options):
    text = f"{HELPERS}\ndef k(y, c, j, n):\n{textwrap.indent(body, '    ')}\n"
    arrays = [ArrayArgument(Scalar.INT32, rank, layout) for rank in (1, 2, 1)]
    specialisation = Specialisation(
        (*arrays, ScalarArgument(Scalar.INT64, weak=True)),
        group_size=(64,) if body.startswith(GROUP) else None,
        **options,
    )
    function = pk.kernel_from_source(text, "k").__wrapped__
    return pipeline.transpile(function, specialisation, targets.profile("cuda")).kernel


def is_atomic(kernel):
    functions = traversal.functions(kernel.function)
    statements = (s for each in functions for s in traversal.statements(each.body))
    return any(isinstance(s, ir.Atomic) and s.augmented for s in statements)


def named(body):
    return body.removeprefix(GROUP).removesuffix(SHOW).removeprefix(ONE).removeprefix(TWO)


@pytest.mark.parametrize("body", OWNED, ids=named)
def test_an_owned_update_stays_plain(body):
    assert not is_atomic(transpiled(body, checked=True))


@pytest.mark.parametrize("body", CONTESTED, ids=named)
def test_an_update_that_another_may_meet_is_atomic(body):
    assert is_atomic(transpiled(body))


@pytest.mark.parametrize(
    ("body", "layout", "atomic"),
    [
        (ONE + "y[i] += j[i]", "strided", False),
        (TWO + "c[i, k] += 1", "contiguous", False),
        (TWO + "c[i, k] += 1", "strided", True),
        (ONE + "y[i] += 1; j[i] += 1", "contiguous", True),
    ],
)
def test_arrays_that_may_overlap(body, layout, atomic):
    assert not is_atomic(transpiled(body, layout))
    assert is_atomic(transpiled(body, layout, disjoint=False)) == atomic


@pytest.mark.parametrize(
    ("body", "size", "n", "owned"),
    [
        (TWO + "y[i * n + k] += 1", (4, 5), 5, True),
        (TWO + "y[i * n + k] += 1", (4, 6), 5, False),
        (ONE + "y[i - 1] += 1", (100,), 0, True),
        (ONE + "y[i - 1] += 1", (101,), 0, False),
        (ONE + "y[i * n] += 1", (9,), 1, True),
        (ONE + "y[i * n] += 1", (9,), 0, False),
        (ONE + "y[i] += 1; y[i + n] += 1", (9,), 9, True),
        (ONE + "y[i] += 1; y[i + n] += 1", (9,), 8, False),
    ],
)
def test_a_launch_whose_updates_meet_fails_a_condition(body, size, n, owned):
    def value_of(given):
        return {"global_size": size, "shape": np.full(2, 100), "value": [n]}[given.part][given.axis]

    assert all(holds(each, value_of) for each in transpiled(body).conditions) == owned
    assert is_atomic(transpiled(body, doubted=None))
