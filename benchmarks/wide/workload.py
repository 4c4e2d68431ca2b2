"""How a kernel of the wide set is described, and what its inputs and its loop are made from."""

import enum
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import polykern as pk
from polykern.runtime import settings

SIZES = ("tiny", "small", "large")
THREADS = settings.num_threads()
prange = range  # numba's, once a loop is compiled


class Kind(enum.Enum):
    """What a kernel asks of a compiler. Each kind has three, and the last by name is held out."""

    STRIDED = "strided"
    CLAMPED = "clamped edges"
    PERIODIC = "periodic edges"
    GATHERS = "gathers"
    ROWS = "a row each"
    WIDE_LOADS = "wide loads"
    UNIFORM = "uniform loops"
    DIVERGENT = "divergent loops"
    SEARCHES = "searches"
    PRIVATE = "private arrays"
    SMALL_ARRAYS = "small arrays"
    NARROW = "narrow integers"
    HALVES = "halves"
    HASHING = "hashing"
    SINGLES = "float32 functions"
    DOUBLES = "float64 functions"
    TOTALS = "atomic totals"
    SCATTERS = "atomic scatters"
    SHARED = "shared memory"
    SHUFFLES = "shuffles"


class Call:
    """A launch's arguments and keywords. The last argument receives the result."""

    def __init__(self, *arguments, **launch) -> None:
        self.arguments, self.launch = arguments, launch


class Workload(NamedTuple):
    kind: Kind
    kernel: pk.Kernel
    sizes: dict[str, int]
    make: Callable[[np.random.Generator, int], Call]
    loop: Callable | None  # a CPU programmer's version, if numba cannot run the work-item well
    rtol: float
    atol: float
    outliers: float  # the share of elements that may differ by more

    @property
    def name(self) -> str:
        return self.kernel.__name__.replace("_", "-")

    def call(self, size: str) -> Call:
        return self.make(np.random.default_rng(0), self.sizes[size])


def workload(kind, kernel, sizes, *, loop=None, rtol=0, atol=0, outliers=0):
    """Decorates the function that makes a kernel's `Call` from a generator and one of `sizes`."""
    named = dict(zip(SIZES, sizes, strict=True))
    return lambda make: Workload(kind, kernel, named, make, loop, rtol, atol, outliers)


def floats(rng, *shape, low=0.0, high=1.0):
    return low + (high - low) * rng.random(shape, np.float32)


def signed(rng, *shape):
    return floats(rng, *shape, low=-1.0)


def octets(rng, *shape):
    return rng.integers(0, 256, shape, np.uint8)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def share(x, thread):
    """The rows of `x` that one thread of a loop takes."""
    return x[len(x) * thread // THREADS : len(x) * (thread + 1) // THREADS]


# numba has no halves, so a loop is given their bits. These are right for finite numbers.


def from_bfloat16(bits):
    return np.uint32(np.uint32(bits) << 16).view(np.float32)


def to_bfloat16(value):
    bits = np.float32(value).view(np.uint32)
    return np.uint16((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)


def from_float16(bits):
    wide = np.uint32(bits)
    moved = np.uint32((wide & 0x8000) << 16 | (wide & 0x7FFF) << 13)
    return moved.view(np.float32) * 5.192296858534828e33  # 2¹¹², between the exponents' biases
