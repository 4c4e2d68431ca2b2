"""One library's process: `python -m benchmarks.library_worker polykern|numpy`.

Each line of its input is `time NAME SCALE` or `scratch NAME SCALE`, where the scale multiplies the
workload's size. It answers with the seconds, or the bytes, that one call takes.
"""

import functools
import sys
import tracemalloc

import numpy as np

from benchmarks.library import WORKLOADS
from benchmarks.worker import REPEATS, timed

CHUNK = 2**22  # elements that are compared at a time


@functools.lru_cache(maxsize=1)
def prepared(name: str, scale: int):
    """The function, compiled and checked, and its operands."""
    workload, random = WORKLOADS[name], np.random.default_rng(0)
    arrays = [random.random((n * scale, *rest), np.float32) for n, *rest in workload.shapes]
    if sys.argv[1] == "numpy":
        return workload.numpy, arrays
    operands = list(map(workload.operand, arrays))
    actual = np.asarray(workload.polykern(*operands)).ravel()
    expected = np.ravel((workload.reference or workload.numpy)(*arrays))
    assert actual.shape == expected.shape
    for start in range(0, len(expected), CHUNK):
        part = slice(start, start + CHUNK)
        np.testing.assert_allclose(actual[part], expected[part], rtol=1e-4)
    return workload.polykern, operands


def scratch_bytes(function, arrays) -> int:
    """The peak of what Python and NumPy allocate, which is where `cpu` gets its arrays."""
    tracemalloc.start()
    result = function(*arrays)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak - result.nbytes


def main() -> None:
    for question, name, scale in map(str.split, sys.stdin):
        function, arrays = prepared(name, int(scale))
        if question == "scratch":
            answer = scratch_bytes(function, arrays)
        else:
            answer = min(timed(function, arrays, WORKLOADS[name].calls) for _ in range(REPEATS))
        del arrays
        print(answer, flush=True)


if __name__ == "__main__":
    main()
