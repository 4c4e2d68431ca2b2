"""casino(seed: int, rounds: int, wealth: float32[:], throws: int32[:]),
normalised by polykern from random_numbers.py.
"""

import numpy as np
import polykern as pk
from typing import NamedTuple
from numpy import float32, int32, int64, uint32, uint64

# A pointer is flat: an array's shape and strides are separate values.
Pointer = PrivatePointer = pk.Array1D


class Generator(NamedTuple):
    seed: uint64
    stream: uint64
    counter: uint64
    word0: uint32
    word1: uint32
    word2: uint32
    word3: uint32
    words_left: int32
    spare: float32
    has_spare: bool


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


def next_word(rng: PrivatePointer[Generator]) -> uint32:
    """The next 32 random bits. Philox makes four words at a time."""
    if rng[0].words_left == 0:
        philox_result_0: uint32
        philox_result_1: uint32
        philox_result_2: uint32
        philox_result_3: uint32
        philox_result_0, philox_result_1, philox_result_2, philox_result_3 = philox(
            rng[0].seed, rng[0].counter, rng[0].stream
        )
        rng[0].word0 = philox_result_0
        rng[0].word1 = philox_result_1
        rng[0].word2 = philox_result_2
        rng[0].word3 = philox_result_3
        rng[0].counter += 1
        rng[0].words_left = 4
    else:
        rng[0].word0 = rng[0].word1
        rng[0].word1 = rng[0].word2
        rng[0].word2 = rng[0].word3
    rng[0].words_left -= 1
    return rng[0].word0


def next_uniform(rng: PrivatePointer[Generator]) -> float32:
    word: uint32 = next_word(rng)
    word = min(word, 0xFFFFFF00)  # a larger one might round to 1
    return float32(word) * 2.3283064e-10


def next_exponential(rng: PrivatePointer[Generator]) -> float32:
    word: uint32 = next_word(rng)
    level: float32 = (float32(word) + 0.5) * 2.3283064e-10
    rest: float32 = (float32(~word) + 0.5) * 2.3283064e-10  # 1 - level, with all its digits
    return rest + 0.5 * rest * rest if word >= 0xFFF00000 else -np.log(level)


def next_normal(rng: PrivatePointer[Generator]) -> float32:
    """The Box-Muller method makes two numbers, and keeps one for the next call."""
    if rng[0].has_spare:
        rng[0].has_spare = False
        return rng[0].spare
    energy: float32 = next_exponential(rng)
    radius: float32 = np.sqrt(2.0 * energy)
    word: uint32 = next_word(rng)
    # Two bits choose a quarter of the circle. Within it, a short series gives the sine.
    angle: float32 = float32(int32(word << 2)) * 3.6572953e-10
    z: float32 = angle * angle
    series: float32 = -0.16666667 + z * (
        0.008333334 + z * (-0.0001984127 + z * (2.7557319e-06 + z * -2.5052108e-08))
    )
    sine: float32 = angle + angle * z * series
    cosine: float32 = np.sqrt(1.0 - sine * sine)
    radius = -radius if word & 0x80000000 != 0 else radius
    rng[0].spare = radius * (cosine if word & 0x40000000 != 0 else sine)
    rng[0].has_spare = True
    return radius * (sine if word & 0x40000000 != 0 else cosine)


def next_below(rng: PrivatePointer[Generator], count: uint32) -> uint32:
    """Lemire's method: the few products that would favour some results are drawn again."""
    while True:
        word: uint32 = next_word(rng)
        product: uint64 = uint64(word) * uint64(count)
        fraction: uint32 = uint32(product)
        if fraction >= count or fraction >= (~count + 1) % count:
            return uint32(product >> 32)


def gamble(rng: PrivatePointer[Generator], rounds: int64) -> tuple[float32, int64]:
    """What a player has after some rounds, and the last throw of a die."""
    drawn_uniform: float32 = next_uniform(rng)
    wealth: float32 = 1.0 + drawn_uniform
    for _ in range(rounds):
        drawn_normal: float32 = next_normal(rng)
        wealth += 0.01 + 0.1 * drawn_normal
    drawn_below: uint32 = next_below(rng, 6)
    return wealth, 1 + int64(drawn_below)


@pk.kernel(index_type=int64)
def casino(seed: int64, rounds: int64, wealth: Pointer[float32], throws: Pointer[int32]) -> None:
    i: int64 = pk.global_id(0)
    rng = pk.private(1, Generator)
    rng[0] = Generator(uint64(seed), uint64(i), 0, 0, 0, 0, 0, 0, 0.0, False)
    gamble_result_0: float32
    gamble_result_1: int64
    gamble_result_0, gamble_result_1 = gamble(rng, rounds)
    wealth[i] = gamble_result_0
    throws[i] = int32(gamble_result_1)
