"""Lists and comprehensions mean what they do in Python."""

import re

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import (
    agrees_with_python,
    floats,
    kernel_of,
    on_both,
    put,
    refusal,
    same_as_python,
)


@on_both
def test_a_list_is_read_as_a_tuple_is(device):
    def read(x, out):
        a = [x[0], 2.0] + [x[k] * k for k in range(3) if k != 1]
        b = [0.5] * 2
        put(out, *a[1:], len(a), a[int(x[1])], a[:1] == [x[0]], b == (0.5, 0.5), x[1] in [1, 2])
        out[-1] = max(*(v + 1 for v in a))

    same_as_python(read, np.float32([3, 2, 5]), floats(9), device=device)


def test_a_list_is_no_tuple_of_indices():
    assert "shape (2, 2)" in refusal("x[0, 0] = x[[0, 1]]", floats(2, 2)).message


PROLOGUE = """
TABLE = [[1, 2], [3, 4]]

def doubled(items):
    return [2 * v for v in items]

def same(items):
    return items

def twice():
    items = [0]
    return items, items

def padded(items):
    items = list(items)
    items.append(0)
    return items

def spoil(items):
    items[0] = 1
"""
CHANGES = {
    "items": """
        a = [0.0] * 4
        for k in range(4):
            a[k] += x[k] * k
        a[n - 2] = 7
        a[0], a[-1] = a[-1], a[0]
        b = [n, x[1], (1, 2)]
        if x[2] > 0:
            b[1] *= 2
            b[2] = n, 5
        put(out, *a, x[b[0]], b[1], *b[2], a[n])
    """,
    "ints": """
        few, many = [0] * 3, [n] * 8
        for v in x:
            few[int(v) % 3] += 1
            many[int(v)] += 1 << 33
        put(out, *few, *[v >> 30 for v in many], x[few[0]])
    """,
    "rows": """
        m = [[0.0] * 3 for _ in range(2)]
        for i, j in np.ndindex(2, 3):
            m[i][j] = m[i - 1][j] + x[i + j]
        m[0], m[1] = m[1], m[0]
        m[n % 2][0] -= 1
        few = [[n, 1], [2, n]]
        if n:
            few[n % 2][0] += n
        few[0][n % 2] += np.int64(x[1])
        out[11] = few[0][1] + few[1][0]
        t = ([1], [2, n])
        t[1][n % 2] = 9
        put(out, *m[0], *m[1], m[n % 2][n % 3], *t[1])
    """,
    "lengths": """
        a: list[float] = []
        for k, (i, j) in enumerate(itertools.product(range(2), repeat=2)):
            if k != 1:
                a.append(x[i] * j + k)
        a += (n,)
        a.extend(v + 1 for v in a[:2])
        a.insert(1, 5)
        a.pop(0)
        a.sort(reverse=True)
        a.reverse()
        rows = [[], []]
        for k in range(3):
            rows[k % 2].append(x[k])
        rows[1] += [n]
        for k in range(n):
            fresh = [k]
            fresh.append(x[k])
            out[11] = sum(fresh)
        put(out, *a, *rows[0], *rows[1])
    """,
    "copies": """
        row = [1.0, 1.0, 1.0]
        for k in range(n):
            last = row
            row = [0.0] * 3
            for j in range(3):
                row[j] = last[j] + last[j - 1] * x[k]
        a = doubled(row)
        b, c, d = a[:], padded(a), TABLE[1].copy()
        a[0] = b[1] = c[2] = d[0] = -1
        for k, v in enumerate(list(a)):
            a[k - 1] = v
        a, b = b, a
        a[2] = 0
        put(out, *a, *b, *c[1:], d[0], TABLE[1][0], row[0])
    """,
    "views": """
        rows = [x[:2], x[2:], out[:2]]
        rows[0] += 1
        rows[n % 3] *= 2
        rows[2] = rows[1]
        rows[2][0] = 7
    """,
    "arrays": """
        a = [np.zeros(2), np.ones(2)]
        a[1] += x[1]
        a[0][1] = 3
        a.append(a[0] * 2)
        total = sum(np.array([x[k], k]) for k in range(n + 1))
        b = c = [1.0, 2.0]
        b += total  # is no `extend`
        d = [[1.0, 2.0]]
        d[0] *= total
        put(out, *a[0], *a[1], *a[2], *b, *c, *d[0])
    """,
}


@on_both
@pytest.mark.parametrize("name", CHANGES)
def test_a_list_changes_as_in_python(name, device):
    inputs = [0, 5, -1, 2], [1, 0, 3, 3], [3, -2, 6, 0.5]
    agrees_with_python(CHANGES[name], *inputs, device=device, prologue=PROLOGUE)


@pytest.mark.parametrize(
    "body",
    [
        "a = [0]; b = a; b[0] = 1; x[0] = a[0]",
        "a = b = [0]; b.append(1); x[0] = len(a)",
        "a = [0]; b = a; b += [1]; x[0] = len(a)",
        "a = [[0] * 2] * 2; a[0][0] = 1; x[0] = a[1][0]",
        "a = [[0], [1]]; r = a[int(x[0])]; r[0] = 5; x[0] = a[1][0]",
        "a = [[0], [1]]\nfor r in a: r[0] = 5\nx[0] = a[1][0]",
        "a = [0, 0]\nfor v in a: a[1] = 5; x[0] += v",
        "a = [0]\nfor v in a: a.append(v)",
        "a, b = [0], [1]; c = a if x[0] else b; b[0] = 5; x[0] = c[0]",
        "a = [0]; b = same(a); b[0] = 1; x[0] = a[0]",
        "a, b = twice(); b[0] = 1; x[0] = a[0]",
        "a = [0]; a[0], b = 1, a; x[0] = b[0]",
        "a = [0]; f = lambda b=a: b[0]; a[0] = 1; x[0] = f()",
    ],
)
def test_no_other_name_sees_a_list_that_has_changed(body):
    assert "the same list" in refusal(body, prologue=PROLOGUE).message


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("TABLE[0][0] = 1", "only a list that it has made"),
        ("a = TABLE[0]; a[0] = 1", "from outside"),
        ("a = same(TABLE); a.append(1)", "from outside"),
        ("a = [0]; spoil(a)", "from outside"),
        ("a = [0]\ndef f(): a[0] = 1\nf()", "from outside"),
        ("a = [0]; x[0] = a.pop()", "statement of its own"),
        ("a = [0]; a.append(a := 1)", "`:=` cannot assign `a`"),
        ("a = [0]; a[:] = [1]", "a slice of a list"),
        ("a = [0]; a[1] = 2", "outside a list of 1"),
        ("a = []\nif x[0]: a.append(1)\nx[0] = len(a)", "both a list of 0 and a list of 1"),
        ("a = []\nfor v in x: a.append(v)\nx[0] = len(a)", "both a list of 0 and a list of 1"),
    ],
)
def test_other_changes_are_refused(body, message):
    assert message in refusal(body, prologue=PROLOGUE).message


@on_both
def test_an_item_out_of_range_is_an_error(device):
    with pytest.raises(IndexError):
        kernel_of("a = [0.0] * 2; a[int(x[0])] = x[0]; x[0] = a[0]")(
            floats(1) + 2, ndrange=1, device=device
        )


def test_a_list_that_a_loop_fills_is_one_variable():
    body = "a = [0.0] * 4\nfor k in range(len(x)): a[k % 4] += x[k]\nx[0] = max(a)"
    assert re.search(r"a\[.*\] \+= x\[k\];", kernel_of(body).source("cuda", floats(8)))


ONLY_LESS = """
    import typing
    class Hit(typing.NamedTuple):
        t: float
        shade: float
        def __lt__(self, other):
            return self.t < other.t
"""


@on_both
@pytest.mark.parametrize(
    "items",
    [
        "sorted((x[1], x[2]))",
        "sorted((x[2], x[1]), reverse=True)",
        "sorted((2, math.nan, 1, 3, 0.5), reverse=True)",
        "sorted((2, math.nan, 1, 3, 0.5))",
        "[v for _, v in sorted([(x[3], x[2]), (x[1], x[2]), (x[0], x[0])])]",
        "[hit.shade for hit in sorted([Hit(x[3], x[2]), Hit(x[1], x[2]), Hit(x[0], x[0])])]",
    ],
)
def test_sorted_places_a_nan_as_python_does(items, device):
    agrees_with_python(f"put(out, *{items})", [3, 1, np.nan, 2], device=device, prologue=ONLY_LESS)


@on_both
@pytest.mark.parametrize(
    "line",
    [
        "x[0] = sorted((x[0], x[1], x[2]))[0]",
        "x[0] = sorted(range(3), key=lambda k: (1, x[k]), reverse=True)[0]",
        "x[0] = sorted([Hit(x[k], x[0]) for k in range(3)])[0].t",
        "v = [x[0], x[1], x[2]]; v.sort(); x[0] = v[0]",
    ],
)
def test_sorted_raises_where_a_nan_leaves_the_order_open(line, device):
    kernel = kernel_of(line, prologue=ONLY_LESS)
    kernel(np.float32([2, 2, np.inf]), ndrange=1, device=device)
    for x in np.where(np.eye(3), np.nan, [3, 1, 2]).astype(np.float32):
        with pytest.raises(pk.KernelError, match="NaN has no place"):
            kernel(x, ndrange=1, device=device)
