"""mandelbrot(xs: float32[:], ys: float32[:], limit: int, steps: int32[:, :]),
normalised by polykern from control_flow.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def mandelbrot(
    xs: ConstPointer[float32],
    ys: ConstPointer[float32],
    limit: int32,
    steps: Pointer[int32],
    steps_shape1: int32,
) -> None:
    """Count the steps that each point takes to escape."""
    row: int32 = pk.global_id(0)
    col: int32 = pk.global_id(1)
    x: float32 = 0.0
    y: float32 = 0.0
    n: int32 = 0
    while n < limit and x * x + y * y <= 4.0:
        next_y: float32 = 2.0 * x * y + ys[row]
        x = x * x - y * y + xs[col]
        y = next_y
        n += 1
    steps[row * steps_shape1 + col] = n
