"""Operations that C lacks, written once in the kernel language.

They are also plain Python, which is how their constant operands are folded. The operands of
each share one type.
"""

import math
from typing import Any

import numpy as np

from polykern.transpiler.frontend.primitives import truncated_div, truncated_rem
from polykern.transpiler.language import fma


def floor_div(a: Any, b: Any) -> Any:
    """Python's a // b, which rounds down."""
    quotient = truncated_div(a, b)
    return quotient - 1 if truncated_rem(a, b) != 0 and (a < 0) != (b < 0) else quotient


def floor_mod(a: Any, b: Any) -> Any:
    """Python's a % b, which has the sign of b."""
    rest = truncated_rem(a, b)
    return rest + b if rest != 0 and (rest < 0) != (b < 0) else rest


def ceil_div(a: Any, b: Any) -> Any:
    """a / b, rounded up."""
    quotient = truncated_div(a, b)
    return quotient + 1 if truncated_rem(a, b) != 0 and (a < 0) == (b < 0) else quotient


def float_floor_div(a: Any, b: Any) -> Any:
    """Python's a // b, which agrees with its a % b."""
    if b == 0:
        return a / b
    rest = np.fmod(a, b)
    quotient = (a - rest) / b
    if rest != 0 and (rest < 0) != (b < 0):
        quotient -= 1
    if quotient == 0:
        return np.copysign(0, a / b)
    whole = np.floor(quotient)
    return whole + 1 if quotient - whole > 0.5 else whole


def float_floor_mod(a: Any, b: Any) -> Any:
    """Python's a % b, which has the sign of b."""
    rest = np.fmod(a, b)
    if rest == 0:
        return np.copysign(0, b)
    return rest + b if (rest < 0) != (b < 0) else rest


def pow_by_squaring(base: Any, exponent: Any) -> Any:
    """base ** exponent, by squaring."""
    result = base if exponent & 1 else 1
    while exponent > 1:
        exponent >>= 1
        base *= base
        if exponent & 1:
            result *= base
    return result


def int_pow(base: Any, exponent: Any) -> Any:
    """base ** exponent, truncated if the exponent is negative."""
    if exponent < 0 and abs(base) != 1:
        return 0
    return pow_by_squaring(base, exponent)


def modular_sum(a: Any, b: Any, modulus: Any) -> Any:
    """(a + b) % modulus for a and b below it, without overflow."""
    return a - (modulus - b) if a >= modulus - b else a + b


def modular_product(a: Any, b: Any, modulus: Any) -> Any:
    """a * b % modulus for a and b below it, without overflow."""
    if modulus <= 1 << 31:
        return truncated_rem(a * b, modulus)
    product = 0
    while b > 0:
        if b & 1:
            product = modular_sum(product, a, modulus)
        a = modular_sum(a, a, modulus)
        b >>= 1
    return product


def modular_pow(base: Any, exponent: Any, modulus: Any) -> Any:
    """Python's pow(base, exponent, modulus)."""
    size = abs(modulus)
    base %= size
    result = 1 % size
    while exponent > 0:
        if exponent & 1:
            result = modular_product(result, base, size)
        base = modular_product(base, base, size)
        exponent >>= 1
    return result % modulus


def minimum(a: Any, b: Any) -> Any:
    """The smaller, or NaN if either is."""
    return a if a < b or math.isnan(a) else b


def maximum(a: Any, b: Any) -> Any:
    """The larger, or NaN if either is."""
    return a if a > b or math.isnan(a) else b


def sign(x: Any) -> Any:
    """1, -1 or 0; NaN stays NaN."""
    return 1 if x > 0 else -1 if x < 0 else abs(x)


def heaviside(x: Any, at_zero: Any) -> Any:
    return 1 if x > 0 else 0 if x < 0 else at_zero if x == 0 else x


def logaddexp(a: Any, b: Any) -> Any:
    """log(exp(a) + exp(b)), without overflow."""
    if a == b:
        return a + math.log(2)
    return maximum(a, b) + np.log1p(np.exp(-abs(a - b)))


def logaddexp2(a: Any, b: Any) -> Any:
    """log2(2 ** a + 2 ** b), without overflow."""
    if a == b:
        return a + 1
    return maximum(a, b) + np.log1p(np.exp2(-abs(a - b))) * (1 / math.log(2))


def round_decimals(x: Any, scale: Any) -> Any:
    """Python's round(x, n), for a scale of 10 ** n."""
    nearest = np.rint(x * scale)
    if not abs(nearest) < 1 / np.finfo(x.dtype).eps:
        return x
    # The product was rounded, which may have carried it over a half.
    rest = fma(x, scale, -nearest)
    return (nearest + 1 if rest > 0.5 else nearest - 1 if rest < -0.5 else nearest) / scale


def round_to_multiple(n: Any, unit: Any) -> Any:
    """The nearest multiple of unit, and of two the even one."""
    count, rest = divmod(n, unit)
    up = rest > unit - rest or (rest == unit - rest and count & 1 == 1)
    return (count + up) * unit


def modf(x: Any) -> Any:
    """The fraction and the whole part, both with the sign of x."""
    whole = np.trunc(x)
    return np.copysign(0 if math.isinf(x) else x - whole, x), whole


def frexp(x: Any) -> Any:
    """The fraction, from 0.5 up to 1 in size, and the power of two that scales it to x."""
    if x == 0 or not math.isfinite(x):
        return x, np.int32(0)
    exponent = np.int32(np.floor(np.log2(abs(x))))
    # The logarithm is rounded, so it may be one off either way.
    size = abs(np.ldexp(x, -exponent))
    exponent += 2 if size >= 2 else 1 if size >= 1 else 0
    return np.ldexp(x, -exponent), exponent


def ulp(x: Any) -> Any:
    """The value of the last bit of x."""
    size = abs(x)
    if not math.isfinite(size):
        return size
    above = np.nextafter(size, math.inf)
    return size - np.nextafter(size, 0) if math.isinf(above) else above - size


def spacing(x: Any) -> Any:
    """The step from x to the next float away from zero."""
    return np.nextafter(x, -math.inf if x < 0 else math.inf) - x


def isclose(a: Any, b: Any, rel_tol: Any, abs_tol: Any) -> Any:
    if math.isinf(a) or math.isinf(b):
        return a == b
    return abs(a - b) <= maximum(rel_tol * maximum(abs(a), abs(b)), abs_tol)


def gcd(a: Any, b: Any) -> Any:
    while b != 0:
        a, b = b, truncated_rem(a, b)
    return abs(a)


def lcm(a: Any, b: Any) -> Any:
    return 0 if a == 0 else abs(truncated_div(a, gcd(a, b)) * b)


def isqrt(n: Any) -> Any:
    """The square root, rounded down, by Newton's method."""
    if n < 4:
        return 1 if n > 0 else 0
    root = n >> 1
    while True:
        closer = (root + truncated_div(n, root)) >> 1
        if closer >= root:
            return root
        root = closer


def perm(n: Any, k: Any) -> Any:
    """The ways to choose k of n items in order."""
    if k > n:
        return 0
    ways = n if k > 0 else 1
    while k > 1:
        k -= 1
        ways *= n - k
    return ways


def comb(n: Any, k: Any) -> Any:
    """The ways to choose k of n items."""
    if k > n:
        return 0
    k = min(k, n - k)
    ways = chosen = np.int64(1)
    while chosen <= k:
        # Cancelling first keeps every product within the result.
        common = gcd(ways, chosen)
        factor = truncated_div(n - k + chosen, truncated_div(chosen, common))
        ways = truncated_div(ways, common) * factor
        chosen += 1
    return ways
