"""Wide accesses, unrolled loops and vendor code."""

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()


@pk.kernel
def reverse_fours(x, out):
    i = 4 * pk.global_id()
    pk.store_vec(out, i, pk.load_vec(x, i, 4)[::-1])


def _fours(variant, dtype, view):
    @cases.of(reverse_fours, variant)
    def _(data):
        x, out = data.ints(2010, low=0, high=99, dtype=dtype), data.blank(2010, dtype=dtype)
        launch = Launch(x[view], out[view], ndrange=251)
        return launch.gives(out=x[view].reshape(-1, 4)[:, ::-1].ravel())


_fours("aligned", np.float32, slice(1004))
_fours("unaligned", np.int64, slice(1, 1005))
_fours("strided", np.float32, slice(0, 2008, 2))


@pk.kernel(group_size=32)
def stage_rows(x, out):
    """Seven values of each row pass through shared memory to the next work-item."""
    tile = pk.shared((32, 8), x.dtype)
    lid = pk.local_id()
    pk.store_vec(tile, (lid, 0), pk.load_vec(x, (pk.global_id(), 2), 7))
    pk.barrier()
    pk.store_vec(out[pk.global_id()], -7, pk.load_vec(tile[(lid + 1) % 32], 0, 7))


@cases.of(stage_rows)
def _(data):
    x = data.bits(64, 9, dtype=np.uint16)
    expected = np.roll(x[:, 2:].reshape(2, 32, 7), -1, axis=1).reshape(64, 7)
    return Launch(x, data.blank(64, 7, dtype=np.uint16), groups=2).gives(out=expected)


WEIGHTS = (0.5, 2, -1.5, 4)


@pk.kernel
def weigh_until_large(x, totals, stops):
    """Skips negative values, and stops at a large one."""
    i = pk.global_id()
    total = 0.0
    for k in pk.unroll(range(len(WEIGHTS))):
        if x[i, k] < 0:
            continue
        if x[i, k] > 0.7:
            break
        total += WEIGHTS[k] * x[i, k]
    totals[i], stops[i] = total, k


@cases.of(weigh_until_large)
def _(data):
    x = data.floats(203, 4)
    stopped = np.logical_or.accumulate(x > 0.7, axis=1)
    launch = Launch(x, data.blank(203), data.blank(203, dtype=np.int32), ndrange=203)
    return launch.gives(
        totals=np.where((x < 0) | stopped, 0, x) @ WEIGHTS,
        stops=np.minimum((~stopped).sum(axis=1), 3),
    )


@pk.native(
    cuda="__popc({a} ^ {b})",
    hip="__popc({a} ^ {b})",
    opencl="popcount({a} ^ {b})",
    cpu="__builtin_popcount({a} ^ {b})",
)
def distance(a: pk.uint32, b: pk.uint32) -> pk.int32:
    return pk.popcount(a ^ b)


ROTATE = """
    for (int k = 0; k < {row.shape[0]}; k++) {
        {row}[k] = {row}[k] << {count} | {row}[k] >> (32 - {count});
    }
"""


@pk.native(cuda=ROTATE, hip=ROTATE, sycl=ROTATE, metal=ROTATE, opencl=ROTATE, cpu=ROTATE)
def rotate_left(row: pk.Array1D[pk.uint32], count: pk.constexpr) -> None:
    for k in range(len(row)):
        row[k] = row[k] << count | row[k] >> (32 - count)


@pk.kernel
def vendor_bits(words, out):
    i = pk.global_id()
    rotate_left(words[i], 5)
    out[i] = distance(words[i, 0], words[i, 1])


@cases.of(vendor_bits)
def _(data):
    words = data.bits(101, 3, dtype=np.uint32)
    rotated = words << 5 | words >> 27
    launch = Launch(words, data.blank(101, dtype=np.int32), ndrange=101)
    return launch.gives(words=rotated, out=np.bitwise_count(rotated[:, 0] ^ rotated[:, 1]))
