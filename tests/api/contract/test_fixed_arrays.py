"""NumPy's functions of small arrays give Python's value, where all their numbers are fixed."""

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import TARGETS, floats, kernel_of, on_both, put
from tests.targets.cpu.reading import without_primitives

NOW, START = 1_700_000_030.0, 1_700_000_000.0  # one number in float32
KNOTS = (0.0, 1000.0, 1001.0, 2000.0)


def inverse_corner(a, b):
    return np.linalg.inv(np.array([[a, b], [1, 1]]))[0, 0]


def solving(out, a, b):
    m = np.array([[a, b], [1, 1]])
    sign, size = np.linalg.slogdet(m)
    put(out, np.linalg.det(m), sign, size, inverse_corner(a, b), inverse_corner(NOW, START))
    out[5:7] = np.linalg.solve(m, [a + b + 60, 2])
    out[7] = np.linalg.det([[NOW, START], [1, 1]]) - 29
    out[8] = np.linalg.cholesky(np.array([[a, b], [b, b]]))[1, 1]
    out[9] = np.linalg.det(np.array([[int(a), int(b)], [1, 1]]))
    out[10] = np.linalg.det(np.diag([a, b, 1, 1, 1]) - b * np.diag([1, 0, 0, 0, 0])) / b


def decomposing(out, a, b):
    values, vectors = np.linalg.eigh(np.array([[a, b], [b, a]]))
    u, s, vh = np.linalg.svd(np.array([[a, b, 0], [b, a, 0]]), full_matrices=False)
    put(out, values[0], s[1], np.linalg.norm(np.array([[a, b], [b, a]]), -2))
    out[3:5] = vectors[0]
    out[5] = ((u * s) @ vh)[0, 0] - b
    out[6] = np.linalg.eigvalsh(np.array([[a, b], [0, a]]), "U")[0]


def of_complex_numbers(out, a, b):
    m = np.array([[a + 2j, b], [1, 1]])
    put(out, np.linalg.det(m).real, np.linalg.det(m).imag, np.linalg.inv(m)[0, 0].imag)


def assigned(out, a, b):
    m = np.ones((2, 2))
    m[0, 0] = a
    m[0, len(out) - 10] = b
    v = np.zeros(3)
    v[1:] = a, b
    put(out, np.linalg.det(m), v[1] - v[2], v[len(out) - 10] - b)
    m[1] = m[0] - b
    out[3] = m[1, 0] + a - b


def with_a_dtype(out, a, b):
    m = np.ones((2, 2), np.float32)
    m[0, 0], m[0, 1] = a, b
    put(out, m[0, 0] - m[0, 1], np.linalg.det(np.array([[a, b], [1, 1]], np.float32)))


def searching(out, a, b):
    many = np.array([a, b] * 17)
    put(out, np.sort(many)[-1] - b, np.argsort(many)[0], np.polyval([1, -b], a))
    out[3] = np.interp(a, [b, b + 60, b + 100], [0, 1, 5])
    out[4] = np.interp(1000 + (a - b) * 1e-6, KNOTS, (0, 0, 1e6, 0))
    out[5] = np.polyval((1, -2, 1), a / b) * 1e16
    out[6:8] = np.polyval(KNOTS, np.array([a, b]) - b)


@on_both
@pytest.mark.parametrize(
    "function", [solving, decomposing, of_complex_numbers, assigned, with_a_dtype, searching]
)
def test_it_gives_pythons_value_at_every_launch(function, device):
    kernel = pk.kernel(function)
    for now in (NOW, NOW, NOW + 7):
        function(expected := floats(11), now, START)
        kernel(out := floats(11), now, START, ndrange=1, device=device)
        np.testing.assert_allclose(out, expected, rtol=1e-6, atol=1e-6)


@on_both
@pytest.mark.parametrize(
    ("call", "bad", "problem"),
    [
        ("inv(m)", 1.0, "Singular"),
        ("cholesky(m)", 0.5, "not positive definite"),
        ("svd(m).U", np.inf, "did not converge"),
    ],
)
def test_it_raises_only_where_it_is_reached(call, bad, problem, device):
    body = f"m = np.array([[a, 1], [1, 1]])\nif x[0]: x[1] = np.linalg.{call}[0, 0]"
    kernel, x = kernel_of(body, "x, a"), floats(2)
    kernel(x, bad, ndrange=1, device=device)
    x[0] = 1
    kernel(x, 1 + 1e-9, ndrange=1, device=device)
    with pytest.raises(pk.KernelError, match=problem):
        kernel(x, bad, ndrange=1, device=device)


@on_both
def test_an_element_that_the_host_takes_is_still_tested(device):
    kernel = kernel_of("x[0] = np.linalg.inv(np.array([[7 // n, 0.5], [1, 1]]))[0, 0]", "x, n")
    with pytest.raises(pk.KernelError, match="zero"):
        kernel(floats(1), 0, ndrange=1, device=device)


def test_the_largest_matrix_comes_whole_from_the_host():
    body = "u, s, vh = np.linalg.svd(np.eye(10) * a + np.arange(10))\nx[:] = (u * x[0, 0] * s) @ vh"
    kernel = kernel_of(body, "x, a")
    for a in (3.0, 5.0):
        kernel(x := np.ones((10, 10), np.float32), a, ndrange=1, device="sim")
        np.testing.assert_allclose(x, np.eye(10) * a + np.arange(10), atol=1e-4)


@pytest.mark.parametrize("target", TARGETS)
def test_the_text_takes_the_result(target):
    kernel = kernel_of("x[0] *= np.linalg.inv(np.array([[a, b], [1, 1]]))[0, 1]", "x, a, b")
    text = kernel.source(target, floats(1), NOW, START)
    assert "inv = np.linalg.inv([[a, b], [1.0, 1.0]])" in text
    assert "inv_0_1 = inv[0][1]" in text
    assert "double" not in without_primitives(text)
    assert "cofactors" not in text


def ramp(first, size):
    t = np.zeros(size)
    for k in range(size):
        t[k] = first + k
    return t


def summing(out, a, b):
    t = ramp(a, 12)
    put(out, t.sum() - 12 * b, sum(t) - 12 * b, t.mean() - b, t.max() - b, max(t) - min(t), t.std())
    out[6], out[7] = np.argmin(-t), np.argsort(-t)[0]
    out[8] = np.cumsum(t)[-1] - 12 * b
    out[9] = ((t / b).prod() - 1) * 1e6
    out[10] = t[t > b + 33].sum() % 64


def multiplying(out, a, b):
    t, m = ramp(a, 18), np.full((2, 18), b)
    m[1, 3] = a
    put(out, t @ np.ones(18) - 18 * b, np.dot(t, t) / b - 18 * b, np.linalg.norm(t) - 18**0.5 * b)
    out[3:5] = m @ np.arange(18) - 153 * b
    out[5:7] = m.sum(axis=1) - 18 * b
    out[7] = np.interp(a + 3.5, t, np.arange(18))


def with_ints(out, a, b):
    n = len(out)
    t, counts, total = a + np.arange(12) * n, np.zeros(12, int), 0
    counts[n] = n
    for k in range(12):
        total += k * n
    put(out, t.sum() - 12 * b, np.array([a, n, -b] * 4).sum(), np.average(t, weights=t - b) - b)
    out[3], out[4] = counts.sum() * a - n * b, total * a - 66 * n * b
    out[5] = sum(a + k for k in range(40)) - 40 * b


def beside_one_that_varies(out, a, b):
    t = ramp(a, 12)
    t[0] = out[10]
    out[0] = t[1:].sum() - 11 * b
    out[1] = (ramp(a, 64) - b)[int(out[10]) + 5]


def with_more_terms_than_parameters(out, a, b):
    out[0] = (ramp(a, 200) * 3).sum() - (ramp(b, 200) * 3).sum()


@on_both
@pytest.mark.parametrize(
    "function",
    [summing, multiplying, with_ints, beside_one_that_varies, with_more_terms_than_parameters],
)
def test_loops_over_fixed_numbers_give_pythons_value(function, device):
    test_it_gives_pythons_value_at_every_launch(function, device)


@on_both
def test_a_loop_that_the_host_takes_is_still_tested(device):
    body = "t = np.zeros(12)\nfor k in range(12): t[k + m] = a + 7 // n\nx[0] = t.sum()"
    kernel = kernel_of(body, "x, a, n, m")
    with pytest.raises(pk.KernelError, match="zero"):
        kernel(floats(1), NOW, 0, 0, ndrange=1, device=device)
    with pytest.raises(IndexError):
        kernel(floats(1), NOW, 1, 1, ndrange=1, device=device)


def test_a_hash_stays_in_the_kernel():
    body = "t = a\nfor _ in range(200): h = h * h + 1; t += 1\nx[0] = t + h % 7"
    assert "for (" in kernel_of(body, "x, a, h").source("cuda", floats(1), 0.5, 3)


@pytest.mark.parametrize("target", TARGETS)
def test_the_text_takes_only_the_sum(target):
    body = "t = np.zeros(12)\nfor k in range(12): t[k] = a + k\nx[0] *= t.sum() - 12 * b"
    text = kernel_of(body, "x, a, b").source(target, floats(1), NOW, START)
    code = "\n".join(line for line in text.splitlines() if not line.startswith("//"))
    assert "a_plus_3 = a + 3.0" in text
    assert "a_plus" not in code
