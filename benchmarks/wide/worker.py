"""One contender's process: `python -m benchmarks.wide.worker numba|DEVICE`.

Each line of its input is `NAME SIZE`, and it answers with the seconds that one call takes.

A tiny result is checked against plain Python's. That is too slow for the other sizes, so there the
first numba to be asked shows that it agrees with Python, and then saves its result for the rest.
"""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import polykern as pk
from benchmarks.serving import least_time, serve
from benchmarks.wide import EVERY
from benchmarks.wide.loops import Python, as_loop
from benchmarks.wide.workload import Call, Workload
from benchmarks.worker import check

SMALL_CALLS = 10  # in one timing


def _function(contender: str, workload: Workload, call: Call) -> Callable[[], None]:
    if contender == "python":
        return as_loop(workload, call, Python())
    if contender == "numba":
        from benchmarks.wide.with_numba import Numba

        doubles = any(getattr(argument, "dtype", "") == "float64" for argument in call.arguments)
        return as_loop(workload, call, Numba(np.float64 if doubles else np.float32))
    if contender == "cpu":
        return functools.partial(workload.kernel, *call.arguments, **call.launch)
    call.arguments = [
        pk.asarray(argument, device=contender) if isinstance(argument, np.ndarray) else argument
        for argument in call.arguments
    ]

    def launch_and_wait():
        workload.kernel(*call.arguments, **call.launch)
        pk.synchronize(contender)

    return launch_and_wait


def first_run(contender: str, workload: Workload, size: str):
    """The contender's function, and the result of calling it once. A half is widened, to save."""
    call = workload.call(size)
    function = _function(contender, workload, call)
    function()
    last = call.arguments[-1]
    result = last if isinstance(last, np.ndarray) else last.numpy()
    return function, result.astype(np.float32) if result.dtype == pk.bfloat16 else result


def check_against_python(contender: str, workload: Workload) -> Callable[[], None]:
    function, result = first_run(contender, workload, "tiny")
    check(workload, result, first_run("python", workload, "tiny")[1])
    return function


@functools.lru_cache(maxsize=1)
def prepared(contender: str, name: str, size: str) -> Callable[[], None]:
    workload = EVERY[name]
    if size == "tiny":
        return check_against_python(contender, workload)
    function, result = first_run(contender, workload, size)
    path = Path(os.environ["BENCHMARK_RESULTS"], f"{name}-{size}.npy")
    if contender == "numba" and not path.exists():
        check_against_python(contender, workload)
        np.save(path, result)
    check(workload, result, np.load(path))
    return function


def answer(name: str, size: str) -> float:
    return least_time(prepared(sys.argv[1], name, size), (), SMALL_CALLS if size == "small" else 1)


if __name__ == "__main__":
    serve(answer)
