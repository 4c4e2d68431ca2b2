"""draw(seed: int, bits: uint32[:], uniform: float64[:], normal: float64[:]),
normalised by polykern from random_numbers.py.
"""

import numpy as np
import polykern as pk
from numpy import float64, int64, uint32, uint64

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


def philox(seed: uint64, counter: uint64, stream: uint64) -> tuple[uint32, uint32, uint32, uint32]:
    """Philox4x32-10: four random words, for the key `seed` and the counter (counter, stream)."""
    key0: uint32 = uint32(seed)
    key1: uint32 = uint32(seed >> 32)
    a: uint32 = uint32(counter)
    b: uint32 = uint32(counter >> 32)
    c: uint32 = uint32(stream)
    d: uint32 = uint32(stream >> 32)
    for _ in range(10):
        first: uint64 = uint64(a) * 0xD2511F53
        second: uint64 = uint64(c) * 0xCD9E8D57
        a = uint32(second >> 32) ^ b ^ key0
        b = uint32(second)
        c = uint32(first >> 32) ^ d ^ key1
        d = uint32(first)
        key0 += 0x9E3779B9
        key1 += 0xBB67AE85
    return a, b, c, d


def random_bits(seed: uint64, counter: uint64, stream: uint64) -> uint32:
    philox_result_0: uint32
    philox_result_1: uint32
    philox_result_2: uint32
    philox_result_3: uint32
    philox_result_0, philox_result_1, philox_result_2, philox_result_3 = philox(
        seed, counter, stream
    )
    return philox_result_0


def fraction_of(high: uint32, low: uint32) -> float64:
    """The top 53 bits of two words, as a fraction below 1."""
    return float64((uint64(high) << 21) | uint64(low >> 11)) * 1.1102230246251565e-16


def random_uniform64(seed: uint64, counter: uint64, stream: uint64) -> float64:
    a: uint32
    b: uint32
    philox_result_2: uint32
    philox_result_3: uint32
    a, b, philox_result_2, philox_result_3 = philox(seed, counter, stream)
    return fraction_of(a, b)


def box_muller(level: float64, turn: float64) -> float64:
    """A standard normal number from two uniform ones, of which `level` is never 0."""
    return np.sqrt(2.0 * np.fabs(np.log(level))) * np.cos(6.283185307179586 * (turn - 0.5))


def random_normal64(seed: uint64, counter: uint64, stream: uint64) -> float64:
    a: uint32
    b: uint32
    c: uint32
    d: uint32
    a, b, c, d = philox(seed, counter, stream)
    return box_muller(fraction_of(a, b) + 1.1102230246251565e-16, fraction_of(c, d))


@pk.kernel(index_type=int64)
def draw(
    seed: uint64, bits: Pointer[uint32], uniform_: Pointer[float64], normal: Pointer[float64]
) -> None:
    """One number of each kind, from three streams."""
    i: int64 = pk.global_id(0)
    bits[i] = random_bits(seed, uint64(i), 0)
    uniform_[i] = random_uniform64(seed, uint64(i), 1)
    normal[i] = random_normal64(seed, uint64(i), 2)
