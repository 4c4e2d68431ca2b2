"""The order that sorting follows, as unsigned integers, and what every sort shares.

A sort moves *columns*: a tuple of the keys and, if there are any, their values.
"""

import numpy as np

import polykern as pk


def ordinal(number, descending):
    """An unsigned integer that is less for a number that sorts earlier, and equal for a tie."""
    dtype = pk.typeof(number)
    word = np.uint64 if dtype.itemsize == 8 else np.uint32
    last = word((1 << 8 * dtype.itemsize) - 1)
    sign = word(1 << 8 * dtype.itemsize - 1)
    flip = last if descending else word(0)
    if dtype.kind in ("b", "u"):
        return word(number) ^ flip
    if dtype.kind == "i":
        return (word(number) & last) ^ sign ^ flip
    # Only the bits are used, since a device may compare subnormal floats as zero, and no branch.
    unsigned = np.uint8 if dtype.itemsize == 1 else np.uint16 if dtype.itemsize == 2 else word
    bits = word(pk.bitcast(number, unsigned))
    greatest = word(
        pk.bitcast(dtype.type(448 if dtype.name == "float8_e4m3fn" else np.inf), unsigned)
    )
    magnitude = bits & (sign - 1)
    negate = -((bits ^ flip) >> 8 * dtype.itemsize - 1)
    place = sign + ((magnitude ^ negate) - negate)  # where the two zeros meet
    return (place | -word(magnitude > greatest)) & last


def number_ordinals(number, descending):
    """As in NumPy, complex numbers go first by which of their parts are NaN."""
    if pk.typeof(number).kind != "c":
        return (ordinal(number, descending),)
    nans = 2 * np.uint32(np.isnan(number.real)) + np.uint32(np.isnan(number.imag))
    return nans, ordinal(number.real, descending), ordinal(number.imag, descending)


def ordinals(key, paths: pk.constexpr, descending):
    """A tuple that `<` orders as keys sort. Each path is the indices that lead to one number."""
    words = ()
    for path in pk.unroll(paths):
        part = key
        for index in pk.unroll(path):
            part = (*part,)[index]  # a struct may have its own `__getitem__`
        words += number_ordinals(part, descending)
    return words


def move(target, to, source, at):
    for c in pk.unroll(range(len(source))):
        target[c][to] = source[c][at]


def copy(source, target):
    for i in range(len(source[0])):
        move(target, i, source, i)


def part_of(columns, start, stop):
    return tuple(column[start:stop] for column in columns)


def row_of(columns, row):
    return tuple(column[row] for column in columns)


@pk.kernel
def number_rows(positions):
    row, i = pk.global_id()
    positions[row, i] = i


@pk.kernel
def take_rows(values, positions, out):
    row, i = pk.global_id()
    out[row, i] = values[row, positions[row, i]]
