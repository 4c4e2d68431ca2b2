"""The array library's workloads. Each makes a new result, as a user's call would."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import polykern as pk
from benchmarks.workloads import QUICK


class Workload(NamedTuple):
    title: str
    shapes: tuple[tuple[int, ...], ...]  # of its `float32` operands
    polykern: Callable
    numpy: Callable
    goal: float | None = None  # the most that polykern's time over NumPy's should be
    reference: Callable | None = None  # where NumPy's own result is too far off
    calls: int = 1  # in one timing
    operand: Callable = np.asarray  # makes what polykern is given

    def operand_shapes(self, scale: int = 1) -> list[tuple[int, ...]]:
        shapes = [[min(n, 200) if QUICK else n for n in shape] for shape in self.shapes]
        return [(n * scale, *rest) for n, *rest in shapes]


def five_operations(x, y):
    return 2 * x * y + x / (y + 1)


def new_lambda(x):
    scale = float(len(x))
    return pk.map(lambda v: v * scale, x)


LARGE, SMALL = (2**24,), (256,)
WORKLOADS = {
    "pk.sum": Workload("sum, 2²⁴", (LARGE,), pk.sum, np.sum, 1 / 2),
    "pk.cumsum": Workload(
        "cumsum, 2²⁴", (LARGE,), pk.cumsum, np.cumsum, 1 / 5, lambda x: np.cumsum(x, dtype=float)
    ),
    "pk.fuse": Workload(
        "five operations fused, 2²⁴",
        (LARGE, LARGE),
        pk.fuse(five_operations),
        five_operations,
        1 / 3,
    ),
    "pk.sort": Workload("sort, 2²²", ((2**22,),), pk.sort, np.sort, 1.15),
    "pk.matmul": Workload("matmul, 1024³", ((1024, 1024),) * 2, pk.matmul, np.matmul, 2),
    "small-sum": Workload("sum of 256", (SMALL,), pk.sum, np.sum, calls=1000),
    "small-add": Workload(
        "x + y of 256", (SMALL, SMALL), operator.add, np.add, calls=1000, operand=pk.asarray
    ),
    "small-lambda": Workload(
        "map of 256, a new lambda", (SMALL,), new_lambda, lambda x: x * float(len(x)), calls=1000
    ),
}
SMALL_CALL_SECONDS = 100e-6  # the goal where there is no other

# Those that are also timed at ten times the size, which should take about ten times as long.
GROWING = ("pk.sum", "pk.cumsum", "pk.fuse", "pk.sort")
GROWTH, GROWTH_GOAL = 10, 13
# The most scratch memory that each should need, as a multiple of its input.
SCRATCH_GOALS = {"pk.sum": 0.01, "pk.cumsum": 0.01, "pk.sort": 1.05}
