"""Arrays of bools: NumPy's operators, and any byte but 0 as True."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polykern as pk

A, B = np.array([False, False, True, True]), np.array([False, True, False, True])
BYTES = np.random.default_rng(0).choice(np.uint8([0, 1, 2, 128, 255]), (2, 70))
OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: a + True,
    lambda a, b: np.add(a, b) * np.multiply(b, a),
    lambda a, b: pk.add(a, b) ^ pk.multiply(b, a),
    lambda a, b: abs(a) | ~b,
    lambda a, b: a // True + a % True + a**b,
    lambda a, b: a << b,
    lambda a, b: a * 100_000 * 100_000 - b,
    lambda a, b: (1 << a) + (a << 40),
    lambda a, b: a << b.astype(np.int64) * 40,
    lambda a, b: np.square(a),
    lambda a, b: sum((a, b, b)),
    lambda a, b: (a.astype(np.uint8) < 256) + (b.astype(np.uint8) < 256),
    lambda a, b: a * 200 + b.astype(np.uint8) * 100,
]
UNDEFINED = [lambda a, b: a - b, lambda a, b: -a, lambda a, b: +a, lambda a, b: pk.sign(a)]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_operators_are_numpys(operation):
    found = operation(*(pk.asarray(x, device="sim") for x in (A, B)))
    assert_array_equal(found.numpy(), operation(A, B), strict=True)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_fused_operators_are_numpys(operation):
    assert_array_equal(pk.fuse(operation)(A, B, device="sim"), operation(A, B), strict=True)


def test_pythons_own_bools_still_count_in_a_fused_function():
    fused = pk.fuse(lambda m, a: m * ((a > 0) + (a > 1)))
    assert fused(A, 2.0, device="sim").tolist() == [0, 0, 2, 2]


@pytest.mark.parametrize("operation", UNDEFINED)
def test_what_numpy_refuses_is_refused(operation):
    with pytest.raises(TypeError, match=r"for bools.*astype"):
        operation(*(pk.asarray(x, device="sim") for x in (A, B)))
    with pytest.raises(pk.CompileError, match="for bools"):
        pk.fuse(operation)(A, B, device="sim")


def test_the_conjugate_of_bools_is_bools():
    assert_array_equal(pk.asarray(A, device="sim").conj().numpy(), A, strict=True)


def test_in_place_and_with_lists(device):
    a = pk.asarray(A, device=device)
    a += B
    a *= [False, True, True, True]
    assert_array_equal((a + B.tolist()).numpy(), A | B, strict=True)
    with pytest.raises(TypeError, match="cannot cast"):
        a += 1


@pytest.mark.needs("torch")
def test_another_librarys_bools():
    import torch

    found = pk.add(torch.from_numpy(A), torch.from_numpy(B), device="sim")
    assert_array_equal(found.numpy(), A | B, strict=True)


def sort_by_key(m, n):
    if isinstance(m, np.ndarray):
        return n[np.argsort(m, kind="stable")]
    return pk.sort_by_key(m, n)[1]


def assign_where(m, n):
    x = n.astype(np.int32)
    x[m] = 5
    return x


def library(m):
    return np if isinstance(m, np.ndarray) else pk


ON_MASKS = {
    "sum": lambda m, n: m.sum(),
    "bincount": lambda m, n: library(m).bincount(m),
    "argmax": lambda m, n: m.argmax(),
    "argsort": lambda m, n: m.argsort(kind="stable"),
    "cumsum": lambda m, n: m.cumsum(),
    "select": lambda m, n: n[m],
    "equal": lambda m, n: m == n,
    "dot": lambda m, n: m @ n.astype(np.int32),
    "mean": lambda m, n: m.mean(),
    "prod": lambda m, n: m[m].prod(),
    "sum as bytes": lambda m, n: m.reshape(7, 10).sum(0, np.uint8),
    "all": lambda m, n: m[m].all(),
    "any": lambda m, n: m.any(),
    "count": lambda m, n: library(m).count_nonzero(m),
    "min": lambda m, n: m[m].min(),
    "argmin": lambda m, n: m[m].argmin(),
    "sort": lambda m, n: library(m).sort(m),
    "sort by key": sort_by_key,
    "search": lambda m, n: library(m).searchsorted(m[m], n),
    "weights": lambda m, n: library(m).bincount(n, m),
    "cumprod": lambda m, n: m[m].cumprod(),
    "nonzero": lambda m, n: m.nonzero()[0],
    "assign": assign_where,
    "bitwise": lambda m, n: (m & n) ^ ~m,
    "order": lambda m, n: m < n,
    "astype": lambda m, n: m.astype(np.uint8),
    "where": lambda m, n: np.where(m, n, m),
    "product": lambda m, n: m.reshape(7, 10) @ n.reshape(10, 7),
    "element": lambda m, n: operator.index(m[m][0] + 1),
}
QUICK = list(ON_MASKS)[:8]  # each compiles for the `cpu`


@pytest.mark.parametrize(
    ("device", "name"),
    [
        pytest.param(device, name, marks=() if quick or name in QUICK else pytest.mark.slow)
        for device, quick in (("sim", True), ("cpu", False))
        for name in ON_MASKS
    ],
)
def test_any_byte_but_zero_is_true(device, name):
    masks = (pk.asarray(row.view(bool), device=device) for row in BYTES)
    assert_array_equal(ON_MASKS[name](*masks), ON_MASKS[name](*(BYTES != 0)))
