"""`np.linalg`. The decompositions themselves are in `library.linalg`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.helpers import call_function
from polykern.transpiler.frontend.core.values import (
    NONE,
    MismatchError,
    Number,
    Small,
    Static,
    Strength,
    Tuple,
    Value,
    describe,
)
from polykern.transpiler.frontend.operators.requirements import keep_tests, refuse_if
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.frontend.small_arrays import elementwise, forms, operands
from polykern.transpiler.frontend.small_arrays.table import FUNCTIONS, by_numpy, in_python, lowers
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.library.linalg import elimination, jacobi, norms


def _numpy(frame: Frame, function: Any, *arguments: Value, **keywords: Value) -> Value:
    if function in FUNCTIONS:
        return FUNCTIONS[function](frame, *arguments, **keywords)
    return elementwise.apply(frame, function, arguments, "np.linalg")


def _library(frame: Frame, function: Callable[..., Any], *arguments: Value) -> Value:
    return call_function(frame, Static(function), arguments, {})


def _floats(frame: Frame, user: str, *given: Value, real: bool = False) -> list[Small]:
    """Small arrays of one float type, of which the first is a matrix."""
    found = [operands.as_operand(frame, each, user) for each in given]
    if len(operands.shape_of(found[0])) != 2:
        raise MismatchError(
            f"{user} needs a matrix, not {describe(given[0])}",
            hint="give each work-item one matrix: np.linalg.det(a[i])",
        )
    shape = lengths.constant(frame, user, *(n for v in found for n in operands.shape_of(v)))[:2]
    if not 1 <= min(shape) <= max(shape) <= limits.MATRIX_SIDE:
        raise CompileError(
            f"{user} takes from 1 to {limits.MATRIX_SIDE} rows and columns, not {shape}",
            hint="for a larger matrix, write loops over pk.private or pk.shared",
        )
    common = numbers.floating(frame.widths, *(operands.like(frame, each) for each in found))
    if common.type.is_half or (real and common.type.is_complex):
        wider = "float32" if common.type.is_half else "its real or imaginary part"
        raise CompileError(f"{user} does not take {common.type}", hint=f"give it {wider}")
    element = numbers.placeholder(common.type, Strength.TYPED)
    return [forms.converted(operands.as_small(frame, each, user), element) for each in found]


def _square(frame: Frame, user: str, *given: Value, real: bool = False) -> list[Small]:
    found = _floats(frame, user, *given, real=real)
    if len(set(shape := found[0].shape)) > 1:
        raise MismatchError(f"{user} needs a square matrix, not {shape}", hint="NumPy does too")
    return found


def _unless_it_fails(frame: Frame, outcome: Value, problem: str) -> Value:
    assert isinstance(outcome, Tuple)
    result, failed = outcome.items
    refuse_if(frame, numbers.as_number(failed, problem), problem)
    return result


@lowers(np.linalg.det)
def _det(frame: Frame, a: Value) -> Value:
    return _library(frame, elimination.det, *_square(frame, "np.linalg.det()", a))


@lowers(np.linalg.slogdet)
def _slogdet(frame: Frame, a: Value) -> Value:
    found = _library(frame, elimination.slogdet, *_square(frame, "np.linalg.slogdet()", a))
    assert isinstance(found, Tuple)
    return Tuple(found.items, fields=("sign", "logabsdet"))


@lowers(np.linalg.inv)
def _inv(frame: Frame, a: Value) -> Value:
    outcome = _library(frame, elimination.inv, *_square(frame, "np.linalg.inv()", a))
    return _unless_it_fails(frame, outcome, "np.linalg.inv(): Singular matrix")


@lowers(np.linalg.matrix_power)
def _matrix_power(frame: Frame, a: Value, n: Value) -> Value:
    user = "np.linalg.matrix_power()"
    exponent = numbers.constant_integer(n, f"the exponent of {user}")
    given = operands.as_operand(frame, a, user)
    matrix = operands.as_small(frame, given, user)
    if len(matrix.shape) != 2 or len(set(matrix.shape)) > 1:
        raise MismatchError(
            f"{user} needs a square matrix, not {matrix.shape}",
            hint="give each work-item one matrix: np.linalg.matrix_power(a[i], 3)",
        )
    if exponent == 1:
        return given  # NumPy gives the very array
    if exponent == 0:
        keep_tests(frame, matrix)
        ones = np.eye(matrix.shape[0], dtype=matrix.type.dtype).ravel().tolist()
        items = [numbers.constant(one, matrix.type, matrix.strength) for one in ones]
        return forms.of_elements(frame.widths, matrix.shape, items)

    def kept(value: Value) -> Value:
        return frame.reusable(forms.copied(operands.as_small(frame, value, user)), "power")

    power = base = kept(_inv(frame, matrix) if exponent < 0 else matrix)
    for bit in f"{abs(exponent):b}"[1:]:
        power = kept(power)
        power = _numpy(frame, np.matmul, power, power)
        power = _numpy(frame, np.matmul, power, base) if bit == "1" else power
    return power


@lowers(np.linalg.solve)
def _solve(frame: Frame, a: Value, b: Value) -> Value:
    user = "np.linalg.solve()"
    matrix, sides = _square(frame, user, a, b)
    if sides.shape[:1] != matrix.shape[:1] or len(sides.shape) > 2 or not all(sides.shape):
        raise MismatchError(
            f"{user} cannot take the shapes {matrix.shape} and {sides.shape}",
            hint="`b` is a vector, or a matrix whose columns are such vectors",
        )
    outcome = _library(frame, elimination.solve, matrix, sides)
    return _unless_it_fails(frame, outcome, f"{user}: Singular matrix")


@lowers(np.linalg.cholesky)
def _cholesky(frame: Frame, a: Value, /, *, upper: Value = NONE) -> Value:
    user = "np.linalg.cholesky()"
    [matrix] = _square(frame, user, a)
    turned = functools.partial(_transposed_if, frame, in_python(frame, upper, user))
    outcome = _library(frame, elimination.cholesky, turned(matrix))
    return turned(_unless_it_fails(frame, outcome, f"{user}: Matrix is not positive definite"))


def _transposed_if(frame: Frame, is_wanted: object, a: Value) -> Value:
    if not is_wanted:
        return a
    return forms.copied(operands.as_small(frame, _numpy(frame, np.transpose, a), "np.linalg"))


def _converged(frame: Frame, values: Value, problem: str) -> None:
    if frame.is_checked:
        has_nan = _numpy(frame, np.any, _numpy(frame, np.isnan, values))
        refuse_if(frame, numbers.as_number(has_nan, problem), problem)


@lowers(np.linalg.eigh)
def _eigh(frame: Frame, a: Value, UPLO: Value = Static("L")) -> Tuple:  # noqa: B008
    user = "np.linalg.eigh()"
    [matrix] = _square(frame, user, a, real=True)
    triangle = str(in_python(frame, UPLO, user)).upper()
    if triangle not in ("L", "U"):
        raise CompileError(f"{user}: UPLO must be 'L' or 'U'", hint="NumPy refuses this too")
    found = _library(frame, jacobi.eigh, _transposed_if(frame, triangle == "U", matrix))
    assert isinstance(found, Tuple)
    _converged(frame, found.items[0], f"{user}: Eigenvalues did not converge")
    return Tuple(found.items, fields=("eigenvalues", "eigenvectors"))


@lowers(np.linalg.eigvalsh)
def _eigvalsh(frame: Frame, a: Value, UPLO: Value = Static("L")) -> Value:  # noqa: B008
    return _eigh(frame, a, UPLO).items[0]


@lowers(np.linalg.svd)
def _svd(
    frame: Frame, a: Value, full_matrices: Value | None = None, compute_uv: Value | None = None
) -> Value:
    user = "np.linalg.svd()"
    [matrix] = _floats(frame, user, a, real=True)
    is_full, has_vectors = (not v or in_python(frame, v, user) for v in (full_matrices, compute_uv))
    is_wide = matrix.shape[0] < matrix.shape[1]
    turned = functools.partial(_transposed_if, frame, is_wide)
    is_thin = not is_full and matrix.shape[0] != matrix.shape[1]
    found = _library(frame, jacobi.thin_svd if is_thin else jacobi.svd, turned(matrix))
    assert isinstance(found, Tuple)
    u, s, vh = found.items[::-1] if is_wide else found.items
    _converged(frame, s, f"{user}: SVD did not converge")
    return Tuple((turned(u), s, turned(vh)), fields=("U", "S", "Vh")) if has_vectors else s


@lowers(np.linalg.svdvals)
def _svdvals(frame: Frame, x: Value, /) -> Value:
    return _svd(frame, x, compute_uv=numbers.boolean(False))


@lowers(np.linalg.norm)
def _norm(
    frame: Frame, x: Value, ord: Value = NONE, axis: Value = NONE, keepdims: Value = NONE
) -> Value:
    """As in NumPy, nothing is scaled, so a square may overflow."""
    user = "np.linalg.norm()"
    operand = operands.as_operand(frame, x, user)
    like, extents = operands.like(frame, operand), operands.shape_of(operand)
    order, axes = in_python(frame, ord, user), in_python(frame, axis, user)
    by_numpy(user, np.linalg.norm, np.ones((1,) * len(extents)), order, axes)
    axes = normalize_axis_tuple(range(len(extents)) if axes is None else axes, len(extents))
    keeps = in_python(frame, keepdims, user)

    is_euclidean = order in (None, "fro", "f") or (order == 2 and len(axes) == 1)
    is_plain = like.typed and like.type in (Scalar.FLOAT32, Scalar.FLOAT64) and not keeps
    if is_euclidean and is_plain and len(extents) == 1 and operands.constant_shape(extents):
        return _library(frame, norms.norm, operands.as_small(frame, operand, user))

    def size(number: Number) -> Value:
        common = numbers.floating(frame.widths, number)
        number = primitives.widened(numbers.convert(number, common.type, common.strength), common)
        if not is_euclidean:
            return elementwise.on_numbers(frame, np.abs, number)
        parts = numbers.parts(frame.reusable(number, "value"))[: 1 + number.type.is_complex]
        squares = (elementwise.of_two(frame, "*", part, part) for part in parts)
        return functools.reduce(functools.partial(elementwise.of_two, frame, "+"), squares)

    def over(function: Any, terms: Value, chosen: Any = axes, keeps: Any = keeps) -> Value:
        along = Tuple(tuple(map(frame.weak, chosen)))
        return _numpy(frame, function, terms, along, keepdims=numbers.boolean(bool(keeps)))

    extreme = np.max if order == "nuc" or is_euclidean or order > 0 else np.min
    if len(axes) == 2 and order in (2, -2, "nuc"):
        made = _numpy(frame, np.sum if order == "nuc" else extreme, _svdvals(frame, operand))
        return _numpy(frame, np.full, Tuple((frame.weak(1),) * 2), made) if keeps else made
    sizes = elementwise.mapped(frame, size, [operand], user)
    if is_euclidean:
        made = _numpy(frame, np.sqrt, over(np.sum, sizes))
    elif len(axes) == 2:
        made = over(extreme, over(np.sum, sizes, [axes[math.isinf(order)]], True))
    elif math.isinf(order):
        made = over(extreme, sizes)
    elif order == 0:
        made = over(np.sum, _numpy(frame, np.sign, sizes))
    else:
        total = over(np.sum, _numpy(frame, operator.pow, sizes, frame.weak(order)))
        made = _numpy(frame, operator.pow, total, frame.weak(1 / order))
    return elementwise.mapped(frame, lambda n: primitives.narrowed(n, like), [made], user)


def _absent(function: Any, hint: str, frame: Frame, /, *given: Value, **keywords: Value) -> Value:
    raise CompileError(f"np.linalg.{function.__name__}() cannot be called in a kernel", hint=hint)


_FROM_SVD = (
    "take U, s, Vh = np.linalg.svd(a, full_matrices=False), and choose which of s count as 0"
)
for _function, _hint in {
    np.linalg.pinv: f"{_FROM_SVD}: Vh.T * np.where(s > cutoff, 1 / s, 0) @ U.T",
    np.linalg.lstsq: f"{_FROM_SVD}: Vh.T * np.where(s > cutoff, 1 / s, 0) @ (U.T @ b)",
    np.linalg.matrix_rank: "count the singular values: (np.linalg.svdvals(a) > cutoff).sum()",
    np.linalg.cond: "divide the first of np.linalg.svdvals(a) by the last",
    np.linalg.qr: "for an orthogonal basis, take U of np.linalg.svd(a)",
    np.linalg.eig: "for a symmetric matrix, use np.linalg.eigh",
    np.linalg.eigvals: "for a symmetric matrix, use np.linalg.eigvalsh",
    np.linalg.vector_norm: "use np.linalg.norm",
    np.linalg.matrix_norm: "use np.linalg.norm",
}.items():
    lowers(_function)(functools.partial(_absent, _function, _hint))
