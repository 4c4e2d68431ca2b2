"""draw(seed: int, bits: uint32[:], uniform: float32[:], normal: float32[:]),
normalised by polykern from random_numbers.py.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32, uint32, uint64

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


def philox(seed: uint64, counter: uint64, stream: uint64) -> tuple[uint32, uint32]:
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
    return a, c


def random_bits(seed: uint64, counter: uint64, stream: uint64) -> uint32:
    philox_result_0: uint32
    philox_result_2: uint32
    philox_result_0, philox_result_2 = philox(seed, counter, stream)
    return philox_result_0


def random_uniform(seed: uint64, counter: uint64, stream: uint64) -> float32:
    philox_result_0: uint32
    philox_result_2: uint32
    philox_result_0, philox_result_2 = philox(seed, counter, stream)
    return float32(philox_result_0 >> 8) * 5.9604645e-08


def box_muller(level: float32, turn: float32) -> float32:
    """A standard normal number from two uniform ones, of which `level` is never 0."""
    return np.sqrt(2.0 * np.fabs(np.log(level))) * np.cos(6.2831855 * (turn - 0.5))


def random_normal(seed: uint64, counter: uint64, stream: uint64) -> float32:
    a: uint32
    c: uint32
    a, c = philox(seed, counter, stream)
    return box_muller((float32(a) + 0.5) * 2.3283064e-10, float32(c) * 2.3283064e-10)


@pk.kernel
def draw(
    seed: int32, bits: Pointer[uint32], uniform_: Pointer[float32], normal: Pointer[float32]
) -> None:
    """One number of each kind, from three streams."""
    i: int32 = pk.global_id(0)
    bits[i] = random_bits(uint64(seed), uint64(i), 0)
    uniform_[i] = random_uniform(uint64(seed), uint64(i), 1)
    normal[i] = random_normal(uint64(seed), uint64(i), 2)
