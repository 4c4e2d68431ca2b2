"""NumPy's vectors and matrices as values."""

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
