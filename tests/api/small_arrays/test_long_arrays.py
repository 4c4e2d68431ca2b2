"""Arrays that are too long to write out are loops, in the text and for the CPU's compiler."""

import numpy as np
import pytest

import polykern as pk
from tests.api.small_arrays.test_rows import agree, both_ways, rows_of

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
    for target in ("cpu", "cuda"):
        assert len(kernel.source(target, *rows_of(n)())) < 12_000


def test_lines_of_a_large_matrix_are_sorted():
    body = "square[i, 3, 2] = np.nan; out[i] = np.median(square[i], 0); square[i].sort(axis=0)"
    agree(body, rows_of(7), "cpu")


def test_long_constants_are_still_folded():
    @pk.kernel
    def k(out):
        out[0] = len(np.zeros(np.sort(np.arange(40)).max() + sum(np.arange(10))))

    out = np.zeros(1)
    k(out, ndrange=1, device="sim")
    assert out[0] == 84
