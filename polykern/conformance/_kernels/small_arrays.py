"""NumPy's vectors and matrices as values."""

import operator

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()


def normalise(v):
    v /= np.sqrt(v @ v)


def orthonormal(m):
    """Gram and Schmidt's process, on a copy."""
    q = m.copy()
    for i, row in enumerate(q):
        for j in range(i):
            row -= (row @ q[j]) * q[j]
        normalise(row)
    return q


@pk.kernel
def turn_frames(frames, spin, axes, dt):
    """Products, views, and a helper that changes its argument."""
    p = pk.global_id()
    frame = orthonormal((np.eye(3) + dt * spin[p]) @ frames[p])
    frames[p] = frame
    axes[p] = np.clip(np.cross(frame[0], frame.T[1]), -0.5, 0.5)


@cases.of(turn_frames)
def _(data):
    frames, spin = data.floats(45, 3, 3) + np.float32(4 * np.eye(3)), data.floats(45, 3, 3)
    turned = np.array([orthonormal(m) for m in (np.eye(3) + 0.125 * spin) @ frames])
    axes = np.cross(turned[:, 0], turned[:, :, 1]).clip(-0.5, 0.5)
    launch = Launch(frames, spin, data.blank(45, 3), 0.125, ndrange=45)
    return launch.gives(frames=turned, axes=axes)


@pk.kernel
def nearest_cells(points, cells, gaps):
    """Arrays of ints and bools, an index that varies, and a sort."""
    p = pk.global_id()
    cell = np.floor(points[p] * 8).astype(int)
    offset = points[p] * 8 - cell - 0.5
    axis = np.argmax(abs(offset))
    cell[axis] += 1 if offset[axis] > 0 else -1
    cell[cell < 0] = 0
    cells[p] = cell
    gaps[p] = np.sort(abs(offset))


@cases.of(nearest_cells)
def _(data):
    points = data.floats(70, 3, low=0)
    cells = np.floor(points * 8).astype(int)
    offsets = points * 8 - cells - 0.5
    furthest = np.arange(70), abs(offsets).argmax(axis=1)
    cells[furthest] += np.where(offsets[furthest] > 0, 1, -1)
    launch = Launch(points, data.blank(70, 3, dtype=np.int32), data.blank(70, 3), ndrange=70)
    return launch.gives(cells=cells.clip(0), gaps=np.sort(abs(offsets)))


def enclosing(a, b):
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1])


@pk.kernel(group_size=64)
def bound_points(points, boxes, paths):
    """Arrays pass between work-items whole."""
    p = pk.global_id()
    box = pk.group_reduce(enclosing, (points[p], points[p]))
    start = pk.group_broadcast(points[p], 0)
    paths[p] = pk.group_scan(operator.add, points[p] - start, exclusive=True, init=0)
    if pk.local_id() == 0:
        boxes[pk.group_id()] = box


@cases.of(bound_points)
def _(data):
    points = data.ints(3, 64, 2, low=-99, high=99, dtype=np.float32)
    boxes = np.stack((points.min(axis=1), points.max(axis=1)), axis=1)
    steps = points - points[:, :1]
    launch = Launch(points.reshape(-1, 2), data.blank(3, 2, 2), data.blank(192, 2), groups=3)
    return launch.gives(boxes=boxes, paths=(steps.cumsum(axis=1) - steps).reshape(-1, 2))
