"""Every kind of NumPy view, as input and as output."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import polykern as pk
from tests.runtime.kernels import copy, saxpy


def unaligned(a):
    return np.ndarray((5, 7), a.dtype, a, offset=1)


def packed_field(a):
    return np.ndarray((5, 7), [("flag", "u1"), ("value", "i4")], a)["value"]


VIEWS = {
    "contiguous": lambda a: a.ravel()[3:38].reshape(5, 7),
    "rows": lambda a: a[2:7, 3:10],
    "transposed": lambda a: a[:7, :5].T,
    "fortran": lambda a: a.ravel()[:35].reshape(7, 5).T,
    "reversed": lambda a: a[4::-1, 6::-1],
    "reversed rows": lambda a: a[4::-1, :7],
    "strided": lambda a: a[::3, 1::2],
    "one row": lambda a: a[3, None, ::2],
    "one column": lambda a: a[:, 3:4],
    "empty": lambda a: a[:0, ::2],
    "subclass": lambda a: a[2:7, 3:10].view(np.recarray),
    "swapped": lambda a: a[2:7, 3:10].view(a.dtype.newbyteorder()),
    "unaligned": unaligned,
    "packed field": packed_field,
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views(view):
    for start in (1, 500):  # through Python, then through the launcher
        base = np.arange(start, start + 15 * 14, dtype="i4").reshape(15, 14)
        array = view(base)
        out = np.zeros(array.shape, "i4")
        copy(array, out, ndrange=array.shape)
        np.testing.assert_array_equal(out, array)

        expected = base.copy()
        view(expected)[...] = ~out
        copy(~out, array, ndrange=array.shape)
        np.testing.assert_array_equal(base, expected)


def test_broadcast_and_windowed_inputs():
    row = np.arange(9, dtype="i4")
    for source in (
        np.broadcast_to(row, (4, 9)),
        np.broadcast_to(row[:, None], (9, 4)),
        sliding_window_view(row, 3),
    ) * 2:
        out = np.zeros(source.shape, "i4")
        copy(source, out, ndrange=source.shape)
        np.testing.assert_array_equal(out, source)


def test_memmap(tmp_path):
    out = np.memmap(tmp_path / "data", "i4", "w+", shape=(2, 3))
    for value in (1, 2):
        copy(np.full((2, 3), value, "i4"), out, ndrange=(2, 3))
    out.flush()
    assert list(np.fromfile(tmp_path / "data", "i4")) == [2] * 6


def test_zero_dimensions():
    @pk.kernel
    def double(a):
        a[()] *= 2

    a = np.array(3.0)
    double(a, ndrange=1)
    double(a, ndrange=1)
    assert a == 12


def test_an_empty_range_does_nothing():
    y = np.zeros(4, "f4")
    saxpy(0.0, y + 1, y, ndrange=4)
    saxpy(1.0, y + 1, y, ndrange=0)
    assert not y.any()


def test_overlapping_arguments_see_each_others_writes():
    @pk.kernel
    def shift(source, out):
        for k in range(len(out)):
            out[k] = source[k] + 1

    for _ in range(2):
        a, apart = np.zeros(65, "i4"), np.zeros(64, "i4")
        shift(a[:-1], apart, ndrange=1)
        shift(a[:-1], a[1:], ndrange=1)
        assert list(apart) == [1] * 64
        assert list(a) == list(range(65))


def test_an_argument_overlapping_a_captured_array():
    a = np.zeros(65, "i4")

    @pk.kernel
    def shift(out):
        for k in range(len(out)):
            out[k] = a[k] + 1

    shift(np.zeros(64, "i4"), ndrange=1)
    shift(a[1:], ndrange=1)
    assert list(a) == list(range(65))


def test_an_array_overlapping_itself():
    @pk.kernel
    def add_ones(out):
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                out[i, j] += 1

    a = np.zeros(6, "i4")
    add_ones(np.zeros((4, 9), "i4")[:, :3], ndrange=1)
    for _ in range(2):
        add_ones(sliding_window_view(a, 3, writeable=True), ndrange=1)
    assert list(a) == [2, 4, 6, 6, 4, 2]


def test_fields_of_one_packed_record():
    records = np.zeros((5, 7), [("flag", "u1"), ("a", "i4"), ("b", "i4")])
    records["a"] = np.arange(7)
    copy(records["a"], records["b"], ndrange=records.shape)
    np.testing.assert_array_equal(records["b"], records["a"])
    with pytest.raises(pk.LaunchError, match=r"`source` is unaligned .* overlaps `out`"):
        copy(records["a"], records["a"], ndrange=records.shape)


def test_views_that_span_more_than_32_bits(tmp_path):
    sparse = np.memmap(tmp_path / "sparse", "u1", "w+", shape=(3, 2**31))
    source = np.arange(1, 7, dtype="u1").reshape(3, 2)
    copy(source, np.memmap(tmp_path / "small", "u1", "w+", shape=(3, 4))[:, :2], ndrange=(3, 2))
    for values in (source, 2 * source):
        copy(values, sparse[:, :2], ndrange=(3, 2))
        np.testing.assert_array_equal(sparse[:, :2], values)
