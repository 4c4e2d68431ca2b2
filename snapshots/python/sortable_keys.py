"""sortable_keys(x: float32[:], keys: uint32[:], negated: float32[:]),
normalised by polykern from arithmetic.py.
"""

import polykern as pk
from numpy import float32, int32, uint32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def sortable_keys(
    x: ConstPointer[float32], keys: Pointer[uint32], negated: Pointer[float32]
) -> None:
    """Integers that sort as the floats do, for a radix sort."""
    i: int32 = pk.global_id(0)
    bits: uint32 = pk.bitcast(x[i], uint32)
    keys[i] = ~bits if bits >> 31 != 0 else bits | 0x80000000
    negated[i] = pk.bitcast(bits ^ 0x80000000, float32)
