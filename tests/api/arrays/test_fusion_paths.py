"""Aliases, shapes and dtypes in a fused function are NumPy's on every path, or are refused."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polykern as pk

X = np.arange(6, dtype=np.float32).reshape(2, 3)
ROW = X[1]
BYTES, INTS = np.uint8([100, 200, 250]), np.int32([1, 2, 2**24 + 1])
COEFFICIENTS = (2.0, 3.0)


class Pair(NamedTuple):
    first: np.float32
    second: np.float32

    def left(self):
        return self.first


def added(t, x, steps):
    for _ in range(steps):
        t = t + x
    return t


def sum_after_a_loop(x, y, steps):
    return added(y * 1, x, steps).sum()


def size_after_a_loop(x, y, steps):
    k = 0
    while k < steps:
        y, k = y + x, k + 1
    return y * y.size


def from_a_number(x, steps):
    total = 0
    for k in range(len(x) * steps):
        for _ in range(k + 1):
            total += x
    return total


def horner(x):
    total = 0.0
    for c in COEFFICIENTS:
        total = total * x + c
    return total


def halved(t, steps):
    for _ in range(1, steps):
        t = (t + t) * np.float32(0.25)
    return t


def signs(t, steps):
    while steps > 0:
        t, steps = t > 1, steps - 1
    return t


def over_a_tuple(*arrays):
    total = 0
    for array in arrays:
        total += array + array  # here
    return total


def by_position(*arrays):
    total = 0
    for k in range(len(arrays)):
        total = total + arrays[k]
    return total


def with_pythons_numbers(t, steps, a):
    t = t * 1
    for k in range(steps):
        t += k + int(a)
    return t


def update(t, y):
    t = t * 1
    t += y  # here
    return t


def update_a_reduction(t, y):
    t = t.max(axis=0)
    t += y
    return t


def update_a_copy(t):
    t = np.asarray(t * 1)
    copies = +t, t.copy(), t.astype(t.dtype), np.conj(t)
    t += 1
    return t + sum(copies)


def odd_terms(x, n):
    total = 0
    for k in range(n):
        if k % 2:  # here
            total = total + x**k
    return total


def until(x, n, last):
    total = 0
    for k in range(n):
        if k > last:
            break
        total = total + x
    return total


def triangle(x, n):
    total = 0
    for j in range(n):
        for k in range(j):  # here
            total = total + x * k
    return total


def late(x, n):
    total, k = 0.0, 0
    while k < n:
        k += 1
        if not (200 < k <= 300 and math.sin(k) > 0) or k in (203, 204):
            continue
        total += x
    return total


def sparse(x, limits):
    total = 0
    for k, c in enumerate(COEFFICIENTS):
        if limits.first < c < limits.second:
            total = total + c * x**k
    return total


def first_multiple(x, n):
    for k in range(1, n):
        if k % len(x) == 0:
            return x * k
    return 0


def by_the_data(x, y):
    total = 0
    if y.sum() > 0:  # here
        total = total + x
    return total - (total * np.float32(1) + y).max()


RIGHT = [
    *((odd_terms, (ROW, n)) for n in (2, 4)),
    (lambda x, n: odd_terms(x, n).sum(), (X, 3)),
    *((until, (ROW, n, 10)) for n in (4, 10**6)),
    (triangle, (ROW, 4)),
    (late, (ROW, 210)),
    (sparse, (ROW, Pair(np.float32(2.5), np.float32(4)))),
    (first_multiple, (ROW, 9)),
    (by_the_data, (ROW, ROW)),
    (lambda x, a: x if a > 0 else 0, (X, 1)),
    (lambda x, y, k: (x, y, x)[k], (ROW, X, 1)),
    *((sum_after_a_loop, (X, ROW, steps)) for steps in (0, 2, -1)),
    *((size_after_a_loop, (X, ROW, steps)) for steps in (1, 0)),
    (from_a_number, (BYTES, 1)),
    (from_a_number, (ROW.astype(np.float16), 1)),
    (horner, (ROW,)),
    *((halved, (BYTES, steps)) for steps in (1, 2, 3)),
    (halved, (INTS, 0)),
    *((signs, (ROW, steps)) for steps in (0, 1)),
    (over_a_tuple, (BYTES, BYTES.astype(np.uint16))),
    (by_position, (ROW, X)),
    (with_pythons_numbers, (BYTES, 3, 9.5)),
    (update, (INTS, INTS.astype(np.int64))),
    (update, (np.array(1, np.uint8), INTS)),
    (update_a_reduction, (BYTES, BYTES.astype(np.uint16))),
    (update_a_copy, (ROW,)),
    *((lambda x, y: x if y.sum() > 0 else -x, (X, y)) for y in (ROW, -ROW)),
    (lambda x, a: x + (ROW if a > 0 else 0.0), (X, -1.0)),
    (lambda x, y: Pair(x, y).second.sum(), (X, ROW)),
    (lambda x: sum((x, x)), (BYTES,)),
    (lambda x: x.sum(axis=x.ndim - 1), (X,)),
    (lambda x: pk.asarray(x, float) + pk.zeros_like(x, dtype=float), (ROW / np.float64(7),)),
]


@pytest.mark.parametrize(("function", "args"), RIGHT)
def test_it_gives_what_numpy_does(function, args):
    assert_array_equal(pk.fuse(function)(*args, device="sim"), function(*args), strict=True)


def test_a_number_that_no_round_changes_stays_a_number():
    result = pk.fuse(from_a_number)(BYTES, 0, device="sim")
    assert (np.shape(result), result) == ((), 0)


def test_each_call_is_judged_by_its_own_path():
    fused = pk.fuse(odd_terms)
    for n in (2, 2, 1, 4, 1):
        if n > 1:
            assert_array_equal(fused(ROW, n, device="sim"), odd_terms(ROW, n), strict=True)
        else:
            with pytest.raises(pk.Error, match="between the shapes"):
                fused(ROW, n, device="sim")


def test_a_choice_among_pythons_ints_is_an_array_with_a_dtype():
    fused = pk.fuse(lambda x: np.where(x > 0, 200, 0) + x)
    assert fused(BYTES, device="sim").tolist() == [300, 400, 450]


def test_the_source_keeps_a_loop_whatever_its_bounds():
    assert "for (" in pk.fuse(halved).source("cuda", ROW, int)
    assert "only for calls that have one" in pk.fuse(halved).source("cuda", BYTES, int)


def first(a, b):
    return a


def kept(array):
    return lambda: array


def changes(view, x):
    t = x * 1
    other = view(t)
    t += 1  # here
    return t, other


def changes_what_it_loops_over(x):
    t = x * 1
    for other in (x, t):
        t += other  # here
    return t


def changes_a_0d_array(x):
    t = other = np.asarray(x.sum())
    t += 1  # here
    return other


def chooses_a_dtype(x, a):
    if a > 0:
        x = x * 0.5  # here
    return x


def returns_two_dtypes(x, a):
    if a > 0:
        return x > 0
    return x  # here


def may_stay_a_number(x, a):
    total = 0.0
    if a > 0:  # here
        total = x
    return total


def may_break(x, y, a):
    for _ in range(2):  # here
        if a > 0:
            break
        y = y + x
    return y.sum()


def counts_by_a_sum(x, y):
    steps = int(y.sum())
    for _ in range(steps):  # here
        y = y + x
    return y


ALIASES = [
    np.asarray,
    pk.asarray,
    np.real,
    np.float32,
    kept,
    lambda t: t.dtype.type(t),
    lambda t: t.astype(t.dtype, copy=False),
    lambda t: max((t,)),
    lambda t: Pair(t, t).left(),
    lambda t: (first if t.itemsize > 2 else np.add)(t, t),
]
REFUSED = [
    *((changes, (view, X), "in place, as") for view in ALIASES),
    (changes_what_it_loops_over, (X,), "in place, as"),
    (changes_a_0d_array, (X,), "in place, as"),
    (update, (BYTES, INTS), "uint8, so it cannot take"),
    (over_a_tuple, (BYTES, INTS), "uint8, so it cannot take"),
    (update, (ROW, X), r"\(3,\) cannot take values of the shape \(2, 3\)"),
    (lambda x, y: np.full_like(y, x), (X, ROW), "cannot take values"),  # here
    (chooses_a_dtype, (INTS, 0), "between dtypes"),
    (returns_two_dtypes, (INTS, 1), "between dtypes"),
    (lambda x, a: x if a else x * 0.5, (INTS, 1), "between dtypes"),  # here
    (lambda x, y, k: (x, y)[k], (BYTES, INTS, 0), "between dtypes"),  # here
    (lambda x, y, k: (x, y, x)[k], (ROW, X, 2), "between the shapes"),  # here
    (lambda x, y: Pair(y, x).left().sum(), (X, ROW), "between the shapes"),  # here
    (odd_terms, (ROW, 1), "between the shapes"),
    (triangle, (ROW, 1), "between the shapes"),
    (by_the_data, (ROW, -ROW), "between the shapes"),
    (lambda x, a: (x if a > 0 else np.float32(0)).size * x, (X, 0), "between the shapes"),  # here
    (may_stay_a_number, (X, 0), "between the shapes"),
    (may_break, (X, ROW, 1), "between the shapes"),
    (counts_by_a_sum, (X, ROW * 0), "between the shapes"),
]


@pytest.mark.parametrize(("function", "args", "message"), REFUSED)
def test_what_would_differ_is_an_error_at_its_line(function, args, message):
    with pytest.raises(pk.Error, match=message) as caught:
        pk.fuse(function)(*args, device="sim")
    assert "# here" in str(caught.value)


@pytest.mark.parametrize(
    ("function", "number", "problem"),
    [
        (lambda x, n: x + 5 // n, 0, "division by zero"),
        (lambda x, n: x + x.size % n, 0, "division by zero"),
        (lambda x, n: x + (5 << n), -1, "is negative"),
    ],
)
def test_pythons_ints_raise_what_arrays_forgive(function, number, problem):
    with pytest.raises(pk.KernelError, match=problem):
        pk.fuse(function)(np.int32([4, 5]), number)
