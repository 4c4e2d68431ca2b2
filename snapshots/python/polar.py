"""polar(a: float32[:, 3, 3], rotation: float32[:, 3, 3], inverse: float32[:, 3, 3]),
normalised by polykern from mathematics.py.

Assumes a.shape[1] == 3, a.shape[2] == 3, rotation.shape[1] == 3, rotation.shape[2] == 3,
    inverse.shape[1] == 3 and inverse.shape[2] == 3.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

float32x2 = np.ndarray

float32x3 = np.ndarray

float32x3x3 = np.ndarray


def matters(off_diagonal: float32, a: float32, d: float32) -> bool:
    """Whether an element counts beside the smaller of those on its diagonal. NaN does."""
    return not np.fabs(off_diagonal) <= 1.1920929e-07 * np.fmin(np.fabs(a), np.fabs(d))


def turn_of(tangent: float32) -> float32x2:
    cosine: float32 = pk.rsqrt(1.0 + tangent * tangent)
    return np.array([cosine, tangent * cosine], float32)


def direction(x: float32, y: float32) -> float32x2:
    """The turn that takes (x, y) to the first axis."""
    steepest: float32 = 7.0368744e13
    return turn_of(np.fmin(np.fmax(y / x, -steepest), steepest) if y != 0.0 else 0.0)


def jacobi_rotation(a: float32, b: float32, d: float32) -> tuple[float32x2, float32x2]:
    """The smaller turn that makes [[a, b], [b, d]] diagonal, and that diagonal."""
    if not matters(b, a, d):  # a turn that only rounding errors chose would undo earlier ones
        return np.array([1.0, 0.0], float32), np.array([a, d], float32)
    ratio: float32 = (0.5 * a - 0.5 * d) / b  # the cotangent of twice the angle
    root: float32 = np.fmin(
        np.sqrt(1.0 + ratio * ratio), 1.0 + np.fabs(ratio)
    )  # the square may overflow
    tangent: float32 = 1.0 / (ratio + np.copysign(root, ratio))
    return turn_of(tangent), np.array([a + tangent * b, d - tangent * b], float32)


def svd_rotations(
    a: float32, b: float32, c: float32, d: float32
) -> tuple[float32x2, float32x2, float32x2]:
    """The turns of rows and columns that make [[a, b], [c, d]] diagonal, and that diagonal."""
    turn: float32x2 = direction(0.5 * a + 0.5 * d, 0.5 * c - 0.5 * b)  # makes it symmetric
    x: float32 = turn[0]
    y: float32 = turn[1]
    right: float32x2
    diagonal: float32x2
    right, diagonal = jacobi_rotation(x * a + y * c, x * b + y * d, x * d - y * b)
    left: float32x2 = np.array([x * right[0] - y * right[1], y * right[0] + x * right[1]], float32)
    return left, right, diagonal


def rotated(x: float32x3, y: float32x3, turn: float32x2) -> tuple[float32x3, float32x3]:
    """A turn is the cosine and the sine of an angle."""
    return turn[0] * x + turn[1] * y, turn[0] * y - turn[1] * x


def transpose(a: float32x3x3) -> float32x3x3:
    return np.array(
        [[a[0][0], a[1][0], a[2][0]], [a[0][1], a[1][1], a[2][1]], [a[0][2], a[1][2], a[2][2]]],
        float32,
    )


def fabs_float32x3(a: float32x3) -> float32x3:
    return np.array([np.fabs(a[0]), np.fabs(a[1]), np.fabs(a[2])], float32)


def svd(matrix: float32x3x3) -> tuple[float32x3x3, float32x3x3]:
    """U, the descending singular values and Vh, of a matrix that is not wide."""
    n: int32 = 3
    pairs: int32 = n * (n - 1) // 2
    a: float32x3x3 = matrix.copy()
    ut: float32x3x3 = np.array([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]], float32)
    vt: float32x3x3 = np.array([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]], float32)
    for _sweep in range(40):
        is_diagonal: bool = True
        for k in pk.unroll(range(pairs)):
            p: int32 = k % n  # each pair once
            q: int32 = (k + k // n + 1) % n
            if matters(np.fabs(a[p][q]) + np.fabs(a[q][p]), a[p][p], a[q][q]):
                is_diagonal = False
                left: float32x2
                right: float32x2
                diagonal: float32x2
                left, right, diagonal = svd_rotations(a[p][p], a[p][q], a[q][p], a[q][q])
                rotated_result_0: float32x3
                rotated_result_1: float32x3
                rotated_result_0, rotated_result_1 = rotated(a[p], a[q], left)
                a[p] = rotated_result_0
                a[q] = rotated_result_1
                columns: float32x3x3 = transpose(a)
                rotated_result_0_2: float32x3
                rotated_result_1_2: float32x3
                rotated_result_0_2, rotated_result_1_2 = rotated(columns[p], columns[q], right)
                columns[p] = rotated_result_0_2
                columns[q] = rotated_result_1_2
                a = transpose(columns)
                a[p][p] = diagonal[0]
                a[p][q] = 0.0
                a[q][p] = 0.0
                a[q][q] = diagonal[1]
                rotated_result_0_3: float32x3
                rotated_result_1_3: float32x3
                rotated_result_0_3, rotated_result_1_3 = rotated(ut[p], ut[q], left)
                ut[p] = rotated_result_0_3
                ut[q] = rotated_result_1_3
                rotated_result_0_4: float32x3
                rotated_result_1_4: float32x3
                rotated_result_0_4, rotated_result_1_4 = rotated(vt[p], vt[q], right)
                vt[p] = rotated_result_0_4
                vt[q] = rotated_result_1_4
        if is_diagonal:
            break
    s: float32x3 = fabs_float32x3(np.array([a[0][0], a[1][1], a[2][2]], float32))
    for p in pk.unroll(range(n)):
        if a[p][p] < 0.0:
            ut[p] = -ut[p]
    for _ in pk.unroll(range(n - 1)):  # a bubble sort
        for p in pk.unroll(range(n - 1)):
            if s[p] < s[p + 1]:
                next: float32 = s[p]
                s[p] = s[p + 1]
                s[p + 1] = next
                index: int32 = p + 1
                next_2: float32x3 = ut[p].copy()
                ut[p] = ut[index]
                ut[p + 1] = next_2
                index_2: int32 = p + 1
                next_3: float32x3 = vt[p].copy()
                vt[p] = vt[index_2]
                vt[p + 1] = next_3
    return transpose(ut), vt


def cross_(a: float32x3, b: float32x3) -> float32x3:
    return np.array(
        [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]], float32
    )


def cofactors(a: float32x3x3) -> float32x3x3:
    return np.array([cross_(a[1], a[2]), cross_(a[2], a[0]), cross_(a[0], a[1])], float32)


def sum(a: float32x3x3) -> float32:
    return a[0][0] + a[0][1] + a[0][2] + a[1][0] + a[1][1] + a[1][2] + a[2][0] + a[2][1] + a[2][2]


def fabs_float32x3x3(a: float32x3x3) -> float32x3x3:
    return np.array([fabs_float32x3(a[0]), fabs_float32x3(a[1]), fabs_float32x3(a[2])], float32)


def is_far_from_singular(a: float32x3x3, determinant: float32) -> bool:
    """Whether the cofactors lost few digits, and none to overflow or underflow."""
    size: float32 = sum(fabs_float32x3x3(a))
    volume: float32 = size * size * size
    least: float32 = 9.8607613e-32
    return least + volume / 512.0 < np.fabs(determinant) and np.fabs(determinant) < 1.0 / least


def exponent_of(x: float32) -> int32:
    bits: int32 = pk.bitcast(x, int32)
    return ((bits >> 23) & 255) - 127


def scale_for(size: float32) -> float32:
    """The power of two that brings a size nearest to [1, 2), and is neither subnormal nor inf."""
    biased: int32 = max(127 - exponent_of(size), 1)
    return pk.bitcast(biased << 23, float32)


def maximum(a: float32, b: float32) -> float32:
    """The larger, or NaN if either is."""
    return a if a > b or np.isnan(a) else b


def scales_for(rows: float32x3x3) -> float32x3:
    sizes: float32x3x3 = fabs_float32x3x3(rows)
    scales: float32x3 = np.array([0.0, 0.0, 0.0], float32)
    for i in pk.unroll(range(3)):
        scales[i] = scale_for(maximum(maximum(sizes[i][0], sizes[i][1]), sizes[i][2]))
    return scales


def equilibrated(a: float32x3x3) -> tuple[float32x3x3, float32x3, float32x3]:
    """The matrix with its rows and columns scaled to about 1, and the factors that did it."""
    row_scales: float32x3 = scales_for(a)
    column_scales: float32x3 = scales_for(transpose(a) * row_scales)
    return transpose(transpose(a * column_scales) * row_scales), row_scales, column_scales


def triangular(matrix: float32x3x3, sides: float32x3x3) -> tuple[float32x3x3, float32x3x3]:
    """Gaussian elimination with partial pivoting. A swap negates a row, to keep the determinant."""
    n: int32 = 3
    a: float32x3x3 = matrix.copy()
    b: float32x3x3 = sides.copy()
    for i in pk.unroll(range(1, n)):
        if np.fabs(a[i][0]) > np.fabs(a[0][0]):
            next: float32x3 = -a[0]
            a[0] = a[i]
            a[i] = next
            next_2: float32x3 = -b[0]
            b[0] = b[i]
            b[i] = next_2
    for i in pk.unroll(range(1, n)):
        if a[i][0] != 0.0:
            factor: float32 = a[i][0] / a[0][0]
            multiple: float32x3 = factor * a[0]
            # A fused multiply-add would leave a rounding error where a singular matrix has 0.
            value: float32x3 = a[i] - multiple
            a[i] = np.array(
                [
                    0.0 if a[i][0] == multiple[0] else value[0],
                    0.0 if a[i][1] == multiple[1] else value[1],
                    0.0 if a[i][2] == multiple[2] else value[2],
                ],
                float32,
            )
            b[i] = b[i] - factor * b[0]
    for i in range(2, n):
        if np.fabs(a[i][1]) > np.fabs(a[1][1]):
            next: float32x3 = -a[1]
            a[1] = a[i]
            a[i] = next
            next_2: float32x3 = -b[1]
            b[1] = b[i]
            b[i] = next_2
    for i in range(2, n):
        if a[i][1] != 0.0:
            factor: float32 = a[i][1] / a[1][1]
            multiple: float32x3 = factor * a[1]
            value: float32x3 = a[i] - multiple
            a[i] = np.array(
                [
                    0.0 if a[i][0] == multiple[0] else value[0],
                    0.0 if a[i][1] == multiple[1] else value[1],
                    0.0 if a[i][2] == multiple[2] else value[2],
                ],
                float32,
            )
            b[i] = b[i] - factor * b[1]
    return a, b


def solve_by_elimination(a: float32x3x3, b: float32x3x3) -> float32x3x3:
    scaled: float32x3x3
    row_scales: float32x3
    column_scales: float32x3
    scaled, row_scales, column_scales = equilibrated(a)
    u: float32x3x3
    x: float32x3x3
    u, x = triangular(scaled, transpose(transpose(b) * row_scales))
    x[2] = x[2] / u[2][2]
    x[1] = x[1] - u[1][2] * x[2]
    x[1] = x[1] / u[1][1]
    x[0] = x[0] - u[0][1] * x[1]
    x[0] = x[0] - u[0][2] * x[2]
    x[0] = x[0] / u[0][0]
    return transpose(transpose(x) * column_scales)


def inv(a: float32x3x3) -> float32x3x3:
    """The inverse, and whether there is none."""
    c: float32x3x3 = cofactors(a)
    determinant: float32 = a[0] @ c[0]
    if is_far_from_singular(a, determinant):
        return transpose(c) * (1.0 / determinant)
    return solve_by_elimination(
        a, np.array([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]], float32)
    )


@pk.kernel
def polar(a: ConstPointer[float32], rotation: Pointer[float32], inverse: Pointer[float32]) -> None:
    """The rotation or reflection nearest to each matrix, and its inverse."""
    i: int32 = pk.global_id(0)
    u: float32x3x3
    vh: float32x3x3
    u, vh = svd(
        np.array(
            [
                [a[i * 9], a[i * 9 + 1], a[i * 9 + 2]],
                [a[i * 9 + 3], a[i * 9 + 4], a[i * 9 + 5]],
                [a[i * 9 + 6], a[i * 9 + 7], a[i * 9 + 8]],
            ],
            float32,
        )
    )
    value: float32x3x3 = u @ vh
    rotation[i * 9] = value[0][0]
    rotation[i * 9 + 1] = value[0][1]
    rotation[i * 9 + 2] = value[0][2]
    rotation[i * 9 + 3] = value[1][0]
    rotation[i * 9 + 4] = value[1][1]
    rotation[i * 9 + 5] = value[1][2]
    rotation[i * 9 + 6] = value[2][0]
    rotation[i * 9 + 7] = value[2][1]
    rotation[i * 9 + 8] = value[2][2]
    inv_result_0: float32x3x3 = inv(
        np.array(
            [
                [a[i * 9], a[i * 9 + 1], a[i * 9 + 2]],
                [a[i * 9 + 3], a[i * 9 + 4], a[i * 9 + 5]],
                [a[i * 9 + 6], a[i * 9 + 7], a[i * 9 + 8]],
            ],
            float32,
        )
    )
    inverse[i * 9] = inv_result_0[0][0]
    inverse[i * 9 + 1] = inv_result_0[0][1]
    inverse[i * 9 + 2] = inv_result_0[0][2]
    inverse[i * 9 + 3] = inv_result_0[1][0]
    inverse[i * 9 + 4] = inv_result_0[1][1]
    inverse[i * 9 + 5] = inv_result_0[1][2]
    inverse[i * 9 + 6] = inv_result_0[2][0]
    inverse[i * 9 + 7] = inv_result_0[2][1]
    inverse[i * 9 + 8] = inv_result_0[2][2]
