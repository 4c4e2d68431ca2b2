"""`python -m benchmarks.jax_worker operator|native`: the time of one small call under `jax.jit`."""

import functools
import sys

import jax
import numpy as np

import polykern as pk
from benchmarks.serving import least_time, serve
from benchmarks.workloads import LAUNCH


@pk.kernel
def saxpy_into(a, x, y, out):
    i = pk.global_id()
    out[i] = a * x[i] + y[i]


@pk.op
def saxpy(x, y):
    out = pk.empty_like(x)
    saxpy_into(2.0, x, y, out, ndrange=len(x))
    return out


@functools.cache
def prepared():
    function = jax.jit(saxpy if sys.argv[1] == "operator" else lambda x, y: 2.0 * x + y)
    x, y = LAUNCH.arrays()
    arrays = jax.device_put((x, y), jax.devices("cpu")[0])
    np.testing.assert_allclose(function(*arrays), 2.0 * x + y, rtol=1e-5)
    return lambda: function(*arrays).block_until_ready()


def answer(_: str) -> float:
    return least_time(prepared(), (), LAUNCH.calls)


if __name__ == "__main__":
    serve(answer)
