"""A kernel means what its Python means."""

import numpy as np
import pytest

import polykern as pk
from tests.transpiler.frontend.harness import assert_runs_as_python, load

HELPERS = """
WEIGHTS = (3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8)
STEPS = ((0, 1), (1, -1), (-2, 5))

def bump(a, k):
    a[k] += 10
    return a[k]

def split(v):
    return v // 3, v % 3

def twice(f, v):
    return f(f(v))

def adder(n):
    return lambda v: v + n

def tail(a, start=1):
    return a[start:]

def scratch(v):
    return pk.private(3, np.int64, fill=v)

def total(*values, scale=1):
    return sum(values) * scale

def first_above(a, limit):
    for k, v in enumerate(a):
        if v > limit:
            return k, v
    return -1, 0
"""

# Each body has `x` (six int64 values, which it may change), `m` (3 x 4) and `n`, and fills `out`.
BODIES = {
    "loop variable outlives its loop": """
        k = -5
        for k in range(n):
            out[0] += k
        out[1] = k
        for j in range(x[0], 40, 7):
            if j > 20:
                break
        out[2] = j
    """,
    "assigning the loop variable or its bounds does not change the loop": """
        stop = step = n + 2
        for k in range(0, 3 * stop, step):
            out[0] += k
            k += 100
            stop -= 1
            step = 1
            out[1] += k
        for k in range(x[1]):
            x[1] -= 1
            out[2] += 1
        k = 3
        for k in range(k, 2 * k):
            out[3] += k
    """,
    "ranges of any step": """
        for step in (-3, -1, 1, 2, 5):
            for k in range(n, x[2], step):
                out[0] = out[0] * 3 % 1009 + k
            for k in reversed(range(n, x[2], step)):
                out[1] = out[1] * 3 % 1009 + k
            out[2] += len(range(x[2], n, step))
        for k in reversed(range(1, 11, 4)):
            out[3] = out[3] * 10 + k
        for k in reversed(range(n, -2, -1)):
            out[4] = out[4] * 5 + k
        span = range(1, n + 3)
        for k in span:
            out[5] += k
    """,
    "iterators nest": """
        for k, (a, b) in enumerate(zip(x, reversed(m[1])), 3):
            out[0] += k * a - b
        for row in m:
            for v in row[::-2]:
                out[1] = out[1] * 2 + v
        for (dy, dx), w in zip(STEPS, WEIGHTS):
            out[2] += dy * w - dx
        for k, v in enumerate(x):
            k += v
            out[3] += k
    """,
    "a tuple is evaluated before its loop": """
        a, b = x[0], x[1]
        for v in (a, b, x[2]):
            b += 1
            x[2] = 0
            if v == 1000:
                continue
            out[0] = out[0] * 100 + v
    """,
    "a loop over functions is unrolled": """
        v = x[0]
        for f in (abs, adder(n), lambda t: t * t):
            v = f(v)
        out[0] = v
    """,
    "a value is carried between iterations": """
        for k in range(6):
            if k > 0:
                out[k] = x[k] - previous
            previous = x[k]
    """,
    "swaps": """
        a, b = x[0], x[1]
        for _ in range(n):
            a, b = b, a + b
        out[0], out[1] = a, b
        x[0], x[1], x[2] = x[2], x[0], x[1]
        k = 0
        k, out[k + 2] = 1, k + 7
        p = (a, b)
        for _ in range(n):
            p = (p[1], p[0] - 1)
        out[4], out[5] = p
        c, d = 1, 2
        c, d = d, c
        out[6] = c * 10 + d
    """,
    "chained assignment evaluates once": """
        out[0] = a = out[1] = bump(x, 0)
        x[1] = out[2] = x[1] + a
    """,
    "effects happen from left to right": """
        out[0] = x[0] + bump(x, 0) * x[0]
        out[1] = total(x[1], bump(x, 1), x[1], bump(x, 1))
        x[2] += bump(x, 2)
        out[bump(x, 3) % 2 + 2] = x[3]
        out[4] = x[4] < bump(x, 4) <= x[4]
        m[x[5] % 3, 0] += bump(x, 5)
    """,
    "short circuits skip effects": """
        out[0] = n > 2 and bump(x, 0)
        out[1] = n > 2 or bump(x, 1) > 0
        out[2] = bump(x, 2) if n > 2 else bump(x, 3)
        out[3] = 2 < n < bump(x, 4)
        out[4] = (n - 3) or x[5]
        out[5] = any(bump(x, k) > 12 for k in range(3))
        while n < 9 and bump(x, 5) < 60:
            n += 1
            if n % 2:
                continue
            out[6] += 1
    """,
    "a name is rebound to another type": """
        v = x[0]
        v = v > 2
        out[0] = v
        v = (n, m)
        out[1] = v[1][1, 2] + v[0]
        n = n / 2
        out[2] = n * 4
    """,
    "arrays are rebound and swapped": """
        source, target = m[0], m[:, 1]
        for _ in range(n):
            target[2] = source[1] + len(source)
            source, target = target, source
        out[0] = (x if n > 2 else m[2])[-1]
        a, b = pk.private((2, 2), np.int64, 1), pk.private((2, 2), np.int64, 2)
        for k in range(n):
            a[1, 0] = b[1][0] + k
            a, b = b, a
        out[1] = a[1, 0] * 100 + b[1, 0]
    """,
    "views": """
        out[0] = m.T[3, 1] + m[1][2] + m[-1, -2] + m[1:, 1:][1][0] + m[::-1, ::2][0, 1]
        out[1] = m[:, 1:3].size + m.ndim + len(m) + m.shape[-1]
        where = (2, 1)
        out[2] = m[where]
        tail(tail(x), 2)[0] = 77
        out[3] = tail(m[1])[0]
    """,
    "slices clamp": """
        for lo in range(-8, 9):
            for hi in range(-8, 9):
                for step in (-4, -1, 1, 2, 3):
                    for v in x[lo:hi:step]:
                        out[0] = (out[0] * 3 + v) % 100003
                out[1] += len(x[lo:hi]) * lo + len(x[:hi:-1]) + len(x[lo::2]) * hi
        out[2] = len(x[: 10**30]) + len(x[-(10**30) : -1]) + len(x[4:2]) + len(x[x[0] << 40 :])
    """,
    "tuples": """
        t = tuple(x[k] * k for k in range(6) if k != 2)
        head, *rest = t + (1,) * 2
        out[0] = head + rest[-3] + len(rest) + t[n] + max(t) + min(t[1:3])
        out[1] = WEIGHTS[n + 7] + STEPS[n % 3][1] + STEPS[1][n % 2]
        long = tuple(w * n for w in WEIGHTS)
        for k in range(12):
            out[2] = out[2] * 2 + long[k]
        out[3] = (n in (1, 3)) + 2 * (n not in WEIGHTS) + 4 * ((n, 1) == (3, 1))
        out[4] = (m[0], m[1], x)[n % 3][2]
        out[5] = total(*split(x[0]), scale=n)
        out[6] = ((3, n) < (n, 4)) + 2 * ((n, 1) >= (3, 1)) + 4 * ((n,) < (3, 0))
        a, b, c, d = m[n % 3]
        x[0], x[1], x[2] = m[:, 1]
        out[7] = a + b * c - d
    """,
    "functions see the latest value of a variable": """
        scale = 2
        def scaled(v, offset=n):
            return v * scale + offset
        out[0] = scaled(x[0])
        scale = x[1]
        n = 50
        out[1] = twice(scaled, 1) + scaled(1, offset=n)
        out[2] = twice(lambda v: twice(adder(v), scale), 1)
    """,
    "helpers return early, and return their private arrays": """
        out[0], out[1] = first_above(x, n)
        _, _ = first_above(x, 100)
        a, b = scratch(n), scratch(7)
        a[1] = 5
        out[2] = a[0] + 10 * a[1] + 100 * b[1]
    """,
    "a constant if compiles only its live branch": """
        if m.ndim == 3:
            v = m[0, 0, 0]
            print([v])
        elif m.dtype == np.int64 and x is not None:
            v = m[1, 1]
        else:
            v = (1, 2)
        while m.ndim > 2:
            v = m[0, 0, 0]
        out[0] = v
    """,
    "an endless loop ends by break or return": """
        while True:
            n += 3
            if n > 10:
                found = n
                break
        out[0] = found
        while 1:
            out[1] += 1
            if out[1] > 2:
                return
    """,
}


@pytest.mark.parametrize("name", BODIES)
def test_runs_as_python(tmp_path, name):
    body = BODIES[name]
    kernel = load(tmp_path, f"{HELPERS}\n@pk.kernel\ndef kernel(out, x, m, n):{body}").kernel
    for n in (0, 3, 4):
        x = np.array([4, 7, -6, 2, 11, -3])
        m = np.arange(12).reshape(3, 4) ** 2
        assert_runs_as_python(kernel, np.zeros(8, np.int64), x, m, n)


def test_an_unchecked_assert_has_no_effect(tmp_path):
    module = load(
        tmp_path,
        """
        @pk.kernel(check=False)
        def kernel(out):
            assert out[0] > 0, "positive"
            if out[0] == 0:
                assert False
            out[0] = 1
        """,
    )
    out = np.zeros(1)
    module.kernel(out, ndrange=1)
    assert out[0] == 1


def test_each_call_of_a_helper_has_its_own_shared_array(tmp_path):
    module = load(
        tmp_path,
        """
        def published(v):
            cells = pk.shared(pk.group_size(), np.int32)
            cells[pk.local_id()] = v
            return cells

        def pair(v):
            return published(v), published(10 * v)

        @pk.kernel(group_size=4)
        def kernel(out):
            i = pk.local_id()
            a, b = pair(i)
            c, _ = pair(100 * i)
            pk.barrier()
            out[i] = a[3 - i] + b[3 - i] + c[3 - i]
        """,
    )
    out = np.zeros(4, np.int32)
    module.kernel(out, groups=1)
    assert out.tolist() == [333, 222, 111, 0]


def test_constants_reach_helpers_that_need_them(tmp_path):
    module = load(
        tmp_path,
        """
        def doubled(n):
            return 2 * n

        def ramp_sum(n, v):
            ramp = pk.private(doubled(n), np.int64)
            for k in range(len(ramp)):
                ramp[k] = k * v
            return sum(ramp)

        def mixed(h, prime):
            return h * prime

        @pk.kernel
        def kernel(out, h):
            out[0] = ramp_sum(2, out[0]) + ramp_sum(3, 1)
            out[1] = mixed(h, 0x9E3779B9)
        """,
    )
    assert_runs_as_python(module.kernel, np.array([5, 0]), np.uint32(77))


def test_an_enclosing_number_is_hidden_unless_a_constant_is_needed(tmp_path):
    module = load(
        tmp_path,
        """
        def make(size, gain):
            @pk.kernel
            def kernel(out):
                cells = pk.private(size, np.float32, fill=gain)
                out[0] = sum(cells)
            return kernel
        """,
    )
    out = np.zeros(1, np.float32)
    text = module.make(3, 0.5).source("cuda", out, ndrange=1)
    assert "constexpr int size = 3;" in text
    assert "float gain" in text
    assert "0.5" not in text
    for size, gain in ((3, 0.5), (3, 2.0), (5, 2.0)):
        module.make(size, gain)(out, ndrange=1)
        assert out[0] == size * gain


def test_an_enum_member_is_rechecked_at_each_launch(tmp_path):
    module = load(
        tmp_path,
        """
        Mode = enum.Enum("Mode", "UP DOWN")
        MODE = Mode.UP

        @pk.kernel
        def kernel(out):
            out[0] = 1 if MODE is Mode.UP else -1
        """,
    )
    out = np.zeros(1)
    for mode, expected in ((module.Mode.UP, 1), (module.Mode.DOWN, -1)):
        module.MODE = mode
        module.kernel(out, ndrange=1)
        assert out[0] == expected


def test_functions_that_were_compared_are_rechecked_at_each_launch(tmp_path):
    module = load(
        tmp_path,
        """
        def adder(n):
            return lambda v: v + n

        F = G = adder(1)

        @pk.kernel
        def kernel(out):
            out[0] = F is G
        """,
    )
    out = np.zeros(1)
    module.kernel(out, ndrange=1)
    assert out[0] == 1
    module.G = module.adder(2)
    with pytest.raises(pk.CompileError, match="`is` compares only"):
        module.kernel(out, ndrange=1)


def test_arrays_made_together_keep_their_names(tmp_path):
    module = load(
        tmp_path,
        """
        @pk.kernel
        def kernel(out: pk.Array1D[pk.int32]):
            left, right = pk.private(2, pk.int32, fill=1), pk.private(3, pk.int32, fill=2)
            out[0] = left[out[0]] + right[out[1]]
        """,
    )
    assert "left[from_end(out[0], 2)] + right[from_end(out[1], 3)]" in module.kernel.source("cuda")


def test_the_rank_comes_from_the_ids_when_there_is_no_launch(tmp_path):
    module = load(
        tmp_path,
        """
        @pk.kernel
        def unpacked(a: pk.Array3D[pk.float32]):
            i, j, k = pk.global_id()
            a[i, j, k] = 0

        @pk.kernel
        def indexed(a: pk.Array2D[pk.float32]):
            a[pk.global_id()] = 0
        """,
    )
    assert "blockIdx.z" in module.unpacked.source("cuda")
    assert "blockIdx.y" in module.indexed.source("cuda")
    assert "blockIdx.z" not in module.indexed.source("cuda")
    for length in (3, 100):  # whose rows would, and would not, be vectors
        example = np.zeros((2, length), np.float32)
        assert "blockIdx.y" in module.indexed.source("cuda", example)
        assert "blockIdx.y" not in module.indexed.source("cuda", example, ndrange=2)
