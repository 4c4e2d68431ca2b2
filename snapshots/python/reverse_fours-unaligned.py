"""reverse_fours(x: int64[:], out: int64[:]), normalised by polykern from tuned.py.

Assumes ndrange < 2**29.
"""

import numpy as np
import polykern as pk
from numpy import int32, int64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def load4(source: ConstPointer[int64]) -> tuple[int64, int64, int64, int64]:
    return source[0], source[1], source[2], source[3]


def store4(target: Pointer[int64], v_0: int64, v_1: int64, v_2: int64, v_3: int64) -> None:
    for k in pk.unroll(range(4)):
        target[k] = np.array([v_0, v_1, v_2, v_3], int64)[k]


@pk.kernel
def reverse_fours(x: ConstPointer[int64], out: Pointer[int64]) -> None:
    i: int32 = 4 * pk.global_id(0)
    loaded_0: int64
    loaded_1: int64
    loaded_2: int64
    loaded_3: int64
    loaded_0, loaded_1, loaded_2, loaded_3 = load4(x[i:])
    store4(out[i:], loaded_3, loaded_2, loaded_1, loaded_0)
