"""A GPU's text has one value for a tuple, a row or a helper's results, and it means the same."""

import re
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import polykern as pk
from benchmarks.handwritten.instructions import Counts
from tests.support.vendors import CHECKS
from tests.targets.support import GPU_CHECKS, GPUS, assert_compiles

ITEMS = 24
X = np.random.default_rng(1).integers(-8, 9, (ITEMS, 16)).astype(np.float32)
DEVICES = [
    pytest.param("opencl", marks=pytest.mark.needs("opencl")),
    *(pytest.param(f"{t}-emu", marks=pytest.mark.needs("clang")) for t in ("cuda", "hip", "metal")),
]


class Row(NamedTuple):
    x: float
    y: float


class Matrix(NamedTuple):
    a: Row
    b: Row


IDENTITY = Matrix(Row(1, 0), Row(0, 1))


def merge(v, right):
    return v[0] + right[0], max(v[1], right[1])


def turned(v, times):
    for _ in range(times):
        v = v[1], v[2], v[0]
    return v


def bounds(a, b):
    low, high = min(a, b), max(a, b)
    return low, high


def applied(m, v):
    return m.a.x * v[0] + m.a.y * v[1], m.b.x * v[0] + m.b.y * v[1]


def passed_about(x, out):
    i = pk.global_id()
    v = x[i, 0], 0
    for k in range(1, i % 5):
        right = x[i, k], k
        v = merge(v, right)
    out[i, 0], out[i, 1] = v
    t = turned((x[i, 0], x[i, 1], x[i, 2]), i % 4)
    kept = t
    if t[0] > 0:
        t = t[0], t[0] + t[1], t[1] - t[2]  # the later items read what the earlier replace
    low, high = bounds(t[1], kept[1])
    for k in range(3):
        out[i, 2 + k] = t[k] * high + kept[~k] * low
    a, b = x[i, 3], x[i, 4]
    for _ in range(i % 3):
        b, a = bounds(a + 1, b)
    out[i, 5], out[i, 6] = applied(IDENTITY, (a, b))
    out[i, 7] = kept[i % 3] + (a if i == 0 else b)


def filled_and_indexed(x, out):
    i = pk.global_id()
    xs = pk.load_vec(x, (i, 0), 8)
    ys = tuple(xs[k] * x[i, 15 - k] + xs[7 - k] for k in range(8))
    signs = tuple(np.copysign(xs[k] * xs[k] + 1, 0.0 if k < 7 else -0.0) for k in range(8))
    rows = tuple(pk.load_vec(x, (i, 4 * r), 4) for r in range(3))
    places = tuple((i + 5 * r) % 16 for r in range(3))
    total = np.float32(0)
    for r in range(3):
        for k in range(1, 4):
            total += rows[r][k] * ys[2 * k + 1] + x[i, places[r]] * signs[k + 4]
    pk.store_vec(out, (i, 1), tuple(y * total - 1 for y in ys))


def small_arrays(x, out):
    i = pk.global_id()
    a = np.array([x[i, 0], x[i, 1], x[i, 2]])
    b = np.array([x[i, 3], x[i, 4], x[i, 5]])
    m = np.outer(a, b) + np.eye(3)
    m[1] += 2 * np.cross(a, b)
    c = np.floor(m @ a / 4) + np.abs(b)
    n = c.astype(np.int32) * 3 - 1
    out[i, 0], out[i, 1], out[i, 2] = -c + np.dot(a, b)
    out[i, 3], out[i, 4], out[i, 5] = n + n // 2


def whole_rows(x, out):
    i = pk.global_id()
    out[i, :3] = x[i, :3] + x[i, 3:6]
    out[i, :3] += 2 * x[i, 6:9]
    out[i, 3:9] = x[i, 10:16] * x[i, 0:6]
    out[i % 5, 10:13] += x[i, 1:4] - 1
    out[i, 1:4] = out[i, :3]
    out[i, 13:] = np.where(x[i, :3] > 0, x[i, 3:6], 1)


FUNCTIONS = [passed_about, filled_and_indexed, small_arrays, whole_rows]
KERNELS = {function: pk.kernel(function) for function in FUNCTIONS}


def text(function, target):
    return KERNELS[function].source(target, X, X.copy())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_it_gives_what_the_scalars_give(function, device):
    out, expected = np.zeros_like(X), np.zeros_like(X)
    KERNELS[function](X, expected, ndrange=ITEMS, device="sim")
    KERNELS[function](X, out, ndrange=ITEMS, device=device)
    np.testing.assert_array_equal(out, expected)
    assert expected.any(axis=0)[1:6].all()


@pytest.mark.parametrize("check", GPU_CHECKS)
def test_every_compiler_takes_it(check):
    assert_compiles(check, {f.__name__: text(f, CHECKS[check].target) for f in FUNCTIONS})


@pytest.mark.parametrize("target", GPUS)
def test_a_tuple_is_one_value(target):
    source = text(passed_about, target)
    assert "v = merge(v, right);" in source
    assert re.search(r" turned\(\S+3 v, int times\)", source)
    assert "const Matrix IDENTITY = " in source and "IDENTITY_" not in source
    assert not re.search(r"\b(v|right|t|kept)_\d", source)


@pytest.mark.parametrize("target", ["cuda", "hip", "sycl"])
def test_results_are_unpacked_in_one_line(target):
    assert "const auto [low, high] = bounds(" in text(passed_about, target)


def test_a_generator_is_one_loop():
    source = text(filled_and_indexed, "cuda")
    assert re.search(r"#pragma unroll\n.*k < 8.*\n *ys\[k\] = xs\[k\] \* .* xs\[7 - k\];", source)
    assert "rows[r][k] * ys[2 * k + 1]" in source and "places[r]" in source


@pytest.mark.needs("nvrtc")
@pytest.mark.parametrize("function", FUNCTIONS)
def test_nothing_goes_to_local_memory(function):
    assert ".local" not in KERNELS[function].compile("cuda", X, X.copy(), arch="sm_90").ptx


@pytest.mark.parametrize(
    ("target", "type"),
    [("cuda", "float3"), ("metal", "float3"), ("opencl", "float3"), ("sycl", "sycl::float3")],
)
def test_short_vectors_are_the_vendors(target, type):
    source = text(small_arrays, target)
    assert f"const {type} a = " in source
    assert ("operator/" in source) == (target == "cuda")


@pytest.mark.parametrize("target", ["cuda", "hip", "sycl", "metal"])
def test_a_row_is_updated_in_one_line(target):
    @pk.kernel
    def advance(x, v):
        p = pk.global_id()
        x[p] += 0.5 * v[p]

    source = advance.source(target, X[:, :3].copy(), X[:, :3].copy(), ndrange=ITEMS)
    assert "store3(&x[p * 3], load3(&x[p * 3]) + 0.5f * load3(&v[p * 3]));" in source


def test_a_wide_load_is_one_value():
    @pk.kernel
    def squares(x, out):
        c = pk.global_id()
        xs = pk.load_vec(x, 8 * c, 8)
        base = np.float32(0)
        for k in range(8):
            base += np.float32(xs[k]) ** 2
        out[c] = base

    source = squares.source("cuda", np.zeros(8, ml_dtypes.bfloat16), X[0])
    assert "const bfloat16x8 xs = load8(&x[8 * c]);" in source and "(xs[k])" in source
    assert set(re.findall(r"\w*base\w*", source)) == {"base"}


def steer_in_vectors(x, v):
    p = pk.global_id()
    turn = np.cross(x[p], v[p])
    x[p] += turn / np.dot(turn, turn)


def steer_in_scalars(x, v):
    p = 3 * pk.global_id()
    a = x[p + 1] * v[p + 2] - x[p + 2] * v[p + 1]
    b = x[p + 2] * v[p] - x[p] * v[p + 2]
    c = x[p] * v[p + 1] - x[p + 1] * v[p]
    square = a * a + b * b + c * c
    x[p], x[p + 1], x[p + 2] = x[p] + a / square, x[p + 1] + b / square, x[p + 2] + c / square


@pytest.mark.parametrize(
    ("target", "arch"),
    [
        pytest.param("cuda", "sm_90", marks=pytest.mark.needs("nvrtc")),
        pytest.param("hip", "gfx1100", marks=pytest.mark.needs(CHECKS["hiprtc-rdna"].toolchain)),
    ],
)
def test_vectors_cost_what_scalars_do(target, arch):
    def instructions(function, shape):
        arrays = (np.zeros(shape, np.float32) for _ in "xv")
        return Counts.of(pk.kernel(function).compile(target, *arrays, arch=arch)).instructions

    assert instructions(steer_in_vectors, (8, 3)) <= 1.05 * instructions(steer_in_scalars, 24)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("align", [True, False])
def test_a_records_vector_is_updated_whole(align, device):
    @pk.kernel
    def drift(bodies):
        i = pk.global_id()
        bodies[i].position += 2 * bodies[i].velocity

    fields = [("tag", "u1"), ("position", "f4", 3), ("velocity", "f4", 3)]
    bodies = np.ones(ITEMS, np.dtype(fields, align=align))
    bodies["position"], bodies["velocity"] = X[:, :3], X[:, 3:6]
    assert ".position = bodies[i].position + 2.0f * " in drift.source("cuda", bodies)
    drift(bodies, ndrange=ITEMS, device=device)
    np.testing.assert_array_equal(bodies["position"], X[:, :3] + 2 * X[:, 3:6])
    assert (bodies["tag"] == 1).all()
