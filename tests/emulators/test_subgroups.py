"""Lanes that meet, in CUDA and HIP by hand: what the vendor leaves undefined must show."""

import pytest

from polykern.transpiler.errors import DeviceError
from tests.emulators.backends import CudaEmulator, HipEmulator
from tests.emulators.support import get, load, put, run, source

pytestmark = pytest.mark.needs("clang")

POISON = 0x7FF77FF7
CUDA = {
    "down": "a[i] = __shfl_down_sync(0xffffffff, i, n);",
    "halves": "a[i] = __ballot_sync(i < 16 ? 0xffff : 0xffff0000, i % 16 == 0);",
    "outside": "if (i < 16) a[i] = __shfl_sync(0xffff, i, 20);",
    "unordered": "__shared__ int t[64]; t[i] = i; __syncwarp(); a[i] = t[i ^ n];",
    "not_in_mask": "a[i] = __shfl_sync(0xfffffffe, i, 1);",
    "masks_differ": "__syncwarp(i ? 0xffffffff : 3);",
    "some_leave": "if (i != 3) __syncwarp();",
    "two_calls": "if (i == 3) __syncwarp(); else __syncwarp();",
    "group_barrier": "if (i == 3) __syncthreads(); else __syncwarp();",
    "load": "const int4 wide = *(const int4*)&a[n]; a[i] = wide.w + 1;",
    "store": "*(int4*)&a[n] = make_int4(1, 2, 3, 4);",
}


def runner(backend, bodies):
    driver = backend.open(0)
    sources = [source(driver.target, body) for body in bodies.values()]
    programs = dict(zip(bodies, load(driver, *sources), strict=True))

    def results(name, n=0, items=32):
        address, stream = put(driver, [0] * 128), driver.create_stream(0)
        run(programs[name], address, stream, n, items)
        return get(driver, address, items, stream)

    return results


@pytest.fixture(scope="module")
def cuda():
    return runner(CudaEmulator(), CUDA)


def test_a_delta_wraps_at_five_bits(cuda):
    assert cuda("down", 33) == [*range(1, 32), 31]


def test_a_lane_that_is_absent_or_outside_the_mask_gives_poison(cuda):
    assert cuda("down", 1, items=35)[31:] == [31, 33, 34, POISON]
    assert cuda("outside") == [POISON] * 16 + [0] * 16


def test_lanes_with_separate_masks_meet_separately(cuda):
    assert cuda("halves") == [1] * 16 + [1 << 16] * 16


def test_a_warp_barrier_orders_only_its_own_warp(cuda):
    assert cuda("unordered", 1, items=64) == [i ^ 1 for i in range(64)]
    assert POISON in cuda("unordered", 32, items=64)


@pytest.mark.parametrize("name", ["masks_differ", "some_leave", "two_calls", "group_barrier"])
def test_lanes_that_do_not_meet_are_a_fault(cuda, name):
    with pytest.raises(DeviceError, match="did not all reach the same subgroup operation"):
        cuda(name)


def test_a_lane_must_be_in_its_own_mask(cuda):
    with pytest.raises(DeviceError, match="not in its own mask"):
        cuda("not_in_mask")


def test_a_wide_access_must_be_aligned(cuda):
    assert cuda("store", 4)[:9] == [0, 0, 0, 0, 1, 2, 3, 4, 0]
    assert cuda("load", 64) == [1] * 32
    for name in ("load", "store"):
        with pytest.raises(DeviceError, match="misaligned"):
            cuda(name, 2)


@pytest.mark.parametrize("lanes", [8, 32, 64])
def test_a_wavefront_has_the_width_that_was_asked_for(lanes):
    backend = HipEmulator(lanes)
    hip = runner(backend, {"last": "a[i] = __shfl(i, -1) + 100 * warpSize;"})
    assert hip("last", items=64) == [(i | lanes - 1) + 100 * lanes for i in range(64)]
    assert backend.open(0).properties.subgroup_size == lanes
