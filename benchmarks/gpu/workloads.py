"""What is measured. The arrays of a workload depend on one size: the side of its square."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SIDE = 10240  # about 10^8 elements, far more than any cache holds


class Workload(NamedTuple):
    title: str
    method: str  # of a contender: it returns the result, or else writes it into the last array
    arrays: Callable[[int], tuple[np.ndarray, ...]]
    expected: Callable[..., np.ndarray]
    tolerance: float = 0  # as a part of the largest expected value
    calls: int = 10  # in one timing

    def check(self, arrays: tuple[np.ndarray, ...], result: np.ndarray) -> None:
        expected = np.atleast_1d(self.expected(*arrays))
        result = np.atleast_1d(result)
        if result.shape != expected.shape:
            raise ValueError(f"wrong result: its shape is {result.shape}, not {expected.shape}")
        error = np.abs(result - expected).max()
        if not error <= self.tolerance * np.abs(expected).max():  # as with a NaN
            raise ValueError(f"wrong result: it is off by {error:.3g}")


def _floats(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).random(shape, np.float32) - 0.5


def _vectors(side: int) -> tuple[np.ndarray, ...]:
    return _floats(0, side * side), _floats(1, side * side)


def _squares(side: int) -> tuple[np.ndarray, ...]:
    return _floats(0, side, side), np.zeros((side, side), np.float32)


def _summands(side: int) -> tuple[np.ndarray, ...]:
    """Small whole numbers of both signs, whose sums are exact in any order."""
    return (np.random.default_rng(0).integers(-8, 9, side * side, np.int8).astype(np.float32),)


def _summands_and_total(side: int) -> tuple[np.ndarray, ...]:
    return *_summands(side), np.zeros(1, np.float32)


def _matrices(side: int) -> tuple[np.ndarray, ...]:
    n = side * 2 // 5
    return _floats(0, n, n), _floats(1, n, n), np.zeros((n, n), np.float32)


def _saxpy(x, y):
    return 2 * x + y


def _stencil(a, out):
    out = out.copy()
    around = a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
    out[1:-1, 1:-1] = 0.2 * around
    return out


def _total(x, out=None):
    return x.sum(dtype=np.float64)


def _product(a, b, out):
    return a @ b


_ROUNDING = 1e-6
_NO_TF32 = 2e-5  # which TF32's shorter products cannot meet

WORKLOADS = {
    "copy": Workload("copy", "copy", _vectors, lambda x, y: x),
    "saxpy": Workload("saxpy", "saxpy", _vectors, _saxpy, _ROUNDING),
    "fused": Workload("fused expression", "fused", _vectors, np.hypot, _ROUNDING),
    "stencil": Workload("stencil", "stencil", _squares, _stencil, _ROUNDING),
    "transpose": Workload("tiled transpose", "transpose", _squares, lambda a, out: a.T),
    "transpose_by_rows": Workload(
        "transpose, 4 each", "transpose_by_rows", _squares, lambda a, out: a.T
    ),
    "total": Workload("tree sum", "total", _summands_and_total, _total),
    "shuffled_total": Workload("sum by shuffles", "shuffled_total", _summands_and_total, _total),
    "unrolled_total": Workload("sum, 4 each", "unrolled_total", _summands_and_total, _total),
    "matmul": Workload("tiled matmul", "matmul", _matrices, _product, _NO_TF32, calls=3),
    "sum": Workload("library sum", "sum", _summands, _total),
    "cumsum": Workload("library cumsum", "cumsum", _summands, np.cumsum),
    "sort": Workload("library sort", "sort", lambda n: (_floats(0, n * n),), np.sort, calls=3),
    "product": Workload("library matmul", "product", _matrices, _product, _NO_TF32, calls=3),
    "launch": Workload("launch", "saxpy", lambda _: _vectors(16), _saxpy, _ROUNDING, calls=1000),
}
