"""`NamedTuple` structs, structured arrays, and code that is generic in its element type."""

from typing import NamedTuple

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()


class Vec3(NamedTuple):
    x: float
    y: float
    z: float = 0

    def __add__(self, other):
        return Vec3(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other):
        return Vec3(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor):
        return Vec3(self.x * factor, self.y * factor, self.z * factor)

    def __rmul__(self, factor):
        return self * factor

    def dot(self, other):
        return self.x * other.x + self.y * other.y + self.z * other.z

    @property
    def unit(self):
        return self * (1 / pk.sqrt(self.dot(self)))


class Sphere(NamedTuple):
    centre: Vec3
    radius: float

    def distance(self, direction):
        """How far a ray from the origin travels to this sphere; infinity if it misses."""
        along = direction.dot(self.centre)
        gap = self.radius**2 - (self.centre.dot(self.centre) - along**2)
        return along - pk.sqrt(gap) if gap >= 0 else np.inf


SCENE = (Sphere(Vec3(0, 0, 4), 1.3), Sphere(Vec3(1, 0.5, 3), 0.7), Sphere(Vec3(-2, -1, 6), 2.1))


@pk.kernel
def trace_spheres(light, image):
    """Methods, operators, a struct argument and a table of structs."""
    row, column = pk.global_id()
    direction = Vec3(column / 16 - 0.6, row / 16 - 0.4, 1).unit
    nearest, hit = np.inf, SCENE[0]
    for sphere in SCENE:
        distance = sphere.distance(direction)
        if distance < nearest:
            nearest, hit = distance, sphere
    normal = (nearest * direction - hit.centre).unit
    image[row, column] = normal.dot(light) if nearest < np.inf else 0


@cases.of(trace_spheres)
def _(data):
    light, image = Vec3(0.6, 0, -0.8), data.blank(13, 21)
    expected = np.zeros(image.shape)
    for row, column in np.ndindex(image.shape):
        direction = Vec3(column / 16 - 0.6, row / 16 - 0.4, 1).unit
        nearest, hit = min((sphere.distance(direction), sphere) for sphere in SCENE)
        if nearest < np.inf:
            expected[row, column] = (direction * nearest - hit.centre).unit.dot(light)
    return Launch(light, image, ndrange=image.shape).gives(4096, image=expected)


class Particle(NamedTuple):
    bounces: pk.uint8
    position: Vec3
    velocity: Vec3
    age: pk.int16


@pk.kernel
def bounce(particles, dt):
    """Reads and writes the fields of an array's elements."""
    i = pk.global_id()
    before = particles[i]
    particles[i].position += before.velocity * dt
    particles[i]["age"] += 1
    if particles[i].position.y < 0:
        particles[i].position.y = 0
        particles[i].velocity = before.velocity._replace(y=-before.velocity.y)
        particles.bounces[i] += 1


def _bounce(data, dtype):
    particles = np.zeros(77, dtype)
    for field in ("position", "velocity"):
        for axis in "xyz":
            particles[field][axis] = data.ints(77, low=-64, high=64) / 8
    particles["age"], particles["bounces"] = data.ints(2, 77, low=0, high=200)
    after = particles.copy()
    for axis in "xyz":
        after["position"][axis] += particles["velocity"][axis] * 0.25
    below = after["position"]["y"] < 0
    after["position"]["y"][below] = 0
    after["velocity"]["y"][below] *= -1
    after["bounces"] += below
    after["age"] += 1
    return Launch(particles, 0.25, ndrange=77).gives(particles=after)


@cases.of(bounce, "aligned")
def _(data):
    return _bounce(data, pk.dtype(Particle))


@cases.of(bounce, "packed")
def _(data):
    vector = [("x", "f4"), ("y", "f4"), ("z", "f4")]
    fields = [("bounces", "u1"), ("position", vector), ("velocity", vector), ("age", "i2")]
    return _bounce(data, np.dtype(fields))


@pk.kernel
def repack(source, out):
    """Converts between layouts, into a view whose gaps hold another field."""
    i = pk.global_id()
    out[i] = source[len(source) - 1 - i]


@cases.of(repack)
def _(data):
    source = np.zeros(53, np.dtype([("key", "i2"), ("weight", "f4")], align=True))
    source["key"], source["weight"] = data.bits(53, dtype=np.int16), data.floats(53)
    whole = np.ones(53, [("key", "i8"), ("kept", "u1"), ("weight", "f4")])
    expected = source[::-1].astype([("key", "i8"), ("weight", "f4")])
    return Launch(source, whole[["key", "weight"]], ndrange=53).gives(out=expected)


@pk.kernel(group_size=32)
def reverse_tiles(sources, out):
    """Takes the elements of any number of arrays through shared memory as one tuple."""
    i, lane = pk.global_id(), pk.local_id()
    item = tuple(source[i] for source in sources)
    tile = pk.shared(32, pk.typeof(item))
    tile[lane] = item
    pk.barrier()
    out[i] = tile[31 - lane]


@cases.of(reverse_tiles)
def _(data):
    sources = data.bits(96, dtype=np.int8), data.floats(96), data.bits(96, dtype=np.uint64)
    records = np.asarray(np.rec.fromarrays(sources))
    launch = Launch(sources, np.zeros(96, records.dtype), groups=3)
    return launch.gives(out=records.reshape(3, 32)[:, ::-1].ravel())


@pk.kernel
def two_nearest(points, out):
    """A private array of tuples that hold structs, kept in order."""
    i = pk.global_id()
    far = (np.inf, Vec3(0, 0))
    best = pk.private(2, pk.typeof(far), fill=far)
    for point in points:
        offset = point - points[i]
        candidate = (offset.dot(offset), point)
        best[1] = min(best[1], max(best[0], candidate))
        best[0] = min(best[0], candidate)
    out[i] = best[1][1]


@cases.of(two_nearest)
def _(data):
    grid = data.ints(41, 3, low=-20, high=20).astype(np.float32)
    points = np.array(list(map(tuple, grid)), pk.dtype(Vec3))
    second = [sorted((((q - p) ** 2).sum(), tuple(q)) for q in grid)[1][1] for p in grid]
    launch = Launch(points, np.zeros_like(points), ndrange=41)
    return launch.gives(out=np.array(second, points.dtype))


BODY = np.dtype([("position", "f4", 3), ("velocity", "f4", 3), ("hits", "i4", 2)])


@pk.kernel
def move_bodies(bodies, dt):
    """Fields that are arrays, whole and at a run-time index."""
    i = pk.global_id()
    bodies[i].position += dt * bodies[i].velocity
    bodies[0].hits[i % 2] += 1


@cases.of(move_bodies)
def _(data):
    bodies = np.zeros(41, BODY)
    bodies["position"], bodies["velocity"] = data.floats(2, 41, 3)
    moved = bodies.copy()
    moved["position"] += 0.25 * bodies["velocity"]
    moved["hits"][0] = 21, 20
    return Launch(bodies, 0.25, ndrange=41).gives(bodies=moved)
