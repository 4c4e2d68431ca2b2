"""Each dtype, the rules that combine them, and where Python's arithmetic is not C's."""

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()


@pk.kernel
def floor_division(a, b, out):
    """The quotient rounds down, and the remainder has the divisor's sign."""
    i = pk.global_id()
    out[0, i], out[1, i] = divmod(a[i], b[i])
    out[2, i] = a[i] // 4
    out[3, i] = a[i] % -3
    out[4, i] = -7 // 2 + i % 5  # a constant, and an operand that is never negative


def _division(data, a, b):
    expected = [a // b, a % b, a // 4, a % -3, np.arange(len(a)) % 5 - 4]
    launch = Launch(a, b, data.blank(5, len(a), dtype=a.dtype), ndrange=len(a))
    return launch.gives(out=expected, epsilons=0)


@cases.of(floor_division, "int32")
def _(data):
    return _division(data, data.ints(301, low=-99, high=99), data.ints(301, low=-9, high=9) | 1)


@cases.of(floor_division, "int64")
def _(data):
    return _division(data, data.bits(301, dtype=np.int64), data.bits(301, dtype=np.int64) >> 20)


@cases.of(floor_division, "float32")
def _(data):
    a, b = data.ints(301, low=-99, high=99) / 4, (data.ints(301, low=-9, high=9) | 1) / 2
    return _division(data, a.astype(np.float32), b.astype(np.float32))


@pk.kernel
def wrap_around(a, b, out):
    """Narrow arithmetic wraps at every step, though C would widen it to an int."""
    i = pk.global_id()
    x, y = a[i], b[i]
    out[0, i] = (x + y) // 2
    out[1, i] = x * y - 100
    out[2, i] = (x << 3) >> 2
    out[3, i] = ~x ^ -y
    out[4, i] = x - y > x
    out[5, i] = abs(x)


def _wrapping(dtype):
    @cases.of(wrap_around, np.dtype(dtype).name)
    def _(data):
        x, y = data.bits(999, dtype=dtype), data.bits(999, dtype=dtype)
        x[:2] = y[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
        expected = [(x + y) // 2, x * y - 100, (x << 3) >> 2, ~x ^ -y, x - y > x, abs(x)]
        return Launch(x, y, data.blank(6, 999, dtype=np.int64), ndrange=999).gives(out=expected)


for _dtype in (np.int8, np.uint8, np.int16, np.uint16, np.uint32):
    _wrapping(_dtype)


@pk.kernel
def splitmix(seed, bits, uniforms):
    """The SplitMix64 generator: one output for each work-item."""
    i = pk.global_id()
    z = seed + np.uint64(i + 1) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    z ^= z >> 31
    bits[i] = z
    uniforms[i] = pk.float32(z >> 40) * 2.0**-24  # the top 24 bits fill a float32 exactly


@cases.of(splitmix)
def _(data):
    seed = np.uint64(2**63 + 12345)
    z = seed + np.arange(1, 516, dtype=np.uint64) * 0x9E3779B97F4A7C15
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        z = (z ^ (z >> shift)) * factor
    launch = Launch(seed, data.blank(515, dtype=np.uint64), data.blank(515), ndrange=515)
    return launch.gives(bits=z, uniforms=(z >> 40) / 2**24, epsilons=0)


@pk.kernel
def bit_counts(words, out):
    i = pk.global_id()
    word = words[i]
    lane = i % 31
    out[0, i] = pk.popcount(word & ((1 << lane) - 1))  # the set bits below `lane`
    out[1, i] = pk.clz(word)
    out[2, i] = (word + i) >> 28 & 15  # an id takes the unsigned type, and wraps with it


def _bit_counts(dtype):
    @cases.of(bit_counts, np.dtype(dtype).name)
    def _(data):
        width, i = np.iinfo(dtype).bits, np.arange(311, dtype=dtype)
        words = data.bits(311, dtype=dtype) >> (i % width)
        words[5:7] = 0, np.iinfo(dtype).max
        expected = [
            np.bitwise_count(words % 2 ** (i % 31)),
            [width - int(word).bit_length() for word in words],
            (words + i) >> 28 & 15,
        ]
        return Launch(words, data.blank(3, 311, dtype=np.int32), ndrange=311).gives(out=expected)


_bit_counts(np.uint32)
_bit_counts(np.uint64)


@pk.kernel
def sortable_keys(x, keys, negated):
    """Integers that sort as the floats do, for a radix sort."""
    i = pk.global_id()
    bits = pk.bitcast(x[i], pk.uint32)
    keys[i] = ~bits if bits >> 31 else bits | 0x80000000
    negated[i] = pk.bitcast(bits ^ 0x80000000, pk.float32)


@cases.of(sortable_keys)
def _(data):
    x = data.floats(257, low=-1e6, high=1e6)
    expected = x.view(np.uint32) ^ np.where(x < 0, 0xFFFFFFFF, 0x80000000)
    launch = Launch(x, data.blank(257, dtype=np.uint32), data.blank(257), ndrange=257)
    return launch.gives(keys=expected, negated=-x, epsilons=0)


@pk.kernel
def promote(small, byte, signed, unsigned, whole, real):
    """Mixed operands take NumPy's type, and integers compare by value."""
    i = pk.global_id()
    whole[0, i] = small[i] * byte[i]  # int16
    whole[1, i] = signed[i] + unsigned[i]  # int64
    whole[2, i] = signed[i] < unsigned[i]
    whole[3, i] = np.int64(small[i]) ** 7
    whole[4, i] = (byte[i] > 99) + (small[i] > 0)  # bools count, as in Python
    whole[5, i] = np.uint8(signed[i])
    real[0, i] = small[i] / (byte[i] | 1)
    real[1, i] = byte[i] * 0.1


@cases.of(promote)
def _(data):
    small, byte, signed, unsigned = (data.bits(345, dtype=t) for t in ("i1", "u1", "i4", "u4"))
    whole = [
        small * byte,
        signed + unsigned,
        signed < unsigned,
        small.astype(np.int64) ** 7,
        np.add(byte > 99, small > 0, dtype=int),
        signed.astype(np.uint8),
    ]
    outputs = data.blank(6, 345, dtype=np.int64), data.blank(2, 345)
    launch = Launch(small, byte, signed, unsigned, *outputs, ndrange=345)
    return launch.gives(whole=whole, real=[small / (byte | 1), byte * 0.1])


@pk.kernel
def row_checksums(rows, totals, checksums):
    i = pk.global_id()
    total = 0  # starts weak and accumulates, so it has 32 bits
    checksum: pk.uint8 = 0  # pinned, so it wraps
    for value in rows[i]:
        total += value
        checksum += value
    totals[i] = total
    checksums[i] = checksum


@cases.of(row_checksums)
def _(data):
    rows = data.bits(67, 301, dtype=np.uint8)
    outputs = data.blank(67, dtype=np.int32), data.blank(67, dtype=np.int32)
    totals = rows.sum(axis=1)
    return Launch(rows, *outputs, ndrange=67).gives(totals=totals, checksums=totals % 256)


@pk.kernel
def quantise(x, scale, codes, restored):
    """Round to 8 bits, halves to even."""
    i = pk.global_id()
    code = round(x[i] / scale)
    code = codes.dtype.type(np.clip(code, -128, 127))  # the same name, now an int8
    codes[i] = code
    restored[i] = float(code) * scale


@cases.of(quantise)
def _(data):
    x = (data.ints(601, low=-600, high=600) / 8).astype(np.float32)
    codes = np.rint(x * 2).clip(-128, 127)
    launch = Launch(x, 0.5, data.blank(601, dtype=np.int8), data.blank(601), ndrange=601)
    return launch.gives(codes=codes, restored=codes / 2, epsilons=0)


@pk.kernel
def game_of_life(alive, wraps, out):
    y, x = pk.global_id()
    rows, cols = alive.shape
    neighbours = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            inside = 0 <= y + dy < rows and 0 <= x + dx < cols
            if (inside or wraps) and bool(dy | dx):
                neighbours += alive[(y + dy) % rows, (x + dx) % cols]
    out[y, x] = (neighbours == 3) | (alive[y, x] & (neighbours == 2))


@cases.of(game_of_life)
def _(data):
    alive = data.floats(19, 35) > 0.2
    around = sum(np.roll(alive, (dy, dx), (0, 1)) * 1 for dy in (-1, 0, 1) for dx in (-1, 0, 1))
    launch = Launch(alive, True, data.blank(19, 35, dtype=bool), ndrange=alive.shape)
    return launch.gives(out=(around == 3) | (alive & (around == 4)))


@pk.kernel
def timestamps(epoch, period, out):
    """An argument that needs 64 bits widens the ids with it."""
    i = pk.global_id()
    out[i] = epoch + i * period


@cases.of(timestamps)
def _(data):
    epoch, period = 1_700_000_000_000_000_000, 1_000_000_007
    launch = Launch(epoch, period, data.blank(205, dtype=np.int64), ndrange=205)
    return launch.gives(out=epoch + np.arange(205) * period)


@pk.kernel
def compensated_sum(x, sums):
    """Kahan's sum, which a compiler that reassociates would turn into a plain one."""
    i = pk.global_id()
    total = lost = 0.0
    for value in x[i]:
        corrected = value - lost
        following = total + corrected
        lost = (following - total) - corrected
        total = following
    sums[i] = total


@cases.of(compensated_sum)
def _(data):
    x = data.floats(35, 1001, low=0, high=0.4)
    x[:, 0] = 2**23  # a plain float32 sum would drop everything after this
    launch = Launch(x, data.blank(35), ndrange=35)
    return launch.gives(sums=x.sum(axis=1, dtype=np.float64), epsilons=2)


@pk.kernel(default_float=pk.float64)
def parts_per_billion(counts, total, out):
    """`int / int` gives the default float, and a float32 has too few digits for this."""
    i = pk.global_id()
    out[i] = round(counts[i] / total * 1e9)


@cases.of(parts_per_billion, refused_by=("metal",))
def _(data):
    counts = data.ints(121, low=0, high=7919)
    launch = Launch(counts, 7919, data.blank(121, dtype=np.int32), ndrange=121)
    return launch.gives(out=np.rint(counts / 7919 * 1e9))
