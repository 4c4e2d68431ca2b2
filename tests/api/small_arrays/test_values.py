"""Small arrays give what the same Python gives on NumPy, or are refused."""

import itertools
import re
import textwrap

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import floats, kernel_of, on_both, refusal

PROLOGUE = """
G = np.array([1.0, -2.0, 0.5], np.float32)

def put(out, at, value):
    '''Its rank, its first length and whether it has floats, and then its elements.'''
    out[at], out[at + 1] = np.ndim(value), len(np.atleast_1d(value))
    flat = np.ravel(value)
    out[at + 2] = not np.issubdtype(flat.dtype, np.inexact)
    for j in range(len(flat)):
        out[at + 3 + j] = np.real(flat[j]) + 3 * np.imag(flat[j])
    return at + 3 + len(flat)
"""
START = """
v, w, m = x[0].copy(), x[1].copy(), x[1:].copy()
a, u = np.int32([5, -3, 2]) + ks[1], np.uint8([200, 100, 7]) + np.uint8(ks[1])
b, h, z = a > 0, w.astype(np.float16), v + 1j * w
k, c, at = int(ks[0]), ks[1] > 0, 0
"""


def agrees(body, device, prologue=""):
    """Runs it for a few `k` and `c`. `show(value)` stands for storing a value."""
    body = re.sub(r"show\((.*)\)$", r"at = put(out, at, \1)", textwrap.dedent(body), flags=re.M)
    kernel = kernel_of(START + body, "x, ks, t, out", PROLOGUE + textwrap.dedent(prologue))
    x = np.random.default_rng(1).uniform(-2, 2, (4, 3)).astype(np.float32)
    for ks in ([1, 1], [2, 0], [-1, 1]):
        got, expected = ([x.copy(), np.int32(ks), 0.25, floats(600)] for _ in range(2))
        kernel(*got, ndrange=1, device=device)
        with np.errstate(all="ignore"):
            kernel.__wrapped__(*expected)
        np.testing.assert_allclose(got[-1], expected[-1], rtol=2e-5, atol=2e-6)
        np.testing.assert_array_equal(got[0], expected[0])


EXPRESSIONS = {
    "operators": """
        v * 2 - w / 3; -abs(v) ** 0.5; v // 0.5 + v % 0.7; t * v + t * t; v + (1, 2, 3); G * v
        m * v[:, None]; (v > 0) & (w < 0); a // 2; a / 2; 1 << abs(a); ~b; 5 in a
    """,
    "promotion": """
        b + b; b * 0.5; u + 100; u + np.array([100, 200, 300]); u << np.arange(3); h * v
        u.sum(); b.sum(); u.mean(); u @ u; b @ b; np.array([u[0], 300]); np.array([k, t])
        np.full_like(a, 2.7); np.array(v, dtype=int); z * z + v; np.vdot(z, z)
    """,
    "functions": """
        np.where(v > 0, v, 0); np.clip(v, None, w); np.clip(u, 0, 300); np.minimum(v, w)
        np.arctan2(v, 2); np.round(v, 1); np.divmod(a, 2); np.isclose(v, v + 1e-7); pk.fma(v, w, v)
        np.floor(v).astype(int); math.dist(v, w); sum(m); max(v); v.tolist()
    """,
    "library": """
        np.clip(np.sqrt(v), w, 1); np.nan_to_num(np.sqrt(v) / 0, posinf=3); np.ptp(m, axis=0)
        np.average(u, weights=u); np.polyval([1, 2, 3], v); np.interp(k + 0.5, [0, 1, 2], u)
        v[:1].item(); np.arange(k + 5, k, -2)
    """,
    "products": """
        (np.eye(3) + t * m) @ m; v @ m; m.T @ a; (m @ m).T; np.stack([m, m.T]) @ v; np.cross(v, w)
        np.cross(m, a); np.outer(v, w); np.inner(m, m); m.trace(1); np.einsum("ij,kj", m, m)
    """,
    "reductions": """
        m.sum(); m.sum(axis=-1, keepdims=True); m.prod(axis=0); m.mean(0); m.std(axis=1, ddof=1)
        m.max(axis=0); np.sqrt(v).max(); m.argmax(axis=1); np.argmin(np.sqrt(m)); (m > 0).any(0)
        np.cumsum(u); np.diff(m); v[:0].sum(); np.median(m[:2])
    """,
    "sorting": """
        np.sort(np.sqrt(m), axis=None); np.sort(m, axis=0); np.argsort(u // 150, kind="stable")
        m[:, np.argsort(v)]
    """,
    "searching": """
        np.searchsorted(np.sort(v), w); np.sort(u).searchsorted(u[0], "right")
        np.searchsorted(np.sort(np.sqrt(v)), np.sqrt(w), side="right")
        np.searchsorted([-1, 0, 1], m)
        np.searchsorted(np.arange(40) // 2, a, "right"); np.searchsorted(np.arange(40) // 2, k)
        np.searchsorted(out[550:], v); np.searchsorted(v[:0], t); np.searchsorted([0, 1, 300], u)
    """,
    "composing": """
        np.block([[m, v[:, None]], [np.zeros(3), 1]]); np.block([a, 2, v]); np.pad(m, (1, 0))
        np.pad(a, 2, constant_values=2.7); np.pad(x[0], 4, "reflect")
        np.pad(u, (0, 2), mode="edge")
        np.pad(np.ones(2), 1, constant_values=t); np.kron(np.eye(2), m); np.kron(u, u[:2])
        np.kron(v[:2], m); np.tensordot(m, m.T); np.tensordot(m, v, 1); np.tensordot(v, a, 0)
        np.tensordot(m, x[1:], ([0], [-1])); m[np.triu_indices(3, k=1)]; np.diag_indices(2)
        np.tril_indices(2)
    """,
    "convolving": """
        np.convolve(v, w); np.convolve(x[0], [1, 2], "same"); np.convolve([1, t], m.ravel(), "same")
        np.convolve(u, u, mode="valid"); np.convolve(z, a); np.convolve(b, b); np.convolve(v, 2)
        np.convolve(m.ravel(), m.ravel()[:4], "same"); np.convolve(v, m.ravel(), "valid")
    """,
    "indexing": """
        m[k, k]; m[:, k]; m.T[k]; m[1:, ::-1][1, k]; m.T.ravel()[3 * k]; m[..., None, 0]
        m[[0, 2], [1, k]]; v[[True, False, True]]; np.eye(3)[k]; np.array([k, 5, 7])[k]
        v[:k].sum(); v[k:] @ w[k:]; x[[0, k]]
    """,
    "making": """
        np.array([v, (1, 2, 3)]); np.zeros(3, int); np.full((2, 3), v); np.eye(2, 3, 1); np.diag(v)
        np.arange(5, 0, -2); np.linspace(v[0], t, 4); np.stack((v, w), axis=1); np.triu(m)
        np.concatenate((a, v, [1.0])); np.vstack((m, v)); np.roll(v, 1); np.zeros_like(x[0])
        v if c else np.zeros(3); x[k] if c else -x[k]
    """,
}
DEVICES = pytest.mark.parametrize("device", ["sim", pytest.param("cpu", marks=pytest.mark.slow)])


@DEVICES
@pytest.mark.parametrize("topic", EXPRESSIONS)
def test_expressions_are_numpys(topic, device):
    written = filter(str.strip, re.split(r"[;\n]", EXPRESSIONS[topic]))
    agrees("".join(f"show({each.strip()})\n" for each in written), device)


@on_both
def test_the_right_side_is_read_before_anything_is_written(device):
    body = """
        v[1:] += v[:-1]
        v[0], v[k] = v[k], v[0]
        v /= v[0]
        m += m.T
        m[[0, k]] = m[[k, 0]]
        m[0], m[1] = m[1], m[0]
        w[w < 0] *= -2
        p = np.arange(6)
        p[k + 1 :] += p[: 5 - k]
        q = np.array([1, 2, 3])
        q[q[0]] += 0.5 + k
        show(np.concatenate((v, w, m.ravel(), p, q)))
    """
    agrees(body, device)


@on_both
def test_a_cholesky_factor_takes_slices_that_vary(device):
    body = """
        low, s = np.zeros((3, 3)), m @ m.T + np.eye(3)
        for i in range(3):
            for j in range(i + 1):
                left = s[i, j] - low[i, :j] @ low[j, :j]
                low[i, j] = math.sqrt(left) if i == j else left / low[j, j]
        show(low)
    """
    agrees(body, device)


@DEVICES
def test_names_share_arrays(device):
    body = """
        same, row, flipped = v, m[k], m.T
        k = 0
        same[0] = 1
        row *= 2
        flipped[0, 1] = 5
        for each in m:
            each += v
        for each in (v, w):
            each -= 1
        p = q = np.zeros(2)
        p[1] = 2
        m = m @ m
        row[0] = 7
        show(np.concatenate((v, w, row, m.ravel(), q)))
    """
    agrees(body, device)


@DEVICES
def test_rebinding_shares_nothing(device):
    body = """
        now, later = np.zeros(3), np.ones(3)
        prev, position = v, x[k]
        for _ in range(k + 1):
            prev = v
            v = v + w
            position = position + v
            for i in range(3):
                later[i] = now[i - 1] + v[i]
            now, later = later, now
        show(np.stack((prev, v, now, later, position)))
    """
    agrees(body, device)


@DEVICES
def test_a_helper_changes_its_callers_array(device):
    prologue = """
        def bump(p):
            p += 1
            return 2.0

        def own(p):
            p = p + 1
            p[0] = 0
            return p

        def tail(p):
            bump(p[1:])
            p = p * 2
            return p[0]
    """
    body = """
        show(v[0] + bump(v) + v)
        show(v + bump(v))
        tail(w * 2)
        tail(m[:, k])
        def nested():
            w[0] += own(w)[1]
        nested()
        show(np.vstack((m, w)))
    """
    agrees(body, device, prologue)


def test_a_row_that_is_stored_back_can_still_be_read():
    body = """
        velocity = x[k]
        if c:
            velocity = -velocity
        x[k] = velocity
        x[0] += t * velocity
    """
    agrees(body, "sim")


def test_a_weak_accumulator_is_as_wide_as_what_it_adds():
    body = """
        changed, rebound, wide = np.zeros(3), np.zeros(3), np.full(3, 1e8)
        for _ in range(300):
            changed += h
            rebound = rebound + h
        wide += v.astype(np.float64)
        show(np.stack((changed, rebound, wide - 1e8)))
    """
    agrees(body, "sim")


SHARING = """
def same(p): return p
def first(p, q): p[0] = 1; return q[0]
def pick(p, c): return p if c else -p
def write(p, row): row[0] = 1; return p[0]
def doubled(p, n, log):
    for j in range(n):
        log[j] = 1
        p = p * 2
    return p[0]
"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("q = v if c else w; q[0] = 1; x[0, 0] = v[0]", "`v` may share its elements with `q`"),
        ("q = same(v); q[0] = 1; x[0, 0] = v[0]", "`v` may share its elements with `q`"),
        ("qs = [v * 2] * 2; qs[0][0] = 1; x[0, 0] = qs[1][0]", "`qs` may share"),
        ("q = v[1:]; q[0] = 1\nif c: v = v + 1\nx[0, 0] = q[0] + v[1]", "outlives"),
        ("x[0, 0] = first(v, v)", "may share its elements with another of its arguments"),
        ("q = pick(x[1], c); q[0] = 1", "may be a view of memory here"),
        ("q = pick(x[1], c); x[1, 0] = 1; x[0, 0] = q[0]", "has been written since"),
        ("x[0, 0] = write(pick(x[1], c), x[1])", "has been written since"),
        ("x[0, 0] = doubled(x[1], int(c), x[1])", "has been written since"),
        ("q = x[1]\nif c: q = -q\nx.ravel()[2:5] = q; x[0] = q", "has been written since"),
        ("q = np.arange(3); q += 0.5", "cannot put a float32 result into an array of int"),
        ("v += np.eye(3)", "gives an array of shape (3, 3), and not (3,)"),
        ("v[0] = w", "cannot be assigned to one element"),
        ("v + np.ones(2)", "the shapes (3,) and (2,) cannot be broadcast"),
        ("np.eye(2) @ v", "cannot multiply arrays of the shapes (2, 2) and (3,)"),
        ("v[3]", "index 3 is outside an axis of length 3"),
        ("q = v[v > 0]; q.sum()", "a mask that varies"),
        ("(v[v > 0] + 1).sum()", "a mask that varies"),
        ("v[v > 0].sum(axis=0)", "takes no axes"),
        ("v[w[:2] > 0].sum()", "a mask needs the shape of its array"),
        ("np.linalg.matrix_power(x, int(c))", "exponent"),
        ("np.linalg.matrix_power(x[:2], 2)", "square matrix"),
        ("v and w", "neither true nor false"),
        ("(v > 0) - (w > 0)", "NumPy does not define this for bools"),
        ("np.array([[1, 2], [3]])", "needs items of one shape"),
        ("np.zeros((16, 17))", "at most 256 elements"),
        ("v.reshape(2, 2)", "cannot reshape"),
        ("np.sqrt(v, out=w)", "unexpected keyword argument 'out'"),
        ("pk.load_vec(x, (0, 0), 2) * 2.0", "np.array(v) * 2.0"),
    ],
)
def test_what_cannot_keep_its_meaning_is_refused(body, message):
    start = "v, w, c = x[0].copy(), x[1].copy(), x[2, 0] > 0\n"
    assert message in str(refusal(start + body, floats(3, 3), prologue=SHARING))


@on_both
def test_an_index_is_checked(device):
    kernel = kernel_of("v = np.array([x[0], x[1]]); v[int(x[0])] = 1; x[1] = v.sum()")
    with pytest.raises(IndexError, match=r"index 2 .*`v`"):
        kernel(np.float32([2, 0]), ndrange=1, device=device)


def test_print_shows_numpys_brackets(capfd):
    kernel_of("print(x[:2] + 1, np.eye(2, dtype=int))")(floats(2), ndrange=1, device="sim")
    assert capfd.readouterr().out == "[1.0 1.0] [[1 0]\n [0 1]]\n"


def test_an_array_is_one_value_in_the_text_and_brings_no_doubles():
    body = """
        v: np.ndarray = np.array([x[0], x[1], x[2]])
        total = np.zeros(3)
        for j in range(len(x)):
            total += x[j] * v + np.array([0.0, -9.8, 0.0])
        x[0] = total @ v
    """
    text = kernel_of(body).source("cuda", floats(8))
    assert "total += x[j] * v + " in text and "double" not in text


@on_both
def test_arrays_pass_through_shuffles_and_collectives(device):
    @pk.kernel(group_size=8)
    def combine(x, h, out):
        i = pk.local_id()
        m = np.array([[1, i], [0, 1]]) * x[i]
        out[i, 0] = pk.group_scan(lambda a, b: a @ b, m)[0]
        out[i, 1] = pk.shuffle_xor(m, 1)[0]
        pk.store_vec(out, (i, 2, 0), pk.group_reduce(np.add, h[i]))

    x, out = np.int32([[1, 1], [2, 1]] * 4), floats(8, 3, 2)
    h = np.float16([[2048, 0.5]] + [[1, 0.5]] * 6 + [[0, 0.5]])
    combine(x, h, out, groups=1, device=device)
    matrices = [np.array([[1, i], [0, 1]]) * x[i] for i in range(8)]
    assert out[:, 0].tolist() == [m[0].tolist() for m in itertools.accumulate(matrices, np.matmul)]
    assert out[:, 1].tolist() == [matrices[i ^ 1][0].tolist() for i in range(8)]
    assert out[:, 2].tolist() == [[2054, 4]] * 8
