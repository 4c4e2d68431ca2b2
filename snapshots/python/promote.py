"""promote(small: int8[:], byte: uint8[:], signed: int32[:], unsigned: uint32[:], whole: int64[:,
:], real: float32[:, :]),
normalised by polykern from arithmetic.py.
"""

import polykern as pk
from numpy import float32, int16, int32, int64, int8, uint32, uint8

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def pow_by_squaring(base: int64, exponent: int64) -> int64:
    """base ** exponent, by squaring."""
    result: int64 = base if exponent & 1 != 0 else 1
    while exponent > 1:
        exponent >>= 1
        base *= base
        if exponent & 1 != 0:
            result *= base
    return result


def int_pow(base: int64, exponent: int64) -> int64:
    """base ** exponent, truncated if the exponent is negative."""
    if exponent < 0 and base != 1 and base != -1:
        return 0
    return pow_by_squaring(base, exponent)


@pk.kernel
def promote(
    small: ConstPointer[int8],
    byte: ConstPointer[uint8],
    signed_: ConstPointer[int32],
    unsigned_: ConstPointer[uint32],
    whole: Pointer[int64],
    whole_shape1: int32,
    real: Pointer[float32],
    real_shape1: int32,
) -> None:
    """Mixed operands take NumPy's type, and integers compare by value."""
    i: int32 = pk.global_id(0)
    whole[i] = int64(int16(small[i]) * int16(byte[i]))  # int16
    whole[whole_shape1 + i] = int64(signed_[i]) + int64(unsigned_[i])  # int64
    whole[2 * whole_shape1 + i] = int64(int64(signed_[i]) < int64(unsigned_[i]))
    whole[3 * whole_shape1 + i] = int_pow(int64(small[i]), 7)
    whole[4 * whole_shape1 + i] = int64(
        int32(byte[i] > 99) + int32(small[i] > 0)
    )  # bools count, as in Python
    whole[5 * whole_shape1 + i] = int64(uint8(signed_[i]))
    real[i] = float32(small[i]) / float32(byte[i] | 1)
    real[real_shape1 + i] = float32(byte[i]) * 0.1
