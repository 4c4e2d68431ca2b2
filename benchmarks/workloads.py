"""What is measured. Each contender's module has a function for each workload, which takes the
workload's arrays and writes its result into the last."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

BINS = 256


class Workload(NamedTuple):
    title: str
    function: str
    arrays: Callable[[np.random.Generator], tuple[np.ndarray, ...]]
    goal: float  # the most that polykern's time over numba's should be
    calls: int = 1  # in one timing


def _floats(random: np.random.Generator, *shape: int) -> np.ndarray:
    return random.random(shape, np.float32)


def _zeros(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.float32)


WORKLOADS = {
    "saxpy": Workload(
        "saxpy, 2^24", "saxpy", lambda r: (_floats(r, 2**24), _floats(r, 2**24)), 1.1
    ),
    "stencil": Workload(
        "five-point stencil, 4096^2",
        "stencil",
        lambda r: (_floats(r, 4096, 4096), _zeros(4096, 4096)),
        1.1,
    ),
    "sum": Workload("tree sum, 2^24", "total", lambda r: (_floats(r, 2**24), _zeros(1)), 1.5),
    "transpose": Workload(
        "tiled transpose, 4096^2",
        "transpose",
        lambda r: (_floats(r, 4096, 4096), _zeros(4096, 4096)),
        1.5,
    ),
    "matmul": Workload(
        "tiled matmul, 1024^3",
        "matmul",
        lambda r: (_floats(r, 1024, 1024), _floats(r, 1024, 1024), _zeros(1024, 1024)),
        1.5,
    ),
    "histogram": Workload(
        f"histogram, 2^24 into {BINS}",
        "histogram",
        lambda r: (r.integers(0, BINS, 2**24, np.int32), np.zeros(BINS, np.int32)),
        1.5,
    ),
    "launch": Workload(
        "warm launch, saxpy of 256",
        "saxpy",
        lambda r: (_floats(r, 256), _floats(r, 256)),
        2,
        calls=2000,
    ),
}
# Timed once in each of several new processes, with nothing cached.
FIRST_CALL = WORKLOADS["launch"]._replace(title="first call of saxpy, cold", goal=1, calls=1)
