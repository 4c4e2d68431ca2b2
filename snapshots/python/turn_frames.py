"""turn_frames(frames: float32[:, 3, 3], spin: float32[:, 3, 3], axes: float32[:, 3], dt: float),
normalised by polykern from small_arrays.py.

Assumes spin.shape[1] == 3, spin.shape[2] == 3, frames.shape[1] == 3, frames.shape[2] == 3 and
    axes.shape[1] == 3.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

float32x3 = np.ndarray

float32x3x3 = np.ndarray


def normalise(v: float32x3) -> float32x3:
    v = v / np.sqrt(v @ v)
    return v


def orthonormal(m: float32x3x3) -> float32x3x3:
    """Gram and Schmidt's process, on a copy."""
    q: float32x3x3 = m.copy()
    for i in range(3):
        for j in range(i):
            q[i] = q[i] - q[i] @ q[j] * q[j]
        q[i] = normalise(q[i])
    return q


def minimum(a: float32, b: float32) -> float32:
    """The smaller, or NaN if either is."""
    return a if a < b or np.isnan(a) else b


def maximum(a: float32, b: float32) -> float32:
    """The larger, or NaN if either is."""
    return a if a > b or np.isnan(a) else b


def clip_float32(a: float32, low: float32, high: float32) -> float32:
    """The nearest number from low to high, or NaN if any is."""
    return minimum(maximum(a, low), high)


def clip_float32x3(a: float32x3, b: float32, c: float32) -> float32x3:
    return np.array(
        [clip_float32(a[0], b, c), clip_float32(a[1], b, c), clip_float32(a[2], b, c)], float32
    )


def cross_(a: float32x3, b: float32x3) -> float32x3:
    return np.array(
        [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]], float32
    )


@pk.kernel
def turn_frames(
    frames: Pointer[float32], spin: ConstPointer[float32], axes: Pointer[float32], dt: float32
) -> None:
    """Products, views, and a helper that changes its argument."""
    p: int32 = pk.global_id(0)
    frame: float32x3x3 = orthonormal(
        (
            np.array([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]], float32)
            + dt
            * np.array(
                [
                    [spin[p * 9], spin[p * 9 + 1], spin[p * 9 + 2]],
                    [spin[p * 9 + 3], spin[p * 9 + 4], spin[p * 9 + 5]],
                    [spin[p * 9 + 6], spin[p * 9 + 7], spin[p * 9 + 8]],
                ],
                float32,
            )
        )
        @ np.array(
            [
                [frames[p * 9], frames[p * 9 + 1], frames[p * 9 + 2]],
                [frames[p * 9 + 3], frames[p * 9 + 4], frames[p * 9 + 5]],
                [frames[p * 9 + 6], frames[p * 9 + 7], frames[p * 9 + 8]],
            ],
            float32,
        )
    )
    frames[p * 9] = frame[0][0]
    frames[p * 9 + 1] = frame[0][1]
    frames[p * 9 + 2] = frame[0][2]
    frames[p * 9 + 3] = frame[1][0]
    frames[p * 9 + 4] = frame[1][1]
    frames[p * 9 + 5] = frame[1][2]
    frames[p * 9 + 6] = frame[2][0]
    frames[p * 9 + 7] = frame[2][1]
    frames[p * 9 + 8] = frame[2][2]
    value: float32x3 = clip_float32x3(
        cross_(frame[0], np.array([frame[0][1], frame[1][1], frame[2][1]], float32)), -0.5, 0.5
    )
    axes[p * 3] = value[0]
    axes[p * 3 + 1] = value[1]
    axes[p * 3 + 2] = value[2]
