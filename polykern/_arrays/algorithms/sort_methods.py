"""Chooses a sort for the device and the keys, and launches it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from polykern import targets
from polykern._arrays.allocation import allocate
from polykern._arrays.dtypes import is_real
from polykern._arrays.elementwise.launching import assign
from polykern._arrays.gpu_sizes import floor_power
from polykern._arrays.kernels import sort_merge, sort_radix, sort_serial
from polykern._arrays.shapes import Local, may_overlap
from polykern.runtime import recording, settings
from polykern.runtime.devices import CPU, Device
from polykern.transpiler.errors import ArrayTypeError
from polykern.transpiler.language import cdiv
from polykern.transpiler.profile import ANY_SUBGROUP_WIDTH
from polykern.transpiler.specialisation import MAX_NARROW_SPAN

# The keys, and perhaps their values, in rows of one length.
Columns = tuple[Local, ...]
Paths = tuple[tuple[int, ...], ...]

# On `cpu`
KEYS_PER_SHARE = 1 << 12  # fewer do not repay another thread
SHARES_PER_THREAD = 4
LONG_ROW = 1 << 16
BUCKET = 18_000  # at a power of two apart, the ends of the buckets would evict one another
MAX_BUCKETS = 999
KEYS_PER_BIN = 32
MAX_BINS = 1 << 14

# On a GPU
RADIX_GROUP = 256
RADIX_SUBGROUPS = 16  # each has its own counters
RADIX_SHARE = 2  # groups that should fit in a large shared memory
RADIX_ITEMS = 16
FEW_SPANS = 16  # which one work-item sums for each digit
MAX_SPANS = 1024
MERGE_GROUP = 256
MERGE_TILE = 2048
SHARED_BYTES = 32 * 1024  # more would leave room for few groups at a time
COLLECTIVES_BYTES = 4 * 1024  # what scans and emulated subgroups may take of it


def sort_rows(source: Columns, target: Columns, descending: bool, device: Device) -> None:
    """Each column is contiguous, and each source is its target or overlaps no target."""
    keys = source[0]
    is_number = is_real(keys.dtype)
    if device._context.traits.serial:
        method = _serial_radix if is_number else _serial_merge
    elif is_number and keys.shape[1] > _merge_tile(source, device):
        method = _radix
    else:
        method = _merge
    method(source, target, descending, device)


def index_dtype(n: int) -> np.dtype[Any]:
    return np.dtype(np.int32 if n <= MAX_NARROW_SPAN else np.int64)


@functools.lru_cache(256)
def paths_of(dtype: np.dtype[Any]) -> Paths:
    """The indices that lead to each number of a key, in order."""
    if dtype.subdtype:
        raise ArrayTypeError("records with a field that is an array have no order: sort by a key")
    if dtype.names is None:
        return ((),)
    return tuple((k, *path) for k in range(len(dtype.names)) for path in paths_of(dtype[k]))


def _serial_radix(source: Columns, target: Columns, descending: bool, device: Device) -> None:
    rows, n = source[0].shape
    if n < LONG_ROW or recording.current():  # the host reads a long row's keys to share it out
        shares = min(rows, _shares(rows * n))
        _copy(target, source, device)
        spare = _spare(target, (shares, n), device)
        sort_serial.sort_rows(target, spare, descending, ndrange=shares, device=device)
        return
    spare = _spare(target, (n,), device)
    for row in range(rows):
        given, wanted = (tuple(column[row] for column in side) for side in (source, target))
        _sort_long_row(given, wanted, spare, descending)


def _sort_long_row(source: Columns, target: Columns, spare: Columns, descending: bool) -> None:
    keys = source[0]
    shares, index = _shares(len(keys) // SHARES_PER_THREAD), index_dtype(len(keys))
    launch: dict[str, Any] = {"ndrange": shares, "device": CPU}
    found = np.empty((3, shares), np.uint64 if keys.itemsize == 8 else np.uint32)
    sort_serial.survey_shares(keys, descending, found, **launch)
    lows, highs, disordered = found.tolist()
    if not any(disordered):
        _copy(target, source, CPU)
        return

    buckets = min(MAX_BUCKETS, len(keys) // BUCKET)
    low, differences = found.dtype.type(min(lows)), max(highs) - min(lows)
    shift = (differences // min(MAX_BINS, len(keys) // KEYS_PER_BIN)).bit_length()
    bins = (differences >> shift) + 1
    counts = np.empty((shares, bins), index)
    sort_serial.count_bins(keys, low, shift, descending, counts, **launch)
    bucket_of, bounds = np.empty(bins, np.uint16), np.empty(buckets + 2, index)
    offsets = np.empty((shares, buckets + 1), index)
    size = cdiv(len(keys), buckets)
    sort_serial.plan_buckets(counts, size, bucket_of, offsets, bounds, ndrange=1, device=CPU)

    source = _apart(source, target, spare, CPU)
    sort_serial.split(source, target, low, shift, descending, bucket_of, offsets, **launch)
    sort_serial.sort_buckets(target, spare, bounds, descending, **launch)


def _serial_merge(source: Columns, target: Columns, descending: bool, device: Device) -> None:
    rows, n = source[0].shape
    order = paths_of(source[0].dtype), descending
    launch: dict[str, Any] = {"ndrange": (rows, cdiv(n, sort_merge.BLOCK)), "device": device}
    runs = _runs(sort_merge.BLOCK, n)
    here, there = _ending_in(target, _spare(target, (rows, n), device), len(runs))
    _copy(here, source, device)
    sort_merge.sort_blocks(here, there, *order, **launch)
    for run in runs:
        sort_merge.merge_blocks(here, there, run, *order, **launch)
        here, there = there, here


def _merge(source: Columns, target: Columns, descending: bool, device: Device) -> None:
    rows, n = source[0].shape
    tile = _merge_tile(source, device)
    order = paths_of(source[0].dtype), descending, tile
    group = min(_group(MERGE_GROUP, device), tile)
    launch: dict[str, Any] = {"group_size": (1, group), "device": device}
    runs = _runs(tile, n)
    spare = _spare(target, (rows, n), device) if runs else target
    here, there = _ending_in(target, spare, len(runs))
    width_bits = (min(n, tile) - 1).bit_length()
    groups = cdiv(rows, tile >> width_bits), cdiv(n, tile)
    sort_merge.sort_tiles(source, here, width_bits, *order, groups=groups, **launch)
    for run in runs:
        sort_merge.merge_tiles(here, there, run, *order, groups=groups, **launch)
        here, there = there, here


def _radix(source: Columns, target: Columns, descending: bool, device: Device) -> None:
    rows, n = source[0].shape
    # Wide keys and pairs gain from larger tiles, but narrow keys lose by larger groups.
    wanted = RADIX_GROUP * (2 if _bytes(source) > 4 and n >= LONG_ROW else 1)
    group, items, subgroups = _radix_shape(device, _bytes(source), wanted)
    tiles = cdiv(n, group * items)
    span = cdiv(tiles, cdiv(MAX_SPANS, rows))
    spans = cdiv(tiles, span)
    before_tile = allocate(device, (rows, tiles, sort_radix.DIGITS), np.int32)
    counts = allocate(device, (rows, spans + 1, sort_radix.DIGITS), index_dtype(n))
    by_span: dict[str, Any] = {"groups": (rows, spans), "group_size": (1, group), "device": device}
    by_tile = by_span | {"groups": (rows, tiles)}
    digits = min(group, sort_radix.DIGITS) if spans <= FEW_SPANS else sort_radix.SECTOR
    parts = 1 if spans <= FEW_SPANS else group // digits
    by_digit = by_span | {
        "groups": (rows, sort_radix.DIGITS // digits),
        "group_size": (parts, digits),
    }

    shifts = range(0, 8 * source[0].itemsize, sort_radix.DIGIT_BITS)
    free, there = _ending_in(target, _spare(target, (rows, n), device), len(shifts))
    here = _apart(source, there, free, device)
    for shift in shifts:
        digit = span, shift, descending
        sort_radix.count_digits(here[0], *digit, before_tile, counts, items, **by_span)
        sort_radix.sum_counts(counts, **by_digit)
        sort_radix.scatter(here, there, before_tile, counts, *digit, 1, items, subgroups, **by_tile)
        here, there, free = there, free, there


@functools.cache
def _radix_shape(device: Device, slot: int, wanted: int) -> tuple[int, int, int]:
    """A group's size, the keys of each work-item, and the most subgroups that it can have.

    A large tile has long runs of each digit, which memory takes best.
    """
    narrowest, _ = targets.profile(device._context.target).subgroup_widths or ANY_SUBGROUP_WIDTH
    group = _group(min(wanted, RADIX_SUBGROUPS * narrowest), device)
    subgroups = cdiv(group, narrowest)
    room = max(_shared_bytes(device), device.shared_bytes // RADIX_SHARE)
    room -= sort_radix.DIGITS * (2 * subgroups + 8)  # the counters and the jumps
    return group, floor_power(min(RADIX_ITEMS, room // (group * slot))), subgroups


def _runs(first: int, n: int) -> list[int]:
    """The lengths of the sorted runs before each merge."""
    return [first << k for k in range((cdiv(n, first) - 1).bit_length())]


def _ending_in(target: Columns, spare: Columns, moves: int) -> tuple[Columns, Columns]:
    """Where to start, and where to go next, to be in `target` after going to and fro."""
    return (spare, target) if moves % 2 else (target, spare)


def _apart(source: Columns, target: Columns, spare: Columns, device: Device) -> Columns:
    """`source`, with each column that is its target copied to `spare`."""
    apart = tuple(
        c if may_overlap(a, b) else a for a, b, c in zip(source, target, spare, strict=True)
    )
    _copy(apart, source, device)
    return apart


def _copy(target: Columns, source: Columns, device: Device) -> None:
    for to, column in zip(target, source, strict=True):
        if not may_overlap(to, column):
            assign(to, column, device)


def _spare(columns: Columns, shape: tuple[int, ...], device: Device) -> Columns:
    return tuple(allocate(device, shape, column.dtype) for column in columns)


def _shares(keys: int) -> int:
    most = keys // KEYS_PER_SHARE
    return 1 if most < 2 else min(most, SHARES_PER_THREAD * settings.num_threads())


def _merge_tile(columns: Columns, device: Device) -> int:
    slot = _bytes(columns) + 4  # and its origin
    return floor_power(max(2, min(MERGE_TILE, _shared_bytes(device) // slot)))


def _group(wanted: int, device: Device) -> int:
    return floor_power(min(wanted, device.max_group_size))


def _shared_bytes(device: Device) -> int:
    return min(SHARED_BYTES, device.shared_bytes) - COLLECTIVES_BYTES


def _bytes(columns: Columns) -> int:
    return sum(column.itemsize for column in columns)
