"""`python -m benchmarks.replay_worker replayed|launched`: the time of one small launch, as a step
of a graph or made directly. Each line of its input names a graph."""

import functools
import sys

import numpy as np

import polykern as pk
from benchmarks.serving import least_time, serve
from benchmarks.with_polykern import saxpy_kernel
from benchmarks.workloads import LAUNCH, REPLAYS


@functools.cache
def prepared(name: str):
    (x, y), count = LAUNCH.arrays(), REPLAYS[name]

    def launches():
        for _ in range(count):
            saxpy_kernel(2.0, x, y, ndrange=LAUNCH.size)

    with pk.capture() as graph:
        launches()
    function = graph.replay if sys.argv[1] == "replayed" else launches
    expected = y + 2.0 * count * x
    function()
    np.testing.assert_allclose(y, expected, rtol=1e-4)
    return function


def answer(name: str) -> float:
    return least_time(prepared(name), (), LAUNCH.calls) / REPLAYS[name]


if __name__ == "__main__":
    serve(answer)
