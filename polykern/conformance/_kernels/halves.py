"""Floats of 16 and 8 bits: every operation rounds, and sums that start weak are wider."""

import math

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()


def same_bits(expected):
    return lambda actual: actual.tobytes() == np.asarray(expected, actual.dtype).tobytes()


@pk.kernel
def half_arithmetic(x, y, gain, out):
    """Each row is rounded after every operation."""
    i = pk.global_id()
    a, b = x[i], y[i]
    out[0, i] = (a + b) - a
    out[1, i] = -a * gain / b
    out[2, i] = a if a < b else 0.1
    out[3, i] = max(abs(a), b) % 0.75
    out[4, i] = np.nextafter(a, b)
    out[5, i] = i


def _half_arithmetic(data, half):
    x, y = data.floats(301, low=-9, high=9, dtype=half), data.floats(301, low=1, high=3, dtype=half)
    rows = [
        (x + y) - x,
        -x * half(1.5) / y,
        np.where(x < y, x, half(0.1)),
        np.maximum(abs(x), y) % half(0.75),
        np.nextafter(x, y),
        np.arange(301).astype(half),
    ]
    launch = Launch(x, y, 1.5, data.blank(6, 301, dtype=half), ndrange=301)
    return launch.gives(out=same_bits(rows))


cases.of(half_arithmetic, "float16")(lambda data: _half_arithmetic(data, np.float16))
cases.of(half_arithmetic, "bfloat16")(lambda data: _half_arithmetic(data, bfloat16))


@pk.kernel
def rms_norm(x, weights, out):
    """Scales each row to a root mean square of 1, with the sum kept in float32."""
    i = pk.global_id()
    total: pk.float32 = 0
    for v in x[i]:
        total += pk.float32(v) ** 2
    scale = 1 / math.sqrt(total / x.shape[1] + 1e-5)
    for j in range(x.shape[1]):
        out[i, j] = x[i, j] * weights[j] * scale


@cases.of(rms_norm)
def _(data):
    x, weights = data.floats(37, 53, dtype=bfloat16), data.floats(53, dtype=np.float16)
    wide = x.astype(np.float64)
    expected = wide * weights / np.sqrt((wide**2).mean(axis=1, keepdims=True) + 1e-5)
    launch = Launch(x, weights, data.blank(37, 53, dtype=np.float16), ndrange=37)
    return launch.gives(epsilons=1, out=expected)


@pk.kernel
def round_to_halves(x, halves, brains, bits):
    """Conversions round to the nearest, and to the even one of two."""
    i = pk.global_id()
    halves[i] = x[i]
    brains[i] = x[i]
    bits[i] = pk.bitcast(halves[i], np.uint16) ^ pk.bitcast(brains[i], np.uint16)


def _round_to_halves(data, x):
    halves, brains = x.astype(np.float16), x.astype(bfloat16)
    outputs = (data.blank(len(x), dtype=dtype) for dtype in (np.float16, bfloat16, np.uint16))
    return Launch(x, *outputs, ndrange=len(x)).gives(
        halves=same_bits(halves),
        brains=same_bits(brains),
        bits=halves.view(np.uint16) ^ brains.view(np.uint16),
    )


_TIES = [1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 65519, 65520, 2**-25, 3 * 2**-25]


@cases.of(round_to_halves, "float32")
def _(data):
    edges = np.array([*_TIES, -0.0, -np.inf, 3.4e38], np.float32)
    return _round_to_halves(data, np.append(edges, data.floats(200, low=-70000, high=70000)))


@cases.of(round_to_halves, "float64", refused_by=("metal",))
def _(data):
    # Rounding these to float32 first would make ties of them.
    return _round_to_halves(data, np.array([1 + 2**-11 + 2**-40, 1 + 3 * 2**-11 - 2**-40, *_TIES]))


@pk.kernel(group_size=8)
def take_tickets(counters, tickets):
    """Each work-item draws a number from a counter of the launch, and one from its group's."""
    i = pk.global_id()
    left = pk.shared(3, counters.dtype)
    if pk.local_id() < 3:
        left[pk.local_id()] = 8
    pk.barrier()
    tickets[0, i] = pk.atomic_add(counters, i % 3, 0.5)
    tickets[1, i] = pk.atomic_sub(left, 2, 1)


def _take_tickets(data, half):
    def are_distinct(tickets):
        drawn, left = tickets.astype(np.float32)
        return (np.sort(drawn.reshape(-1, 3), axis=0) == np.arange(16)[:, None] / 2).all() and (
            np.sort(left.reshape(-1, 8)) == np.arange(1, 9)
        ).all()

    launch = Launch(np.zeros(3, half), data.blank(2, 48, dtype=half), ndrange=48)
    return launch.gives(counters=same_bits([8] * 3), tickets=are_distinct)


cases.of(take_tickets, "float16")(lambda data: _take_tickets(data, np.float16))
cases.of(take_tickets, "bfloat16")(lambda data: _take_tickets(data, bfloat16))


@pk.kernel
def requantise(x, codes, scale, rounded, widened):
    """To a float of 8 bits, and from one."""
    i = pk.global_id()
    rounded[i] = x[i]
    widened[i] = pk.float32(codes[i]) * scale


def _requantise(data, float8):
    """Every value, every tie between two, and the neighbours of those."""
    codes = np.arange(256, dtype=np.uint8).view(float8)
    values = np.unique(codes.astype(np.float32))
    values = values[np.isfinite(values)]
    beyond = 2 * values[-1] - values[-2]
    ties = np.convolve([-beyond, *values, beyond], [0.5, 0.5], "valid").astype(np.float32)
    others = [-0.0, 1e-30, beyond, 3e38, np.inf, -np.inf, np.nan]
    near = (np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf))
    x = np.concatenate([values, ties, *near, others], dtype=np.float32)
    codes = np.resize(codes, len(x))
    launch = Launch(
        x, codes, 0.5, data.blank(len(x), dtype=float8), data.blank(len(x)), ndrange=len(x)
    )
    return launch.gives(
        0, rounded=same_bits(x.astype(float8)), widened=codes.astype(np.float32) / 2
    )


cases.of(requantise, "float8_e4m3fn")(lambda data: _requantise(data, float8_e4m3fn))
cases.of(requantise, "float8_e5m2")(lambda data: _requantise(data, float8_e5m2))
