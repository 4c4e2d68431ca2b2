"""`eigh` and `svd`, by Jacobi's method.

Each rotation clears one pair of elements off the diagonal. The vectors are products of rotations,
so they are orthogonal whatever the rank. Angles come from ratios, and no element is squared, so no
scale is too large or too small.
"""

from typing import Any

import numpy as np

from polykern.transpiler import language as pk

MOST_SWEEPS = 40  # for NaN. A 3 x 3 matrix takes about four, and a 10 x 10 one up to fifteen
MOST_UNROLLED = 6  # rows. A larger matrix would not stay in registers, and would compile slowly


def eigh(matrix: Any) -> Any:
    """The ascending eigenvalues and the eigenvectors of a symmetric matrix's lower triangle."""
    n = len(matrix)
    pairs = n * (n - 1) // 2
    a, vt = matrix.copy(), np.eye(n, dtype=matrix.dtype)
    for p in pk.unroll(range(n - 1)):
        a[p, p + 1 :] = matrix[p + 1 :, p]
    for _sweep in range(MOST_SWEEPS):
        is_diagonal = True
        for k in pk.unroll(range(pairs)) if n <= MOST_UNROLLED else range(pairs):
            p, q = k % n, (k + k // n + 1) % n  # each pair once
            if matters(a[p, q], a[p, p], a[q, q]):
                is_diagonal = False
                turn, diagonal = jacobi_rotation(a[p, p], a[p, q], a[q, q])
                row_p, row_q = rotated(a[p], a[q], turn)
                row_p[p], row_p[q], row_q[p], row_q[q] = diagonal[0], 0, 0, diagonal[1]
                a[p], a[q], a[:, p], a[:, q] = row_p, row_q, row_p, row_q
                vt[p], vt[q] = rotated(vt[p], vt[q], turn)
        if is_diagonal:
            break
    w = np.diag(a).copy()
    for _, p in pk.unroll(np.ndindex(n - 1, n - 1)):  # a bubble sort
        if w[p] > w[p + 1]:
            w[p], w[p + 1] = w[p + 1], w[p]
            vt[p], vt[p + 1] = vt[p + 1].copy(), vt[p].copy()
    return w, vt.T


def svd(matrix: Any) -> Any:
    """U, the descending singular values and Vh, of a matrix that is not wide."""
    m, n = matrix.shape
    pairs = n * (n - 1) // 2
    a, ut, vt = matrix.copy(), np.eye(m, dtype=matrix.dtype), np.eye(n, dtype=matrix.dtype)
    if m > n:
        # Rotating it to a triangle leaves the extra rows 0.
        for p in pk.unroll(range(n)):
            for q in pk.unroll(range(p + 1, m)):
                turn = direction(a[p, p], a[q, p])
                a[p], a[q] = rotated(a[p], a[q], turn)
                a[q, p] = 0
                ut[p], ut[q] = rotated(ut[p], ut[q], turn)
    for _sweep in range(MOST_SWEEPS):
        is_diagonal = True
        for k in pk.unroll(range(pairs)) if n <= MOST_UNROLLED else range(pairs):
            p, q = k % n, (k + k // n + 1) % n  # each pair once
            if matters(abs(a[p, q]) + abs(a[q, p]), a[p, p], a[q, q]):
                is_diagonal = False
                left, right, diagonal = svd_rotations(a[p, p], a[p, q], a[q, p], a[q, q])
                a[p], a[q] = rotated(a[p], a[q], left)
                columns = a.T.copy()
                columns[p], columns[q] = rotated(columns[p], columns[q], right)
                a = columns.T.copy()
                a[p, p], a[p, q], a[q, p], a[q, q] = diagonal[0], 0, 0, diagonal[1]
                ut[p], ut[q] = rotated(ut[p], ut[q], left)
                vt[p], vt[q] = rotated(vt[p], vt[q], right)
        if is_diagonal:
            break
    s = abs(np.diag(a))
    for p in pk.unroll(range(n)):
        if a[p, p] < 0:
            ut[p] = -ut[p]
    for _, p in pk.unroll(np.ndindex(n - 1, n - 1)):  # a bubble sort
        if s[p] < s[p + 1]:
            s[p], s[p + 1] = s[p + 1], s[p]
            ut[p], ut[p + 1] = ut[p + 1].copy(), ut[p].copy()
            vt[p], vt[p + 1] = vt[p + 1].copy(), vt[p].copy()
    return ut.T, s, vt


def thin_svd(matrix: Any) -> Any:
    u, s, vt = svd(matrix)
    return u[:, : len(s)].copy(), s, vt


def matters(off_diagonal: Any, a: Any, d: Any) -> Any:
    """Whether an element counts beside the smaller of those on its diagonal. NaN does."""
    return not abs(off_diagonal) <= np.finfo(a.dtype).eps * np.fmin(abs(a), abs(d))


def rotated(x: Any, y: Any, turn: Any) -> Any:
    """A turn is the cosine and the sine of an angle."""
    return turn[0] * x + turn[1] * y, turn[0] * y - turn[1] * x


def turn_of(tangent: Any) -> Any:
    cosine = pk.rsqrt(1 + tangent * tangent)
    return np.array([cosine, tangent * cosine])


def direction(x: Any, y: Any) -> Any:
    """The turn that takes (x, y) to the first axis."""
    steepest = np.finfo(x.dtype).eps ** -2
    return turn_of(np.fmin(np.fmax(y / x, -steepest), steepest) if y != 0 else x.dtype.type(0))


def jacobi_rotation(a: Any, b: Any, d: Any) -> Any:
    """The smaller turn that makes [[a, b], [b, d]] diagonal, and that diagonal."""
    if not matters(b, a, d):  # a turn that only rounding errors chose would undo earlier ones
        return np.array([1, 0], a.dtype), np.array([a, d])
    ratio = (0.5 * a - 0.5 * d) / b  # the cotangent of twice the angle
    root = np.fmin(np.sqrt(1 + ratio * ratio), 1 + abs(ratio))  # the square may overflow
    tangent = 1 / (ratio + np.copysign(root, ratio))
    return turn_of(tangent), np.array([a + tangent * b, d - tangent * b])


def svd_rotations(a: Any, b: Any, c: Any, d: Any) -> Any:
    """The turns of rows and columns that make [[a, b], [c, d]] diagonal, and that diagonal."""
    turn = direction(0.5 * a + 0.5 * d, 0.5 * c - 0.5 * b)  # makes it symmetric
    x, y = turn
    right, diagonal = jacobi_rotation(x * a + y * c, x * b + y * d, x * d - y * b)
    left = np.array([x * right[0] - y * right[1], y * right[0] + x * right[1]])
    return left, right, diagonal
