"""shuffles(x: int64[:], lanes: int32[:], out: int64[:, :]),
normalised by polykern from subgroups.py.
"""

import polykern as pk
from numpy import int32, int64, int8

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel(group_size=(70,))
def shuffles(
    x: ConstPointer[int64], lanes: ConstPointer[int32], out: Pointer[int64], out_shape1: int32
) -> None:
    i: int32 = pk.global_id(0)
    v: int64 = x[i]
    shuffled: int64 = pk.shuffle(v, lanes[i])
    out[i] = shuffled
    shuffled_2: int64 = pk.shuffle_up(v, 3)
    out[out_shape1 + i] = shuffled_2
    shuffled_3: int64 = pk.shuffle_down(v, 5)
    out[2 * out_shape1 + i] = shuffled_3
    shuffled_4: int64 = pk.shuffle_xor(v, 9)
    out[3 * out_shape1 + i] = shuffled_4
    # A tuple moves as a whole, whatever the types of its items.
    small: int8 = pk.shuffle_xor(int8(i % 100), 1)
    negative: bool = pk.shuffle_xor(v < 0, 1)
    out[4 * out_shape1 + i] = int64(-small if negative else small)
