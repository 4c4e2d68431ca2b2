"""Values that are held as copies, or in a wider type, mean what NumPy's do or are refused."""

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import floats, kernel_of

PROLOGUE = """
def clamp(v):
    if v < 0:
        return 0.0
    return v
def bump(v): v += 1
def square(v): return v * v
def same(v): return v
def late(v, z): z[()] = 7; return v + 1
def first(a, b): return a[0]
def write(x): x[0, 0] = 9; return 1
def pick(a, b, c): return a if c else b
"""
WRITTEN, VIEW = "has been written since", "may be a view of memory here"
SHARED, NARROW = "may share its elements", "elements on some paths"


def arguments():
    return np.array(3, np.float32), np.arange(6, dtype=np.float32).reshape(2, 3), floats(4)


def kernel(body):
    return kernel_of(f"c = out[3] == 0\n{body}", "z, x, out", PROLOGUE)


@pytest.mark.parametrize(
    "body",
    [
        "s = z.copy() if c else 1.0; z[()] = 5; out[0] = s",
        "s = z if c else 1.0; out[0] = s; t = square(s); t += 1; out[1] = s + t",
        "s = z\nfor k in range(3): s = max(s, x[0, k] * 9)\nz[()] = s",
        "t = np.zeros(())\nfor k in range(3): t += x[0, k]\nout[0] = t",
        "t = np.array(x[0, 1]); u = t.copy(); u += 1; out[0] = t + u",
        "n = 2**24 + int(c); out[:2] = np.ceil(np.array([n, 1]) / 2).astype(int) % 16",
        "n = np.int32([2**24, 3]) + np.int32(c); out[:2] = np.ceil(n / 2).astype(np.int32) % 16",
        "s = np.sum(z); t = np.dot(z, 2); s += 1; t += 1; out[:3] = x[0] * z + s + t",
        "a = z.real; z[()] = 5; out[0] = a",
        "f = 0\nfor k in range(2): f += x[k]\nf = f * 2; f[0] = 0.5; out[:3] = f",
        "s = x[0, 0]; t = np.asarray(s); t += 1; out[0] = s + t",
        "out[0] = np.polyval(np.uint8([100, 20, 10, 16]) + np.uint8(c), 2)",
        "a = np.float32(x[0]); a[0] = 5",
        "v = np.int32(x[0]); a = np.int32(v); a[0] = 5; out[:3] = v",
        "v = np.int32(x[0]); a = np.asarray(v, int); a[0] = 5; out[:3] = v",
        "v = np.zeros(3); a = np.asarray(v, np.float32); a[0] = 5; out[:3] = v",
        "b = x[0] + 3; q = x[0] if c else b; out[:3], x[0] = b, q",
        "q = np.arange(3) if c else x[0] * 2; r = q.astype(np.float32); r[0] = 2.7; out[:3] = r",
        "q = np.arange(3) if c else x[0] * 2; r = q * 0.5; r[0] = 2.7; out[:3] = r",
    ],
)
def test_what_is_taken_gives_numpys_values(body):
    made, got, expected = kernel(body), arguments(), arguments()
    made(*got, ndrange=1, device="sim")
    made.__wrapped__(*expected)
    for pair in zip(got, expected, strict=True):
        np.testing.assert_array_equal(*pair)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("s = z if c else 1.0; z[()] = 5; out[0] = s", WRITTEN),
        ("s = z\nfor k in range(int(out[1])): s = s * 2\nz[()] = 5; out[0] = s", WRITTEN),
        ("s = clamp(z); z[()] = 5; out[0] = s", WRITTEN),
        ("s = same(z if c else 1.0); z[()] = 5; out[0] = s", WRITTEN),
        ("out[0] = late(z if c else 1.0, z)", WRITTEN),
        ("p = (z, 1) if c else (2.0, 2); z[()] = 5; out[0] = p[0]", WRITTEN),
        ("z[()], out[0] = 5, (z if c else 1.0)", WRITTEN),
        ("s = z\nif not c: s = 2.0\nt = s; t += 1", VIEW),
        ("both = [z, 1.0]; both[int(out[1])] += 1", VIEW),
        ("t = np.array(np.uint8(c)); t += np.uint16(300)", "would keep that dtype"),
        ("a = np.broadcast_to(z, (3,)); z[()] = 5; out[:3] = a", WRITTEN),
        ("a = np.squeeze(x[:1, :1]); x[0, 0] = 5; out[0] = a", WRITTEN),
        ("v = x[0] * 2; a = v[0, ...]; a += 5; out[0] = v[0]", SHARED),
        ("bump(z if c else 1.0)", "may be the caller's 0-D array"),
        ("t = np.array(x[0, 0]); u = t; u += 1; out[0] = t", SHARED),
        ("v = x[0] * 2; a = np.float32(v); a[0] = 5; out[:3] = v", SHARED),
        ("v = np.zeros(3); v[1] = 2; a = np.asarray(v, float); a[0] = 5; out[:3] = v", SHARED),
        ("b = x[0] + 3; x[0], out[:3] = b, (x[0] if c else b)", WRITTEN),
        ("b = x[0] + 3; x[0], q = b, pick(x[0], b, c); out[:3] = q", WRITTEN),
        ("b = x[0] + 3; q = x[0] if c else b; x[0], out[:3] = b, q", WRITTEN),
        ("out[0] = first(x[0] if c else x[0] + 3, write(x))", WRITTEN),
        ("q = np.uint8([200, 1]) if c else np.int32([1, 2]); q += 100", NARROW),
        ("q = np.int32(x[0]) if c else x[0] * 2; r = q[1:]; r[0] = 2.5", NARROW),
        ("q = np.int32(x[0]) if c else x[0] * 2; r = np.zeros_like(q); r[0] = 2.5", NARROW),
        ("q = np.arange(3) if c else x[0] * 2; r = q * 2; r[0] = 2.7", NARROW),
        ("q = np.arange(3)\nif not c: q = x[0] * 2\nq[0] = 2.7; out[:3] = q", NARROW),
    ],
)
def test_what_would_differ_is_refused(body, message):
    with pytest.raises(pk.CompileError, match=message):
        kernel(body)(*arguments(), ndrange=1, device="sim")
