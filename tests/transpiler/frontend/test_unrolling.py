"""Unrolled loops, wide accesses, and other control that is settled while compiling."""

import re

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401
from tests.transpiler.frontend.harness import assert_runs_as_python, load


def test_unrolled_loops_break_and_continue_as_python_does(tmp_path):
    module = load(
        tmp_path,
        """
        def first_set(bits):
            for k in pk.unroll(range(6)):
                if bits >> k & 1:
                    return k
            return -1

        @pk.kernel
        def k(out):
            i = pk.global_id()
            mixed = (1, 2.5, np.int8(3), True, 7)
            total = 0.0
            for k in pk.unroll(range(5)):
                if k == 1:
                    continue
                if i >> k & 1:
                    total += 1
                    if i % 3 == 0:
                        continue
                    elif i % 7 == 0:
                        break
                    total *= 2
                for j in range(4):
                    if j == k:
                        break
                    total += j
                if i % 5 == k:
                    if i > 40:
                        continue
                    total -= 3
                total += mixed[k] * len(tuple(0 for _ in range(k)))
            out[i, 0], out[i, 1], out[i, 2] = total, k, first_set(i)
            for a, b in enumerate(pk.unroll(range(9, 0, -2))):
                for c in pk.unroll(range(a)):
                    if c == 2 or i == b:
                        break
                    out[i, 3] += b * mixed[c]
                if a == 3:
                    break
            for item in ((1, 2), (3,), (4, 5, 6)):
                if i % 4 == len(item):
                    break
                out[i, 4] += item[0]
        """,
    )
    assert_runs_as_python(module.k, np.zeros((64, 5), np.float32), ndrange=64)


def test_the_copies_of_an_unrolled_loop_allocate_once(tmp_path):
    module = load(
        tmp_path,
        """
        @pk.kernel(group_size=8)
        def k(x: pk.Array1D[pk.float32]):
            for k in pk.unroll(range(3)):
                tile = pk.shared(8, x.dtype)
                tile[k] = x[k]
                x[k + 4] = tile[0] ** k
        """,
    )
    text = module.k.source("cuda")
    assert text.count("__shared__") == 1
    assert re.findall(r"x\[\d\]", text) == ["x[0]", "x[4]", "x[1]", "x[5]", "x[2]", "x[6]"]


def test_only_the_branch_for_the_target_is_compiled(tmp_path):
    module = load(
        tmp_path,
        """
        @pk.kernel
        def k(x: pk.Array1D[pk.int32]):
            if pk.target() == "metal":
                x[0] = [1]
            x[0] = 111 if pk.target() in ("cuda", "hip") else 222 if pk.target() != "cpu" else 333
        """,
    )
    for target, value in {"cuda": "111", "hip": "111", "opencl": "222", "cpu": "333"}.items():
        found = re.findall(r"111|222|333", module.k.source(target))
        assert found == [value] * (2 if target == "cpu" else 1)  # a whole pack, and a masked one


WIDE = """
@pk.kernel
def shift(x, n: pk.constexpr):
    i = pk.global_id()
    v = pk.load_vec(x, (i, 0), n)
    own = pk.private(n, x.dtype)
    pk.store_vec(own, 0, v)
    pk.store_vec(x[i], 1, pk.load_vec(x[i], 0, n))
    pk.store_vec(x, (i, -n), pk.load_vec(own, 0, n))
"""


@pytest.mark.parametrize(
    ("dtype", "n", "order"),
    [("f8", 5, "C"), ("u1", 19, "C"), ("f2", 4, "F"), ("c8", 2, "C"), ("i2,f4", 3, "C")],
)
def test_wide_accesses_of_any_element_and_layout(tmp_path, dtype, n, order):
    x = np.arange(3 * 41).reshape(3, 41).astype(dtype, order=order)
    expected = x.copy()
    expected[:, 1 : n + 1] = expected[:, -n:] = x[:, :n]
    load(tmp_path, WIDE).shift(x, n, ndrange=3)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(("start", "fails"), [(-1, True), (0, False), (6, False), (7, True)])
def test_both_ends_of_a_wide_access_are_checked(tmp_path, start, fails):
    kernel = load(tmp_path, "@pk.kernel\ndef k(x, i): pk.store_vec(x, i, (1, 2, 3, 4))").k
    x = np.zeros(10, np.float32)
    if fails:
        with pytest.raises(pk.KernelError, match=r"bounds|outside"):
            kernel(x, start, ndrange=1, device="sim")
    else:
        kernel(x, start, ndrange=1, device="sim")
        assert x[start : start + 4].tolist() == [1, 2, 3, 4]


def test_a_helper_may_end_in_assert_false(tmp_path):
    module = load(
        tmp_path,
        """
        def pick(n, a, b):
            if n == 0:
                return a[0], 1
            elif n == 1:
                return b[0], 2
            else:
                assert False, "no such array"

        def find(a, wanted):
            for row in a:
                if row[0] == wanted:
                    return row
            assert False

        @pk.kernel
        def k(a, out):
            i = pk.global_id()
            value, weight = pick(i, a[0], a[1])
            out[i] = value * weight + find(a, value)[1]
        """,
    )
    assert_runs_as_python(module.k, np.array([[3, 4], [5, 6]]), np.zeros(2, int), ndrange=2)


def test_a_callable_object_is_a_function_that_sees_its_attributes(tmp_path):
    module = load(
        tmp_path,
        """
        class Affine:
            def __init__(self, scale):
                self.scale = scale
            def __call__(self, v, shift=1):
                return v * self.scale + shift

        TRIPLE = Affine(3)

        @pk.kernel
        def k(x, f):
            x[0] = f(TRIPLE(x[0]), shift=2)
        """,
    )
    for scale in (5, 7):
        module.TRIPLE.scale += 1
        assert_runs_as_python(module.k, np.array([10]), module.Affine(scale))


def test_a_counter_does_not_overflow_on_its_last_step(tmp_path):
    module = load(
        tmp_path,
        """
        def count(start, stop, step):
            total = 0
            for _ in range(start, stop, step):
                total += 1
                if total > 99:
                    break
            return total

        def make(limit):
            @pk.kernel
            def k(out, start, stop, step):
                out[0] = count(start, stop, step)
                out[1] = count(limit - 9, limit, 1000)
            return k
        """,
    )
    top = 2**31 - 1
    kernel = module.make(9)  # one kernel, so that small launches come first and are remembered
    for bounds in [(0, 9, 2), (0, 9, 2), (top - 9, top, 7), (5, 9, top)]:
        assert_runs_as_python(kernel, np.zeros(2, np.int32), *bounds)
    assert_runs_as_python(module.make(top), np.zeros(2, np.int32), 2**30, 9, 2)
    assert "long" not in module.make(9).source("cuda", np.zeros(2, np.int32), 0, 9, 2)


def test_a_lambda_sees_its_own_scopes_variable_as_it_is_at_the_call(tmp_path):
    module = load(
        tmp_path,
        """
        g = 10

        @pk.kernel
        def k(out):
            i = pk.global_id()
            for c in pk.unroll(range(4)):
                if c == 0:
                    counter = lambda: c
                out[i, 0] += (lambda: len(tuple(0 for _ in range(c))))() + counter()
                if c == i:
                    break
            out[i, 1] = counter()
            out[i, 2] = sum(counter() for c in range(7))
            outer = lambda: g
            out[i, 3] = sum(outer() + (lambda: g)() for g in range(3))
        """,
    )
    assert_runs_as_python(module.k, np.zeros((6, 4), np.int32), ndrange=6)


LOOPS = """
WEIGHTS = (0.1, 0.2, 0.3, 0.4)

def twice(N: pk.constexpr):
    return len(tuple(0 for _ in range(2 * N)))

def tenths(k):
    return int(k * 0.1 * 10)

@pk.kernel
def k(x, small, out, step):
    i = pk.global_id()
    total = 0
    {}
    out[i, 0] = total
"""
# Each body, and how many of its loops stay loops.
BODIES = {
    "plain": ("for k in pk.unroll(range(4)): total += x[i, k] * k", 1),
    "table": ("for k in pk.unroll(range(4)): total += x[i, k] * WEIGHTS[k]", 1),
    "items": ("for k, w in enumerate(pk.unroll(WEIGHTS)): total += x[i, 3 - k] * w", 1),
    "backwards": ("for k in pk.unroll(range(3, -1, -1)): total = total * x[i, 0] + x[i, k]", 1),
    "tuple": (
        "v = pk.load_vec(x, (i, 0), 4)\nfor k in pk.unroll(range(4)): total += v[k] * v[-k]",
        1,
    ),
    "rows of a tuple": (
        "v = (x[i, 0], x[i, 1]), (x[i, 2], x[i, 3])\nfor r in pk.unroll(range(2)):\n"
        " for c in pk.unroll(range(2)): out[i, 1 + r] += v[r][c] * c",
        2,
    ),
    "jumps": (
        "for k in pk.unroll(range(4)):\n if k == 1: continue\n if x[i, k] > 9: break\n"
        " total += x[i, k]\nout[i, 1] = k",
        1,
    ),
    "triangle": (
        "for a in pk.unroll(range(2, 4)):\n for b in pk.unroll(range(a)): total += x[i, b] * a",
        2,  # the inner one, in each copy of the outer
    ),
    "one of two": (
        "for k in pk.unroll(range(4)): total += x[i, k]\n"
        "for k in pk.unroll(range(4)): total += twice(k)",
        1,
    ),
    "constexpr": ("for k in pk.unroll(range(4)): total += twice(k) * x[i, k]", 0),
    "mixed tuple": (
        "for k in pk.unroll(range(2)): out[i, k + 1] = (small[i], x[i, 0])[k] * small[i]",
        0,
    ),
    "mixed branches": (
        "for k in pk.unroll(range(2)):\n v = small[i] if k else x[i, 0]\n out[i, k + 1] = v * v",
        0,
    ),
    "widening": (
        "v = small[i]\nfor k in pk.unroll(range(2)):\n out[i, k + 1] = v * v\n v = v + x[i, k]",
        0,
    ),
    "doubles": ("for k in pk.unroll(range(4)): total += int((k + 1e-9) * 1e9) % 7", 0),
    "doubles in a helper": ("for k in pk.unroll(range(9)): total += tenths(k)", 0),
    "doubles of the launch": (
        "for k in pk.unroll(range(4)): total += x[i, k] * (k + step - k)",
        0,
    ),
    "past 64 bits": ("for k in pk.unroll((1, 2, 3)): total += 3 ** 39 * k * 5 % 11", 0),
    "constant afterwards": (
        "n = 1\nfor k in pk.unroll(range(2)): n *= 2\ntotal = twice(n) + twice(k)",
        0,
    ),
    "powers": ("for k in pk.unroll(range(4)): total += x[i, 0] ** k", 0),
    "arrays": ("for a in pk.unroll((x[i], x[0])): total += a[1]", 0),
}


@pytest.mark.needs("clang")
@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", BODIES)
def test_a_loop_stays_one_unless_its_copies_differ(tmp_path, name):
    body, loops = BODIES[name]
    kernel = load(tmp_path, LOOPS.format(body.replace("\n", "\n    "))).k
    x, small = np.arange(12, dtype="f4").reshape(3, 4), np.array([7, 100, -90], "i1")
    expected, out = np.zeros((2, 3, 3), "f4")
    assert kernel.source("cuda", x, small, out, 1e-9).count("#pragma unroll\n") == loops
    kernel(x, small, expected, 1e-9, ndrange=3, device="sim")  # which runs the copies
    kernel(x, small, out, 1e-9, ndrange=3, device="cuda-emu")
    np.testing.assert_array_equal(out, expected)


def test_many_copies_stay_loops_on_the_cpu_too(tmp_path):
    module = load(
        tmp_path,
        """
        @pk.kernel
        def k(x, out):
            sums = pk.private((24, 24), x.dtype, fill=1)
            for a in pk.unroll(range(24)):
                for b in pk.unroll(range(24)):
                    sums[a, b] += x[a] * x[b]
            out[0] = sums[23, 22]
        """,
    )
    arguments = np.arange(24.0), np.zeros(1)
    indices = re.findall(r"\bx\[(.*?)\]", module.k.source("cpu", *arguments))
    assert indices == ["a", "b"] * 2  # in whole packs, and in a masked one
    assert_runs_as_python(module.k, *arguments)
