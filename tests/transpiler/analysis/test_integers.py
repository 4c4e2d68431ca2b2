"""What the analysis proves of kernels as people write them. The fuzzer tests that it is sound."""

import math
import operator
from dataclasses import replace

import numpy as np
import pytest

import polykern as pk
from polykern import targets
from polykern.transpiler import passes, pipeline
from polykern.transpiler.conditions import holds
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.specialisation import ArrayArgument, ScalarArgument, Specialisation

FLOATS, MATRIX = ArrayArgument(Scalar.FLOAT32, 1), ArrayArgument(Scalar.FLOAT32, 2)
INTS, CELLS = ArrayArgument(Scalar.INT32, 1), ArrayArgument(Scalar.INT32, 2)
BYTES, INT = ArrayArgument(Scalar.UINT8, 1), ScalarArgument(Scalar.INT64, weak=True)
CSR = ["value[k]", "x[column[k]]", "column[k]"]
CASES = {}


def leaves(*arguments, group_size=None, tests=(), wraps=(), wide=False):
    """Says which indices a checked kernel still tests or wraps, and if any int has 64 bits."""

    def add(function):
        shape = group_size and tuple(np.atleast_1d(group_size).tolist())
        specialisation = Specialisation(arguments, group_size=shape, checked=True)
        CASES[function.__name__] = function, specialisation, ([*tests], [*wraps], wide)
        return function

    return add


@leaves(INTS, INTS)
def probe(keys, slots):
    slot = keys[pk.global_id()] % len(slots)
    while True:
        if pk.atomic_cas(slots, slot, 0, 1) == 0:
            return
        slot = (slot + 1) % len(slots)


@leaves(MATRIX, MATRIX)
def median(image, out):
    y, x = pk.global_id()
    window = pk.private(9, image.dtype)
    count = 0
    for dy in (0, 1, 2):
        for dx in range(3):
            window[count] = image[y + dy, x + dx]
            k = count
            while k > 0 and window[k - 1] > window[k]:
                window[k - 1], window[k] = window[k], window[k - 1]
                k -= 1
            count += 1
    out[y, x] = window[4]


@leaves(FLOATS, FLOATS, INTS)
def search(a, v, out):
    i = pk.global_id()
    lo, hi = 0, len(a)
    while lo < hi:
        mid = (lo + hi) // 2
        if a[mid] < v[i]:
            lo = mid + 1
        else:
            hi = mid
    out[i] = lo


@leaves(FLOATS, FLOATS, INTS)
def search2(a, v, out):
    i = pk.global_id()
    lo, hi = 0, len(a) - 1
    while lo <= hi:
        mid = lo + (hi - lo) // 2
        if a[mid] == v[i]:
            out[i] = mid
            return
        elif a[mid] < v[i]:
            lo = mid + 1
        else:
            hi = mid - 1
    out[i] = -1


@leaves(MATRIX, MATRIX, wraps=["a[i - 1, j]"])
def periodic(a, out):
    i, j = pk.global_id()
    n, m = a.shape
    out[i, j] = (
        a[(i - 1) % n, j] + a[i, (j + 1) % m] + a[max(i - 1, 0), min(j + 1, m - 1)] + a[i - 1, j]
    )


@leaves(FLOATS, FLOATS, INT, INT)
def flat_stencil(a, out, h, w):
    k = pk.global_id()
    y, x = k // w, k % w
    if 0 < y < h - 1 and 0 < x < w - 1:
        out[k] = a[k - 1] + a[k + 1] + a[k - w] + a[k + w]


@leaves(FLOATS, FLOATS)
def ring(a, out):
    i = pk.global_id()
    out[i] = a[i + 1 if i < len(a) - 1 else 0]


@leaves(FLOATS, INT)
def parts(y, n):
    i = pk.global_id()
    part = y[i * n : (i + 1) * n]
    for k in range(len(part)):
        part[k] += 1


@leaves(INTS, INT, INT, wide=True)
def squarings(out, count, modulus):
    b = pk.global_id() + 2
    for _ in range(count):
        b = b * b % modulus
    out[pk.global_id()] = b


@leaves(FLOATS, FLOATS, wraps=["a[-k]"])
def backwards(a, out):
    for k in range(len(out) - 1, -1, -2):
        out[k] = a[-k]


@leaves(MATRIX, MATRIX, INT)
def window(a, out, r):
    i, j = pk.global_id()
    n, m = a.shape
    total, count = 0.0, 0
    for di in range(-r, r + 1):
        for dj in range(-r, r + 1):
            y, x = i + di, j + dj
            if 0 <= y < n and 0 <= x < m:
                total += a[y, x]
                count += 1
    out[i, j] = total / count


@leaves(MATRIX, MATRIX, INT)
def clamped(a, out, r):
    i, j = pk.global_id()
    n, m = a.shape
    total = 0.0
    for di in range(-r, r + 1):
        y = min(max(i + di, 0), n - 1)
        for x in range(max(j - r, 0), min(j + r + 1, m)):
            total += a[y, x]
    out[i, j] = total


@leaves(FLOATS, MATRIX, INT)
def flat(a, out, cols):
    idx = pk.global_id()
    i, j = idx // cols, idx % cols
    out[i, j] = a[i * cols + j]


@leaves(FLOATS, FLOATS, FLOATS, INT, INT, INT)
def flat_matmul(a, b, c, n, m, p):
    i, j = pk.global_id()
    if i < n and j < p:
        acc = 0.0
        for k in range(m):
            acc += a[i * m + k] * b[k * p + j]
        c[i * p + j] = acc


@leaves(FLOATS, group_size=256)
def bitonic(a):
    s = pk.shared(256, a.dtype)
    t = pk.local_id()
    s[t] = a[pk.global_id()]
    pk.barrier()
    size = 2
    while size <= 256:
        j = size // 2
        while j > 0:
            p = t ^ j
            if p > t and (s[t] > s[p]) == (t & size == 0):
                s[t], s[p] = s[p], s[t]
            pk.barrier()
            j //= 2
        size *= 2
    a[pk.global_id()] = s[t]


@leaves(FLOATS, group_size=256)
def hillis(a):
    s = pk.shared((2, 256), a.dtype)
    t = pk.local_id()
    s[0, t] = a[pk.global_id()]
    pk.barrier()
    offset, src = 1, 0
    while offset < 256:
        s[1 - src, t] = s[src, t] + (s[src, t - offset] if t >= offset else 0)
        pk.barrier()
        src = 1 - src
        offset *= 2
    a[pk.global_id()] = s[src, t]


@leaves(FLOATS, group_size=256, tests=["s[t + d]"])
def interleaved(a):
    s = pk.shared(256, a.dtype)
    t = pk.local_id()
    s[t] = a[pk.global_id()]
    for level in range(8):
        pk.barrier()
        d = 1 << level
        if t % (2 * d) == 0:
            s[t] += s[t + d]
    if t == 0:
        a[pk.group_id()] = s[0]


@leaves(MATRIX, MATRIX, MATRIX, group_size=(16, 16))
def tiled(a, b, c):
    ta, tb = pk.shared((16, 16), a.dtype), pk.shared((16, 16), a.dtype)
    ty, tx = pk.local_id()
    i, j = pk.global_id()
    acc = 0.0
    for k0 in range(0, a.shape[1], 16):
        ta[ty, tx] = a[i, k0 + tx]
        tb[ty, tx] = b[k0 + ty, j]
        pk.barrier()
        for k in range(16):
            acc += ta[ty, k] * tb[k, tx]
        pk.barrier()
    c[i, j] = acc


@leaves(MATRIX, MATRIX, INTS)
def nearest(x, centres, out):
    i = pk.global_id()
    best, where = math.inf, -1
    for c in range(len(centres)):
        d = 0.0
        for k in range(x.shape[1]):
            d += (x[i, k] - centres[c, k]) ** 2
        if d < best:
            best, where = d, c
    out[i] = where


@leaves(FLOATS, FLOATS, INT)
def shifted(a, out, offset):
    i = pk.global_id()
    out[i] = a[i + offset] + a[len(a) - 1 - i] + a[-1] + a[2 * i + 1]


@leaves(BYTES, INTS, wide=True)
def hashing(text, out):
    h = 7
    for k in range(len(text)):
        h = (h * 31 + int(text[k])) % 1000000007
    out[pk.global_id()] = h


@leaves(INTS, INTS)
def digits(a, out):
    n, bits = pk.global_id(), 0
    while n > 0:
        n >>= 1
        bits += 1
    out[pk.global_id()] = bits


@leaves(FLOATS, FLOATS)
def while_stride(a, out):
    i, n = pk.global_id(), 0
    while i < len(a):
        out[i] = a[i]
        i += pk.global_size()
        n += 1
    out[0] = n


@leaves(FLOATS, FLOATS)
def edges(a, out):
    i = pk.global_id()
    if i == 0 or i == len(a) - 1:
        return
    out[i] = a[i - 1] + a[i + 1]


def is_inside(a, i, j):
    return 0 <= i < a.shape[0] and 0 <= j < a.shape[1]


@leaves(CELLS, CELLS)
def life(a, out):
    i, j = pk.global_id()
    n = 0
    for di in (-1, 0, 1):
        for dj in (-1, 0, 1):
            if (di or dj) and is_inside(a, i + di, j + dj) and a[i + di, j + dj]:
                n += 1
    out[i, j] = n == 3


@leaves(FLOATS, FLOATS, INT)
def butterfly(a, out, level):
    i = pk.global_id()
    half = 1 << level
    first = i // half * 2 * half + i % half
    out[first] = a[first] + a[first + half]


@leaves(BYTES, INTS)
def hist(x, counts):
    pk.atomic_add(counts, x[pk.global_id()], 1)


@leaves(FLOATS, INTS, wide=True)
def binned(x, counts):
    b = min(max(int(x[pk.global_id()] * 10), 0), len(counts) - 1)
    pk.atomic_add(counts, b, 1)


@leaves(MATRIX, FLOATS)
def rows(a, out):
    i = pk.global_id()
    row = a[i, 1:-1]
    t = 0.0
    for v in row:
        t += v
    for k in reversed(range(len(row))):
        t += row[k]
    out[i] = t


@leaves(INTS, INTS, FLOATS, FLOATS, FLOATS, tests=CSR, wraps=CSR)
def csr(start, column, value, x, y):
    i = pk.global_id()
    t = 0.0
    for k in range(start[i], start[i + 1]):
        t += value[k] * x[column[k]]
    y[i] = t


@leaves(FLOATS, FLOATS, INT)
def chunk(a, out, size):
    i = pk.global_id()
    t = 0.0
    for k in range(i * size, min((i + 1) * size, len(a))):
        t += a[k]
    out[i] = t


@leaves(FLOATS, INTS, group_size=256)
def compact(a, out):
    i = pk.global_id()
    keep = 1 if i < len(a) and a[i] > 0 else 0
    p = pk.group_scan(operator.add, keep)
    out[i] = p + pk.group_reduce(min, i) - pk.shuffle_down(i, 1)


@pytest.fixture
def decided(monkeypatch):
    """A case's kernel, straight after the pass."""
    seen, decide = [], passes.decide_integers

    def watched(*arguments):
        seen.append(decide(*arguments))
        return seen[-1]

    def kernel(name, **changes):
        function, specialisation, _ = CASES[name]
        pipeline.transpile(function, replace(specialisation, **changes), targets.profile("cuda"))
        return seen[-1]

    monkeypatch.setattr(passes, "decide_integers", watched)
    return kernel


def what_is_left(kernel):
    functions = traversal.functions(kernel.function)
    nodes = [node for function in functions for node in traversal.all_expressions(function.body)]
    assert not any(isinstance(node, ir.Valid) for node in nodes) or not kernel.conditions
    indices = [node for node in nodes if isinstance(node, ir.Bounded)]
    texts = [index.span.text[index.span.column : index.span.end_column] for index in indices]
    return (
        [text for text, index in zip(texts, indices, strict=True) if index.tested],
        [text for text, index in zip(texts, indices, strict=True) if not index.sign],
        any(node.type is Scalar.INT64 for node in nodes),
    )


def failing(kernel, **values):
    """The conditions that these fail. A shape is named as `a0`, and the range as `size0`."""

    def value_of(given):
        axis = "" if given.part == "value" else given.axis
        return values[f"{given.reference or 'size'}{axis}"]

    return tuple(each for each in kernel.conditions if not holds(each, value_of))


@pytest.mark.parametrize("name", CASES)
def test_only_what_cannot_be_proven_is_left(name, decided):
    assert what_is_left(decided(name)) == CASES[name][2]


@pytest.mark.parametrize(
    ("name", "at_the_edge"),
    [
        ("edges", {"size0": 9, "a0": 9, "out0": 9}),
        ("shifted", {"size0": 5, "a0": 10, "out0": 5, "offset": 5}),
        ("median", {"size0": 3, "size1": 4, "image0": 5, "image1": 6, "out0": 3, "out1": 4}),
        ("flat", {"size0": 12, "a0": 12, "out0": 3, "out1": 4, "cols": 4}),
        (
            "tiled",
            {"size0": 1, "size1": 2, "a0": 16, "a1": 48, "b0": 48, "b1": 32, "c0": 16, "c1": 32},
        ),
        ("hist", {"size0": 7, "x0": 7, "counts0": 256}),
    ],
)
def test_conditions_ask_for_just_enough(name, at_the_edge, decided):
    kernel = decided(name)
    assert not failing(kernel, **at_the_edge)
    for key in at_the_edge.keys() - {"offset", "cols"}:
        beyond = at_the_edge[key] + (1 if key.startswith("size") else -1)
        assert failing(kernel, **at_the_edge | {key: beyond}), key


@pytest.mark.parametrize(
    ("name", "usual"),
    [
        ("flat_stencil", {"size0": 24, "a0": 24, "out0": 24, "h": 4, "w": 6}),
        ("ring", {"size0": 9, "a0": 9, "out0": 9}),
        ("parts", {"size0": 4, "y0": 12, "n": 3}),
        ("squarings", {"size0": 8, "out0": 8, "count": 5, "modulus": 10**9 + 7}),
        ("backwards", {"size0": 1, "a0": 9, "out0": 9}),
    ],
)
def test_a_usual_launch_meets_the_conditions(name, usual, decided):
    assert not failing(decided(name), **usual)


def test_a_doubted_condition_costs_only_the_accesses_that_needed_it(decided):
    doubted = failing(decided("shifted"), size0=5, a0=10, out0=5, offset=-1)
    careful = decided("shifted", doubted=doubted)
    assert what_is_left(careful)[:2] == ([], ["a[i + offset]"])
    assert not failing(careful, size0=5, a0=10, out0=5, offset=-1)


def test_with_everything_in_doubt_there_are_no_conditions(decided):
    kernel = decided("flat_matmul", doubted=None)
    tests, _, wide = what_is_left(kernel)
    assert (kernel.conditions, len(tests), wide) == ((), 3, True)


def test_every_test_stays_if_asked(decided):
    assert what_is_left(decided("edges", tests_all=True))[0] == ["out[i]", "a[i - 1]", "a[i + 1]"]
