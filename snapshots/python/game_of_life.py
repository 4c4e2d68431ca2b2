"""game_of_life(alive: bool[:, :], wraps: bool, out: bool[:, :]),
normalised by polykern from arithmetic.py.
"""

import numpy as np
import polykern as pk
from numpy import int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def floor_mod(a: int32, b: int32) -> int32:
    """Python's a % b, which has the sign of b."""
    rest: int32 = np.fmod(a, b)
    return rest + b if rest != 0 and (rest < 0) != (b < 0) else rest


@pk.kernel
def game_of_life(
    alive: ConstPointer[bool],
    alive_shape0: int32,
    alive_shape1: int32,
    wraps: bool,
    out: Pointer[bool],
    out_shape1: int32,
) -> None:
    y: int32 = pk.global_id(0)
    x: int32 = pk.global_id(1)
    rows: int32 = alive_shape0
    cols: int32 = alive_shape1
    neighbours: int32 = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            inside: bool = 0 <= y + dy and y + dy < rows and 0 <= x + dx and x + dx < cols
            if (inside or wraps) and dy | dx != 0:
                neighbours += int32(
                    alive[floor_mod(y + dy, rows) * alive_shape1 + floor_mod(x + dx, cols)]
                )
    out[y * out_shape1 + x] = (neighbours == 3) | (alive[y * alive_shape1 + x] & (neighbours == 2))
