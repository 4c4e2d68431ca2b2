"""A vector that is indexed at run time becomes scalars, choices or an array."""

import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.reading import without_primitives

X = np.random.default_rng(2).integers(1, 9, (40, 16)).astype(np.float32)


def eliminate(x, out):
    i = pk.global_id()
    m = np.zeros((4, 4), np.float32)
    for r in range(4):
        for c in range(4):
            m[r, c] = x[i, 4 * r + c]
    for k in range(4):
        for r in range(k + 1, 4):
            for c in range(4):
                if c > 0:
                    m[r, c - 1] -= m[k, c]
    out[i, 0] = m[3, 0] + m[2, 1]


def choose(x, out):
    i = pk.global_id()
    v = np.array([x[i, 0], x[i, 1], x[i, 2]])
    v[i % 3] += 1
    for k in range(3):
        if v[k] > 5:
            break
        out[i, k] = v[(i + k) % 3]


def count(x, out):
    i = pk.global_id()
    bins = np.zeros((9, 4), np.float32)
    for k in range(i % 5):
        bins[int(x[i, k]), k] += k
    before = bins.copy()
    bins[i % 9] = bins[int(x[i, 0])] * 2
    bins *= bins[i % 9, 1] + 1
    few = np.array([[x[i, 3 * r + c] for c in range(3)] for r in range(3)])
    few[i % 3, i % 2] = 0
    few -= few[i % 3]
    out[i, 15] = few[2, 2] + (few + 1)[i % 2, i % 3]
    for k in range(i % 5):
        out[i, k] = bins[i % 9, k] + before[int(x[i, k]), k]


@pytest.mark.parametrize(
    ("function", "held"),
    [(eliminate, "float m_f3_f0"), (choose, "float v_f2"), (count, "[9][4]")],
)
def test_it_is_held_as_suits_its_indices(function, held):
    kernel, out, expected = pk.kernel(function), np.zeros_like(X), np.zeros_like(X)
    kernel(X, out, ndrange=len(X), device="cpu")
    kernel(X, expected, ndrange=len(X), device="sim")
    assert expected.any()
    np.testing.assert_array_equal(out, expected)
    text = without_primitives(kernel.source("cpu", X, out))
    assert held in text and ".at[" not in text
