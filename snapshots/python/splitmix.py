"""splitmix(seed: uint64, bits: uint64[:], uniforms: float32[:]),
normalised by polykern from arithmetic.py.
"""

import polykern as pk
from numpy import float32, int32, uint64

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


@pk.kernel
def splitmix(seed: uint64, bits: Pointer[uint64], uniforms: Pointer[float32]) -> None:
    """The SplitMix64 generator: one output for each work-item."""
    i: int32 = pk.global_id(0)
    z: uint64 = seed + uint64(i + 1) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    z ^= z >> 31
    bits[i] = z
    uniforms[i] = float32(z >> 40) * 5.9604645e-08  # the top 24 bits fill a float32 exactly
