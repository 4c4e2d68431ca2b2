"""Values that on some paths are None, or are the number that a sum of arrays starts from."""

import pytest

import polykern as pk
from tests.api.contract.support import floats, kernel_of, on_both, refusal
from tests.api.small_arrays.test_values import agrees

HELPERS = """
from typing import NamedTuple

class Hit(NamedTuple):
    depth: float
    side: int

def root(v) -> float:
    if v >= 0:
        return math.sqrt(v)

def contact(v, k):
    if k < 0:
        return None
    return v * k, k

def hit(v, k):
    return Hit(v[0], k) if k > 1 else None

def or_else(value, default=-7.0):
    return default if value is None else value

def bound(is_open):
    if is_open:
        return None
    return 1

def total(rows):
    s = 0
    for row in rows:
        s += row
    return s

def add(s, v):
    s += v
"""
AGREEING = {
    "a number or None": """
        r = root(k)
        root(k)
        show(np.array([r is None, r != None, r == 1]))
        show(or_else(r) + (r or 5) + (r in (1, 3)) + ((r, 1) == (None, 1)) + bool(r))
        if r is not None and 0 < r < 9:
            out[500] = r
            out[501] += -r * 2
            r += 1
            show(max(r, 0) + np.sqrt(r) + x[int(r), 0])
        if (q := root(k - 1.5)):
            show(q)
        show(np.clip(v, None if c else 0.0, 1))
        show(sum(or_else(each) for each in [root(e) for e in v]))
        match r:
            case None:
                show(3)
    """,
    "tuples, structs and arrays": """
        if (found := contact(v, k)) is not None:
            point, side = found
            point[0] = 4
            show(point * found[1] + found[0])
        if first := hit(v, k):
            show(first.depth + first.side)
        best = before = None
        for row in x[: k + 1]:
            if best is None or row[0] > best[0]:
                best = row * 1
        if best is not None:
            best += 1
            show(best.sum() + best)
        for j in range(3):
            if before is not None:
                show(j - before)
            before = j
    """,
    "a test holds until the name is assigned": """
        r = root(k)
        if r is None:
            r = 8.0
        show(r)
        for j in range(2):
            show(r is None)
            r = root(k - 2)
        r = root(k + 1)
        if r is not None and (r := root(k - 2)) != 9:
            show(r is None)
        for j in range(k):
            if r is None:
                break
        else:
            r = 3.0
        show(r is None)
        show(np.array([c and r is not None, r is None, r is None or r > 0]))
    """,
    "constants still decide": """
        show(v[: bound(True)])
        for stop in (None, 2):
            show(v[:stop])
    """,
    "a sum from a number": """
        f, g = 0, 1.5
        for j in range(k):
            f += x[j] - v
            g = g * x[j]
        out[500:503] = f
        out[503:506] += -g / 2 + f
        f *= 2
        w += f
        show(w + g)
        show(np.linalg.norm(g) + np.sum(f) + np.max(g) + np.dot(g, 2 * g))
        show(abs(g) + x[0] + total(x[: k + 1]))
        if k > 0:
            show(f[1] + f @ g + len(f))
    """,
}


@on_both
@pytest.mark.parametrize("name", AGREEING)
def test_it_gives_what_python_gives(name, device):
    agrees(AGREEING[name], device, HELPERS)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        ("x[0] = r", "is None"),
        ("x[0] = min(r, 1) + 1", "is None"),
        ("x[0] = r < 1", "is None"),
        ("p, side = contact(x[:2], int(x[0]))", "is None"),
        ("x[0] = f[0]", "still a number"),
    ],
)
def test_where_python_raises_a_launch_does(use, message):
    body = "r, f = root(x[0]), 0\nif x[0] > 0: f += x[:2]\n" + use
    kernel = kernel_of(body, "x", HELPERS)
    kernel(floats(3) + 1, ndrange=1, device="sim")
    with pytest.raises(pk.KernelError, match=message) as raised:
        kernel(floats(3) - 1, ndrange=1, device="sim")
    assert use in str(raised.value)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("g = f; f += v; x[0] = g", ".copy()"),
        ("if c: f = v\nf += 1; x[0] = v", ".copy()"),
        ("add(f, v); x[0] = f", ".copy()"),
        ("x[0, 0] = np.shape(f)[0]", "cannot be both"),
        ("s = 0\nif c: s += v.astype(np.uint8)\nx[0] = s", "np.zeros(n)"),
        ("s = x[0] if c else None", ".copy()"),
        ("s = (0, 0, 0)\nif c: s = v\nx[0] = s", "make both arrays"),
        ("match c or None:\n    case True: x[0] = 1", "this pattern cannot take"),
    ],
)
def test_what_cannot_keep_its_meaning_is_refused(body, message):
    start = "v, c, f = x[0].copy(), x[2, 0] > 0, 0\nif c: f += v\n"
    assert message in str(refusal(start + body, floats(3, 3), prologue=HELPERS))
