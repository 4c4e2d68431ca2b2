"""Arrays whose elements follow from their indices."""

import numpy as np

import polykern as pk


@pk.kernel
def count_integers(out, start, step):
    """`start` and `step` are unsigned, so that the arithmetic wraps on its way to any result."""
    i = pk.global_id()
    out[i] = start + pk.typeof(step)(i) * step


@pk.kernel
def count_floats(out, start, step):
    i = pk.global_id()
    product = pk.fma(np.float64(i), step, 0.0)  # rounded before the sum, as NumPy's is
    out[i] = np.floor(start + product) if np.issubdtype(out.dtype, np.integer) else start + product


@pk.kernel
def count_floats_narrowly(out, start, step):
    """With no `float64`: `start` and `step` are each a `float32` and its rounding error."""
    i = pk.global_id()
    low = i % 4096  # so that both parts of `i` are exact as floats
    errors = pk.fma(np.float32(i), step[1], start[1])
    value = pk.fma(np.float32(low), step[0], pk.fma(np.float32(i - low), step[0], start[0]))
    out[i] = np.floor(value + errors) if np.issubdtype(out.dtype, np.integer) else value + errors


@pk.kernel
def draw_uniform(out, seed):
    i = pk.global_id()
    if out.dtype.itemsize == 2:  # rounded down, since rounding to a half could give 1
        unit = np.float32(np.finfo(out.dtype).eps) / 2
        out[i] = np.floor(pk.random.uniform(seed, i) / unit) * unit
    else:
        out[i] = pk.random.uniform(seed, i)


@pk.kernel
def draw_normal(out, seed):
    i = pk.global_id()
    out[i] = pk.random.normal(seed, i)
