"""Groups that work together through shared memory and barriers."""

import operator

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()

TILE = 16


@pk.kernel(group_size=256)
def tree_sum(x, partial_sums):
    """Each group adds up its share of `x`, halving the active work-items each round."""
    sums = pk.shared(pk.group_size(), x.dtype)
    lid = pk.local_id()
    total = 0
    for i in range(pk.global_id(), len(x), pk.global_size()):
        total += x[i]
    sums[lid] = total
    stride = pk.group_size() // 2
    while stride > 0:
        pk.barrier()
        if lid < stride:
            sums[lid] += sums[lid + stride]
        stride //= 2
    if lid == 0:
        partial_sums[pk.group_id()] = sums[0]


def _tree_sum(x, blank):
    expected = np.zeros(5, np.result_type(x, np.int64))
    np.add.at(expected, np.arange(len(x)) // 256 % 5, x)
    return Launch(x, blank(5, dtype=x.dtype), groups=5).gives(partial_sums=expected)


@cases.of(tree_sum, "float32")
def _(data):
    return _tree_sum(data.floats(10_007, low=0), data.blank)


@cases.of(tree_sum, "int64")
def _(data):
    return _tree_sum(data.bits(1201, dtype=np.int64) >> 12, data.blank)


@pk.kernel(group_size=(TILE, TILE))
def transpose(a, out):
    """Transpose through a shared tile, so that reads and writes both coalesce."""
    tile = pk.shared((TILE, TILE + 1), a.dtype)  # the extra column avoids bank conflicts
    rows, cols = a.shape
    ty, tx = pk.local_id()
    by, bx = pk.group_id()
    i, j = by * TILE + ty, bx * TILE + tx
    if i < rows and j < cols:
        tile[ty, tx] = a[i, j]
    pk.barrier()
    i, j = bx * TILE + ty, by * TILE + tx
    if i < cols and j < rows:
        out[i, j] = tile[tx, ty]


@cases.of(transpose)
def _(data):
    a = data.floats(45, 71)
    return Launch(a, data.blank(71, 45), groups=pk.cdiv(a.shape, TILE)).gives(out=a.T)


@cases.of(transpose, "strided")
def _(data):
    a, out = data.floats(90, 71)[::-2], data.blank(75, 50)[3:74, 1:46]
    return Launch(a, out, groups=pk.cdiv(a.shape, TILE)).gives(out=a.T)


@pk.kernel(group_size=(TILE, TILE))
def matmul(a, b, c):
    """c = a @ b, a tile of each at a time."""
    a_tile = pk.shared((TILE, TILE), a.dtype)
    b_tile = pk.shared((TILE, TILE), b.dtype)
    rows, inner = a.shape
    cols = b.shape[1]
    i, j = pk.global_id()
    ty, tx = pk.local_id()
    total = 0
    for start in range(0, inner, TILE):
        # Zeros pad the tiles that hang over an edge.
        a_tile[ty, tx] = a[i, start + tx] if i < rows and start + tx < inner else 0
        b_tile[ty, tx] = b[start + ty, j] if start + ty < inner and j < cols else 0
        pk.barrier()
        for k in range(TILE):
            total += a_tile[ty, k] * b_tile[k, tx]
        pk.barrier()
    if i < rows and j < cols:
        c[i, j] = total


def _matmul(data, dtype):
    a, b = data.floats(37, 53, dtype=dtype), data.floats(53, 71, dtype=dtype)
    c = data.blank(37, 71, dtype=dtype)
    return Launch(a, b, c, groups=pk.cdiv(c.shape, TILE)).gives(c=a.astype(float) @ b)


@cases.of(matmul)
def _(data):
    return _matmul(data, np.float32)


@cases.of(matmul, "float64", refused_by=("metal",))
def _(data):
    return _matmul(data, np.float64)


@pk.kernel
def row_scan(x, out):
    """The running sum of each row, one group to a row, by Hillis and Steele's method."""
    width = pk.group_size()
    source = pk.shared(width, x.dtype)
    target = pk.shared(width, x.dtype)
    row, lid = pk.group_id(), pk.local_id()
    carry = 0
    for start in range(0, x.shape[1], width):
        col = start + lid
        source[lid] = x[row, col] if col < x.shape[1] else 0
        pk.barrier()
        offset = 1
        while offset < width:
            target[lid] = source[lid] + (source[lid - offset] if lid >= offset else 0)
            pk.barrier()
            source, target = target, source
            offset *= 2
        if col < x.shape[1]:
            out[row, col] = carry + source[lid]
        carry += source[-1]
        pk.barrier()


@cases.of(row_scan)
def _(data):
    x, out = data.ints(7, 101, low=-99, high=99), data.blank(7, 101, dtype=np.int32)
    return Launch(x, out, groups=7, group_size=24).gives(out=x.cumsum(axis=1))


def reduce_group(op, value):
    """Combine one value from each work-item. All of them get the result."""
    scratch = pk.shared(pk.group_size(), pk.float32)
    lid = pk.local_id()
    scratch[lid] = value
    pk.barrier()
    stride = len(scratch) // 2
    while stride:
        if lid < stride:
            scratch[lid] = op(scratch[lid], scratch[lid + stride])
        pk.barrier()
        stride >>= 1
    return scratch[0]


@pk.kernel(group_size=32)
def softmax(logits, out):
    """One group to a row."""
    row = logits[pk.group_id()]
    highest = -np.inf
    for j in range(pk.local_id(), len(row), pk.group_size()):
        highest = max(highest, row[j])
    highest = reduce_group(max, highest)  # subtracted below, so that exp cannot overflow
    total = 0
    for j in range(pk.local_id(), len(row), pk.group_size()):
        total += np.exp(row[j] - highest)
    total = reduce_group(operator.add, total)
    for j in range(pk.local_id(), len(row), pk.group_size()):
        out[pk.group_id(), j] = np.exp(row[j] - highest) / total


@cases.of(softmax)
def _(data):
    logits = data.floats(11, 75, low=95, high=100)
    weights = np.exp(logits.astype(float))
    launch = Launch(logits, data.blank(11, 75), groups=11)
    return launch.gives(out=weights / weights.sum(axis=1, keepdims=True), epsilons=4)


def order_pair(keys, low, high, ascending):
    if (keys[low] > keys[high]) == ascending:
        keys[low], keys[high] = keys[high], keys[low]


@pk.kernel(group_size=64)
def bitonic_sort(rows, lengths):
    """Sort the first `lengths[r]` values of each row."""
    keys = pk.shared(64, rows.dtype)
    r, lid = pk.group_id(), pk.local_id()
    if lengths[r] < 2:
        return  # the whole group leaves together, so the barriers below are safe
    keys[lid] = rows[r, lid] if lid < lengths[r] else 0xFFFF
    pk.barrier()
    for stage in range(1, 7):
        for step in reversed(range(stage)):
            partner = lid ^ (1 << step)
            if partner > lid:
                order_pair(keys, lid, partner, ascending=lid & (1 << stage) == 0)
            pk.barrier()
    if lid < lengths[r]:
        rows[r, lid] = keys[lid]


@cases.of(bitonic_sort)
def _(data):
    rows, lengths = data.bits(7, 61, dtype=np.uint16), np.int32([61, 0, 17, 1, 2, 33, 60])
    expected = rows.copy()
    for row, length in enumerate(lengths):
        expected[row, :length].sort()
    return Launch(rows, lengths, groups=7).gives(rows=expected)


@pk.kernel(group_size=(4, 8))
def blur(image, out, RADIUS: pk.constexpr = 2):
    """A box blur. The group first loads its patch and a halo, repeating the image's edge."""
    height, width = pk.group_size()
    patch = pk.shared((height + 2 * RADIUS, width + 2 * RADIUS), pk.float32)
    top, left = pk.group_id(0) * height - RADIUS, pk.group_id(1) * width - RADIUS
    for k in range(pk.local_linear_id(), patch.size, height * width):
        py, px = divmod(k, patch.shape[1])
        y = np.clip(top + py, 0, image.shape[0] - 1)
        x = np.clip(left + px, 0, image.shape[1] - 1)
        patch[py, px] = image[y, x]
    pk.barrier()
    y, x = pk.global_id()
    if y >= out.shape[0] or x >= out.shape[1]:
        return
    total = 0
    for dy in range(2 * RADIUS + 1):
        for dx in range(2 * RADIUS + 1):
            total += patch[pk.local_id(0) + dy, pk.local_id(1) + dx]
    out[y, x] = total / (2 * RADIUS + 1) ** 2


@cases.of(blur)
def _(data):
    image = data.bits(19, 45, dtype=np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 2, "edge"), (5, 5))
    launch = Launch(image, data.blank(19, 45), groups=pk.cdiv(image.shape, (4, 8)))
    return launch.gives(out=windows.mean(axis=(2, 3)))


@pk.kernel
def launch_geometry(out):
    """Write down every id of a three-dimensional launch, as decimal digits."""
    z, y, x = pk.global_id()
    lz, ly, lx = pk.local_id()
    gz, gy, gx = pk.group_id()
    nz, ny, nx = pk.num_groups()
    out[0, z, y, x] = 100 * lz + 10 * ly + lx
    out[1, z, y, x] = 100 * gz + 10 * gy + gx
    out[2, z, y, x] = 100 * nz + 10 * ny + nx
    out[3, z, y, x] = 100 * pk.group_size(0) + 10 * pk.group_size(1) + pk.group_size(2)
    out[4, z, y, x] = 10_000 * pk.global_size(0) + 100 * pk.global_size(1) + pk.global_size(2)
    out[5, z, y, x] = pk.local_linear_id()


@cases.of(launch_geometry)
def _(data):
    shape = (8, 21, 15)
    group, local = np.divmod(np.moveaxis(np.indices(shape), 0, -1), (2, 3, 5))
    digits = (100, 10, 1)
    expected = np.broadcast_arrays(
        local @ digits, group @ digits, 473, 235, 82115, local @ (15, 5, 1)
    )
    launch = Launch(data.blank(6, *shape, dtype=np.int32), ndrange=shape, group_size=(2, 3, 5))
    return launch.gives(out=expected)


@pk.kernel(group_size=40)
def find_roots(parents, roots):
    """Jump along each group's forest until no work-item has moved."""
    links = pk.shared(40, pk.int32)
    moved = pk.shared(1, pk.int32)
    forest, node = pk.group_id(), pk.local_id()
    links[node] = parents[forest, node]
    while True:
        if node == 0:
            moved[0] = 0
        pk.barrier()
        parent = links[node]
        grandparent = links[parent]
        pk.barrier()
        if grandparent != parent:
            links[node] = grandparent
            pk.atomic_or(moved, 0, 1)
        pk.barrier()
        if not moved[0]:  # one load at one index: the same for the whole group
            break
        pk.barrier()
    roots[forest, node] = links[node]


@cases.of(find_roots)
def _(data):
    parents = np.maximum(np.arange(40, dtype=np.int32) - data.ints(5, 40, low=0, high=6), 0)
    expected = parents
    for _ in range(40):
        expected = np.take_along_axis(parents, expected, axis=1)
    return Launch(parents, data.blank(5, 40, dtype=np.int32), groups=5).gives(roots=expected)


@pk.kernel(group_size=12)
def rotate_rows(x, turns):
    """Rotate each group's rows by one place, again and again, holding a row in private memory."""
    i, lid = pk.global_id(), pk.local_id()
    row = pk.private(3, x.dtype)
    # The compiler cannot see that all of a group's work-items read the same count.
    for _ in range(pk.uniform(turns[i // pk.group_size()])):
        for k in range(3):
            row[k] = x[i - lid + (lid + 1) % pk.group_size(), k]
        pk.barrier()  # orders global memory too
        for k in range(3):
            x[i, k] = row[k]
        pk.barrier()


@cases.of(rotate_rows)
def _(data):
    x, turns = data.floats(60, 3), np.int32([3, 0, 1, 13, 6])
    expected = [np.roll(x[12 * g : 12 * g + 12], -n, axis=0) for g, n in enumerate(turns)]
    return Launch(x, turns, ndrange=60).gives(x=np.concatenate(expected))


@pk.kernel(group_size=32)
def bin_means(labels, values, means):
    """Each group averages a row by label. The launch sizes the shared arrays."""
    row, lid, bins = pk.group_id(), pk.local_id(), means.shape[1]
    counts = pk.shared(bins, np.int32)
    sums = pk.shared(bins, values.dtype)
    for k in range(lid, bins, pk.group_size()):
        counts[k] = sums[k] = 0
    pk.barrier()
    for k in range(lid, values.shape[1], pk.group_size()):
        counts[labels[row, k]] += 1
        sums[labels[row, k]] += values[row, k]
    pk.barrier()
    for k in range(lid, bins, pk.group_size()):
        means[row, k] = sums[k] / max(counts[k], 1)


@cases.of(bin_means)
def _(data):
    labels, values = data.ints(3, 101, low=0, high=37), data.floats(3, 101)
    chosen = labels[:, :, None] == np.arange(37)
    expected = (chosen * values[:, :, None]).sum(axis=1) / np.maximum(chosen.sum(axis=1), 1)
    return Launch(labels, values, data.blank(3, 37), groups=3).gives(means=expected)
