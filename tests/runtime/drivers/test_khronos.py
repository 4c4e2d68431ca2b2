"""What SYCL and OpenCL leave to the device: subgroups, halves, wide atomics and printing."""

import dataclasses
import math
import operator

import ml_dtypes
import numpy as np
import pytest

import polykern as pk
from polykern.conformance._case import Data
from polykern.runtime.compile import cache
from polykern.transpiler.ir.types import Scalar
from tests.runtime.drivers.posing import PLATFORMS, on, opencl_device, variant

WIDTHS = (8, 16, 32, 64)
GROUP = (3, 5, 7)  # no row is a whole subgroup, and the last one is partial at every width
GROUPS = (2, 1, 2)
ITEMS = math.prod(GROUP)
TOTAL = ITEMS * math.prod(GROUPS)
NUMBERS = [scalar.dtype for scalar in Scalar if not scalar.is_complex]
WIDE = [np.dtype(name) for name in ("int32", "uint32", "int64", "uint64", "float32", "float64")]
HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]


def position():
    z, _, x = pk.group_id()
    return (z * GROUPS[2] + x) * ITEMS + pk.local_linear_id()


@pk.kernel(group_size=GROUP)
def exchange(values, moved, sources, steps, facts, votes):
    i = position()
    for k in pk.unroll(range(len(values))):
        moved[k][0, i] = pk.shuffle(values[k][i], sources[i])
    for k in range(len(steps)):
        facts[0, k, i] = pk.shuffle_up(i, steps[k])
        facts[1, k, i] = pk.shuffle_down(i, steps[k])
        facts[2, k, i] = pk.shuffle_xor(i, steps[k])
    z, y, x = pk.global_id()
    facts[3, 0, i] = (z * pk.global_size(1) + y) * pk.global_size(2) + x
    facts[3, 1, i] = pk.subgroup_id() * pk.subgroup_size() + pk.lane_id()
    facts[3, 2, i] = pk.subgroup_size()
    votes[0, i], votes[1, i] = pk.ballot(sources[i] > 20), pk.ballot(True)


def exchanging():
    data = Data()
    values = tuple(data.ints(TOTAL, low=-99, high=99).astype(dtype) for dtype in NUMBERS)
    values = (data.ints(TOTAL, low=0, high=2, dtype=bool), *values[1:])
    moved = tuple(np.zeros((1, TOTAL), v.dtype) for v in values)
    sources = data.ints(TOTAL, low=-3, high=67)
    sources[::17], sources[::19] = -(2**31), 2**31 - 1
    steps = np.int32([0, 1, 7, 33, 64, -1, -(2**31), 2**31 - 1])
    facts, votes = np.zeros((4, len(steps), TOTAL), np.int32), np.zeros((2, TOTAL), np.uint64)
    i = np.arange(TOTAL)

    def check(width):
        lane = i % ITEMS % width
        first, count = i - lane, np.minimum(width, ITEMS - (i % ITEMS - lane))

        def read(source):
            return np.where((source >= 0) & (source < count), first + source, i)

        for before, after in zip(values, moved, strict=True):
            assert after.tobytes() == before[read(sources)].tobytes(), before.dtype
        for k, step in enumerate(steps.tolist()):
            expected = [read(lane - step), read(lane + step), read(lane ^ step)]
            np.testing.assert_array_equal(facts[:3, k], expected, err_msg=f"by {step}")
        shape = [n for pair in zip(GROUPS, GROUP, strict=True) for n in pair]
        by_group = i.reshape(shape).transpose(0, 2, 4, 1, 3, 5).ravel()
        np.testing.assert_array_equal(facts[3, :3], [by_group, i % ITEMS, [width] * TOTAL])
        lanes = [sources[a : a + n] for a, n in zip(first, count, strict=True)]
        assert votes[0].tolist() == [sum(1 << k for k, s in enumerate(v) if s > 20) for v in lanes]
        assert votes[1].tolist() == [(1 << len(v)) - 1 for v in lanes]

    return exchange, (values, moved, sources, steps, facts, votes), {"groups": GROUPS}, check


@pk.kernel(group_size=GROUP)
def combine(values, results):
    i = position()
    for k in pk.unroll(range(len(values))):
        v, out = values[k][i], results[k]
        out[0, i] = pk.subgroup_reduce(operator.add, v)
        out[1, i] = pk.subgroup_scan(operator.add, v)
        out[2, i] = pk.subgroup_reduce(max, v)
        out[3, i] = pk.subgroup_scan(min, v)
        out[4, i] = pk.group_reduce(operator.add, v)
        out[5, i] = pk.group_scan(operator.add, v)
        out[6, i] = pk.group_reduce(max, v)
        out[7, i] = pk.group_scan(min, v)


def combining():
    numbers = Data().ints(TOTAL, low=-999, high=999, dtype=np.int64)
    values = numbers.astype(np.uint32), numbers << 33, numbers.astype(np.float32)
    values[2][ITEMS + 50] = np.nan
    results = tuple(np.zeros((8, TOTAL), v.dtype) for v in values)

    def rows(run):
        total, most = np.full_like(run, run.sum(dtype=run.dtype)), np.full_like(run, run.max())
        return [total, run.cumsum(dtype=run.dtype), most, np.minimum.accumulate(run)]

    def check(width):
        for given, result in zip(values, results, strict=True):
            groups = given.reshape(-1, ITEMS)
            subgroups = [group[k : k + width] for group in groups for k in range(0, ITEMS, width)]
            expected = [np.hstack(list(map(rows, runs))) for runs in (subgroups, groups)]
            np.testing.assert_array_equal(result, np.vstack(expected))

    return combine, (values, results), {"groups": GROUPS}, check


@pk.kernel(group_size=(2, 3))
def narrow_group(out):
    k = pk.local_linear_id()
    out[0, k], out[1, k] = pk.subgroup_size(), pk.num_subgroups()
    out[2, k], out[3, k] = pk.shuffle_down(k, 4), pk.subgroup_reduce(min, k + 1)


def in_a_narrow_group():
    out = np.zeros((4, 6), np.int32)

    def check(width):
        assert out.tolist() == [[width] * 6, [1] * 6, [4, 5, 2, 3, 4, 5], [1] * 6]

    return narrow_group, (out,), {"groups": (1, 1)}, check


@pk.kernel
def half_arithmetic(pairs, scales, wide, results):
    i = pk.global_id()
    for k in pk.unroll(range(len(pairs))):
        a, b, out = pairs[k][0, i], pairs[k][1, i], results[k]
        out[0, i], out[1, i], out[2, i], out[3, i] = a + b, a * b, a / b, -a - scales[k]
        out[4, i] = a if a < b else 0.1
        out[5, i] = wide[i]
        out[6, i] = (a + b) - b


def with_halves():
    data, count = Data(), 1 << 16
    bits = np.stack([np.arange(count, dtype=np.uint16), data.bits(count, dtype=np.uint16)])
    pairs = tuple(bits.view(dtype) for dtype in HALVES)
    scales = tuple(dtype.type(1.5) for dtype in HALVES)
    wide = data.floats(count, low=-4, high=4)
    results = tuple(np.zeros((7, count), dtype) for dtype in HALVES)

    def check(width):
        for (a, b), scale, result in zip(pairs, scales, results, strict=True):
            with np.errstate(all="ignore"):
                least = np.where(a < b, a, a.dtype.type(0.1))
                rows = [a + b, a * b, a / b, -a - scale, least, wide.astype(a.dtype), (a + b) - b]
                for row, expected in zip(result, rows, strict=True):
                    np.testing.assert_array_equal(row.astype("f4"), expected.astype("f4"))

    return half_arithmetic, (pairs, scales, wide, results), {"ndrange": count}, check


def update(table, v):
    pk.atomic_add(table, 0, v)
    pk.atomic_sub(table, 1, v)
    pk.atomic_min(table, 2, v)
    pk.atomic_max(table, 3, v)
    pk.atomic_add(table, 5, pk.atomic_exchange(table, 4, v))
    pk.atomic_add(table, 7, pk.atomic_cas(table, 6, 50, 7))
    pk.atomic_store(table, 8, 9)


@pk.kernel(group_size=100)
def contend(tables, initial):
    lid = pk.local_id()
    for k in pk.unroll(range(len(tables))):
        shared = pk.shared(9, tables[k].dtype)
        if lid < 9:
            pk.atomic_store(shared, lid, pk.atomic_load(initial[k], lid))
        pk.barrier()
        update(shared, shared.dtype.type(lid))
        update(tables[k][0], shared.dtype.type(lid))
        pk.barrier()
        if lid < 9:
            tables[k][1, lid] = pk.atomic_load(shared, lid)


def with_atomics():
    initial = tuple(np.array([0, 5000, 50, 50, 0, 0, 50, 0, 0], dtype) for dtype in WIDE)
    tables = tuple(np.stack([row, row]) for row in initial)

    def check(width):
        for row in (row.tolist() for table in tables for row in table):
            assert [*row[:4], row[4] + row[5], *row[6:]] == [4950, 50, 0, 99, 4950, 7, 743, 9]

    return contend, (tables, initial), {"groups": 1}, check


@pk.kernel
def report(big, small, half):
    i = pk.global_id()
    print(f"{i}: 100%lld {big} {small[i]} {half} {i < 1}")
    print(i, "é", np.uint64(big), np.float64(0.1))


def printing():
    arguments = np.int64(-(2**40)), np.int8([-5] * 300), np.float16(0.25)
    return report, arguments, {"ndrange": 300}, None


SCENES = [
    *((exchanging, {"subgroup_size": width}) for width in WIDTHS),
    *((combining, {"subgroup_size": width}) for width in (8, 64)),
    (in_a_narrow_group, {}),
    (in_a_narrow_group, {"subgroups": False}),
    (with_halves, {"half_arithmetic": False}),
    *((scene, {}) for scene in (with_halves, with_atomics, printing)),
]


def named(value):
    return getattr(value, "__name__", None) or "".join(f"{k}={v}" for k, v in value.items())


@pytest.fixture(scope="module")
def sycl():
    """With every scene compiled, in one run of icpx for all the variants."""
    compilations = []
    for scene, features in SCENES:
        kernel, arguments, launch, _ = scene()
        device = variant("sycl", **features)
        compilations.append(kernel._prepare(arguments, launch | {"device": device}).compilation)
    fresh = [each for each in compilations if each.source]
    binaries = pk.device("sycl")._context.driver.compiler.compile([each.source for each in fresh])
    for compilation, binary in zip(fresh, binaries, strict=True):
        compilation.binary = binary
    return "sycl"


@pytest.fixture(scope="module")
def intel():
    return opencl_device(PLATFORMS["intel"])


@pytest.fixture(scope="module")
def pocl():
    return opencl_device(PLATFORMS["pocl"])


@pytest.fixture
def device(request):
    return request.getfixturevalue(request.param)


def play(scene, device):
    kernel, arguments, launch, check = scene()
    kernel(*arguments, **launch, device=device)
    if check:
        check(pk.device(device).subgroup_size)


@on("sycl", "intel")
@pytest.mark.parametrize(("scene", "features"), SCENES[:-1], ids=named)
def test_intels_device_is_right_with_any_features(device, scene, features):
    play(scene, variant(device, **features))


@on("pocl")
@pytest.mark.parametrize("scene", [in_a_narrow_group, with_halves, with_atomics], ids=named)
def test_a_device_with_no_subgroups_and_no_halves_is_right(device, scene):
    assert pk.device(device).subgroup_size == 32
    play(scene, device)


@on("sycl", "intel", "pocl")
def test_every_line_is_out_when_the_launch_returns(device, capfd):
    play(printing, variant(device))
    lines = capfd.readouterr().out.splitlines()
    assert len(lines) == 600
    for i in range(300):
        first = lines.index(f"{i}: 100%lld {-(2**40)} -5 0.25 {i < 1}")
        assert first < lines.index(f"{i} é {2**64 - 2**40} 0.1")


@on("sycl", "intel")
def test_a_device_without_wide_atomics_refuses_them_at_the_line(device):
    with pytest.raises(
        pk.UnsupportedError, match=r"(?s)no 64-bit atomics.*pk\.atomic_store\(shared"
    ):
        play(with_atomics, variant(device, wide_atomics=False))


@on("intel")
def test_a_flat_group_keeps_its_ids_when_launched_in_pieces(device, monkeypatch):
    context = pk.device(name := variant(device, subgroup_size=32, subgroups=True))._context
    limits = dataclasses.replace(context.properties, max_groups=(1, 1, 1))
    monkeypatch.setattr(context.driver, "properties", limits)
    play(exchanging, name)


@on("pocl")
def test_a_helper_that_is_not_inlined_sees_shared_memory(device):
    def mixed(row, i):
        total = row[i]
        for k in pk.unroll(range(40)):
            total = total * 3 + row[(i + k) % 8] // (k + 1)
        return total

    @pk.kernel(group_size=8)
    def staged(out):
        i, row = pk.local_id(), pk.shared(8, np.uint32)
        row[i] = out[i]
        pk.barrier()
        out[i] = mixed(row, i) - mixed(row, 7 - i)

    found, expected = np.arange(100, 900, 100, np.uint32), np.arange(100, 900, 100, np.uint32)
    staged(found, groups=1, device=device)
    staged(expected, groups=1, device="cpu")
    np.testing.assert_array_equal(found, expected)


@on("intel", "pocl")
def test_a_kernels_nan_has_the_bits_of_numpys(device):
    @pk.kernel
    def claim(single, double):
        pk.atomic_cas(single, 0, np.nan, 1)
        pk.atomic_cas(double, 0, np.nan, 2)

    single, double = np.float32([np.nan]), np.float64([np.nan])
    claim(single, double, ndrange=1, device=device)
    assert (single[0], double[0]) == (1, 2)


@on("intel")
def test_the_cache_keeps_widths_apart(device, monkeypatch, tmp_path):
    monkeypatch.setenv("POLYKERN_CACHE_DIR", str(tmp_path))

    @pk.kernel(group_size=64)
    def width(out):
        out[0] = pk.subgroup_size()

    out = np.zeros(2, np.int32)
    names = [variant(device, subgroup_size=size) for size in (8, 64)]
    before = cache.summary().entries
    for k, name in enumerate(names):
        width(out[k:], groups=1, device=name)
    assert (out.tolist(), cache.summary().entries - before) == ([8, 64], 2)
