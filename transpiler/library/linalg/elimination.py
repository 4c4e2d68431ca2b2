"""`det`, `inv`, `solve` and `cholesky`.

Most matrices of up to 3 x 3 are far from singular, and take the closed formulas. The rest take
Gaussian elimination, after exact scaling that keeps it from overflow and underflow.
"""

import math
from typing import Any

import numpy as np

from polykern.transpiler import language as pk


def det(a: Any) -> Any:
    if 2 <= len(a) <= 3:
        determinant = a[0] @ cofactors(a)[0]
        if is_far_from_singular(a, determinant):
            return determinant
    return det_by_elimination(a)


def inv(a: Any) -> Any:
    """The inverse, and whether there is none."""
    if 2 <= len(a) <= 3:
        c = cofactors(a)
        determinant = a[0] @ c[0]
        if is_far_from_singular(a, determinant):
            return c.T * (1 / determinant), False
    return solve_by_elimination(a, np.eye(len(a), dtype=a.dtype))


def solve(a: Any, b: Any) -> Any:
    """The x for which a @ x is b, and whether a is singular."""
    if 2 <= len(a) <= 3:
        c = cofactors(a)
        determinant = a[0] @ c[0]
        if is_far_from_singular(a, determinant):
            return c.T * (1 / determinant) @ b, False
    return solve_by_elimination(a, b)


def cofactors(a: Any) -> Any:
    if len(a) == 2:
        return np.array([[a[1, 1], -a[1, 0]], [-a[0, 1], a[0, 0]]])
    return np.array([np.cross(a[1], a[2]), np.cross(a[2], a[0]), np.cross(a[0], a[1])])


def is_far_from_singular(a: Any, determinant: Any) -> Any:
    """Whether the cofactors lost few digits, and none to overflow or underflow."""
    size = abs(a).sum()
    volume = size * size if len(a) == 2 else size * size * size
    least = np.finfo(a.dtype).tiny / np.finfo(a.dtype).eps
    return least + volume / 8 ** len(a) < abs(determinant) < 1 / least


def det_by_elimination(a: Any) -> Any:
    product, exponent = det_in_parts(a)
    if a.dtype.kind == "c":
        return complex(np.ldexp(product.real, exponent), np.ldexp(product.imag, exponent))
    return np.ldexp(product, exponent)


def slogdet(a: Any) -> Any:
    product, exponent = det_in_parts(a)
    return np.sign(product), np.log(abs(product)) + abs(product).dtype.type(exponent) * math.log(2)


def det_in_parts(a: Any) -> Any:
    """A factor and a power of two, since a partial product may be out of range."""
    scaled, row_scales, column_scales = equilibrated(a)
    u, _ = triangular(scaled, scaled[0])
    product, exponent = a.dtype.type(1), np.int32(0)
    for k in pk.unroll(range(len(a))):
        scale = scale_for(abs(u[k, k]))
        product *= u[k, k] * scale
        exponent -= exponent_of(scale) + exponent_of(row_scales[k]) + exponent_of(column_scales[k])
    return product, exponent


def solve_by_elimination(a: Any, b: Any) -> Any:
    n = len(a)
    scaled, row_scales, column_scales = equilibrated(a)
    u, x = triangular(scaled, (b.T * row_scales).T)
    for i in pk.unroll(range(n - 1, -1, -1)):
        for j in pk.unroll(range(i + 1, n)):
            x[i] -= u[i, j] * x[j]
        x[i] /= u[i, i]
    return (x.T * column_scales).T, (np.diag(u) == 0).any()


def triangular(matrix: Any, sides: Any) -> Any:
    """Gaussian elimination with partial pivoting. A swap negates a row, to keep the determinant."""
    n, a, b = len(matrix), matrix.copy(), sides.copy()
    for k in pk.unroll(range(n - 1)):
        for i in pk.unroll(range(k + 1, n)):
            if abs(a[i, k]) > abs(a[k, k]):
                a[k], a[i] = a[i].copy(), -a[k]
                b[k], b[i] = b[i].copy(), -b[k]
        for i in pk.unroll(range(k + 1, n)):
            if a[i, k] != 0:
                factor = a[i, k] / a[k, k]
                multiple = factor * a[k]
                # A fused multiply-add would leave a rounding error where a singular matrix has 0.
                a[i] = np.where(a[i] == multiple, 0, a[i] - multiple)
                b[i] -= factor * b[k]
    return a, b


def equilibrated(a: Any) -> Any:
    """The matrix with its rows and columns scaled to about 1, and the factors that did it."""
    row_scales = scales_for(a)
    column_scales = scales_for(a.T * row_scales)
    return ((a * column_scales).T * row_scales).T, row_scales, column_scales


def scales_for(rows: Any) -> Any:
    sizes = abs(rows)
    scales = np.zeros(len(rows), sizes.dtype)
    for i in pk.unroll(range(len(rows))):
        scales[i] = scale_for(sizes[i].max())
    return scales


def scale_for(size: Any) -> Any:
    """The power of two that brings a size nearest to [1, 2), and is neither subnormal nor inf."""
    info = np.finfo(size.dtype)
    biased = max(info.maxexp - 1 - exponent_of(size), 1)
    return pk.bitcast((np.int32 if info.bits == 32 else np.int64)(biased) << info.nmant, size.dtype)


def exponent_of(x: Any) -> Any:
    info = np.finfo(x.dtype)
    bits = pk.bitcast(x, np.int32 if info.bits == 32 else np.int64)
    return np.int32(bits >> info.nmant & (2 * info.maxexp - 1)) - (info.maxexp - 1)


def cholesky(a: Any) -> Any:
    """The lower triangle L for which L @ L.T is a, and whether there is none."""
    lower = np.zeros_like(a)
    for j in pk.unroll(range(len(a))):
        for i in pk.unroll(range(j, len(a))):
            rest = a[i, j]
            for k in pk.unroll(range(j)):
                rest -= lower[i, k] * np.conj(lower[j, k])
            lower[i, j] = np.sqrt(rest.real) if i == j else rest / lower[j, j].real
    return lower, not (np.diag(lower).real > 0).all()
