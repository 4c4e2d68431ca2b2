"""awkward_comments(x: float32[:], out: float32[:]), normalised by polykern from names.py."""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def awkward_comments(x: ConstPointer[float32], out: Pointer[float32]) -> None:
    """A docstring with */ and /* in it, "quotes", {{ braces }} and {% more %}.

    #include <nothing> is text here, and so is this path: C:\\data\\
    """
    i: int32 = pk.global_id(0)  # ends in a backslash \
    value: float32 = x[i] + 1.0
    # */ out[i] = 0; /* and a trigraph ??/
    value *= 2.0
    # Température in °C, 温度
    out[i] = value
