"""`pk.random.Generator`: its draws in the kernel language, and the class that runs them in Python.

`rng` is an array of one state. A draw takes the same words whatever its `dtype`, unless it is a
*fine* one, so a `float32` kernel, a `float64` one and plain Python stay in step.
"""

import math
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from polykern.transpiler.ir.types import Buffer, Pointer, Struct, Type
from polykern.transpiler.library.philox import box_muller, fraction_of, philox, wrapped


def next_word(rng: Any) -> Any:
    """The next 32 random bits. Philox makes four words at a time."""
    if rng[0].words_left == 0:
        rng[0].word0, rng[0].word1, rng[0].word2, rng[0].word3 = philox(
            rng[0].seed, rng[0].counter, rng[0].stream
        )
        rng[0].counter += 1
        rng[0].words_left = 4
    else:
        rng[0].word0 = rng[0].word1
        rng[0].word1 = rng[0].word2
        rng[0].word2 = rng[0].word3
    rng[0].words_left -= 1
    return rng[0].word0


def next_uniform(rng: Any, dtype: Any) -> Any:
    word = next_word(rng)
    if dtype == np.float32:
        word = min(word, 0xFFFFFF00)  # a larger one might round to 1
    return dtype(word) * 2.0**-32


def next_exponential(rng: Any, dtype: Any) -> Any:
    word = next_word(rng)
    level = (dtype(word) + 0.5) * 2.0**-32
    rest = (dtype(~word) + 0.5) * 2.0**-32  # 1 - level, with all its digits
    return rest + 0.5 * rest * rest if word >= 0xFFF00000 else -np.log(level)


def next_normal(rng: Any, dtype: Any) -> Any:
    """The Box-Muller method makes two numbers, and keeps one for the next call."""
    if rng[0].has_spare:
        rng[0].has_spare = False
        return dtype(rng[0].spare)
    energy = next_exponential(rng, dtype)
    radius = np.sqrt(2 * energy)
    word = next_word(rng)
    # Two bits choose a quarter of the circle. Within it, a short series gives the sine.
    angle = dtype(np.int32(word << 2)) * (math.pi * 2.0**-33)
    z = angle * angle
    series = -1 / 6 + z * (1 / 120 + z * (-1 / 5040 + z * (1 / 362880 + z * (-1 / 39916800))))
    sine = angle + angle * z * series
    cosine = np.sqrt(1 - sine * sine)
    radius = -radius if word & 0x80000000 else radius
    rng[0].spare = radius * (cosine if word & 0x40000000 else sine)
    rng[0].has_spare = True
    return radius * (sine if word & 0x40000000 else cosine)


def next_fine_uniform(rng: Any) -> Any:
    high = next_word(rng)
    low = next_word(rng)
    return fraction_of(high, low)


def next_fine_exponential(rng: Any) -> Any:
    return abs(np.log(1 - next_fine_uniform(rng)))


def next_fine_normal(rng: Any) -> Any:
    level = 1 - next_fine_uniform(rng)
    return box_muller(level, next_fine_uniform(rng))


def next_below(rng: Any, count: Any) -> Any:
    """Lemire's method: the few products that would favour some results are drawn again."""
    while True:
        word = next_word(rng)
        product = np.uint64(word) * count
        fraction = np.uint32(product)
        if fraction >= count or fraction >= (~count + 1) % count:
            return np.uint32(product >> 32)


def next_up_to(rng: Any, last: Any) -> Any:
    """An integer from 0 to `last`, which may have 64 bits."""
    if last < 0xFFFFFFFF:
        return np.uint64(next_below(rng, np.uint32(last + 1)))
    mask = np.uint64(0xFFFFFFFF)
    while mask < last:
        mask = 2 * mask + 1
    while True:
        high = next_word(rng)
        low = next_word(rng)
        bits = (np.uint64(high) << 32 | low) & mask
        if bits <= last:
            return bits


FINE: dict[Callable[..., Any], Callable[..., Any]] = {
    next_uniform: next_fine_uniform,
    next_exponential: next_fine_exponential,
    next_normal: next_fine_normal,
}


class Generator:
    """A stream of random numbers with the methods of NumPy's generator, in a kernel or in Python.

    Its numbers depend only on `seed` and `stream`, which count modulo 2 ** 64. In a kernel, give
    each work-item its own stream: `rng = pk.random.Generator(seed, pk.global_id())`.
    """

    def __init__(self, seed: Any, stream: Any = 0) -> None:
        start = {"counter": np.uint64(0), "words_left": 0, "has_spare": False}
        self._rng = [SimpleNamespace(seed=wrapped(seed), stream=wrapped(stream), **start)]

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        """Floats in [0, 1). Each has 32 random bits, or 53 with `dtype=np.float64`."""
        return self._floats(next_uniform, size, dtype)

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Any:
        """Normal floats, with a mean of 0 and a standard deviation of 1."""
        return self._floats(next_normal, size, dtype)

    def standard_exponential(self, size: Any = None, dtype: Any = None) -> Any:
        """Exponential floats, with a mean of 1."""
        return self._floats(next_exponential, size, dtype)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Floats from `low` to `high`."""
        low, high = _operand(low), _operand(high)
        _refuse(np.less(high, low), "high - low < 0")
        return low + (high - low) * self.random(_shape(size, low, high))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Normal floats, with the mean `loc` and the standard deviation `scale`."""
        _refuse(np.less(scale, 0), "scale < 0")
        drawn = self.standard_normal(_shape(size, loc, scale))
        return _operand(loc) + _operand(scale) * drawn

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        """Exponential floats, with the mean `scale`."""
        _refuse(np.less(scale, 0), "scale < 0")
        return _operand(scale) * self.standard_exponential(_shape(size, scale))

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = int,
        endpoint: bool = False,
    ) -> Any:
        """Integers in [low, high), or with one bound in [0, low). All are equally likely."""
        low, high = (0, low) if high is None else (low, high)
        limits = np.iinfo(np.uint8 if np.dtype(dtype) == bool else dtype)
        highest = 1 if np.dtype(dtype) == bool else limits.max

        def draw(low: Any, high: Any) -> int:
            first, last = operator.index(low), operator.index(high) - (not endpoint)
            _refuse(first > last, "low > high" if endpoint else "low >= high")
            _refuse(first < limits.min or last > highest, f"the bounds do not fit {limits.dtype}")
            with np.errstate(over="ignore"):
                return first + int(next_up_to(self._rng, np.uint64(last - first)))

        if (shape := _shape(size, low, high)) is None:
            return dtype(draw(low, high)) if dtype is int else np.dtype(dtype).type(draw(low, high))
        bounds = (np.broadcast_to(np.array(end, object), shape).flat for end in (low, high))
        return np.array(list(map(draw, *bounds)), dtype).reshape(shape)

    def _floats(self, function: Callable[..., Any], size: Any, dtype: Any) -> Any:
        name = None if dtype is None else np.dtype(dtype).name
        if name not in (None, "float32", "float64"):
            raise TypeError(f"random floats are float32 or float64, not {name}")
        values = np.empty(() if size is None else size, dtype)
        with np.errstate(over="ignore"):
            for index in np.ndindex(values.shape):
                if name == "float64":
                    values[index] = FINE[function](self._rng)
                else:
                    held = values.dtype.type if function is next_uniform else np.float64
                    values[index] = function(self._rng, held)
        if size is not None:
            return values
        return values.item() if dtype is None else values[()]


METHODS = {name: method for name, method in vars(Generator).items() if name[0] != "_"}


def is_state(type: Type) -> bool:
    """Whether this is the memory of a generator in a kernel."""
    held = type.element if isinstance(type, Pointer | Buffer) else None
    return isinstance(held, Struct) and held.origin is Generator


def _operand(parameter: Any) -> Any:
    """A number stays as it is, and so may stay weak."""
    return np.asarray(parameter) if np.ndim(parameter) else parameter


def _shape(size: Any, *parameters: Any) -> Any:
    """That of a draw, or None for one number."""
    shape = np.broadcast_shapes(*map(np.shape, parameters))
    if size is None:
        return shape or None
    return np.broadcast_to(np.empty(shape), size).shape


def _refuse(faults: Any, problem: str) -> None:
    if np.any(faults):
        raise ValueError(problem)
