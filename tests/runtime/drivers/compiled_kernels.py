"""Kernels that strain what `kernel.compile` reports."""

import math

import polykern as pk

Vector = pk.Array1D[pk.float32]


@pk.kernel
def saxpy(a: pk.float32, x: Vector, y: Vector):
    i = pk.global_id()
    y[i] = a * x[i] + y[i]


@pk.kernel(group_size=1024)
def hoard(x: pk.Array2D[pk.float32], KEPT: pk.constexpr = 160, SHARED: pk.constexpr = 100):
    tile = pk.shared(SHARED, pk.float32)
    i = pk.local_id()
    kept = tuple(x[k, i] for k in range(KEPT))
    tile[i % SHARED] = kept[0]
    pk.barrier()
    for step in range(x.shape[0]):
        kept = tuple(kept[k] * kept[(k + 1) % KEPT] + tile[step] for k in range(KEPT))
    x[0, i] = kept[0]


@pk.kernel(group_size=64)
def tally(x: pk.Array2D[pk.int32], y: pk.Array2D[pk.float32]):
    counts = pk.private(128, pk.float32, fill=0)
    i = pk.local_id()
    for j in range(x.shape[0]):
        counts[x[j, i] & 127] += 1
    for k in range(128):
        y[k, i] = counts[k]


def quotient_and_root(x: Vector):
    i = pk.global_id()
    x[i] = math.sqrt(x[i]) + x[i] / x[i + 1]


exact = pk.kernel(quotient_and_root)
fast = pk.kernel(quotient_and_root, fast_math=True)
