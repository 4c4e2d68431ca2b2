"""Philox4x32-10, of Salmon, Moraes, Dror and Shaw, in the kernel language.

It is also plain Python, on NumPy's scalars and arrays. `seed`, `counter` and `stream` are `uint64`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from polykern.transpiler.errors import Error


def philox(seed: Any, counter: Any, stream: Any) -> Any:
    """Philox4x32-10: four random words, for the key `seed` and the counter (counter, stream)."""
    key0, key1 = np.uint32(seed), np.uint32(seed >> 32)
    a, b = np.uint32(counter), np.uint32(counter >> 32)
    c, d = np.uint32(stream), np.uint32(stream >> 32)
    for _ in range(10):
        first = np.uint64(a) * 0xD2511F53
        second = np.uint64(c) * 0xCD9E8D57
        a = np.uint32(second >> 32) ^ b ^ key0
        b = np.uint32(second)
        c = np.uint32(first >> 32) ^ d ^ key1
        d = np.uint32(first)
        key0 += 0x9E3779B9
        key1 += 0xBB67AE85
    return a, b, c, d


def random_bits(seed: Any, counter: Any, stream: Any) -> Any:
    return philox(seed, counter, stream)[0]


def fraction_of(high: Any, low: Any) -> Any:
    """The top 53 bits of two words, as a fraction below 1."""
    return np.float64(np.uint64(high) << 21 | low >> 11) * 2.0**-53


def random_uniform(seed: Any, counter: Any, stream: Any) -> Any:
    return np.float32(philox(seed, counter, stream)[0] >> 8) * 2.0**-24


def random_uniform64(seed: Any, counter: Any, stream: Any) -> Any:
    a, b, _, _ = philox(seed, counter, stream)
    return fraction_of(a, b)


def box_muller(level: Any, turn: Any) -> Any:
    """A standard normal number from two uniform ones, of which `level` is never 0."""
    return np.sqrt(2 * abs(np.log(level))) * np.cos(math.tau * (turn - 0.5))


def random_normal(seed: Any, counter: Any, stream: Any) -> Any:
    a, _, c, _ = philox(seed, counter, stream)
    return box_muller((np.float32(a) + 0.5) * 2.0**-32, np.float32(c) * 2.0**-32)


def random_normal64(seed: Any, counter: Any, stream: Any) -> Any:
    a, b, c, d = philox(seed, counter, stream)
    return box_muller(fraction_of(a, b) + 2.0**-53, fraction_of(c, d))


def bits(seed: Any, counter: Any, stream: Any = 0) -> Any:
    """A random `uint32` that depends only on these three integers, each modulo 2 ** 64."""
    return _on_host(random_bits, seed, counter, stream)


def uniform(seed: Any, counter: Any, stream: Any = 0, *, dtype: Any = None) -> Any:
    """A random float in [0, 1): the default float in a kernel, and `float32` outside one."""
    return _on_host(generator(uniform, dtype), seed, counter, stream)


def normal(seed: Any, counter: Any, stream: Any = 0, *, dtype: Any = None) -> Any:
    """A random float from the standard normal distribution, of the same type as `uniform`'s."""
    return _on_host(generator(normal, dtype), seed, counter, stream)


def generator(distribution: object, dtype: Any) -> Callable[..., Any]:
    """The function above that draws from `uniform` or `normal` in this dtype."""
    name = "float32" if dtype is None else np.dtype(dtype).name
    if name not in ("float32", "float64"):
        raise Error(f"random floats are float32 or float64, not {name}")
    if distribution is uniform:
        return random_uniform if name == "float32" else random_uniform64
    return random_normal if name == "float32" else random_normal64


def _on_host(function: Callable[..., Any], *integers: Any) -> Any:
    with np.errstate(over="ignore"):
        return function(*map(wrapped, integers))


def wrapped(integer: Any) -> Any:
    if isinstance(integer, np.ndarray | np.generic) and integer.dtype.kind in "biu":
        return integer.astype(np.uint64)
    return np.uint64(operator.index(integer) % 2**64)
