"""With the work in helper functions, tuples and structs."""

from typing import NamedTuple

import numpy as np

import polykern as pk
from benchmarks.workloads import (
    A1,
    A2,
    A3,
    A4,
    A5,
    BINS,
    DENSITY,
    LEFT,
    RATE,
    SOFTENING,
    SPAN,
    STEPS,
    TOP,
    VOLATILITY,
    P,
)

EDGE = 32
GROUP = 256
GROUPS = 256


def tiles(array):
    return tuple(pk.cdiv(n, EDGE) for n in array.shape)


def inside(array, row, column, margin=0):
    height, width = array.shape
    return margin <= row < height - margin and margin <= column < width - margin


def element_or_zero(array, row, column):
    if inside(array, row, column):
        return array[row, column]
    return 0


def scaled_sum(factor, first, second):
    return factor * first + second


@pk.kernel
def add_scaled(factor, source, target):
    k = pk.global_id(0)
    target[k] = scaled_sum(factor, source[k], target[k])


def saxpy(x, y):
    add_scaled(np.float32(2), x, y, ndrange=x.shape)


def own_share(values):
    share = 0
    for k in range(pk.global_id(), values.size, pk.global_size()):
        share += values[k]
    return share


def group_total(value):
    scratch = pk.shared(GROUP, pk.typeof(value))
    me, half = pk.local_id(), GROUP // 2
    scratch[me] = value
    pk.barrier()
    while half:
        if me < half:
            scratch[me] += scratch[me + half]
        pk.barrier()
        half //= 2
    return scratch[0]


@pk.kernel(group_size=GROUP)
def add_up(values, result):
    subtotal = group_total(own_share(values))
    if pk.local_id() == 0:
        pk.atomic_add(result, 0, subtotal)


def total(x, out):
    out[0] = 0
    add_up(x, out, groups=GROUPS)


def cross(grid, r, c):
    return grid[r, c] + grid[r - 1, c] + grid[r + 1, c] + grid[r, c - 1] + grid[r, c + 1]


@pk.kernel
def average(grid, result):
    r, c = pk.global_id()
    if inside(grid, r, c, margin=1):
        result[r, c] = 0.2 * cross(grid, r, c)


def stencil(a, out):
    average(a, out, ndrange=a.shape)


def stage(tile, array, top, left):
    r, c = pk.local_id()
    tile[r, c] = element_or_zero(array, top + r, left + c)


def store(array, row, column, value):
    if inside(array, row, column):
        array[row, column] = value


@pk.kernel(group_size=(EDGE, EDGE))
def mirror(source, target):
    tile = pk.shared((EDGE, EDGE + 1), source.dtype)
    top, left = pk.group_id(0) * EDGE, pk.group_id(1) * EDGE
    stage(tile, source, top, left)
    pk.barrier()
    r, c = pk.local_id()
    store(target, left + r, top + c, tile[c, r])


def transpose(a, out):
    mirror(a, out, groups=tiles(a))


def add_products(start, first, second, r, c):
    for k in range(EDGE):
        start += first[r, k] * second[k, c]
    return start


@pk.kernel(group_size=(EDGE, EDGE))
def multiply(first, second, product):
    first_tile = pk.shared((EDGE, EDGE), first.dtype)
    second_tile = pk.shared((EDGE, EDGE), second.dtype)
    entry = 0
    for offset in range(0, len(second), EDGE):
        stage(first_tile, first, pk.group_id(0) * EDGE, offset)
        stage(second_tile, second, offset, pk.group_id(1) * EDGE)
        pk.barrier()
        entry = add_products(entry, first_tile, second_tile, *pk.local_id())
        pk.barrier()
    store(product, *pk.global_id(), entry)


def matmul(a, b, out):
    multiply(a, b, out, groups=tiles(out))


def clear(table):
    for k in range(pk.local_id(), len(table), pk.group_size()):
        table[k] = 0
    pk.barrier()


def bump(table, k, amount=1):
    pk.atomic_add(table, k, amount)


def merge(table, into):
    pk.barrier()
    for k in range(pk.local_id(), len(table), pk.group_size()):
        bump(into, k, table[k])


@pk.kernel(group_size=GROUP)
def count_values(values, result):
    table = pk.shared(BINS, result.dtype)
    clear(table)
    for k in range(pk.global_id(), values.size, pk.global_size()):
        bump(table, values[k])
    merge(table, result)


def histogram(x, counts):
    counts[...] = 0
    count_values(x, counts, groups=GROUPS)


def escape_time(c):
    z = 0j
    for step in range(STEPS):
        if z.real * z.real + z.imag * z.imag > 4:
            return step
        z = z * z + c
    return STEPS


@pk.kernel
def draw(pitch, image):
    r, c = pk.global_id()
    image[r, c] = escape_time(complex(LEFT + c * pitch, TOP + r * pitch))


def mandelbrot(counts):
    draw(SPAN / len(counts), counts, ndrange=counts.shape)


def polynomial(k, coefficients):
    value = 0.0
    for coefficient in coefficients:
        value = (value + coefficient) * k
    return value


def phi(d):
    tail = DENSITY * np.exp(-(d**2) / 2) * polynomial(1 / (1 + P * np.abs(d)), (A5, A4, A3, A2, A1))
    if d > 0:
        return 1 - tail
    return tail


def call_and_put(spot, strike, years):
    deviation = VOLATILITY * np.sqrt(years)
    upper = (np.log(spot / strike) + RATE * years) / deviation + deviation / 2
    present = strike * np.exp(-RATE * years)
    call = spot * phi(upper) - present * phi(upper - deviation)
    return call, call - spot + present


@pk.kernel(fast_math=True)
def value_options(spot, strike, years, prices):
    k = pk.global_id()
    prices[0, k], prices[1, k] = call_and_put(spot[k], strike[k], years[k])


def black_scholes(spot, strike, years, prices):
    value_options(spot, strike, years, prices, ndrange=spot.shape)


class Vector(NamedTuple):
    x: np.float32
    y: np.float32
    z: np.float32

    def plus(self, other, times):
        return Vector(self.x + other.x * times, self.y + other.y * times, self.z + other.z * times)


def place(position, k):
    if k < position.shape[1]:
        return Vector(position[0, k], position[1, k], position[2, k])
    return Vector(0, 0, 0)


def attract(pull, here, there, mass):
    gap = there.plus(here, -1)
    return pull.plus(gap, mass * pk.rsqrt(gap.x**2 + gap.y**2 + gap.z**2 + SOFTENING) ** 3)


@pk.kernel(group_size=GROUP, fast_math=True)
def gravity(position, mass, acceleration):
    places, masses = pk.shared(GROUP, Vector), pk.shared(GROUP, mass.dtype)
    body, me = pk.global_id(), pk.local_id()
    here, pull = place(position, body), Vector(0, 0, 0)
    for first in range(0, len(mass), GROUP):
        places[me] = place(position, first + me)
        masses[me] = mass[first + me] if first + me < len(mass) else 0
        pk.barrier()
        for k in range(GROUP):
            pull = attract(pull, here, places[k], masses[k])
        pk.barrier()
    if body < len(mass):
        acceleration[0, body], acceleration[1, body], acceleration[2, body] = pull


def n_body(position, mass, acceleration):
    gravity(position, mass, acceleration, groups=pk.cdiv(len(mass), GROUP))
