"""Division, shifts, powers and counting."""

from typing import Any

import numpy as np

from polykern.transpiler.ir.operations import plain_shl, plain_shr, truncated_div, truncated_rem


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


def wrapping_mul(a: Any, b: Any) -> Any:
    """a * b, which wraps past 64 bits."""
    return np.int64(np.uint64(a) * np.uint64(b))


def wrapping_add(a: Any, b: Any) -> Any:
    """a + b, which wraps past 64 bits."""
    return np.int64(np.uint64(a) + np.uint64(b))


def wrapping_sub(a: Any, b: Any) -> Any:
    """a - b, which wraps past 64 bits."""
    return np.int64(np.uint64(a) - np.uint64(b))


def next_in_range(counter: Any, stop: Any, step: Any) -> Any:
    """counter + step, or stop if that comes first, so that it cannot overflow."""
    left, stride = np.uint64(stop) - np.uint64(counter), np.uint64(step)
    has_room = left > stride if step > 0 else -left > -stride
    return counter + step if has_room else stop


def range_length(start: Any, stop: Any, step: Any) -> Any:
    """len(range(start, stop, step)), or the largest int if that is less."""
    if step == 0 or (start >= stop if step > 0 else start <= stop):
        return 0
    distance, stride = np.uint64(stop) - np.uint64(start), np.uint64(step)
    steps = (distance - 1) // stride if step > 0 else (-distance - 1) // -stride
    return np.int64(np.minimum(steps + 1, 2**63 - 1))


def shift_left(a: Any, count: Any) -> Any:
    """a << count, or 0 if that moves every bit out."""
    return plain_shl(a, count) if 0 <= count < 8 * a.itemsize else 0


def shift_right(a: Any, count: Any) -> Any:
    """a >> count, or only the sign if that moves every bit out."""
    if 0 <= count < 8 * a.itemsize:
        return plain_shr(a, count)
    return -1 if a < 0 else 0


def mixed_quotient(a: Any, b: Any, direction: Any) -> Any:
    """a / b where no type holds both, rounded up (1), down (-1) or towards zero (0)."""
    dividend = -np.uint64(a) if a < 0 else np.uint64(a)
    divisor = -np.uint64(b) if b < 0 else np.uint64(b)
    sign = -1 if (a < 0) != (b < 0) else 1
    size = dividend // divisor + (direction == sign and dividend % divisor != 0)
    return np.int64(-size if sign < 0 else size)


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
    if exponent < 0 and base != 1 and base != -1:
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


def round_to_multiple(n: Any, unit: Any) -> Any:
    """The nearest multiple of unit, and of two the even one."""
    count, rest = divmod(n, unit)
    up = rest > unit - rest or (rest == unit - rest and count & 1 == 1)
    return (count + up) * unit


def gcd(a: Any, b: Any) -> Any:
    while b != 0:
        a, b = b, truncated_rem(a, b)
    return abs(a)


def lcm(a: Any, b: Any) -> Any:
    return 0 if a == 0 or b == 0 else abs(truncated_div(a, gcd(a, b)) * b)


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
