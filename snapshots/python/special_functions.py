"""special_functions(x: float32[:], y: float32[:], out: float32[:, :]),
normalised by polykern from special_functions.py.
"""

import math
import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def special(
    x: float32, y: float32
) -> tuple[float32, float32, float32, float32, float32, float32, float32, float32, float32]:
    near_zero_0: float32 = np.log1p(np.fabs(x))
    near_zero_1: float32 = np.expm1(x)
    near_zero_2: float32 = math.erf(x)
    near_zero_3: float32 = math.erfc(x)
    exact_0: float32 = np.cbrt(x)
    exact_1: float32 = np.hypot(x, y)
    exact_2: float32 = math.remainder(x, y)
    return (
        near_zero_0,
        near_zero_1,
        near_zero_2,
        near_zero_3,
        exact_0,
        exact_1,
        exact_2,
        math.gamma(x),
        math.lgamma(np.fabs(x)),
    )


@pk.kernel
def special_functions(
    x: ConstPointer[float32], y: ConstPointer[float32], out: Pointer[float32], out_shape1: int32
) -> None:
    i: int32 = pk.global_id(0)
    special_result_0: float32
    special_result_1: float32
    special_result_2: float32
    special_result_3: float32
    special_result_4: float32
    special_result_5: float32
    special_result_6: float32
    special_result_7: float32
    special_result_8: float32
    (
        special_result_0,
        special_result_1,
        special_result_2,
        special_result_3,
        special_result_4,
        special_result_5,
        special_result_6,
        special_result_7,
        special_result_8,
    ) = special(x[i], y[i])
    for k in range(9):
        value: float32 = (
            (
                special_result_0
                if k == 0
                else (
                    special_result_1 if k == 1 else special_result_2 if k == 2 else special_result_3
                )
            )
            if k < 4
            else (
                special_result_4
                if k == 4
                else (
                    special_result_5
                    if k == 5
                    else (
                        special_result_6
                        if k == 6
                        else special_result_7 if k == 7 else special_result_8
                    )
                )
            )
        )
        out[k * out_shape1 + i] = value
