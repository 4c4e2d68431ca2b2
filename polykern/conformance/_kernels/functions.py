"""Helpers, tuples, captured names and compile-time arguments."""

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()


def clamp(value, low=0, high=1):
    """Keep `value` between two bounds."""
    return min(max(value, low), high)


def split(position, size):
    """The two samples around a position, and how far it lies between them."""
    before = clamp(int(position), high=size - 2)
    return before, before + 1, clamp(position - before)


def lerp(a, b, t):
    return a + t * (b - a)


@pk.kernel
def resize(image, scale, out):
    """Bilinear resampling."""
    y, x = pk.global_id()
    top, bottom, ty = split(y * scale, image.shape[0])
    left, right, tx = split(x * scale, size=image.shape[1])
    upper = lerp(image[top, left], image[top, right], tx)
    lower = lerp(image[bottom, left], image[bottom, right], tx)
    out[y, x] = lerp(upper, lower, t=ty)


@cases.of(resize)
def _(data):
    image, out = data.floats(9, 14), data.blank(25, 39)
    wide = np.array([np.interp(np.arange(39) * 0.375, np.arange(14), row) for row in image])
    tall = np.array([np.interp(np.arange(25) * 0.375, np.arange(9), col) for col in wide.T])
    return Launch(image, 0.375, out, ndrange=out.shape).gives(out=tall.T)


def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def hit_distance(direction, centre, radius):
    """How far a ray from the origin travels to a sphere; infinity if it misses."""
    along = dot(direction, centre)
    gap = radius**2 - (dot(centre, centre) - along**2)
    if gap < 0:
        return np.inf
    return along - pk.sqrt(gap)


@pk.kernel
def cast_rays(directions, spheres, depths):
    i = pk.global_id()
    direction = tuple(directions[i, axis] for axis in range(3))
    nearest = np.inf
    for s in range(len(spheres)):
        sphere = spheres[s]  # x, y, z, radius
        centre = (sphere[0], sphere[1], sphere[2])
        nearest = min(nearest, hit_distance(direction, centre, sphere[3]))
    depths[i] = nearest


@cases.of(cast_rays)
def _(data):
    directions = data.floats(151, 3) + np.float32([0, 0, 2])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    spheres = data.floats(5, 4, low=-0.5, high=0.5) + np.float32([0, 0, 3, 0.75])
    centres, radii = spheres[:, :3].astype(float), spheres[:, 3]
    along = directions @ centres.T
    hits = along - np.sqrt(radii**2 - (centres**2).sum(axis=1) + along**2)
    expected = np.where(np.isnan(hits), np.inf, hits).min(axis=1)
    launch = Launch(directions, spheres, data.blank(151), ndrange=151)
    return launch.gives(depths=expected, epsilons=256)  # a grazing ray cancels digits


def take(queue, cursor):
    """Pop the next value. The order of calls matters, and C leaves it open."""
    cursor[0] += 1
    return queue[cursor[0] - 1]


@pk.kernel
def decode(packets, out):
    i = pk.global_id()
    cursor = pk.private(1, pk.int32, fill=0)
    packet = packets[i]
    value = take(packet, cursor) - 10 * take(packet, cursor) + cursor[0]
    if value > 0 and take(packet, cursor) > 4:
        value = -value
    out[i] = 100 * value + take(packet, cursor)


@cases.of(decode)
def _(data):
    packets = data.ints(201, 4, low=-9, high=10)
    first, second, third, fourth = packets.T
    value = first - 10 * second + 2
    expected = np.where(
        value > 0, np.where(third > 4, -100, 100) * value + fourth, 100 * value + third
    )
    return Launch(packets, data.blank(201, dtype=np.int32), ndrange=201).gives(out=expected)


# The D2Q9 lattice: the weight and the velocity of each direction.
WEIGHTS = (4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36)
VELOCITIES = ((0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1))
DIRECTIONS = len(WEIGHTS)
SOUND_SPEED_SQUARED = 1 / 3


@pk.kernel
def equilibrium(density, velocity, populations):
    """The lattice Boltzmann populations of a fluid in equilibrium."""
    y, x = pk.global_id()
    ux, uy = velocity[0, y, x], velocity[1, y, x]
    kinetic = (ux**2 + uy**2) / (2 * SOUND_SPEED_SQUARED)
    for q in range(DIRECTIONS):
        cx, cy = VELOCITIES[q]
        along = (cx * ux + cy * uy) / SOUND_SPEED_SQUARED
        populations[q, y, x] = WEIGHTS[q] * density[y, x] * (1 + along + along**2 / 2 - kinetic)


@cases.of(equilibrium)
def _(data):
    density, u = data.floats(13, 21, low=0.9, high=1.1), data.floats(2, 13, 21) / 10
    cu = np.tensordot(VELOCITIES, u, 1)
    expected = np.multiply.outer(WEIGHTS, density) * (
        1 + 3 * cu + 4.5 * cu**2 - 1.5 * (u**2).sum(0)
    )
    launch = Launch(density, u, data.blank(9, 13, 21), ndrange=density.shape)
    return launch.gives(populations=expected)


GAMMA_TABLE = ((np.arange(256) / 255) ** 2.2).astype(np.float32)


def make_exposure(gain):
    @pk.kernel
    def expose(pixels, out):
        """Both the table and the gain are passed at each launch, not compiled in."""
        i = pk.global_id()
        out[i] = gain * GAMMA_TABLE[pixels[i]]

    return expose


@cases.of(make_exposure(1.75))
def _(data):
    pixels = data.bits(777, dtype=np.uint8)
    return Launch(pixels, data.blank(777), ndrange=777).gives(out=1.75 * (pixels / 255) ** 2.2)


@pk.kernel
def integrate(f, lows, highs, areas, PANELS: pk.constexpr = 16):
    """The midpoint rule, for any function."""
    i = pk.global_id()
    width = (highs[i] - lows[i]) / PANELS
    total = 0
    for k in range(PANELS):
        total += f(lows[i] + (k + 0.5) * width)
    areas[i] = total * width


def _integration(data, f):
    lows, highs = data.floats(99), data.floats(99, low=1, high=2)
    midpoints = np.linspace(lows, highs, 33)[1::2]
    launch = Launch(f, lows, highs, data.blank(99), ndrange=99)
    return launch.gives(areas=f(midpoints).mean(axis=0) * (highs - lows))


@cases.of(integrate, "lambda")
def _(data):
    decay = 0.7
    return _integration(data, lambda t: np.exp(-decay * t * t))


@cases.of(integrate, "ufunc")
def _(data):
    return _integration(data, np.cos)


@pk.kernel
def pool(x, out, accumulator, WIDTH: pk.constexpr, MODE: pk.constexpr = "max"):
    """Shrink a signal. Only the branch that `MODE` selects is compiled."""
    i = pk.global_id()
    result = accumulator(x[i * WIDTH])
    for k in range(1, WIDTH):
        if MODE == "max":
            result = max(result, x[i * WIDTH + k])
        else:
            result += x[i * WIDTH + k]
    out[i] = result


@cases.of(pool, "max")
def _(data):
    x, out = data.bits(303, dtype=np.int8), data.blank(101, dtype=np.int8)
    return Launch(x, out, np.int8, 3, ndrange=101).gives(out=x.reshape(-1, 3).max(axis=1))


@cases.of(pool, "sum")
def _(data):
    x, out = data.bits(505, dtype=np.int8), data.blank(101, dtype=np.int32)
    return Launch(x, out, np.int32, 5, "sum", ndrange=101).gives(out=x.reshape(-1, 5).sum(axis=1))


@pk.kernel
def pick_channel(red, green, blue, choices, out):
    """Index a tuple of arrays at run time."""
    i = pk.global_id()
    channels = (red, green, blue)
    out[i] = channels[choices[i]][i]


@cases.of(pick_channel)
def _(data):
    channels, choices = [data.floats(215) for _ in range(3)], data.ints(215, low=0, high=3)
    launch = Launch(*channels, choices, data.blank(215), ndrange=215)
    return launch.gives(out=np.choose(choices, channels))


def shade(image, y, x):
    """The brightness of a pixel of a grey or a colour image."""
    if image.ndim == 2:
        return image[y, x]
    total = 0
    for weight, channel in zip((0.299, 0.587, 0.114), image[y, x]):
        total += weight * channel
    return total


@pk.kernel
def brightness_change(grey, colour, out):
    """One helper, compiled once for each rank."""
    y, x = pk.global_id()
    out[y, x] = shade(colour, y, x) - shade(grey, y, x)


@cases.of(brightness_change)
def _(data):
    grey, colour = data.floats(11, 23), data.floats(11, 23, 3)
    launch = Launch(grey, colour, data.blank(11, 23), ndrange=grey.shape)
    return launch.gives(out=colour @ [0.299, 0.587, 0.114] - grey)
