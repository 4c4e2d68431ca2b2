"""One library's process: `python -m benchmarks.library_worker polykern|numpy`.

Each line of its input is `time NAME SCALE` or `scratch NAME SCALE`, where the scale multiplies the
workload's size. It answers with the seconds, or the bytes, that one call takes.
"""

import functools
import sys
import tracemalloc

import numpy as np

from benchmarks.library import WORKLOADS
from benchmarks.serving import least_time, serve

CHUNK = 2**22  # elements that are compared at a time


@functools.lru_cache(maxsize=1)
def prepared(name: str, scale: int):
    """The function, compiled and checked, and its operands."""
    workload, random = WORKLOADS[name], np.random.default_rng(0)
    arrays = [random.random(shape, np.float32) for shape in workload.operand_shapes(scale)]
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


def answer(question: str, name: str, scale: str) -> float:
    function, arrays = prepared(name, int(scale))
    if question == "scratch":
        return scratch_bytes(function, arrays)
    return least_time(function, arrays, WORKLOADS[name].calls)


if __name__ == "__main__":
    serve(answer)
