"""A range with a short last axis runs a row in each lane."""

import math

import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.vectorise.comparing import integers


@pk.kernel
def scale(a, factors, out):
    i, c = pk.global_id()
    out[i, c] += a[i, c] * factors[c] + pk.global_size()[1]


@pytest.mark.parametrize("channels", [1, 3, 4, 6, 7])
def test_each_work_item_of_any_range_runs_once(channels):
    """The longest is cut into blocks, and among threads, within rows."""
    kernel = pk.kernel(scale.__wrapped__)
    a, factors = integers(200_003, channels), integers(channels)
    for rows in 0, 1, 7, 8, 17, 65, len(a):
        for width in {channels, channels - 1}:
            out, expected = np.zeros_like(a), np.zeros_like(a)
            kernel(a, factors, out, ndrange=(rows, width), device="cpu")
            expected[:rows, :width] = (a * factors + width)[:rows, :width]
            np.testing.assert_array_equal(out, expected)
    assert ("by_rows" in kernel.source("cpu", a, factors, a.copy())) == (channels < 7)


def test_channels_are_stored_as_records():
    a = integers(50, 3)
    assert "store_records_int32_3(" in scale.source("cpu", a, integers(3), a.copy())


def test_a_return_or_an_assigned_parameter_is_one_work_items_own():
    @pk.kernel
    def shade(image, offset, out):
        y, x, c = pk.global_id()
        if c >= image.shape[2] or image[y, x, c] < 30:
            return
        offset += c
        digits = pk.private(5, np.int32, fill=0)
        for k in range(image[y, x, c] % 5 + 1):
            digits[k] += 100 * y + x
        out[y, x, c] = digits[c] + offset

    image = integers(5, 37, 3)
    y, x, c = np.indices(image.shape)
    expected = np.where(image < 30, -1, (c <= image % 5) * (100 * y + x) + 7 + c)
    for width in 3, 40:
        out = np.full_like(image, -1)
        shade(image, 7, out, ndrange=(5, 37, width), device="cpu")
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("shape", [(9, 5, 3), (3, 21, 3), (301, 401, 3)])
def test_totals_and_tickets(shape):
    @pk.kernel
    def tally(image, sums, counts, taken, tickets):
        y, x, c = pk.global_id()
        sums[c] += image[y, x, c]
        counts[image[y, x, c], c] += 1
        tickets[y, x, c] = pk.atomic_add(taken, 0, 1)

    image = integers(*shape)
    sums, counts, taken, tickets = (np.zeros(s, np.int32) for s in (3, (100, 3), 1, shape))
    tally(image, sums, counts, taken, tickets, ndrange=shape, device="cpu")
    pixels = image.reshape(-1, 3)
    np.testing.assert_array_equal(sums, pixels.sum(0))
    np.testing.assert_array_equal(counts.T, [np.bincount(p, minlength=100) for p in pixels.T])
    np.testing.assert_array_equal(np.sort(tickets, None), np.arange(image.size))


def test_a_fault_names_its_work_item():
    @pk.kernel
    def look_up(table, image, out):
        y, x, c = pk.global_id()
        out[y, x, c] = table[image[y, x, c]]

    image = integers(4, 50, 3)
    image[2, 37, 1] = 100
    with pytest.raises(IndexError, match=r"\(2, 37, 1\)"):
        look_up(integers(100), image, image.copy(), ndrange=image.shape, device="cpu")


def test_both_forms_give_the_same_bits():
    """A known channel must not let a product be fused."""

    @pk.kernel
    def tone(a, b, out, waves):
        i, c = pk.global_id()
        if c < a.shape[1]:
            out[i, c] = (a[i, c] * b[i, c] if c == 1 else b[i, c]) + a[i, c]
            waves[i, c] = math.sin(a[i, c]) * float(c) + b[i, c]

    a, b = np.random.default_rng(0).random((2, 99, 3), np.float32)
    results = np.zeros((2, 2, 99, 3), np.float32)
    for width, outputs in zip((3, 4), results, strict=True):
        tone(a, b, *outputs, ndrange=(99, width), device="cpu")
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0, 1], np.sin(a) * np.arange(3) + b, rtol=1e-5)
