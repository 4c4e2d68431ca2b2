"""wrap_around(a: uint16[:], b: uint16[:], out: int64[:, :]),
normalised by polykern from arithmetic.py.
"""

import polykern as pk
from numpy import int32, int64, uint16

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def wrap_around(
    a: ConstPointer[uint16], b: ConstPointer[uint16], out: Pointer[int64], out_shape1: int32
) -> None:
    """Narrow arithmetic wraps at every step, though C would widen it to an int."""
    i: int32 = pk.global_id(0)
    x: uint16 = a[i]
    y: uint16 = b[i]
    out[i] = int64((x + y) // 2)
    out[out_shape1 + i] = int64(x * y - 100)
    out[2 * out_shape1 + i] = int64(x << 3 >> 2)
    out[3 * out_shape1 + i] = int64(~x ^ -y)
    out[4 * out_shape1 + i] = int64(x - y > x)
    out[5 * out_shape1 + i] = int64(x)
