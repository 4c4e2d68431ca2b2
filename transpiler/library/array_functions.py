"""NumPy's functions of arrays that are best said in the kernel language, under NumPy's names."""

from typing import Any

import numpy as np

from polykern.transpiler import language as pk

# The compiler writes these out where polykern's own code calls them. For a user's call, being a
# function makes each one word in the text.


def sort(a: Any) -> Any:
    """In ascending order, with NaN last."""
    return np.sort(a)


def argsort(a: Any) -> Any:
    """The positions that would sort it."""
    return np.argsort(a)


def argmin(a: Any) -> Any:
    """The position of the first smallest element, or of the first NaN."""
    return np.argmin(a)


def argmax(a: Any) -> Any:
    """The position of the first largest element, or of the first NaN."""
    return np.argmax(a)


# These take the place of straight-line code for a long vector.


def is_before(a: Any, b: Any) -> Any:
    """NaN comes last."""
    return a == a and not a >= b


def shell_sort(a: Any) -> Any:
    """In ascending order, with NaN last."""
    keys, gap = a.copy(), len(a)
    while gap > 1:
        gap = gap // 3 + 1
        for i in range(gap, len(a)):
            key, j = keys[i], i
            while j >= gap and is_before(key, keys[j - gap]):
                keys[j] = keys[j - gap]
                j -= gap
            keys[j] = key
    return keys


def shell_argsort(a: Any) -> Any:
    """The positions that would sort it. Equals keep their order."""
    order, gap = np.zeros(len(a), np.int64), len(a)
    for i in range(len(a)):
        order[i] = i
    while gap > 1:
        gap = gap // 3 + 1
        for i in range(gap, len(a)):
            own, j = order[i], i
            while j >= gap:
                other = order[j - gap]
                if is_before(a[other], a[own]) or (other < own and not is_before(a[own], a[other])):
                    break
                order[j] = other
                j -= gap
            order[j] = own
    return order


def count_before(a: Any, v: Any, passes_equals: pk.constexpr) -> Any:
    """Where v would go in a, which is sorted."""
    return sum(not is_before(v, item) if passes_equals else is_before(item, v) for item in a)


def searchsorted(a: Any, v: Any, passes_equals: pk.constexpr) -> Any:
    """Where v would go in a, which is sorted."""
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        if not is_before(v, a[middle]) if passes_equals else is_before(a[middle], v):
            low = middle + 1
        else:
            high = middle
    return low


def cumsum(a: Any) -> Any:
    sums = a.copy()
    for k in range(1, len(a)):
        sums[k] += sums[k - 1]
    return sums


def cumprod(a: Any) -> Any:
    products = a.copy()
    for k in range(1, len(a)):
        products[k] *= products[k - 1]
    return products


def ptp(a: Any, axis: pk.constexpr = None) -> Any:
    """The largest element less the smallest."""
    return np.max(a, axis) - np.min(a, axis)


def average(a: Any, axis: pk.constexpr = None, weights: Any = None) -> Any:
    """The mean, or the weighted mean."""
    if weights is None:
        return np.mean(a, axis)
    assert np.shape(a) == np.shape(weights), "`weights` needs the shape of `a` in a kernel"
    wide = np.multiply(weights, 1.0)
    return np.sum(a * wide, axis) / np.sum(wide, axis)


def polyval(p: Any, x: Any) -> Any:
    """The polynomial whose coefficients start with that of the highest power."""
    at = np.asarray(x)
    y = np.zeros_like(at * np.asarray(p)[0])
    for coefficient in np.asarray(p):
        y = y * at + coefficient
    return y


def interp(x: Any, xp: Any, fp: Any, counts: pk.constexpr) -> Any:
    """Interpolates between the points that are on each side of x."""
    assert np.ndim(x) == 0, "np.interp() takes one `x` at a time in a kernel"
    assert len(xp) == len(fp) > 0, "`xp` and `fp` need one length, which is not 0"
    if x < xp[0] or x >= xp[-1]:
        return (fp[0] if x < xp[0] else fp[-1]) * 1.0
    if counts and len(xp) > 1:
        low = sum(x >= point for point in xp[1:-1])
        high = low + 1
    else:
        low, high = 0, len(xp) - 1
        while high - low > 1:
            middle = (low + high) // 2
            if x >= xp[middle]:
                low = middle
            else:
                high = middle
    slope = (fp[high] * 1.0 - fp[low]) / (xp[high] * 1.0 - xp[low])
    return slope * (x * 1.0 - xp[low]) + fp[low]
