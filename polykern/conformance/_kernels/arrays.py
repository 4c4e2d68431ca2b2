"""Plain kernels: ids on up to six axes, shapes, indexing, and every kind of view."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()


@pk.kernel
def saxpy(a, x, y):
    i = pk.global_id()
    y[i] = a * x[i] + y[i]


@cases.of(saxpy)
def _(data):
    x, y = data.floats(100_003), data.floats(100_003)
    return Launch(2.5, x, y, ndrange=x.shape).gives(y=2.5 * x + y)


@cases.of(saxpy, "float64", refused_by=("metal",))
def _(data):
    x, y = data.floats(1003, dtype=np.float64), data.floats(1003, dtype=np.float64)
    return Launch(0.1, x, y, ndrange=x.shape).gives(y=0.1 * x + y)


@cases.of(saxpy, "reversed")
def _(data):
    x, y = data.floats(1003)[::-1], data.floats(3009)[1::3]
    return Launch(np.float32(-1.5), x, y, ndrange=1003).gives(y=-1.5 * x + y)


@pk.kernel
def blend(weight: pk.float32, a: pk.Array2D[pk.float32], b: pk.Array2D[pk.float32]):
    """Move `a` towards `b` by `weight`."""
    i, j = pk.global_id()
    a[i, j] += weight * (b[i, j] - a[i, j])


@cases.of(blend)
def _(data):
    a, b = data.floats(37, 53), data.floats(37, 53)
    return Launch(0.25, a, b, ndrange=a.shape).gives(a=0.75 * a + 0.25 * b)


@cases.of(blend, "window")
def _(data):
    a, b = data.floats(41, 67)[2:39, 5:58], data.floats(53, 37).T
    return Launch(0.25, a, b, ndrange=a.shape).gives(a=0.75 * a + 0.25 * b)


@cases.of(blend, "broadcast")
def _(data):
    a, b = data.floats(37, 53)[::-1], np.broadcast_to(data.floats(37, 1), (37, 53))
    return Launch(1, a, b, ndrange=a.shape).gives(a=b)


@pk.kernel
def stencil(u, out):
    """One Jacobi step. The border of `out` is left alone."""
    i, j = pk.global_id()
    rows, cols = u.shape
    if 0 < i < rows - 1 and 0 < j < cols - 1:
        out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@cases.of(stencil)
def _(data):
    u, out = data.floats(211, 307), data.blank(211, 307)
    expected = out.copy()
    expected[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    return Launch(u, out, ndrange=u.shape).gives(out=expected)


@pk.kernel
def periodic_gradient(field, out):
    """The sum of the central differences along each axis of a periodic box."""
    z, y, x = pk.global_id()
    depth, height, width = pk.global_size()
    # At the low edge the index is -1, and Python's % wraps it around.
    dz = field[(z + 1) % depth, y, x] - field[(z - 1) % depth, y, x]
    dy = field[z, (y + 1) % height, x] - field[z, (y - 1) % height, x]
    dx = field[z][y][(x + 1) % width] - field[z][y][(x - 1) % width]
    out[z, y, x] = (dz + dy + dx) / 2


@cases.of(periodic_gradient)
def _(data):
    field = data.floats(7, 11, 19)
    expected = sum(np.roll(field, -1, axis) - np.roll(field, 1, axis) for axis in range(3)) / 2
    return Launch(field, data.blank(7, 11, 19), ndrange=field.shape).gives(out=expected)


@pk.kernel
def convolve(images, filters, out):
    """A convolution layer with no padding, in batch, channel, row, column order."""
    n, f, y, x = pk.global_id()
    total = 0
    for c in range(filters.shape[1]):
        for dy in range(filters.shape[2]):
            for dx in range(filters.shape[-1]):
                total += images[n, c, y + dy, x + dx] * filters[f, c, dy, dx]
    out[n, f, y, x] = total


@cases.of(convolve)
def _(data):
    images, filters, out = (
        data.floats(2, 3, 9, 17),
        data.floats(5, 3, 3, 5),
        data.blank(2, 5, 7, 13),
    )
    patches = sliding_window_view(images, (3, 5), axis=(2, 3))
    expected = np.einsum("ncyxij,fcij->nfyx", patches, filters)
    return Launch(images, filters, out, ndrange=out.shape).gives(out=expected)


@pk.kernel
def pixel_shuffle(x, out):
    """Upscale an image by spreading its channels over blocks of pixels."""
    n, c, row, dy, col, dx = pk.global_id()
    tall, wide = pk.global_size(3), pk.global_size(5)
    out[n, c, row * tall + dy, col * wide + dx] = x[n, (c * tall + dy) * wide + dx, row, col]


@cases.of(pixel_shuffle)
def _(data):
    x, out = data.bits(2, 36, 5, 7, dtype=np.int16), data.blank(2, 3, 20, 21, dtype=np.int16)
    expected = x.reshape(2, 3, 4, 3, 5, 7).transpose(0, 1, 4, 2, 5, 3).reshape(out.shape)
    return Launch(x, out, ndrange=(2, 3, 5, 4, 7, 3)).gives(out=expected)


@pk.kernel
def scale_all(x, factor):
    """A grid-stride loop: any number of work-items covers the whole array."""
    for i in range(pk.global_id(0), x.size, pk.global_size(0)):
        x[i] *= factor


@cases.of(scale_all)
def _(data):
    x = data.floats(5003)
    return Launch(x, 3, ndrange=129).gives(x=3 * x)


@pk.kernel
def sparse_matvec(row_starts, columns, values, x, y):
    """y = A @ x for a matrix in compressed sparse row form."""
    row = pk.global_id()
    lo, hi = row_starts[row], row_starts[row + 1]
    total = 0.0
    for column, value in zip(columns[lo:hi], values[lo:hi]):
        total += value * x[column]
    y[row] = total


def _sparse_launch(data, density):
    dense = data.floats(101, 67) * (data.floats(101, 67, low=0) < density)
    rows, columns = np.nonzero(dense)
    starts = np.searchsorted(rows, np.arange(102)).astype(np.int32)
    x = data.floats(67)
    arguments = starts, columns.astype(np.int32), dense[rows, columns], x, data.blank(101)
    return Launch(*arguments, ndrange=101).gives(y=dense @ x)


@cases.of(sparse_matvec)
def _(data):
    return _sparse_launch(data, density=0.05)


@cases.of(sparse_matvec, "empty")
def _(data):
    return _sparse_launch(data, density=0)


@pk.kernel
def moving_average(signals, width, out):
    """Average each sample with those after it, relative to its signal's last sample."""
    channel, t = pk.global_id()
    signal = signals[channel]
    window = signals[channel, t : t + width]  # shorter near the end, as in NumPy
    total = 0
    for sample in window:
        total += sample
    out[channel, t] = total / len(window) - signal[-1]


@cases.of(moving_average)
def _(data):
    signals = data.floats(5, 43)
    means = np.stack([signals[:, t : t + 7].mean(axis=1) for t in range(43)], axis=1)
    launch = Launch(signals, 7, data.blank(5, 43), ndrange=signals.shape)
    return launch.gives(out=means - signals[:, -1:])


@pk.kernel
def double_then_add(source, doubled, total):
    i = pk.global_id()
    doubled[i] = 2 * source[i]
    # If `doubled` is `source`, this reads the value that was just stored.
    total[i] += source[i]


@cases.of(double_then_add, "overlapping")
def _(data):
    x, total = data.floats(1003), data.floats(1003)
    return Launch(x, x, total, ndrange=1003).gives(doubled=2 * x, total=total + 2 * x)


@pk.kernel(index_type=pk.int64)
def gather_rows(table, rows, out, addresses):
    """Look up embeddings, and note where each would lie in a table of 2**32 columns."""
    i, j = pk.global_id()
    out[i, j] = table[rows[i], j]
    addresses[i, j] = i * 2**32 + j


@cases.of(gather_rows)
def _(data):
    table, rows = data.floats(29, 13), data.ints(45, low=0, high=29, dtype=np.int64)
    out, addresses = data.blank(45, 13), data.blank(45, 13, dtype=np.int64)
    i, j = np.indices(out.shape)
    launch = Launch(table, rows, out, addresses, ndrange=out.shape)
    return launch.gives(out=table[rows], addresses=i * 2**32 + j)


@pk.kernel
def standardise_rows(a, weight, out):
    """Rows of any length as operands, and as a target that its right side overlaps."""
    i = pk.global_id()
    out[i] = (a[i] - a[i].mean()) * weight
    out[i] /= np.sqrt(np.dot(out[i], out[i]))
    a[i, 1:] = a[i, :-1]


@cases.of(standardise_rows)
def _(data):
    a, weight = data.floats(9, 37), data.floats(37)
    centred = (a - a.mean(axis=1, keepdims=True)) * weight
    return Launch(a, weight, data.blank(9, 37), ndrange=9).gives(
        a=np.hstack([a[:, :1], a[:, :-1]]), out=centred / np.linalg.norm(centred, axis=1)[:, None]
    )


@pk.kernel
def deposit(x, v, cells, grid, dt):
    """Short rows: one that is owned, and one that many work-items update."""
    p = pk.global_id()
    x[p] += dt * v[p]
    grid[tuple(cells[p])] += v[p]


@cases.of(deposit)
def _(data):
    x, v, cells = data.floats(70, 3), data.floats(70, 3), data.ints(70, 2, low=0, high=3)
    grid, expected = np.zeros((2, 3, 3, 3), np.float32)
    np.add.at(expected, tuple(cells.T), v)
    return Launch(x, v, cells, grid.copy(), 0.5, ndrange=70).gives(x=x + 0.5 * v, grid=expected)
