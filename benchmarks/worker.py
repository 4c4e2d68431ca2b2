"""One contender's process: `python -m benchmarks.worker MODULE`.

Each line of its input names a workload, and it answers with the seconds that one call takes.
"""

import importlib
import sys
import time

import numpy as np

from benchmarks import with_numpy
from benchmarks.workloads import FIRST_CALL, WORKLOADS, Workload

REPEATS = 5


def timed(function, arrays, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        function(*arrays)
    return (time.perf_counter() - start) / calls


def first_call(function, workload: Workload):
    """Compiles the function and checks its result. Gives its arrays and that call's time."""
    arrays, expected = (workload.arrays(np.random.default_rng(0)) for _ in range(2))
    seconds = timed(function, arrays, 1)
    getattr(with_numpy, workload.function)(*expected)
    exact = arrays[-1].dtype.kind != "f"
    np.testing.assert_allclose(arrays[-1], expected[-1], rtol=0 if exact else 1e-4)
    return arrays, seconds


def main() -> None:
    module = importlib.import_module(f"benchmarks.{sys.argv[1]}")
    current = None
    for name in map(str.strip, sys.stdin):
        workload = WORKLOADS.get(name, FIRST_CALL)
        function = getattr(module, workload.function)
        if name != current:
            current = name
            arrays, seconds = first_call(function, workload)
        if workload is not FIRST_CALL:
            seconds = min(timed(function, arrays, workload.calls) for _ in range(REPEATS))
        print(seconds, flush=True)


if __name__ == "__main__":
    main()
