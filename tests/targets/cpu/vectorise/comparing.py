"""Compares a kernel on `cpu` with the same function in plain Python, around each pack's edges."""

from unittest import mock

import numpy as np

import polykern as pk

LENGTHS = 0, 1, 15, 16, 17, 63, 64, 65, 200
MOST = max(LENGTHS)


def integers(*shape, low=0, high=100, dtype=np.int32):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def _copies(arguments):
    """An array that is given twice is copied once."""
    copies = {id(a): a.copy() if isinstance(a, np.ndarray) else a for a in arguments}
    return [copies[id(a)] for a in arguments]


def _private(shape, dtype, fill=0):
    return np.full(shape, fill, dtype)


def _compare(kernel, arguments, count: int) -> None:
    """A work-item asks for its id once."""
    actual, expected = _copies(arguments), _copies(arguments)
    kernel(*actual, ndrange=count, device="cpu")
    assert np.longdouble(count) + 1 == count + 1, "the kernel has left the x87 unit in disorder"
    plain = {"global_id": iter(range(count)).__next__, "private": _private}
    with mock.patch.multiple(pk, **plain), np.errstate(all="ignore"):
        for _ in range(count):
            kernel.__wrapped__(*expected)
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, f"{count} work-items on {arguments}")


def assert_agrees(kernel, *arguments, lengths=LENGTHS) -> None:
    """The lengths are those of the launch."""
    for length in lengths:
        _compare(kernel, arguments, length)


def assert_rounds_agree(kernel, *arguments, count=3) -> None:
    """The lengths are those of a work-item's loop, and the kernel's last argument."""
    for length in LENGTHS:
        _compare(kernel, (*arguments, length), count)
