"""Adapted text, run on a device whose grid is so small that every launch comes in pieces."""

import math
from dataclasses import replace

import numpy as np
import pytest

import polykern as pk
from polykern.runtime.devices import backends
from polykern.runtime.devices.opencl import backend as opencl
from polykern.targets.gpu.launches import Grid, Piece

pytestmark = pytest.mark.needs("opencl")
WIDTHS = pytest.mark.parametrize("index_type", [pk.int32, pk.int64])


class Cramped:
    contract_version = 1

    def count(self):
        return 1

    def open(self, index):
        driver = opencl.BACKEND.open(0)
        limits = {"max_group_size": 24, "max_groups": (2, 3, 2), "max_items": 24}
        driver.properties = replace(driver.properties, **limits)
        return driver


@pytest.fixture(scope="module")
def device():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(backends._registered, "cramped", Cramped())
        yield "cramped"


def flatten(axes):
    position = 0
    for id, size in axes:
        position = position * size + id
    return position


def tally(out, RANK: pk.constexpr):
    position = flatten(tuple((pk.global_id(k), pk.global_size(k)) for k in range(RANK)))
    pk.atomic_add(out, position, position + 1)


@WIDTHS
@pytest.mark.parametrize(
    "extent", [(101,), (37, 53), (101, 3), (7, 5, 29), (3, 5, 7, 13), (2, 3, 2, 5, 7, 3)]
)
def test_each_work_item_runs_once(device, index_type, extent):
    out = np.zeros(math.prod(extent), np.int32)
    pk.kernel(tally, index_type=index_type)(out, len(extent), ndrange=extent, device=device)
    np.testing.assert_array_equal(out, np.arange(out.size) + 1)


def report(out, RANK: pk.constexpr):
    position = flatten(tuple((pk.global_id(k), pk.global_size(k)) for k in range(RANK)))
    axes = tuple((pk.group_id(k), pk.local_id(k), pk.num_groups(k)) for k in range(RANK))
    for axis, (group, local, groups) in enumerate(axes):
        out[position, axis, 0] += group
        out[position, axis, 1] += local
        out[position, axis, 2] += groups


@WIDTHS
@pytest.mark.parametrize(
    ("groups", "size"), [((7,), (13,)), ((7, 5), (1, 6)), ((5, 7, 3), (2, 3, 4))]
)
def test_a_group_knows_its_place_in_the_whole(device, index_type, groups, size):
    ids = np.array(list(np.ndindex(*np.multiply(groups, size))))
    out = np.zeros((*ids.shape, 3), np.int32)
    kernel = pk.kernel(report, index_type=index_type)
    kernel(out, len(groups), groups=groups, group_size=size, device=device)
    expected = np.broadcast_arrays(ids // size, ids % size, groups)
    np.testing.assert_array_equal(out, np.stack(expected, axis=-1))


def ending(out):
    i = pk.global_id()
    out[(pk.global_size() - 1 - i) % 32] = i


def ending_in_groups(out):
    i = pk.group_id() * pk.group_size() + pk.local_id()
    out[(pk.global_size() - 1 - i) % 32] = pk.global_id()


@pytest.mark.parametrize("items", [1 << 30, (1 << 32) + 8, 1 << 62])
@pytest.mark.parametrize("function", [ending, ending_in_groups])
def test_the_last_piece_of_a_huge_launch_does_not_overflow(device, monkeypatch, function, items):
    def last(grid):
        return [Piece((1, 1, 1), (grid.groups[0] - 1, 0, 0))]

    monkeypatch.setattr(Grid, "pieces", last)
    out = np.zeros(32, np.int64)
    pk.kernel(function)(out, ndrange=items, group_size=8, device=device)
    assert out[:4].tolist() == [items - 1, items - 2, items - 3, items - 4]


def test_views_of_one_buffer_get_offsets(device):
    @pk.kernel
    def add(a, b, out):
        i = pk.global_id()
        out[i] = a[i] + b[i]

    expected = np.arange(300, dtype=np.int16)
    x = pk.asarray(expected, device=device)
    add(x[7:107], x[150:50:-1], x[199:299], ndrange=100)
    expected[199:299] = expected[7:107] + expected[150:50:-1]
    np.testing.assert_array_equal(x.numpy(), expected)
