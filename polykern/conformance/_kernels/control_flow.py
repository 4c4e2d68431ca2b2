"""Branches, loops, assignments and evaluation order, all with Python's meaning."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()


@pk.kernel
def mandelbrot(xs, ys, limit, steps):
    """Count the steps that each point takes to escape."""
    row, col = pk.global_id()
    x = y = 0.0
    n = 0
    while n < limit and x * x + y * y <= 4:
        x, y = x * x - y * y + xs[col], 2 * x * y + ys[row]
        n += 1
    steps[row, col] = n


@cases.of(mandelbrot)
def _(data):
    xs, ys = np.linspace(-2.1, 0.7, 71, dtype="f4"), np.linspace(-1.2, 1.1, 45, dtype="f4")
    c = xs + 1j * ys[:, None].astype(np.float64)
    z, expected = np.zeros_like(c), np.zeros(c.shape, int)
    for _ in range(12):  # few enough that rounding decides no point
        live = abs(z) <= 2
        expected += live
        z = np.where(live, z * z + c, z)
    steps = data.blank(45, 71, dtype=np.int32)
    return Launch(xs, ys, 12, steps, ndrange=c.shape).gives(steps=expected)


@pk.kernel
def collatz(lengths):
    i = pk.global_id()
    n = np.int64(i + 1)
    length = 0
    while True:
        if n == 1:
            break
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        length += 1
    lengths[i] = length


@cases.of(collatz)
def _(data):
    n, expected = np.arange(1, 1002), np.zeros(1001, int)
    while (n > 1).any():
        expected += n > 1
        n = np.select([n == 1, n % 2 == 1], [1, 3 * n + 1], n >> 1)
    return Launch(data.blank(1001, dtype=np.uint16), ndrange=1001).gives(lengths=expected)


@pk.kernel
def binary_search(haystack, needles, positions):
    """Find each needle in a sorted array, or give -1."""
    i = pk.global_id()
    lo, hi = 0, len(haystack)
    while lo < hi:
        middle = (lo + hi) // 2
        if haystack[middle] < needles[i]:
            lo = middle + 1
        elif haystack[middle] > needles[i]:
            hi = middle
        else:
            positions[i] = middle
            return
    positions[i] = -1


@cases.of(binary_search)
def _(data):
    haystack = np.unique(data.ints(150, low=-200, high=200))
    needles = data.ints(333, low=-220, high=220)
    expected = np.where(np.isin(needles, haystack), np.searchsorted(haystack, needles), -1)
    launch = Launch(haystack, needles, data.blank(333, dtype=np.int32), ndrange=333)
    return launch.gives(positions=expected)


@pk.kernel
def first_peak(signals, threshold, peaks):
    """The first sample above both the threshold and the next sample, or else the last one."""
    i = pk.global_id()
    length = signals.shape[1]
    t = -1
    for t in range(length):
        if not signals[i, t] > threshold:
            continue
        # The second test would read past the row if the first did not cut it short.
        if t == length - 1 or signals[i, t] > signals[i, t + 1]:
            break
    peaks[i] = t  # the loop's variable keeps its last value


@cases.of(first_peak)
def _(data):
    signals = data.floats(203, 9)
    is_peak = (signals > 0.75) & (signals > np.roll(signals, -1, axis=1))
    is_peak[:, -1] = True
    launch = Launch(signals, 0.75, data.blank(203, dtype=np.int32), ndrange=203)
    return launch.gives(peaks=is_peak.argmax(axis=1))


@pk.kernel
def range_sums(starts, stops, steps, sums):
    """Sum ranges whose direction is known only at run time."""
    i = pk.global_id()
    stop = stops[i]
    total = 0
    for k in range(starts[i], stop, steps[i]):
        total += k
        k *= 2  # neither assignment changes which values the range gives
        stop -= k
    for k in range(10, 0, -3):
        total = 2 * total + k
    sums[i, 0] = total
    sums[i, 1] = stop


@cases.of(range_sums)
def _(data):
    starts, stops = data.ints(157, low=-30, high=30), data.ints(157, low=-30, high=30)
    steps = data.random.choice(np.int32([-7, -2, -1, 1, 3, 5]), 157)
    totals = np.array([np.arange(*row).sum() for row in np.stack([starts, stops, steps], 1)])
    expected = np.stack([16 * totals + np.polyval([10, 7, 4, 1], 2), stops - 2 * totals], 1)
    launch = Launch(starts, stops, steps, data.blank(157, 2, dtype=np.int32), ndrange=157)
    return launch.gives(sums=expected)


@pk.kernel
def horner(coefficients, x, y):
    """Evaluate a polynomial whose constant term comes first."""
    i = pk.global_id()
    value: pk.float32 = 0
    for c in reversed(coefficients):
        value = value * x[i] + c
    y[i] = value


@cases.of(horner)
def _(data):
    coefficients, x = data.floats(7), data.floats(515)
    launch = Launch(coefficients, x, data.blank(515), ndrange=515)
    return launch.gives(y=np.polynomial.polynomial.polyval(x, coefficients))


@pk.kernel
def row_argmax(scores, labels, best_scores):
    i = pk.global_id()
    label, best = 0, -np.inf
    for j, score in enumerate(scores[i]):
        if score > best:
            label, best = j, score
    labels[i], best_scores[i] = label, best


@cases.of(row_argmax)
def _(data):
    scores = data.floats(131, 11)
    launch = Launch(scores, data.blank(131, dtype=np.int64), data.blank(131), ndrange=131)
    return launch.gives(labels=scores.argmax(axis=1), best_scores=scores.max(axis=1))


@pk.kernel
def classify(readings, fallback, grades, values):
    """Grade sensor readings, and replace those that are zero."""
    i = pk.global_id()
    reading = readings[i]
    if reading < -50:
        grade = 0
    elif -50 <= reading < 0 != reading % 2:
        grade = 1
    elif not reading:
        grade = 2
    else:
        grade = 3 if reading < 50 else 4
    if grade == 2:
        pass
    else:
        grades[i] = grade
    # `and` and `or` give one of their operands, not a bool.
    values[i] = reading or (i and fallback)


@cases.of(classify)
def _(data):
    r = data.ints(401, low=-8, high=9) * 9
    r[:2] = 0
    grades = np.select([r < -50, (r < 0) & (r % 2 == 1), r == 0, r < 50], [0, 1, 77, 3], 4)
    values = np.select([r != 0, np.arange(401) > 0], [r, -9], 0)
    outputs = data.blank(401, dtype=np.int8), data.blank(401, dtype=np.int32)
    return Launch(r, -9, *outputs, ndrange=401).gives(grades=grades, values=values)


@pk.kernel
def median_filter(image, out):
    """The median of each 3 x 3 neighbourhood, by an insertion sort in private memory."""
    y, x = pk.global_id()
    assert image.shape[0] == out.shape[0] + 2, "the image needs a border of one pixel"
    window = pk.private(9, image.dtype)
    count = 0
    for dy in (0, 1, 2):
        for dx in range(3):
            window[count] = image[y + dy, x + dx]
            k = count
            while k > 0 and window[k - 1] > window[k]:
                window[k - 1], window[k] = window[k], window[k - 1]
                k -= 1
            count += 1
    out[y, x] = window[len(window) // 2]


@cases.of(median_filter)
def _(data):
    image, out = data.bits(23, 39, dtype=np.uint8), data.blank(21, 37, dtype=np.uint8)
    expected = np.median(sliding_window_view(image, (3, 3)), axis=(2, 3))
    return Launch(image, out, ndrange=out.shape).gives(out=expected)


@pk.kernel
def pascal_row(rows, out):
    """A row of Pascal's triangle, built in two buffers that trade places."""
    i = pk.global_id()
    current = pk.private(12, pk.int32, fill=0)
    following = pk.private(12, pk.int32, fill=1)
    current[0] = 1
    for _ in range(rows[i]):
        for k in range(1, 12):
            following[k] = current[k - 1] + current[k]
        current, following = following, current
    for k in range(12):
        out[i, k] = current[k]


@cases.of(pascal_row)
def _(data):
    rows = data.ints(75, low=0, high=12)
    step = np.eye(12, dtype=int) + np.eye(12, k=1, dtype=int)
    expected = [np.linalg.matrix_power(step, n)[0] for n in rows]
    return Launch(rows, data.blank(75, 12, dtype=np.int32), ndrange=75).gives(out=expected)


@pk.kernel
def solve_small(systems, solutions):
    """Gauss-Jordan elimination with pivoting, a 3 x 3 system and its right side to a work-item."""
    i = pk.global_id()
    m = pk.private((3, 4), systems.dtype)
    size, width = m.shape
    for r in range(size):
        for c in range(width):
            m[r, c] = systems[i, r, c]
    for k in range(size):
        best = k
        for r in range(k + 1, size):
            if abs(m[r, k]) > abs(m[best, k]):
                best = r
        pivot, other = m[k], m[best]  # views, so the swap below changes `m`
        for c in range(width):
            pivot[c], other[c] = other[c], pivot[c]
        for r in range(size):
            if r != k:
                factor = m[r, k] / pivot[k]
                for c in range(k, width):
                    m[r, c] -= factor * pivot[c]
    for r in range(size):
        solutions[i, r] = m[r, -1] / m[r, r]


@cases.of(solve_small)
def _(data):
    systems = data.floats(85, 3, 4) + 4 * np.eye(3, 4, dtype=np.float32)
    systems = np.array([data.random.permutation(system) for system in systems])
    expected = np.linalg.solve(systems[..., :3].astype(float), systems[..., 3:])[..., 0]
    return Launch(systems, data.blank(85, 3), ndrange=85).gives(solutions=expected)


TOLLS = {1: 0.5, 2: 2.0, 4: 8.0}


@pk.kernel
def survey_cells(heights, kinds, out):
    """For each inner cell: a median, a toll, whether it is a peak, and the rise to its left."""
    y, x = pk.global_id()
    own = heights[y + 1, x + 1]
    out[y, x, 0] = sorted(heights[y + 1, x + k] for k in range(3))[1]

    match kinds[y, x]:
        case 0 | 3:
            out[y, x, 1] = 0
        case kind if (toll := TOLLS.get(kind, 1.0)) > own:
            out[y, x, 1] = toll
        case _:
            out[y, x, 1] = own

    for dy, dx in itertools.product(range(3), repeat=2):
        if heights[y + dy, x + dx] > own:
            out[y, x, 2] = 0
            break
    else:
        out[y, x, 2] = 1

    rises = [0.0] * 2
    for k in range(x):
        rises[k % 2] += heights[y, k]
    out[y, x, 3] = max(rises) + sum(h - own for h in heights[y] if h > own)


@cases.of(survey_cells)
def _(data):
    heights, kinds = data.floats(9, 15, low=0, high=3), data.ints(7, 13, low=0, high=6)
    windows = sliding_window_view(heights, (3, 3))
    own = windows[..., 1, 1]
    tolls = np.maximum(np.float32([0, 0.5, 2, 0, 8, 1])[kinds], own) * (kinds % 3 != 0)
    before, is_odd = np.tri(13, 15, -1), np.arange(15) % 2
    rises = np.maximum(*(heights[:7] @ (before * mask).T for mask in (is_odd, 1 - is_odd)))
    rises += np.maximum(heights[:7, None] - own[..., None], 0).sum(-1)
    is_peak = own == windows.max((2, 3))
    expected = np.stack([np.median(windows[..., 1, :], -1), tolls, is_peak, rises], -1)
    return Launch(heights, kinds, data.blank(7, 13, 4), ndrange=(7, 13)).gives(out=expected)
