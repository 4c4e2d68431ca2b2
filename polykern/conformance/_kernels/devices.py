"""Launches that try a driver, not a target. They are no part of the corpus's snapshots."""

import math

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Data, Launch
from polykern.transpiler.ir.types import Scalar

views, empties, grids, floats, subnormals = Cases(), Cases(), Cases(), Cases(), Cases()

DTYPES = tuple(scalar.dtype.name for scalar in Scalar)
PAST_A_GRID = 66_001  # CUDA and HIP stop at about 65,535 groups in y and in z


@pk.kernel
def step(source, target, k):
    """Two steps with different `k` do not commute, so their order shows."""
    i = pk.global_id()
    target[i] = 3 * source[i] + k


@pk.kernel
def look_up(table, index, found):
    i = pk.global_id()
    found[i] = table[index[i]]


def stepped(values, *ks: int):
    for k in ks:
        values = 3 * values + k
    return values


def _ints(data, *shape):
    return data.ints(*shape, low=-99, high=99)


@views.of(step)
def _(data):
    x = _ints(data, 1001)
    return Launch(x, _ints(data, 1001), 1, ndrange=1001).gives(target=stepped(x, 1))


@views.of(step, "in place")
def _(data):
    x = _ints(data, 1001)
    return Launch(x, x, 1, ndrange=1001).gives(target=stepped(x, 1))


@views.of(step, "offset")
def _(data):
    x = _ints(data, 300)[7:108]
    return Launch(x, _ints(data, 300)[33:134], 1, ndrange=101).gives(target=stepped(x, 1))


@views.of(step, "reversed")
def _(data):
    x = _ints(data, 400)[302::-3]
    return Launch(x, _ints(data, 300)[-9:90:-2], 1, ndrange=101).gives(target=stepped(x, 1))


@views.of(step, "interleaved")
def _(data):
    x = _ints(data, 202)
    return Launch(x[::2], x[1::2], 1, ndrange=101).gives(target=stepped(x[::2], 1))


@views.of(step, "broadcast")
def _(data):
    x = np.broadcast_to(_ints(data, 1), 101)
    return Launch(x, _ints(data, 202)[::2], 1, ndrange=101).gives(target=stepped(x, 1))


@views.of(step, "partly written")
def _(data):
    x, y = _ints(data, 101), _ints(data, 101)
    return Launch(x, y, 1, ndrange=40).gives(target=[*stepped(x[:40], 1), *y[40:]])


@pk.kernel
def relay(first, second, out):
    i = pk.global_id()
    first[2 * i + 1] = i
    out[i] = second[2 * i]


@views.of(relay, "overlapping")
def _(data):
    x, out = _ints(data, 203), _ints(data, 101)
    first = x[:-1].copy()
    first[1::2] = range(101)
    return Launch(x[:-1], x[1:], out, ndrange=101).gives(first=first, out=range(101))


@pk.kernel
def count_truths(mask, records, out):
    i = pk.global_id()
    record = records[i]
    out[0, i] = mask[i]
    out[1, i] = mask[i] == record["on"]
    out[2, i] = (mask[i] & (i >= 0)) + (not mask[i]) * 2 + (records[i]["on"] ^ True) * 4
    out[3, i] = sum(pk.load_vec(mask, i // 4 * 4, 4))


@views.of(count_truths, "bytes as bools")
def _(data):
    mask = np.uint8([0, 1, 2, 255, 128, 0, 0, 64] * 9)
    records = np.zeros(len(mask), [("on", np.uint8), ("size", np.uint8)])
    records["on"] = -mask
    on = mask != 0
    out = [on, np.ones_like(on), np.where(on, 1, 6), on.reshape(-1, 4).sum(1).repeat(4)]
    as_bools = mask.view(bool), records.view([("on", bool), ("size", np.uint8)])
    return Launch(*as_bools, _ints(data, 4, len(mask)), ndrange=len(mask)).gives(out=out)


@pk.kernel
def pun(floats, bits, out):
    floats[0] = 1
    bits[0] = 0x40000000  # 2.0
    out[0] = floats[0]


@pk.kernel
def number(out):
    i, j, k = pk.global_id()
    out[i, j, k] += (i * out.shape[1] + j) * out.shape[2] + k


def _numbering(out):
    return Launch(out, ndrange=out.shape).gives(out=out + np.arange(out.size).reshape(out.shape))


@views.of(number, "transposed window")
def _(data):
    return _numbering(_ints(data, 9, 11, 13)[1:8, ::-2, 2:9:3].transpose(2, 0, 1))


@pk.kernel
def measure(x, out):
    out[pk.global_id()] = len(x) + (x[0] if len(x) else 0)


@empties.of(step, "no work-items")
def _(data):
    x = _ints(data, 5)
    return Launch(_ints(data, 5), x, 1, ndrange=0).gives(target=x)


@empties.of(number, "no columns")
def _(data):
    x = _ints(data, 3, 5, 7)
    return Launch(x, ndrange=(3, 0, 7)).gives(out=x)


@empties.of(step, "empty arrays")
def _(data):
    return Launch(_ints(data, 0), _ints(data, 0), 1, ndrange=0).gives(target=[])


@empties.of(measure, "an empty argument")
def _(data):
    return Launch(_ints(data, 0), _ints(data, 3), ndrange=3).gives(out=[0, 0, 0])


@pk.kernel(group_size=(1, 1, 2))
def number_groups(out):
    i, j, k = pk.group_id()
    _, rows, columns = pk.num_groups()
    pk.atomic_add(out, (i * rows + j) * columns + k, i + 2 * j + 3 * k + pk.local_id(2))


def _numbering_groups(data, *groups):
    out = _ints(data, np.prod(groups))
    i, j, k = np.indices(groups)
    return Launch(out, groups=groups).gives(out=out + (2 * (i + 2 * j + 3 * k) + 1).ravel())


@empties.of(number_groups, "no groups")
def _(data):
    x = _ints(data, 5)
    return Launch(x, groups=(2, 0, 1)).gives(out=x)


grids.of(number_groups, "deep")(lambda data: _numbering_groups(data, PAST_A_GRID, 1, 2))
grids.of(number_groups, "tall")(lambda data: _numbering_groups(data, 2, PAST_A_GRID, 1))
grids.of(number, "deep")(lambda data: _numbering(_ints(data, PAST_A_GRID, 17, 9)))
grids.of(number, "tall")(lambda data: _numbering(_ints(data, 1, 4 * PAST_A_GRID, 3)))


@pk.kernel
def arithmetic(x, y, out):
    i = pk.global_id()
    out[0, i] = x[i] * y[i]
    out[1, i] = (x[i] + y[i]) - y[i]
    out[2, i] = x[i] - x[i]
    out[3, i] = x[i] * 0
    out[4, i] = x[i] != x[i]
    out[5, i] = not x[i] < y[i]


def _exactly(data, x, y):
    x, y = np.float32(x), np.float32(y)
    out = [x * y, (x + y) - y, x - x, x * 0, x != x, ~(x < y)]
    return Launch(x, y, data.blank(6, len(x)), ndrange=len(x)).gives(0, out=out)


@floats.of(arithmetic, "NaN, infinity and rounding")
def _(data):
    return _exactly(data, [np.nan, 1, np.inf, -np.inf, 1, 3e38], [1, np.nan, 0, np.inf, 1e9, 3e38])


@subnormals.of(arithmetic, "subnormals")
def _(data):
    return _exactly(data, [2.0**-140, 2.0**-120, 2.0**-149, 0], [2.0**30, 2.0**-20, 0, 2.0**-149])


@pk.kernel(fast_math=True)
def classify(x, out):
    i = pk.global_id()
    out[0, i] = math.isfinite(x[i])
    out[1, i] = x[i] == -math.inf
    out[2, i] = math.isnan(x[i] * 0)
    out[3, i] = math.isinf(pk.rsqrt(abs(x[i])))
    out[4, i] = math.isinf(math.exp(x[i]))
    out[5, i] = abs(math.tanh(x[i])) > 0.99


@floats.of(classify, "fast math")
def _(data):
    x = np.float32([0, 1, 100, -100, np.inf, -np.inf, np.nan] * 9)
    out = [np.isfinite(x), x == -np.inf, ~np.isfinite(x), x == 0, x >= 100, abs(x) >= 100]
    return Launch(x, _ints(data, 6, len(x)), ndrange=len(x)).gives(out=out)


def determinant(a, b, c, d):
    return a * d - b * c


@pk.kernel(fma=False)
def unfused(x, z, out, products):
    i = pk.global_id()
    out[0, i] = x[0, i] * x[1, i] + x[2, i]
    out[1, i] = determinant(x[0, i], x[1, i], x[2, i], x[3, i])
    products[i] = z[0, i] * z[1, i]


@floats.of(unfused, "every rounding")
def _(data):
    a, b, c, d = x = data.floats(4, 101)
    z = (x[::2] + 1j * x[1::2]).astype(np.complex64)
    products = determinant(a, b, d, c) + 1j * (a * d + b * c)
    launch = Launch(x, z, data.blank(2, 101), data.blank(101, dtype=np.complex64), ndrange=101)
    return launch.gives(0, out=[a * b + c, determinant(*x)], products=products)


@pk.kernel
def choose(x, fallback, out):
    i = pk.global_id()
    out[i] = x[i] if i % 2 else fallback


def choosing(data: Data, dtype: str) -> Launch:
    """Passes a dtype by pointer and by value."""
    x = data.bits(7, dtype=dtype) if np.dtype(dtype).kind in "iu" else data.floats(7, dtype=dtype)
    out = np.where(np.arange(7) % 2, x, x[2])
    return Launch(x, x[2], np.zeros(7, dtype), ndrange=7).gives(0, out=out)


@pk.kernel
def mirror(x, words: pk.constexpr):
    """Reverses `x` through the far end of shared memory."""
    tile = pk.shared(words, x.dtype)
    i = pk.local_id()
    tile[words - 1 - i] = x[i]
    pk.barrier()
    x[i] = tile[words - pk.group_size() + i]


def mirroring(data, items, words):
    x = _ints(data, items)
    return Launch(x, words, groups=1, group_size=items).gives(x=x[::-1])
