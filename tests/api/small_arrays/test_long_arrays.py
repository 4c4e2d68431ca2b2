"""Arrays that are too long to write out are loops, in the text and for the CPU's compiler."""

import numpy as np
import pytest

import polykern as pk
from tests.api.small_arrays.test_rows import agree, both_ways, rows_of
from tests.targets.cpu.reading import without_primitives

PARAMETERS = "a, b, c, square, out"

# Each is for rows of 200, or for the length that it gives.
IN_LOOPS = [
    ("e = np.exp(a[i] - a[i].max()); out[i] = e / e.sum() + e.std() + sum(e) - max(e)", 200),
    ("d = a[i] - c; out[i] = d @ d + np.where(d > 0, d, 0).argmax() + (d > 1).sum()", 200),
    ("a[i] = np.sort(a[i]); out[i] = np.cumsum(b[i]); out[i, 0] = np.median(c)", 200),
    ("v = np.round(a[i]); v[7] = np.nan; out[i] = np.argsort(v, stable=True); v.sort()", 200),
    ("n = (a[i] * 9).astype(np.int32); out[i] = n * n + n // 3 - n.sum()", 200),
    ("m = np.outer(a[i], c); m += square[i]; m = m @ m.T; square[i] = m.T - m.mean(axis=0)", 16),
    ("m = square[i] * 2; m -= m[0]; m += m.T; square[i] = np.tanh(m); out[i] = a[i] @ m", 16),
    ("m = square[i] * 2; m[square[i] > 0] = 0; square[i] = m", 16),
    ("s = square[i] @ a[i]; out[i] = s * ((square[i] - c) ** 2).sum(axis=1).argmin()", 32),
]


@pytest.mark.parametrize("device", ["cpu", pytest.param("sim", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("body", "n"), IN_LOOPS)
def test_loops_agree_with_numpy(body, n, device):
    agree(body, rows_of(n), device)


@pytest.mark.parametrize(("body", "n"), IN_LOOPS)
def test_the_text_does_not_grow_with_the_length(body, n):
    kernel, _ = both_ways(body, PARAMETERS)
    assert len(kernel.source("cuda", *rows_of(n)())) < 12_000
    # The CPU's text has each loop for whole packs and for a masked one, and so is longer.
    assert len(without_primitives(kernel.source("cpu", *rows_of(n)()))) < 30_000


def test_a_function_of_a_large_matrix_is_in_vectors_on_the_cpu():
    body = "m = square[i] * 2; m -= m[0]; square[i] = np.tanh(m)"
    kernel, _ = both_ways(body, PARAMETERS)
    assert "tanh_float64_lanes(" in kernel.source("cpu", *rows_of(16)())


def test_lines_of_a_large_matrix_are_sorted():
    body = "square[i, 3, 2] = np.nan; out[i] = np.median(square[i], 0); square[i].sort(axis=0)"
    agree(body, rows_of(7), "cpu")


def test_the_product_of_short_rows_is_a_loop_in_vectors_on_the_cpu():
    kernel, _ = both_ways("out[i, 0] = a[i] @ c", PARAMETERS)
    text = without_primitives(kernel.source("cpu", *rows_of(16)()))
    assert "vdouble total" in text and "gather_" not in text
    assert "c[15]" not in kernel.source("cuda", *rows_of(16)())


def test_long_constants_are_still_folded():
    @pk.kernel
    def k(out):
        out[0] = len(np.zeros(np.sort(np.arange(40)).max() + sum(np.arange(10))))

    out = np.zeros(1)
    k(out, ndrange=1, device="sim")
    assert out[0] == 84


SOFTMAX = "def softmax(x):\n    e = np.exp(x - x.max())\n    return e / e.sum()\n"
KEPT = [
    "d = a[i] - c; a[i] = 0; out[i] = d @ d; e = np.exp(d); e /= e.sum(); b[i] = e + d",
    "d = a[i] * 2; e, head = d, d[:5]; e[0] = 1; d = d[::-1] + d; head += 1; out[i] = e + d",
    "a[i], b[i] = b[i] * 2, a[i] * 2; big = c > 0; n = big * 3; out[i] = n // 2 + c.copy()",
    "for k in range(3):\n    d = square[i, k] - c\n    out[i] += d * (d @ d)",
    "v = a[i] * 1\nfor k in range(3):\n    w = square[i] @ v\n    v[:] = w / w.max()\nb[i] = v",
    "new = a[i] * 1\nfor k in pk.unroll(range(3)):\n    old = new\n    new = c * k\nb[i] = old",
    "if i:\n    d = a[i] * 2\nelse:\n    d = b[i] + c\nout[i] = d",
    SOFTMAX + "p, q = softmax(a[i]), softmax(b[i] - c); out[i] = p - q",
]


@pytest.mark.parametrize("device", ["cpu", pytest.param("sim", marks=pytest.mark.slow)])
@pytest.mark.parametrize("body", KEPT)
def test_a_long_row_is_kept_in_private_memory(body, device):
    agree(body, rows_of(260), device)


@pytest.mark.parametrize(
    "loop",
    [
        "old = new; new = square[i, k] * 2; out[i] += old",
        "last = softmax(square[i, k]); out[i] += new; new = last",
        "d = square[i, k] * 2\n    if k: out[i] += old\n    old = d",
    ],
)
def test_a_kept_row_may_not_outlast_its_round(loop):
    body = f"{SOFTMAX}new = a[i] * 1\nfor k in range(3):\n    {loop}"
    with pytest.raises(pk.CompileError, match=r"(?s)while this loop makes another.*\[:\] = "):
        agree(body, rows_of(260), "sim")


def test_a_generator_keeps_no_long_row():
    body = f"{SOFTMAX}out[i] = max((softmax(r) for r in square[i]), key=lambda p: p[0])"
    with pytest.raises(pk.CompileError, match="a generator cannot keep"):
        agree(body, rows_of(260), "sim")


def test_a_kept_array_must_fit_in_private_memory():
    with pytest.raises(pk.CompileError, match=r"(?s)at most 65,536 bytes.*store or reduce"):
        agree("m = square[i] * 2; out[i] = m[0]", rows_of(260), "sim")
