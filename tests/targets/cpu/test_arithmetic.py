"""What C leaves undefined gives some value, on every compiler, and floats stay IEEE."""

import itertools

import numpy as np
import pytest

import polykern as pk
from tests.support.helpers import load_module
from tests.targets.cpu.harness import run

COMPILERS = [pytest.param(c, marks=pytest.mark.needs(c)) for c in ("gcc", "clang", "ziglang")]


def hazards(a, b, wide, x, out):
    i = pk.global_id()
    out[0, i] = a[i] // b[i]
    out[1, i] = a[i] % b[i]
    out[2, i] = wide[i] // np.int64(b[i])
    out[3, i] = np.uint32(a[i]) % np.uint32(b[i])
    out[4, i] = (a[i] << b[i]) + (wide[i] >> b[i])
    out[5, i] = np.int32(x[i]) + np.int64(x[i]) + np.uint8(x[i])
    out[6, i] = (i * 1103515245 * 1024 + 12345) % 7  # overflows, yet is still a remainder
    out[7, i] = abs(a[i]) + pk.clz(np.uint32(b[i]))


@pytest.mark.parametrize("compiler", COMPILERS)
def test_nothing_traps(compiler):
    a = np.array([-7, 5, -(2**31), 1, 1, 1], np.int32)
    b = np.array([2, 0, -1, 32, 64, -70], np.int32)
    wide = np.array([-7, 5, -(2**63), 1, 1, 1])
    x = np.array([2.9, np.nan, np.inf, -np.inf, 1e30, -1e30], np.float32)
    out = np.full((8, 6), 99)
    run(hazards, a, b, wide, x, out, extent=(6,), compiler=compiler)
    assert out[:, 0].tolist() == [-4, 1, -4, 1, -30, 6, 12345 % 7, 37]
    assert set(out[6]) <= set(range(7))
    assert out[7, 1] == 37


def total(x, out):
    acc = 0.0
    for k in range(len(x)):
        acc += x[k]
    out[pk.global_id()] = acc


@pytest.mark.parametrize("compiler", COMPILERS)
def test_sums_keep_their_order_and_fast_math_keeps_subnormals(compiler):
    x, out = np.array([2**24] + [1] * 99, np.float32), np.zeros(3, np.float32)
    run(total, x, out, extent=(3,), compiler=compiler)
    np.testing.assert_array_equal(out, 2**24)
    run(total, x[1:], out, extent=(3,), compiler=compiler, fast_math=True)
    np.testing.assert_array_equal(out, 99)
    assert (np.float32(1e-38) / np.float32(16)).view(np.uint32) != 0


def test_arrays_of_different_types_may_overlap():
    def kernel(x, bits):
        i = pk.global_id()
        bits[i] = 0
        x[i] = 1
        bits[i] += 1 << 23

    x = np.zeros(100, np.float32)
    run(kernel, x, x.view(np.int32), extent=(100,), disjoint=False)
    np.testing.assert_array_equal(x, 2)


def test_global_atomics_hold_between_threads():
    @pk.kernel
    def kernel(x, sums, counts):
        i = pk.global_id()
        pk.atomic_add(sums, 0, 1)
        pk.atomic_min(sums, 1, x[i])
        pk.atomic_max(sums, 2, np.nan if i == 77 else x[i])
        pk.atomic_sub(counts, 0, 1)
        pk.atomic_max(counts, 1, i)

    x = np.random.default_rng(0).normal(size=300_000).astype(np.float32)
    sums, counts = np.zeros(3, np.float32), np.zeros(2, np.int32)
    kernel(x, sums, counts, ndrange=len(x))
    np.testing.assert_array_equal(sums, [len(x), x.min(), np.nan])
    np.testing.assert_array_equal(counts, [-len(x), len(x) - 1])


@pytest.mark.parametrize("extent", [(70_000,), (3, 1), (2, 3, 1, 4, 2, 5)])
def test_any_piece_of_any_range_runs_each_work_item_once(extent):
    def kernel(out):
        out[pk.global_id()] += 1 + pk.global_id(0)

    out = np.zeros(extent, np.int32)
    run(kernel, out, extent=extent)
    np.testing.assert_array_equal(out, 1 + np.indices(extent)[0])


def test_a_fraction_that_truncates_to_zero_loses_its_sign():
    def kernel(x, out):
        for k in range(2):
            out[k] = np.float64(np.int32(np.fmax(x[k], -100)))

    out = np.ones(2)
    run(kernel, np.array([-0.5, -1.5]), out, extent=(1,))
    assert out.tobytes() == np.array([0.0, -1.0]).tobytes()


ZEROS = (
    "0.0",
    "np.float32(i - i) * 2.0",
    "abs(np.float32(i - i))",
    "np.float32(n[0] * 0 + 1) - 1",
    "(x[0] * 0 if i != i else 0.0)",
    "np.float32(np.float64(n[0] ^ n[0]))",
    "abs(np.copysign(np.float32(0), x[0]))",
    "np.ldexp(np.float32(0), n[0])",
    "x[0] ** np.float32(i - i) - 1",
    "np.fmin(np.float32(i & 0), 3)",
    "np.sqrt(np.float32(i - i))",
    "np.fmod(np.float32(0), x[0] + 1)",
    "(x[0] ** 0.0) - 1",
    "one - 1",
)
UNSIGNED = (
    "abs(x[0])",
    "np.float32(n[0])",
    "np.float32(n[0] > 0)",
    "np.copysign(x[0], 1)",
    "abs(x[0]) * 1",
    "np.hypot(x[0], 0)",
    "(abs(x[0]) if i == 0 else 2.0)",
    "np.fmax(abs(x[0]), abs(x[0]))",
)


@pytest.mark.parametrize("compiler", COMPILERS[:2])
def test_zero_less_zero_is_positive_however_it_is_spelt(compiler, tmp_path):
    pairs = itertools.product(ZEROS, UNSIGNED)
    sums = [s for zero, y in pairs for s in (f"{zero} - {y}", f"-{y} + ({zero})")]
    lines = ["i = pk.global_id()", "one = np.float32(i - i) + 1"]
    lines += [f"out[{k}] = {text}" for k, text in enumerate(sums)]
    text = "import numpy as np, polykern as pk\ndef k(x, n, out):\n    " + "\n    ".join(lines)
    x, n, out = np.zeros(1, np.float32), np.zeros(1, np.int32), np.ones(len(sums), np.float32)
    run(load_module(tmp_path, text).k, x, n, out, extent=(1,), compiler=compiler)
    assert [text for text, bits in zip(sums, out.view(np.uint32), strict=True) if bits] == []


def functions(x, out):
    i = pk.global_id()
    v = x[i]
    results = pk.rsqrt(v), 1 / v, np.sqrt(v), v**-1.5, v**-0.5, v**1.5, 3 / np.sqrt(v)
    results += np.exp(v), np.exp2(v), np.log(v), np.log2(v), np.tanh(v), np.hypot(v, 2)
    results += np.sin(v), np.cos(v), v * 0, v - v, np.isfinite(v), v == -np.inf, v != v
    for k in pk.unroll(range(len(results))):
        out[k, i] = results[k]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_fast_math_keeps_infinities_and_nan(compiler, dtype):
    tiny = np.finfo(dtype).smallest_normal / 100
    x = np.tile(np.array([0, np.inf, -np.inf, np.nan, tiny, 4, -2, 1e30], dtype), 8)
    exact, fast = np.zeros((2, 20, len(x)), dtype)
    run(functions, x, exact, extent=x.shape)
    run(functions, x, fast, extent=x.shape, compiler=compiler, fast_math=True)
    assert exact[0, :4].tolist()[:2] == [np.inf, 0]
    np.testing.assert_allclose(fast, exact, rtol=1e-4, atol=1e-37)
