"""What is measured. Each contender's module has a function for each workload, which takes the
workload's arrays and either returns its result or writes it into the last."""

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

QUICK = bool(os.environ.get("BENCHMARK_QUICK"))  # small sizes, which show only that all works

BINS = 256
STEPS, LEFT, TOP, SPAN = 256, -2.0, -1.5, 3.0  # of the Mandelbrot set
RATE, VOLATILITY = 0.02, 0.3
# The normal distribution function is Abramowitz and Stegun's 26.2.17.
A1, A2, A3, A4, A5 = 0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429
P, DENSITY = 0.2316419, 0.3989422804
SOFTENING = 0.01
TABLE = 4096
DRAWS = 4096  # from each stream of random numbers


class Workload(NamedTuple):
    title: str
    function: str
    size: int
    quick_size: int
    make: Callable[[int], tuple[np.ndarray, ...]]
    rtol: float = 0
    atol: float = 0
    outliers: float = 0  # the share of elements that may differ by more
    streams: int = 0  # how many arrays' worth of memory it must read and write
    calls: int = 1  # in one timing
    pieces: tuple[int, ...] = ()  # if given, the arrays are cut into these lengths, a call for each

    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.make(self.quick_size if QUICK else self.size)


def _floats(*shape: int, seed: int = 0, low: float = 0, high: float = 1) -> np.ndarray:
    values = np.random.default_rng(seed).random(shape, np.float32)
    values *= high - low
    values += low
    return values


def _zeros(*shape: int, dtype: type = np.float32) -> np.ndarray:
    return np.zeros(shape, dtype)


def _pair(n):
    return _floats(n), _floats(n, seed=1)


def _square(n):
    return _floats(n, n), _zeros(n, n)


def _terms(n):
    return _floats(n), _zeros(1)


def _matrices(n):
    return _floats(n, n), _floats(n, n, seed=1), _zeros(n, n)


def _samples(n):
    return np.random.default_rng(0).integers(0, BINS, n, np.int32), _zeros(BINS, dtype=np.int32)


def _image(n):
    return (_zeros(n, n, dtype=np.int32),)


def _options(n):
    """Spot prices, strikes, years, and a row each for the prices of calls and puts."""
    ranges = enumerate([(5, 30), (1, 100), (0.25, 10)])
    return *(_floats(n, seed=k, low=low, high=high) for k, (low, high) in ranges), _zeros(2, n)


def _bodies(n):
    """Rows of x, y and z; masses; and the same rows of acceleration."""
    return _floats(3, n), _floats(n, seed=1, high=1 / n), _zeros(3, n)


def _series(n):
    return _floats(n), _zeros(n)


def _places(count: int, below: int) -> np.ndarray:
    return np.random.default_rng(2).integers(0, below, count, np.int32)


def _sparse_system(n):
    """Compressed rows of 16 entries on average, a vector, and their product."""
    starts = np.cumsum(np.append(0, _places(n, 31) + 1), dtype=np.int32)
    return starts, _places(starts[-1], n), _floats(starts[-1]), _floats(n, seed=1), _zeros(n)


def _table(n):
    """A table that fits in the cache, where a test counts for most."""
    return _floats(TABLE), _places(n, TABLE), _zeros(n)


def _permutation(n):
    return _floats(n), np.random.default_rng(2).permutation(n).astype(np.int32), _zeros(n)


def _queries(n):
    return np.sort(_floats(TABLE)), _floats(n, seed=1), _zeros(n, dtype=np.int32)


KERNELS = {
    "saxpy": Workload("saxpy, 2²⁴", "saxpy", 2**24, 5000, _pair, 1e-6, streams=3),
    "sum": Workload("Tree sum, 2²⁴", "total", 2**24, 70_000, _terms, 1e-4),
    "stencil": Workload("Five-point stencil, 4096²", "stencil", 4096, 70, _square, 1e-5, streams=2),
    "transpose": Workload("Tiled transpose, 4096²", "transpose", 4096, 96, _square),
    "matmul": Workload("Tiled matmul, 1024³", "matmul", 1024, 128, _matrices, 1e-4),
    "histogram": Workload(f"Histogram, 2²⁴ into {BINS}", "histogram", 2**24, 70_000, _samples),
    # At the set's edge, one fused multiply-add changes the count.
    "mandelbrot": Workload(
        f"Mandelbrot, 1024², {STEPS} steps", "mandelbrot", 1024, 96, _image, outliers=0.005
    ),
    "black-scholes": Workload(
        "Black-Scholes, 2²²", "black_scholes", 2**22, 5000, _options, 1e-4, 1e-4
    ),
    "n-body": Workload("n-body, 4096", "n_body", 4096, 300, _bodies, 1e-4, 1e-4),
}
WORKLOADS = KERNELS | {
    # A serial sum in float32, which is what the peers do, drifts this far.
    "prefix-sum": Workload("Prefix sum, 2²⁴", "prefix_sum", 2**24, 70_000, _series, 1e-3),
    "sort": Workload("Sort, 2²²", "sort", 2**22, 5000, lambda n: (_floats(n),)),
}
# Their indices come from memory, so a checked kernel must test them.
INDIRECT = {
    "sparse": Workload("Sparse product, 2¹⁸ rows", "sparse", 2**18, 500, _sparse_system, 1e-5),
    "gather": Workload(f"Gather, 2²² from {TABLE}", "gather", 2**22, 5000, _table),
    "scatter": Workload("Scatter, 2²⁰", "scatter", 2**20, 5000, _permutation),
    "search": Workload(f"Binary search, 2¹⁸ in {TABLE}", "search", 2**18, 5000, _queries),
}
# Each contender has its own numbers, so the check is that every stream's mean square is near 1.
RANDOM = {
    "normal": Workload("Normal numbers, 2²²", "normal", 2**10, 70, lambda n: (np.zeros(n),), 0, 0.2)
}
LAUNCH = Workload("Warm launch, saxpy of 256", "saxpy", 256, 256, _pair, 1e-6, calls=500)
_LENGTHS = tuple(range(1, 512, 2))  # 256 on average
_TOTAL = sum(_LENGTHS)
CHANGING = Workload(
    "Warm launch, a new size each time", "saxpy", _TOTAL, _TOTAL, _pair, 1e-6, pieces=_LENGTHS
)
LAUNCHES = {"launch": LAUNCH, "changing-launch": CHANGING}
REPLAYS = {"replay-1": 1, "replay-100": 100}  # how many of that launch a graph has
COPY = Workload("Copy, 2²⁴", "copy", 2**24, 5000, _series, streams=2)
EVERY = WORKLOADS | INDIRECT | RANDOM | LAUNCHES | {"copy": COPY}
