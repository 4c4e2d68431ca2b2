"""`:=`, loops with `else`, `match`, products and generators mean what they do in Python."""

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import agrees_with_python, floats, kernel_of, on_both, refusal

INPUTS = [0, 5, -1, 2, 2], [1, 0, 3, 3, -4], [2, 7, 1, -3, 1], [4, -2, 6, 6, 0.5]
PROLOGUE = """
import enum
from typing import NamedTuple

class Kind(enum.IntEnum):
    WALL = 1
    DOOR = 2

class Vec(NamedTuple):
    a: float
    b: float

    def __add__(self, other):
        return Vec(self.a + other.a, self.b + other.b)

def bump(a):
    a[-1] += 1
    return a[-1]

MODE = "fast"
"""
BODIES = {
    "named in conditions": """
        if (v := x[1] * 2) > 3:
            out[0] = v
        elif n > 0 and (w := x[2] + v) > 2 and w < 5:
            out[0] = w
        k = 0
        while (k := k + 1) < n and (last := x[k]) != 0:
            out[k] = last
        out[5] = k
        u = -1.0
        out[6] = (n > 1 or (u := x[3]) > 2) + u
        out[7] = (u := 8.0) if n == 2 else u
        out[8] = (0 < n < (u := 3.0)) + u
    """,
    "named keeps the order of evaluation": """
        v = x[1]
        out[0] = v + (v := v * 3) + v + (v := 1.5) * v
        k = 1
        out[(k := k + 1)] = k
        out[k] += (k := k + 2)
        a, out[(k := 5)], b = k, 7, k
        put(out[6:], a, b, (c := 2) + (c := 3) * c, min(v, (v := 9.0), v))
    """,
    "named in generators": """
        total = 0.0
        put(out, *[(total := total + x[k]) for k in range(3)], total)
        hit = -1.0
        out[4] = any((hit := x[k]) > 2 for k in range(1, 4))
        out[5] = hit
        out[6] = sum(v for k in range(n) if (v := x[k] * 2) > 1)
        put(out[7:], *[m for k in range(4) if (m := k * k) % 2])
    """,
    "named keeps its type under and": """
        v = x[1]
        out[1] = v
        if n > 0 and (v := n - 1) >= 0:
            out[0] = x[v]
    """,
    "loops with else": """
        for k in range(1, n + 1):
            if x[k] < 0:
                where = k
                break
        else:
            where = -1
        j = 0
        while j < n:
            j += 1
            if x[j] == 6:
                break
        else:
            j += 100
        for f in (abs, lambda v: -v):
            if f(x[1]) == 2:
                break
        else:
            out[2] = 1
        for a in range(3):
            for b in range(n):
                if a + b == 3:
                    break
            else:
                continue
            out[3] = a
            break
        while MODE == "slow":
            pass
        else:
            out[4] = 4
        for k in range(n):
            out[5] = k
        else:
            out[6] = 6
        put(out, where, j)
        for last in range(n):
            if x[last] == 7:
                break
        else:
            return
        out[7] = last
    """,
    "match on numbers": """
        match n:
            case 0 | -1:
                r = 10
            case Kind.WALL:
                r = 20
            case m if m > x[4] + 2:
                r = m * 100
            case _:
                r = m
        match MODE:
            case "slow" | None | 3:
                r = math.nothing
            case "fast":
                out[1] = 1
        for k in range(5):
            match x[k]:
                case 0.5 | 3 as v:
                    out[2] = v
                    break
                case -1:
                    continue
                case (1, 2) | "a" | True:
                    return
            out[3] = k
        out[0] = r
    """,
    "match on tuples": """
        a, b = n % 2, int(x[1])
        match a, b:
            case (0, 5):
                out[0] = 1
            case (1, v) | (v, -2):
                out[0] = v + 50
            case (b, a) if a < 0:
                out[0] = 3
            case [first, *rest]:
                put(out, first, len(rest), rest == [7])
        match Vec(x[1], x[2]), (n,):
            case (_, _, _):
                return
            case (p, 3), (q,):
                out[5] = p + q
        put(out[3:], a, b)
    """,
    "products": """
        total, i, j = 0.0, -1, -1
        for i, j in itertools.product(range(n), (-1, 0, 1)):
            if j == 0:
                continue
            if x[i] == 6:
                break
            total += x[i] * j + i
        else:
            out[3] = 1
        m = n
        for index in np.ndindex(2, m, 2):
            m += 1
            total += index[0] * 100 + index[1] * 10 + index[2]
        for k, (a, b) in enumerate(itertools.product(range(n), repeat=2)):
            total += k * a - b
        for f, v in itertools.product((abs, lambda v: v * v), (x[1], x[2])):
            x[1] += 1
            total += f(v)
        for (k,) in np.ndindex(x.shape):
            total += x[k]
        put(out, total, i, j)
        put(out[4:], *[a * 2 + b for a, b in np.ndindex(2, 2)], len(list(np.ndindex())))
    """,
    "sums": """
        s = sum(x[k] * k for k in range(n))
        put(out, s, sum(v * v for v in x), sum((1 for v in x if v > 1 if v < 7), 10))
        out[3] = sum(x[a] * b for a in range(n) for b in range(a) if b != 1)
        out[4] = math.prod(v for v in x[1 : n + 1])
        put(out[5:], *[sum(x[j] + k for j in range(n)) for k in range(2)])
        out[7] = sum(f(x[1]) for f in (abs, math.cos) if x[2] > 0)
        out[8] = sum(sum(a * b for b in range(a)) for a in range(n))
        out[9] = sum((Vec(v, 1.0) for v in x[:n]), Vec(0.0, 0.5)).b
        out[10] = x[-1] + sum(bump(x) for _ in range(n))
        out[11] = sum((abs, math.cos)[k](x[1]) for k in range(2) if x[k] > 0)
    """,
    "extremes": """
        put(out, min(v for v in x), max(x[k] - k for k in range(n + 1)))
        out[2] = max((v for v in x if v > 5), default=-7)
        out[3] = min((k for k in range(len(x))), key=lambda k: abs(x[k] - 3))
        put(out[4:], *max((x[k], -k) for k in range(n + 1)))
        out[6] = max((k * j for k in range(n) for j in range(3)), default=-1)
        out[7] = max((k for k in range(len(x))), key=lambda k: x[k])
    """,
    "searches": """
        put(out, any(v < -2 for v in x), all(x[k] > 0 for k in range(n)))
        out[2] = any(x[a] == x[b] for a in range(len(x)) for b in range(a))
        out[3] = all(k < 2 and x[k * 4] > 0 for k in range(1000 * n))
        out[4] = any(bump(x) > 2 for _ in range(n) for _ in range(2))
        out[5] = all(v for v in (x[1], x[4]) if v < 3)
    """,
    "sorted": """
        put(out, *sorted((x[1], x[2], x[3], x[4])))
        put(out[4:], *sorted(range(5), key=lambda k: x[k], reverse=True))
        put(out[9:], sorted((x[k], -k) for k in range(4))[2][1], *sorted((3, 1.5)))
    """,
}


@on_both
@pytest.mark.parametrize("name", BODIES)
def test_agrees_with_python(name, device):
    agrees_with_python(BODIES[name], *INPUTS, device=device, prologue=PROLOGUE)


@on_both
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x[0] = max(v for v in x if v > 0)", "no items"),
        ("x[0] = min(k for k in range(int(x[0])))", "no items"),
        ("x[0] = min(x[k] for k in range(int(x[0])))", "no items"),
        ("for k in np.ndindex(int(x[0]) - 1): pass", "negative"),
        ("if x[0] > 0 and (v := 2) > 1: pass\nx[0] = v", "`v` is read"),
        ("if x[0] > 0: s = sum(v for v in x)\nx[0] = s", "`s` is read"),
        ("if x[0] > 0: f = math.sin\nx[0] = f(x[1])", "`f` is read"),
        ("if x[0] > 0: t = (1, 2)\nx[0] = t[1]", "`t` is read"),
        ("if x[0] > 0: f = abs\nelif x[0] < 0: f = abs\nx[0] = f(x[1])", "`f` is read"),
        ("for k in range(int(x[0])): d = np.int32\nx[0] = d(x[1])", "`d` is read"),
        ("if x[0] > 0: a = pk.private(2, float)\nx[0] = len(a)", "`a` is read"),
    ],
)
def test_raises_where_python_does(body, message, device):
    kernel = kernel_of(body)
    with pytest.raises(pk.KernelError, match=message):
        kernel(floats(2), ndrange=1, device=device)
    kernel(floats(2) + 1, ndrange=1, device=device)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("t = [v for v in x[: int(x[0])]]", "must be known"),
        ("t = [k for k in range(3) if x[k] > 0]", "a generator's `if`"),
        ("match x[0] > 1:\n  case True: pass", "NumPy bool"),
        ("match x:\n  case (a, b): pass", "no sequence pattern"),
        ("for a, b in itertools.product(x, x): pass", "copies its factors"),
        ("x[0] = sorted((x[0], x[1]), reverse=x[2] > 0)[0]", "`reverse`"),
    ],
)
def test_refusals(body, message):
    assert message in refusal(body, prologue="import itertools").message


def test_loops_stay_loops():
    body = """
        s = sum(x[k] for k in range(100))
        for i, j in np.ndindex(3, 4):
            match i:
                case 0 | 2:
                    x[j] += s
                case 1:
                    x[j] = 0
    """
    text = kernel_of(body).source("cuda", floats(100))
    assert text.count("for (int") == 3 and "s += x[k];" in text
    assert "if (i == 0 || i == 2) {" in text and "} else if (i == 1) {" in text


def test_a_long_sum_of_constants_is_a_constant():
    body = "x[0] = len(pk.private(sum(k % 2 for k in range(50)), float))"
    assert "x[0] = 25.0f" in kernel_of(body).source("cuda", np.float32([0]))


@pytest.mark.parametrize(
    "chosen",
    [
        "max((p for _ in x), key=lambda v: v[0])",
        "sorted([p, p + 1], key=lambda v: v[0] * x[1])[0]",
        "sum((p * v for v in x), p)",
    ],
)
def test_a_chosen_array_is_not_taken_for_a_copy(chosen):
    body = f"p = np.zeros(2); q = {chosen}; q[0] = 1; x[0] = "
    assert "may share its elements" in refusal(body + "p[0]").message
    assert "//\n" not in kernel_of(body + "q[1]").source("cuda", floats(2)).partition("void k")[2]
