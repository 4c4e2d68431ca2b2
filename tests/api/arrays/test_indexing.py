"""Views, indexing by arrays and masks, and assignment, against NumPy."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

import polykern as pk
from tests.api.arrays.conftest import examples

CUBE = np.arange(3 * 4 * 5, dtype=np.int32).reshape(3, 4, 5)
MASK = CUBE % 7 < 3


class Point(NamedTuple):
    x: pk.float32
    y: pk.int32


def same(actual, expected):
    assert isinstance(actual, pk.Array)
    assert_array_equal(actual.numpy(), expected, strict=True)


def check_key(key, device, value=None):
    """Reading and writing give what NumPy does, or raise what it raises and write nothing."""
    a, expected = pk.asarray(CUBE, device=device), CUBE.copy()
    try:
        picked = np.asarray(CUBE[key])
    except IndexError:
        for action in (lambda: a[key], lambda: a.__setitem__(key, 0)):
            with pytest.raises(IndexError) as caught:
                action()
            assert isinstance(caught.value, pk.Error)
    else:
        same(a[key], picked)
        if value is None:
            value = -np.arange(picked.size, dtype=np.int32).reshape(picked.shape)
        a[key] = expected[key] = value
    same(a, expected)


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize(
    "key",
    [
        np.s_[[2, -1, 0, 2]],
        np.s_[:, [[0, 1], [1, -4]]],
        np.s_[..., np.array([4, 0, 4], np.uint8)],
        np.s_[[[0], [2]], [1, 3, 1]],
        np.s_[[0, 2], :, [1, 1]],
        np.s_[1, ::-1, [0, 3]],
        np.s_[MASK],
        np.s_[MASK[:, :, 0]],
        np.s_[::-1, MASK[0]],
        np.s_[[]],
        np.s_[[3]],
        np.s_[MASK[0]],
    ],
    ids=range(12),
)
def test_each_kind_of_key(device, key):
    check_key(key, device)


PARTS = st.one_of(
    st.sampled_from([None, ..., True, False, np.array(1), MASK[0, 0, :3], MASK[0, 0], MASK[1]]),
    st.integers(-3, 2),
    st.slices(4),
    hnp.arrays(
        np.int64, st.sampled_from([(1,), (2,), (2, 1), (3, 2)]), elements=st.integers(-3, 3)
    ),
)


@settings(examples, max_examples=120)
@given(st.lists(PARTS, max_size=4).map(tuple), st.sampled_from([None, 7]))
def test_any_key(key, value):
    check_key(key, "sim:8", value)


def test_indices_on_the_device_and_overlap(device):
    x = np.array([3, 0, 4, 1, 2, 2])
    a = pk.asarray(x, device=device)
    same(a[a], x[x])
    same(a[a[0]], np.asarray(x[3]))
    a[a] = a[::-1]
    x[x.copy()] = x[::-1].copy()
    same(a, x)
    a[a > 1] += 10
    x[x > 1] += 10
    a[a == 0] = x[x == 0] = -5
    a[1:] = a[:-1]
    x[1:] = x[:-1]
    same(a, x)


def test_assignment_broadcasts_and_converts(device):
    a, x = pk.asarray(CUBE, device=device), CUBE.copy()
    for key, value in [
        (np.s_[0], 2.9),
        (np.s_[1, :, ::2], [7, 8, 9]),
        (np.s_[2], np.full((1, 1, 4, 1), -1.5)),
        (np.s_[2, 3, 4], 11),
        (MASK[:, :, 0], [1, 2, 3, 4, 5]),
        (np.s_[0, 0], pk.asarray(np.arange(5, dtype=np.float32), device="sim:16")),
    ]:
        a[key] = value
        x[key] = np.asarray(value)
        same(a, x)
    a.T.fill(3)
    same(a, np.full_like(x, 3))


def test_a_masked_write_reads_nothing(device):
    a = pk.empty(CUBE.shape, np.int32, device=device)
    a[MASK] = 1
    a[~MASK] = 0
    same(a, MASK.astype(np.int32))


def test_fields_and_parts_are_views(device):
    p = pk.full(4, Point(1.5, 2), device=device)
    p["y"] += pk.arange(4, dtype=np.int32, device=device)
    p[0] = Point(0, -1)
    p[p["y"] == 4] = (9, 9)
    assert p.tolist() == [(0, -1), (1.5, 3), (9, 9), (1.5, 5)]
    assert p[[2, 0]][["y"]].tolist() == [(9,), (-1,)]
    z = pk.asarray([1 + 2j, 3 - 4j], device=device)
    z.imag *= 2
    z.real = 0
    same(z, np.array([4j, -8j], np.complex64))
    same(z.real.imag, np.zeros(2, np.float32))
    with pytest.warns(np.exceptions.ComplexWarning):
        same((z * 1j).astype(np.float32), np.array([-4, 8], np.float32))


def test_a_field_that_kernels_cannot_address_is_refused_off_the_cpu():
    packed = np.array([(1, 2.5)] * 2, "u1, f4")
    same(pk.asarray(packed)["f1"] + 1, packed["f1"] + 1)
    with pytest.raises(ValueError, match=r"must be aligned.*pk.map"):
        pk.asarray(packed, device="sim")["f1"]


@pytest.mark.parametrize(
    "method",
    [
        lambda a: a.transpose(),
        lambda a: a.transpose(1, -1, 0),
        lambda a: a.swapaxes(0, 1).ravel(),
        lambda a: a[:1, :, 2:3].squeeze(),
        lambda a: a[:, ::-1].flatten(),
        lambda a: a.T.copy(),
        lambda a: a.view(np.int16),
        lambda a: a[1].astype(np.float16),
    ],
)
def test_methods_are_numpys(device, method):
    same(method(pk.asarray(CUBE, device=device)), method(CUBE))


@pytest.mark.parametrize(
    ("action", "kind", "message"),
    [
        (lambda a: a[:, [0, -5]], IndexError, "index -5 is out of bounds for axis 1, which has 4"),
        (lambda a: a[np.array([2**63], np.uint64)], IndexError, "out of bounds for axis 0"),
        (lambda a: a[[0, 1], [0, 1, 2]], IndexError, "cannot be broadcast together"),
        (lambda a: a[[0.5]], IndexError, "not by float64"),
        (lambda a: a["x"], IndexError, "int32 has no fields"),
        (lambda a: a[::0], ValueError, "step cannot be zero"),
        (lambda a: a[0.5:], TypeError, "must be integers"),
        (lambda a: a.__setitem__(0, [1, 2]), ValueError, r"\(2,\) cannot be broadcast to \(4, 5\)"),
        (lambda a: a.__setitem__(MASK, [1, 2]), ValueError, "cannot be broadcast to"),
        (lambda a: a.__setitem__(0, 2**40), OverflowError, "out of bounds for int32"),
        (lambda a: a.__setitem__(0, None), TypeError, "cannot be None"),
        (lambda a: a.imag.fill(1), ValueError, "read-only"),
        (lambda a: a.transpose(0, 1), ValueError, "not an order of the axes"),
        (lambda a: a.transpose(0, 1, 3), np.exceptions.AxisError, "axis 3 is out of bounds"),
        (lambda a: a.squeeze(0), ValueError, "has not one element"),
        (lambda a: a.view(np.int64), ValueError, "whole number of int64"),
        (lambda a: a.item(), ValueError, "60 elements is not one number"),
        (lambda a: float(a), TypeError, "60 elements is not one number"),
    ],
)
def test_errors(action, kind, message):
    a = pk.asarray(CUBE, device="sim")
    with pytest.raises(kind, match=message) as caught:
        action(a)
    assert isinstance(caught.value, pk.Error)
    same(a, CUBE)
