"""`pk.random`, which gives the same on every device as in plain Python."""

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()


@pk.kernel
def draw(seed, bits, uniform, normal):
    """One number of each kind, from three streams."""
    i = pk.global_id()
    bits[i] = pk.random.bits(seed, i)
    uniform[i] = pk.random.uniform(seed, i, stream=1)
    normal[i] = pk.random.normal(seed, i, stream=2)


def _draw(data, seed, dtype):
    counters = np.arange(501)
    outputs = (data.blank(501, dtype=each) for each in (np.uint32, dtype, dtype))
    uniform = pk.random.uniform(seed, counters, 1, dtype=dtype)
    return Launch(seed, *outputs, ndrange=501).gives(
        bits=pk.random.bits(seed, counters),
        uniform=lambda actual: np.array_equal(actual, uniform),
        normal=pk.random.normal(seed, counters, 2, dtype=dtype),
    )


cases.of(draw, "float32")(lambda data: _draw(data, -42, np.float32))
cases.of(draw, "float64", refused_by=("metal",))(lambda data: _draw(data, 2**63 + 5, np.float64))
