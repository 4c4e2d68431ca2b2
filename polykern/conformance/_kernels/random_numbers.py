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


def gamble(rng, rounds):
    """What a player has after some rounds, and the last throw of a die."""
    wealth = rng.uniform(1, 2)
    for _ in range(rounds):
        wealth += rng.normal(0.01, 0.1)
    return wealth, rng.integers(1, 7)


@pk.kernel
def casino(seed, rounds, wealth, throws):
    i = pk.global_id()
    rng = pk.random.Generator(seed, i)
    wealth[i], throws[i] = gamble(rng, rounds)


@cases.of(casino)
def _(data):
    games = [gamble(pk.random.Generator(2**40 + 1, i), 5) for i in range(67)]
    wealth, throws = zip(*games, strict=True)
    launch = Launch(2**40 + 1, 5, data.blank(67), data.blank(67, dtype=np.int32), ndrange=67)
    return launch.gives(wealth=np.float32(wealth), throws=np.int32(throws))
