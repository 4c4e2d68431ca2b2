"""The functions that the named reductions are made of.

Each choice has one condition, since gcc does not vectorise a chain of choices that have more.
"""

import numpy as np

import polykern as pk
from polykern._arrays.kernels.ordering import ordinal


def gathered(*values):
    return values


def least(a, b):
    smaller = a if a < b else b
    return a if a != a else smaller


def greatest(a, b):
    larger = a if a > b else b
    return a if a != a else larger


def dividing_by(count: float) -> object:
    def average(total):
        return total / count

    return average


# argmin and argmax find the least of the elements' ranks, each followed by its position.


def rank(x, descending: pk.constexpr):
    """An unsigned integer, or two for a complex number. NaN comes first, and the zeros tie."""
    if isinstance(x, complex):
        parts = (x.real, x.imag)
        return tuple(0 if np.isnan(x) else ~ordinal(part, not descending) for part in parts)
    return ~ordinal(x, not descending)


def ranked(x, position, descending: pk.constexpr):
    """In one integer, if each has 32 bits."""
    key = rank(x, descending)
    if pk.typeof(key).itemsize == pk.typeof(position).itemsize == 4:
        return np.uint64(key) << 32 | position
    return key, position


def least_first(x, position):
    return ranked(x, position, False)


def greatest_first(x, position):
    return ranked(x, position, True)


def first_ranked(a, b):
    position = min(a[1], b[1])
    position = a[1] if a[0] < b[0] else position
    position = b[1] if b[0] < a[0] else position
    return min(a[0], b[0]), position


def position_in(found):
    return found[1] if isinstance(found, tuple) else np.uint32(found)


def least_complex(a, b):
    return a if rank(a, False) <= rank(b, False) else b


def greatest_complex(a, b):
    return a if rank(a, True) <= rank(b, True) else b
