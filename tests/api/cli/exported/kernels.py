"""What main.cpp launches."""

from typing import NamedTuple

import polykern as pk


class Cell(NamedTuple):
    tag: pk.int8
    value: pk.int64


@pk.kernel
def saxpy(a: float, x: pk.Array1D[pk.float32], y: pk.Array1D[pk.float32], error: int):
    i = pk.global_id()
    y[i] = a * x[i] + y[i] + error  # "größe" ??/ \ %d


@pk.kernel(group_size=(4, 8))
def transpose(a: pk.Array2D[pk.int64], out: pk.Array2D[pk.int64], padding: int):
    tile = pk.shared((4, 8 + padding), a.dtype)
    y, x = pk.local_id()
    i, j = pk.global_id()
    if i < a.shape[0] and j < a.shape[1]:
        tile[3 - y, 7 - x] = a[i, j]
    pk.barrier()
    if i < a.shape[0] and j < a.shape[1]:
        out[j, i] = tile[3 - y, 7 - x]


@pk.kernel(fast_math=True)
def number(cells: pk.Array4D[Cell], gain: pk.bfloat16, negate: bool):
    a, b, c, d = pk.global_id()
    value = 1000 * a + 100 * b + 10 * c + d
    cells[a, b, c, d] = Cell(pk.float32(gain), -value if negate else value)
