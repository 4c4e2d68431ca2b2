"""Large shared arrays at a launch."""

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401

pytestmark = pytest.mark.needs("clang")


@pk.kernel(group_size=4)
def fill_and_sum(out, ROWS: pk.constexpr):
    marks = pk.shared(4, np.uint8)
    tile = pk.shared((ROWS, 4), np.int32)
    ends = pk.shared(4, np.int64)
    t = pk.local_id()
    marks[t] = t + 1
    ends[t] = -t
    for row in range(ROWS):
        tile[row, t] = row + t
    pk.barrier()
    total = marks[3 - t] + ends[3 - t]
    for row in range(ROWS):
        total += tile[row, 3 - t]
    out[t] = total


def test_dynamic_shared_arrays_do_not_overlap():
    out = np.zeros(4, np.int64)
    fill_and_sum(out, 4000, groups=1, device="cuda-emu")
    assert out.tolist() == [1 + sum(range(t, 4000 + t)) for t in (3, 2, 1, 0)]


@pytest.mark.parametrize("kind", ["cuda-emu", "hip-emu", "metal-emu"])
@pytest.mark.parametrize("excess", [1, 1 << 20])
def test_too_much_is_the_devices_error_and_not_the_targets(kind, excess):
    limit = pk.device(kind).shared_bytes
    with pytest.raises(pk.LaunchError, match=f"has {limit} for a group"):
        fill_and_sum(np.zeros(4, np.int64), limit // 16 + excess, groups=1, device=kind)
