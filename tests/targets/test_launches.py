"""A grid runs every work-item exactly once, within the device's limits."""

import itertools
import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polykern.targets.emitted import LaunchPlan, PlannedParameter, grid_axes
from polykern.targets.gpu.launches import Grid, Preferences, dimensions
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.specialisation import MAX_NARROW_SPAN


def device(groups, items=(1 << 63) - 1, shape=(1024, 1024, 1024), size=1024, subgroup=32, cores=0):
    return SimpleNamespace(
        max_groups=groups,
        max_items=items,
        max_group_shape=shape,
        max_group_size=size,
        subgroup_size=subgroup,
        multiprocessors=cores,
    )


CUDA = device(((1 << 31) - 1, 65_535, 65_535), shape=(1024, 1024, 64))
H100 = device(CUDA.max_groups, shape=CUDA.max_group_shape, cores=132)
HIP = device(((1 << 31) - 1, 65_536, 65_536), items=(1 << 32) - 1, subgroup=64)
METAL = device(((1 << 32) - 1,) * 3, items=(1 << 32) - 1)


def grid_of(extent, limits, group_size=None, most=1024, **wanted):
    plan = LaunchPlan("k", (), len(extent), group_size, Scalar.INT64, 0, (), False, split=True)
    return Grid.of(plan, extent, limits, most, Preferences(**wanted))


def passed(grid, piece, part, axis):
    return grid.value(PlannedParameter("", part, Scalar.INT64, None, axis), piece)


def checked_pieces(grid, limits):
    pieces = list(grid.pieces())
    assert grid.needs_split == (len(pieces) > 1)
    for piece in pieces:
        for n, size, most in zip(piece.groups, grid.group_size, limits.max_groups, strict=True):
            assert 0 < n <= most
            assert n * size <= limits.max_items
        assert math.prod(piece.groups) <= max(limits.max_items // math.prod(grid.group_size), 1)
    return pieces


def spans(grid, piece, part):
    """What a piece's kernel counts through on each dimension, given what it is passed."""
    units = grid.group_size if part == "first_item" else (1, 1, 1)
    firsts = [passed(grid, piece, part, axes[0]) for axes in grid_axes(grid.plan.rank)]
    return [
        range(first, first + n * unit)
        for first, n, unit in zip((*firsts, 0, 0), piece.groups, units, strict=False)
    ]


def triples(most):
    return st.tuples(*[st.integers(1, most)] * 3)


@st.composite
def small_devices(draw):
    shape = draw(triples(12))
    items = draw(st.integers(max(shape), 40))
    size, subgroup = draw(st.integers(1, 64)), draw(st.sampled_from([1, 8, 64]))
    return device(draw(triples(4)), items, shape, size, subgroup, draw(st.integers(0, 9)))


@st.composite
def preferences(draw, rank):
    given = st.none() | st.tuples(*[st.integers(1, 6)] * rank) if rank <= 3 else st.none()
    return Preferences(draw(st.integers(1, 300)), draw(st.sampled_from([1, 8, 48])), draw(given))


@st.composite
def extents(draw, most):
    """Of 1 to 6 axes, with at most so many work-items."""
    extent = []
    for _ in range(draw(st.integers(1, 6))):
        room = most // math.prod(extent)
        extent.append(draw(st.integers(1, min(room, 600)) | st.integers(1, room)))
    return tuple(draw(st.permutations(extent)))


@settings(deadline=None, derandomize=True, database=None)
@given(extents(1000), small_devices(), st.integers(1, 64), st.data())
def test_every_work_item_runs_once(extent, limits, most, data):
    grid = grid_of(extent, limits, most=most, **data.draw(preferences(len(extent)))._asdict())
    assert math.prod(grid.group_size) <= min(most, limits.max_group_size)
    assert all(n <= top for n, top in zip(grid.group_size, limits.max_group_shape, strict=True))
    wanted = dimensions(grid.plan.grid(extent))
    ran = []
    for piece in checked_pieces(grid, limits):
        assert tuple(passed(grid, piece, "global_size", k) for k in range(len(extent))) == extent
        pairs = zip(spans(grid, piece, "first_item"), wanted, strict=True)
        ran += itertools.product(*([id for id in ids if id < n] for ids, n in pairs))
    assert sorted(ran) == list(itertools.product(*map(range, wanted)))


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=3), small_devices(), st.data())
def test_every_group_runs_once(extent, limits, data):
    shape = [data.draw(st.integers(1, n)) for n in limits.max_group_shape[: len(extent)]]
    grid = grid_of(extent, limits, tuple(shape[::-1]))
    assert grid.group_size == dimensions(shape)
    ran = []
    for piece in checked_pieces(grid, limits):
        assert [passed(grid, piece, "num_groups", k) for k in range(len(extent))] == extent
        ran += itertools.product(*spans(grid, piece, "first_group"))
    assert sorted(ran) == list(itertools.product(*map(range, dimensions(extent[::-1]))))


@settings(deadline=None, derandomize=True, database=None, max_examples=300)
@given(extents(MAX_NARROW_SPAN) | extents(1 << 34), st.sampled_from([CUDA, HIP, METAL]))
def test_large_launches_are_covered_with_little_to_spare(extent, limits):
    grid = grid_of(extent, limits)
    covered = [spans(grid, piece, "first_item") for piece in checked_pieces(grid, limits)]
    for k, wanted in enumerate(dimensions(grid.plan.grid(extent))):
        cuts = sorted({(span[k].start, span[k].stop) for span in covered})
        assert [start for start, _ in cuts] == [0, *(stop for _, stop in cuts[:-1])]
        assert wanted <= cuts[-1][1] < wanted + grid.group_size[k]
    # So with narrow indices, even the ids that the guard turns away fit an int.
    assert math.prod(grid.groups + grid.group_size) < max(2 * math.prod(extent), 65)


@pytest.mark.parametrize(
    ("extent", "group_size"),
    [
        ((1_000_000,), (256, 1, 1)),
        ((5,), (32, 1, 1)),
        ((1_000_000, 3), (3, 85, 1)),
        ((1_000_000, 1), (1, 256, 1)),
        ((1000, 257), (160, 1, 1)),
        ((4096, 4096), (256, 1, 1)),
        ((1_000_000, 1, 1), (1, 1, 64)),
        ((100, 100, 3, 3), (3, 3, 28)),
    ],
)
def test_a_plain_kernels_group(extent, group_size):
    assert grid_of(extent, CUDA).group_size == group_size


@pytest.mark.parametrize(
    "extent", [(4224,), (10_000,), (30_000,), (100, 100), (3000, 3), (20,) * 3]
)
def test_a_small_range_reaches_every_multiprocessor(extent):
    assert math.prod(grid_of(extent, CUDA).groups) < 132
    assert math.prod(grid_of(extent, H100).groups) >= 132


@pytest.mark.parametrize(
    ("extent", "wanted", "group_size"),
    [
        ((1 << 20,), {}, (256, 1, 1)),
        ((100,), {}, (32, 1, 1)),
        ((1 << 20,), {"size": 128}, (128, 1, 1)),
        ((1 << 20,), {"size": 512, "most": 384}, (384, 1, 1)),
        ((1000, 257), {"multiple": 128}, (256, 1, 1)),
        ((100,), {"multiple": 64}, (64, 1, 1)),
        ((1000, 1000), {"given": (5, 7)}, (7, 5, 1)),
        ((10,), {"given": (1024,)}, (1024, 1, 1)),
        ((1 << 20,), {"given": (1024,), "most": 512}, (256, 1, 1)),
        ((512, 512, 512), {"given": (128, 1, 1)}, (256, 1, 1)),
    ],
)
def test_what_the_program_and_the_user_prefer(extent, wanted, group_size):
    assert grid_of(extent, H100, **wanted).group_size == group_size


@pytest.mark.parametrize(
    ("limits", "last", "group_size"),
    [
        (CUDA, (65_535, 7), (1, 32)),
        (CUDA, (65_535, 1, 1), (1, 1, 1)),
        (CUDA, ((1 << 31) - 1,), (1024,)),
        (HIP, ((1 << 24) - 1,), (256,)),
        (METAL, ((1 << 22) - 1, 1), (1024, 1)),
    ],
)
def test_splitting_starts_just_past_a_vendors_limit(limits, last, group_size):
    assert not grid_of(last, limits, group_size).needs_split
    assert grid_of((last[0] + 1, *last[1:]), limits, group_size).needs_split


def test_the_usual_text_never_runs_in_pieces():
    grid = grid_of((70_000, 256), CUDA)
    with pytest.raises(AssertionError, match="cannot run in pieces"):
        next(grid._replace(plan=replace(grid.plan, split=False)).pieces())
