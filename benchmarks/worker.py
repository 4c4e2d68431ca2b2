"""One contender's process: `python -m benchmarks.worker MODULE`.

Each line of its input names a workload, and it answers with the seconds that one call takes.

A module that has `resident(array)` is given what that makes of each array, before the timing
starts; such a thing has `numpy()`.
"""

import functools
import importlib
import os
import sys
from pathlib import Path

import numpy as np

from benchmarks import with_numpy
from benchmarks.serving import least_time, serve
from benchmarks.workloads import EVERY, Workload


def result_of(function, arrays) -> np.ndarray:
    returned = function(*arrays)
    result = arrays[-1] if returned is None else returned
    return result if isinstance(result, np.ndarray) else result.numpy()


def expected(name: str) -> np.ndarray:
    """NumPy's result, which the first contender to need it saves for the others."""
    path, workload = Path(os.environ["BENCHMARK_RESULTS"], f"{name}.npy"), EVERY[name]
    if not path.exists():
        np.save(path, result_of(getattr(with_numpy, workload.function), workload.arrays()))
    return np.load(path)


def check(workload: Workload, actual: np.ndarray, wanted: np.ndarray) -> None:
    if (actual.shape, actual.dtype) != (wanted.shape, wanted.dtype):
        raise ValueError(f"a wrong result, of {actual.dtype} and shape {actual.shape}")
    close = np.abs(actual - wanted) <= workload.atol + workload.rtol * np.abs(wanted)
    if (wrong := close.size - np.count_nonzero(close)) > workload.outliers * close.size:
        raise ValueError(f"a wrong result, in {wrong} of {close.size} elements")


def in_pieces(function, arrays, lengths):
    """The views are made beforehand, so that only the calls are timed."""
    pieces = list(zip(*(np.split(a, np.cumsum(lengths[:-1])) for a in arrays), strict=True))

    def each(*_):
        for piece in pieces:
            function(*piece)

    return each


@functools.lru_cache(maxsize=1)
def prepared(name: str):
    """The function, compiled and checked, and its arrays."""
    module, workload = importlib.import_module(f"benchmarks.{sys.argv[1]}"), EVERY[name]
    function = getattr(module, workload.function, None)
    if function is None or (workload.pieces and hasattr(module, "resident")):
        return None, []
    arrays = list(map(getattr(module, "resident", np.asarray), workload.arrays()))
    if workload.pieces:
        function = in_pieces(function, arrays, workload.pieces)
    check(workload, result_of(function, arrays), expected(name))
    return function, arrays


def answer(name: str) -> float | None:
    (function, arrays), workload = prepared(name), EVERY[name]
    return function and least_time(function, arrays, workload.calls) / (len(workload.pieces) or 1)


if __name__ == "__main__":
    serve(answer)
