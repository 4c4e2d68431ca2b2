"""wrap_around(a: int8[:], b: int8[:], out: int64[:, :]),
normalised by polykern from arithmetic.py.
"""

import polykern as pk
from numpy import int32, int64, int8

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def wrap_around(
    a: ConstPointer[int8], b: ConstPointer[int8], out: Pointer[int64], out_shape1: int32
) -> None:
    """Narrow arithmetic wraps at every step, though C would widen it to an int."""
    i: int32 = pk.global_id(0)
    x: int8 = a[i]
    y: int8 = b[i]
    out[i] = int64((x + y) >> 1)
    out[out_shape1 + i] = int64(x * y - 100)
    out[2 * out_shape1 + i] = int64(x << 3 >> 2)
    out[3 * out_shape1 + i] = int64(~x ^ -y)
    out[4 * out_shape1 + i] = int64(x - y > x)
    out[5 * out_shape1 + i] = int64(abs(x))
