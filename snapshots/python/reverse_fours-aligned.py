"""reverse_fours(x: float32[:], out: float32[:]), normalised by polykern from tuned.py.

Assumes ndrange < 2**29.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def load4(source: ConstPointer[float32]) -> tuple[float32, float32, float32, float32]:
    return source[0], source[1], source[2], source[3]


def store4(
    target: Pointer[float32], v_0: float32, v_1: float32, v_2: float32, v_3: float32
) -> None:
    for k in pk.unroll(range(4)):
        target[k] = np.array([v_0, v_1, v_2, v_3], float32)[k]


@pk.kernel
def reverse_fours(x: ConstPointer[float32], out: Pointer[float32]) -> None:
    i: int32 = 4 * pk.global_id(0)
    loaded_0: float32
    loaded_1: float32
    loaded_2: float32
    loaded_3: float32
    loaded_0, loaded_1, loaded_2, loaded_3 = load4(x[i:])
    store4(out[i:], loaded_3, loaded_2, loaded_1, loaded_0)
