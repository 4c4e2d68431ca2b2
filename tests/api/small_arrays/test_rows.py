"""Rows and slices of memory as operands and targets, against the same function in Python."""

import textwrap

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import floats, kernel_of, on_both

PROLOGUE = """
import math

def shift(to, source):
    to[1:] = source[:-1]

def double(row):
    row *= 2
    return 1
"""

# Each is one line of a work-item `i`, which has the rows `a[i]`, `b[i]` and `out[i]`.
ANY_LENGTH = [
    "out[i] = a[i]; b[i, :] = 0; a[i, ...] = c",
    "out[i] += 0.5 * a[i]; r = b[i]; r -= c; r *= r; r /= 3",
    "out[i] = np.where(a[i] > 0, a[i] * b[i] + c, np.sqrt(abs(b[i])))",
    "out[i, :4] = np.dot(a[i], b[1 - i]); out[i, 0] = ((a[i] - c) ** 2).sum()",
    "out[i, 0] = sum(a[i]) + max(a[i]) - min(b[i] * 2) + a[i].max() + sum(b[i], 2)",
    "out[i, 0] = any(a[i] > 1) + 2 * all(a[i]) + math.dist(a[i], c) + math.prod(a[i] * 0 + 1)",
    "out[i, 0] = np.linalg.norm(a[i] - b[1 - i]) + a[i].mean() + a[i].argmin()",
    "out[i] = square[i] @ c; a[i] = square[i].sum(axis=0) - b[i] @ square[i].T",
    "square[i] = np.outer(a[i], c) + a[i][:, None]",
    "a[i][a[i] < 0] = 0; b[i][c > 0] += 1; out[i].fill(3)",
    "out[i] = a[i, :1]; b[i] += c[1:2]; out[i, ::2] *= -1",
    "out[i] = (a[i] * 2)[::-1] + np.flip(b[i]) + (square[i] * 2).T[1] + np.trace(square[i])",
    "out[i] = a[i].astype(np.int32); b[i] = np.zeros_like(a[i]); a[i] = c.copy()",
    "out[i, 0] = a[i][a[i] > 0].sum() + np.sum(b[i, c < 0]) + len(a[i][c > 0]) + c[c > 9].size",
    "r, low = a[i], a[i].min(); out[i, :2] = r[r >= low].min(), np.max((r * 2)[r == low])",
    "m = square[i]; out[i, :2] = m[m > m.mean()].mean(), m[m < m.max()].std(ddof=1)",
    "out[i, 0] = c[c > 0].all() + 2 * any(c[c > 9]) + (c * 0 + 1)[c > 0].prod() + sum(c[c > 0])",
    "out[i, :2] = np.diag(square[i])[:2]; b[i, 0] = square[i, :, ::-1].diagonal(-1).sum()",
    "out[i, 0] = (square[i] * 2).diagonal(1).sum() + np.trace(square[i].T, 1)",
    "d = square[i].diagonal(); square[i] += 1; out[i, 0] = d[1]",
]
OVERLAPPING = [
    "a[i, 1:] = a[i, :-1]; b[i, :-1] += b[i, 1:]",
    "a[i] = a[i, ::-1]; b[i, 1:-1] = b[i, :-2] + b[i, 2:]",
    "a[i] += a[i, ::-1] * a[i]; b[i, 1:] = b[i, :0:-1]; out[i] = np.flip(b[i] * c + out[i])",
    "a[i] /= abs(a[i]).sum(); b[i] -= b[i, 0]; out[i] = c; out[i] -= out[i, :1]",
    "a[i] = b[i] + a[i] * a[i]; shift(out[i], b[i]); shift(b[i], b[i])",
    "k = i + 1; a[i, k + 1 :] = a[i, k:-1]; square[i, 0, k:] -= 2 * square[i, -1, k:]",
    "square[i, :20, :20] = square[i, :20, :20].T; a[i] = square[i] @ a[i]",
    "square[i, 1:] = square[i, :-1]; square[i] -= square[i, 0]; square[i, :, 0] = square[i, 0]",
    "square[i, :20, :20] -= square[i, :20, :20].diagonal()",
    "square[i, 1:3].ravel()[:] = square[i, :2].ravel()",
    "p, q = a[i], b[i]\nfor _ in range(3):\n    p[:] = q[::-1] + p\n    p, q = q, p",
]
KEPT = [
    "d = a[i] - b[i]; a[i] = 0; out[i] = d * d.sum()",
    "a[i], b[i] = b[i] * 2, a[i] * 2",
    "a[i], b[i] = b[i], a[i]",
    "out[i] = a[i] * 3 + double(a[i])",
    "a[i] += double(a[i]); b[i].sort(); out[i] = tuple(b[i])",
    "out[i] = np.roll(a[i], 1); a[i] @= square[i]",
]
MORE_LENGTHS = [pytest.param(*each, marks=pytest.mark.slow) for each in (("cpu", 3), ("sim", 17))]


def both_ways(body, parameters):
    text = f"{PROLOGUE}\ndef item(i, {parameters}):\n{textwrap.indent(body, '    ')}\n"
    launched = f"{text}\ndef k({parameters}):\n    item(pk.global_id(), {parameters})\n"
    names = {"np": np, "pk": pk}
    exec(text, names)
    return pk.kernel_from_source(launched, "k"), names["item"]


def agree(body, make, device, parameters="a, b, c, square, out", items=2):
    """`make` gives the same arguments each time."""
    kernel, item = both_ways(body, parameters)
    got, expected = make(), make()
    kernel(*got, ndrange=items, device=device)
    for i in range(items):
        item(i, *expected)
    for ours, theirs in zip(got, expected, strict=True):
        assert_close(np.asarray(ours), np.asarray(theirs))


def assert_close(ours, theirs):
    if ours.dtype.names:
        for name in ours.dtype.names:
            assert_close(ours[name], theirs[name])
    elif ours.dtype.kind in "fc":
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)
    else:
        np.testing.assert_array_equal(ours, theirs)


def rows_of(n, layout=lambda array: array):
    def make():
        random = np.random.default_rng(n)
        shapes = (2, n), (2, n), (n,), (2, n, n), (2, n)
        return [layout(random.normal(size=shape)) for shape in shapes]

    return make


def strided(array):
    return np.asfortranarray(np.repeat(array, 2, axis=-1))[..., ::-2]


@pytest.mark.parametrize(("device", "n"), [("cpu", 300), ("sim", 3), *MORE_LENGTHS])
@pytest.mark.parametrize("body", ANY_LENGTH + OVERLAPPING)
def test_rows_of_any_length(body, device, n):
    agree(body, rows_of(n), device)


@pytest.mark.parametrize("body", OVERLAPPING[:3])
def test_strided_rows(body):
    agree(body, rows_of(20, strided), "cpu")


@on_both
@pytest.mark.parametrize("body", KEPT)
def test_what_is_kept_is_computed_at_once(body, device):
    agree(body, rows_of(3), device)


@on_both
def test_atomics_take_arrays_and_complex_numbers(device):
    @pk.kernel
    def gather(totals, v, z, least, olds):
        i = pk.global_id()
        pk.atomic_add(totals, i % 2, v[i] * 2)
        pk.atomic_sub(totals, (0,), 1)
        pk.atomic_add(z, 0, complex(v[i, 0], 1))
        pk.atomic_add(z[1:].reshape(1, 3), 0, v[i] * 1j)
        pk.atomic_min(least, (), v[i])
        olds[i] = pk.atomic_exchange(v, i, (1, 2, 3)) + pk.atomic_load(v, i)

    v = np.arange(120.0).reshape(40, 3)
    given = np.zeros((2, 3)), v.copy(), np.zeros(4, complex), np.full(3, 9.0), np.zeros((40, 3))
    gather(*given, ndrange=40, device=device)
    totals, _, z, least, olds = given
    np.testing.assert_array_equal(totals, [2 * v[::2].sum(0) - 40, 2 * v[1::2].sum(0)])
    np.testing.assert_array_equal(z, [v[:, 0].sum() + 40j, *(v.sum(0) * 1j)])
    np.testing.assert_array_equal(least, v[0])
    np.testing.assert_array_equal(olds, v + np.array([1, 2, 3]))


def is_atomic(body, *arguments):
    kernel = kernel_of(f"i = pk.global_id(); {body}", "a, v")
    return "atomicAdd" in kernel.source("cuda", *arguments)


@pytest.mark.parametrize("n", [3, 40])
def test_an_update_is_atomic_only_where_others_may_make_it_too(n):
    given = floats(8, n), floats(8, n)
    assert not is_atomic("a[i] += v[i]", *given)
    assert not is_atomic("r = a[i]; r -= 2 * v[0]", *given)
    assert not is_atomic("a[:, i] += 1", *given)
    assert is_atomic("a[i // 2] += v[i]", *given)
    assert is_atomic("a[i : i + 2] += v[i]", *given)
    assert is_atomic("a[i : i + 2].ravel()[:] += 1", *given)


def shaped(*shapes):
    return lambda: [np.arange(1.0, np.prod(shape) + 1).reshape(shape) for shape in shapes]


@on_both
@pytest.mark.parametrize(
    "shapes", [((2, 20), (2, 1), 20), ((2, 20), (2, 20), 1), [(2, 1)] * 2 + [1]]
)
def test_a_length_of_1_is_broadcast(shapes, device):
    body = "a[i] += b[i] * c; a[i, 1:] = (a[i] + b[i])[:-1]; a[i] -= a[i, : i // 2 + 1]"
    agree(body, shaped(*shapes), device, "a, b, c")


@on_both
@pytest.mark.parametrize("line", ["a[i] = b[i]", "a[i, 0] = (a[i] - b[i]).sum()"])
@pytest.mark.parametrize(("n", "error"), [(3, pk.CompileError), (30, pk.KernelError)])
def test_lengths_that_differ_are_an_error_at_the_line(line, n, error, device):
    a, b = floats(2, n), floats(2, n - 1) + 1
    with pytest.raises(error, match=r"cannot be (assigned|broadcast)") as caught:
        kernel_of(f"i = pk.global_id()\n{line}", "a, b")(a, b, ndrange=2, device=device)
    assert line in str(caught.value) and "ndrange" not in str(caught.value) and not a.any()


@on_both
@pytest.mark.parametrize("n", [3, 20])
def test_arguments_may_overlap(n, device):
    def make():
        [a] = shaped((2, n))()
        return [a, a[:, ::-1], a]

    agree("a[i] += b[i]; b[i, 1:] = c[i, :-1] * 2", make, device, "a, b, c")


@on_both
def test_windows_and_arrays_of_indices(device):
    body = """
v = flat[3 * i : 3 * (i + 1)] * 2
flat[3 * i : 3 * i + 3] = v[2], v[1], 0.5
x, *rest = a[i]
a[i, np.array([i, 1, 2])] += v + x
a[i, [0, 0]] = rest[0], 5
flat.reshape(-1, 3)[i] -= 1"""
    agree(body, shaped(6, (2, 4)), device, "flat, a")


@on_both
def test_an_empty_row_may_be_kept(device):
    agree("v = a[i] - 1; a[i] = v; out[i] += v.sum() + 1", shaped((2, 0), 2), device, "a, out")


@on_both
def test_a_window_must_lie_within_its_axis(device):
    kernel = kernel_of("i = pk.global_id(); v = x[i : i + 3] * 2; y[i] = v.sum()", "x, y")
    kernel(floats(5), floats(5), ndrange=3, device=device)
    with pytest.raises(pk.KernelError, match="must have 3 elements"):
        kernel(floats(5), floats(5), ndrange=4, device=device)


@on_both
def test_shared_and_private_rows(device):
    @pk.kernel(group_size=4)
    def centre(x, out):
        lane = pk.local_id()
        tile, mine = pk.shared((4, 40), x.dtype), pk.private((2, 20), x.dtype)
        tile[lane] = x[lane]
        pk.barrier()
        mine[:] = (tile[lane] - tile.mean(axis=0)).sum() + tile[3 - lane].reshape(2, 20)
        mine[:] = mine[::-1, ::-1]
        out[lane] = mine.ravel()

    x, out = np.arange(160.0).reshape(4, 40) ** 2, np.zeros((4, 40))
    centre(x, out, groups=1, device=device)
    np.testing.assert_allclose(out, (x - x.mean(0)).sum(1)[:, None] + x[::-1, ::-1])


def test_an_update_keeps_numpys_rules_for_casting():
    for line in ("a[0] += 0.5", "a[0] /= 2"):
        with pytest.raises(pk.CompileError, match="cannot put a float"):
            kernel_of(line, "a").source("cuda", np.zeros((2, 30), np.int32))


@pytest.mark.parametrize(
    "line", ["a[i, 1:] = a[i, :-1]", "a[i] = a[i, ::-1]", "a[i, k:] -= a[i, k] * a[k, k:] * v[k:]"]
)
def test_a_store_that_needs_no_copy_is_one_loop(line):
    text = kernel_of(f"i = pk.global_id(); {line}", "a, v, k").source(
        "cuda", pk.Array2D[pk.float32], pk.Array1D[pk.float32], int, ndrange=1
    )
    assert text.count("for (") == 1 and "copy" not in text


def test_a_long_float32_sum_keeps_its_digits():
    kernel = kernel_of("out[:] = a[0].mean(), a[0].std(), a[0] @ a[0], a.T.sum()", "a, out")
    for n in (20, 300_001, 20):
        a, out = 100 + np.random.default_rng(0).random((1, n), np.float32), floats(4)
        kernel(a, out, ndrange=1)
        [row] = a.astype(float)
        np.testing.assert_allclose(out, [row.mean(), row.std(), row @ row, row.sum()], rtol=2e-5)


def test_text_for_any_length_sums_in_blocks():
    kernel = kernel_of("out[0] = a[0].sum()", "a, out")
    assert "1024" in kernel.source("cuda", pk.Array2D[pk.float32], floats(1))
    assert "1024" not in kernel.source("cuda", np.zeros((1, 30), np.float32), floats(1))


def test_text_that_sums_without_blocks_states_that_rows_are_short():
    kernel = kernel_of("out[0] = a[0].sum()", "a, out")
    assert "a.shape[1] <= 4096" in kernel.source("cuda", floats(1, 30), floats(1))
    assert "409" not in kernel.source("cuda", floats(1, 5000), floats(1))


@pytest.mark.parametrize("terms", ["a.ravel()", "flat[i : i + 1_000_000]"])
def test_a_long_sum_is_in_blocks_wherever_its_length_comes_from(terms):
    kernel = kernel_of(f"i = pk.global_id(); out[0] = {terms}.sum()", "a, flat, out")
    a, out = np.full((1000, 1000), 0.1, np.float32), floats(1)
    kernel(a, a.ravel(), out, ndrange=1)
    np.testing.assert_allclose(out, 100_000, rtol=1e-4)


@on_both
def test_a_row_of_indices_may_have_any_length(device):
    def make():
        random = np.random.default_rng(0)
        x, columns = random.normal(size=(2, 30)), random.integers(-30, 30, 30)
        return [x, columns, np.array([0, 7, 30]), np.zeros(2)]

    body = "a, b = ends[i], ends[i + 1]; y[i] = x[i, a:b] @ x[i][c[a:b]]; x[i] = x[i][c]"
    agree(body, make, device, "x, c, ends, y")
    x, columns, ends, y = make()
    with pytest.raises(IndexError):
        both_ways(body, "x, c, ends, y")[0](x, columns + 30, ends, y, ndrange=2, device=device)


@pytest.mark.parametrize("device", ["cpu", "sim"])
@pytest.mark.parametrize(
    "line",
    [
        "a[k, 1:] = 3",
        "a[k, n:] += 3",
        "a[0, n:] = a[k, n:] * 2",
        "a[0, 0] = a[k, 1:].sum()",
        "a[0, 0] = sum(a[k, n:])",
        "a[0, :-1] = (a[0] + a[k])[1:]",
        "a[0, 0] = np.array([a[k, 0], 1])[1]",
        "v = np.zeros(0); a[0, 0] = v[n]",
        "v = np.zeros(0); v[:][n] -= 1; a[0, 0] = v.sum()",
    ],
)
def test_an_index_out_of_bounds_is_an_error_though_no_element_is_used(line, device):
    with pytest.raises(IndexError):
        kernel_of(line, "a, k, n")(np.zeros((4, 1)), 7, 1, ndrange=1, device=device)


@on_both
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float16, np.bool_])
def test_a_masked_reduction_ignores_what_is_masked_out(dtype, device):
    body = "out[:] = a[m].sum(), a[m].mean(), a[m].min(), max(a[m]), a[m].var()"
    kernel, out = kernel_of(body, "a, m, out"), floats(5)
    a = np.arange(40).astype(dtype)
    m = (np.arange(40) % 3 == 1) & (np.arange(40) > 4)
    a[0] = np.nan if a.dtype.kind == "f" else 0
    kernel(a, m, out, ndrange=1, device=device)
    expected = a[m].sum(), a[m].mean(), a[m].min(), a[m].max(), a[m].var()
    np.testing.assert_allclose(out, expected, rtol=1e-3)
    with pytest.raises(pk.KernelError, match="empty array"):
        kernel(a, m & False, out, ndrange=1, device=device)
    with pytest.raises(pk.KernelError, match="shape of its array"):
        kernel(a, m[:30], out, ndrange=1, device=device)


def test_a_long_masked_sum_keeps_its_digits():
    kernel = kernel_of("out[:] = a[a > 0].mean(), a[0][a[1] > 0].sum()", "a, out")
    a, out = np.resize(np.float32([0.1, -5, 0.1]), (2, 300_000)), floats(2)
    kernel(a, out, ndrange=1)
    np.testing.assert_allclose(out, [0.1, 20_000], rtol=1e-4)
