"""A fused function gives what it gives undecorated on NumPy's arrays, or an error at its line."""

import gc
import inspect
import operator
import re
import tracemalloc
import weakref
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polykern as pk
from polykern.runtime.compile import compilations
from tests.api.arrays.conftest import examples
from tests.runtime.conftest import run_script, start_script  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(6)
X, Y = RANDOM.uniform(0.5, 2, (2, 5, 7)).astype(np.float32)
ROW, COLUMN = X[0] - 1, Y[:, :1].copy()
INTS = RANDOM.integers(-9, 9, (5, 7)).astype(np.int32)
WEIGHTS, GAIN, USE_WEIGHTS = ROW * 3, 1.5, True
PAIR = (ROW, COLUMN)


def assert_same(found, expected):
    if isinstance(expected, tuple):
        assert type(found) is tuple
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
        return
    assert type(found) is type(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-6)


def check(function, *args, device="sim", **kwargs):
    assert_same(pk.fuse(function)(*args, **kwargs, device=device), function(*args, **kwargs))


def weighted(v: np.ndarray, gain: float = 2.0) -> np.ndarray:
    return np.tanh(v * WEIGHTS) * gain * GAIN


@pk.fuse
def blend(a, x, y, *, floor=0.25):
    """Blends two images."""
    # Scale before mixing.
    scaled = a * x
    mixed = pk.where(scaled > y, weighted(scaled), pk.sqrt(y))  # the brighter wins
    return np.clip(mixed, min=floor)


def several(x, y, row):
    s, d = x + y, x - y
    q, r = divmod(x, 0.75)
    return s * d, s > 2, row * 2, q + r, pk.sum(d, axis=0), (s * row).max()


def conversions(i, x):
    small = (x * 10).astype(np.int8)
    return small, i.astype(x.dtype).clip(max=3) / 2, i.astype(float), x.round(1).copy(), ~(i > 0)


def in_place(x, y):
    t = x * 2
    t += y.astype(np.float64)
    total = 0
    for k in range(1, 4):
        total += t * k
    t /= t.sum()
    return t, total


def polynomial(x, coefficients, *terms):
    total = np.zeros_like(x)
    for c in coefficients:
        total = total * x + c
    return total + sum(w * t for w, t in zip((1, 2), terms, strict=True)) + PAIR[1]


def options(x, bias=None, square=False, mode="plain", f=np.sin):
    if bias is not None:
        x = x + bias
    if mode == "total":
        return pk.sum(x)
    return f(x * x if square else x)


def on_a_number(x, y, a):
    def scaled(v):
        return v * a

    if a > 1:
        return scaled(x)
    return (lambda v: v - x)(y)


def softmax(x, axis):
    e = np.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def statistics(x, y):
    d = x - y
    mean = np.sum(d) / d.size
    norm = pk.sqrt(pk.sum(d * d))
    return mean, norm if norm > 1 else mean, (x * y).sum(axis=1) / len(x) + x.shape[-1]


def annotated(i, a):
    t: np.ndarray = i * 2
    u: float = t + 1
    for _ in range(2):
        a += u.astype(np.float64) / 3
    return u, a


SAME_AS_ROW = ROW


class Particle(NamedTuple):
    mass: np.float32
    speed: np.float32


class Layer:
    def __init__(self):
        self.weights, self.bias = ROW, 0.5

    def __call__(self, x):
        return x * self.weights + self.bias

    @pk.fuse
    def forward(self, x):
        return np.maximum(self(x), 0)


CASES = [
    (blend.__wrapped__, (1.5, X, COLUMN), {"floor": 0.5}),
    (several, (X, Y, ROW), {}),
    (conversions, (INTS, X), {}),
    (in_place, (X, Y), {}),
    (polynomial, (ROW, (1.0, -2.0, 0.5), X, Y.T.copy().T), {}),
    (options, (ROW,), {}),
    (options, (ROW, COLUMN), {"square": True, "f": lambda v: v * WEIGHTS}),
    (options, (ROW, 2.0), {"mode": "total"}),
    (on_a_number, (X, Y, 2.0), {}),
    (on_a_number, (X, Y, 0.5), {}),
    (softmax, (X, 0), {}),
    (statistics, (X, Y), {}),
    (annotated, (INTS, np.float32(1)), {}),
    (lambda x: (x * ROW, SAME_AS_ROW * 2), (X,), {}),
    (lambda x, unused: x * 2, (ROW, np.ones((3, 2), np.float32)), {}),
    (lambda x, like: x.astype(like.dtype), (ROW, INTS), {}),
    (lambda x, t: (x * 4).astype(t), (X, np.int16), {}),
    (lambda x: (x + 1,), (X,), {}),
    (lambda x, i: (np.asarray(x) + pk.ones_like(i, float), np.full_like(i, 2.5)), (ROW, INTS), {}),
    (lambda x, y: x * y, (np.float32(2), np.array(3, np.float32)), {}),
    (lambda x, a: x * a, (X, np.float64(2)), {}),
    (lambda z: (z * z.conj()).real + z.imag, ((X + 1j * Y).astype(np.complex64),), {}),
    (lambda x, layer: blend(2, layer(x), x) + layer.forward(x), (X, Layer()), {}),
    (lambda p: p["mass"] * p["speed"], (np.ones(3, pk.dtype(Particle)),), {}),
    (lambda x, p: x * p.mass, (X, Particle(np.float32(2), np.float32(3))), {}),
    (lambda x: pk.sum(x * 2), (X[:0],), {}),
    (lambda x, y: x + y, (X[:0], ROW), {}),
    (lambda i: np.sum(i > 0, (0, 1), np.int16), (INTS,), {}),
]


@pytest.mark.parametrize(("function", "args", "kwargs"), CASES)
def test_it_gives_what_numpy_does(function, args, kwargs):
    check(function, *args, **kwargs)


@pytest.mark.parametrize("case", [0, 1, 3, 11])
def test_on_the_cpu(case):
    function, args, kwargs = CASES[case]
    check(function, *args, **kwargs, device="cpu")


@pytest.mark.parametrize(
    "name",
    ["sum", "prod", "min", "amax", "mean", "argmin", "argmax", "any", "all", "count_nonzero"],
)
def test_each_named_reduction(name):
    reduction = getattr(np, name)
    check(lambda x, y: reduction(np.floor(x * y), axis=-1), X, Y)


def last(a, b):
    return b


def test_a_reduction_by_any_op():
    check(lambda x, y: pk.reduce(last, x * y, axis=1), X, Y)
    check(lambda x: x - pk.reduce(max, x + 1, init=-np.inf), X)
    check(lambda i: pk.reduce(pk.add, i * i, np.int64(7)), INTS)
    for first in (1, 9):
        check(lambda i, op, first: pk.reduce(op, i + 1, init=first), INTS, pk.add, first)
    check(lambda x: np.max(x + 1, initial=-np.inf), X[:0])
    with pytest.raises(pk.CompileError, match="define it outside the fused function"):
        pk.fuse(lambda x: pk.reduce(lambda a, b: a, x))(X)


def dot(a, x, y):
    return pk.sum(a * x * y)


@settings(examples, max_examples=15)
@given(st.sampled_from([1, 3, 4, 5, 31, 33, 255, 257, 1025]), st.floats(-2, 2, width=32))
def test_any_size(device, n, a):
    x, y = np.random.default_rng(n).random((2, n), np.float32)
    check(lambda a, x, y: a * x + y, a, x, y, device=device)
    check(dot, a, x, y, device=device)


def test_results_are_of_the_kind_that_was_passed():
    x = pk.asarray(X, device="sim")
    results = pk.fuse(several)(x, Y, ROW)
    assert [type(r) for r in results] == [pk.Array] * 5 + [np.float32]
    assert {r.device for r in results[:5]} == {x.device}
    assert_same(tuple(r.numpy() for r in results[:5]), several(X, Y, ROW)[:5])
    assert_same(Layer().forward(pk.asarray(X)).numpy(), np.maximum(Layer()(X), 0))
    assert_same(pk.fuse(lambda x: x + 1)([1.0, 2.0], device="sim"), np.float32([2, 3]))


@pytest.mark.needs("torch")
def test_another_librarys_arrays():
    import torch

    row = torch.from_numpy(ROW)
    result = pk.fuse(lambda x: x * row)(torch.from_numpy(X))
    assert_same(result.numpy(), X * ROW)


def test_out_may_be_any_operand(device):
    x, w = pk.asarray(X, device=device), pk.asarray(Y, device=device)
    assert pk.fuse(lambda x: x * w)(x[::-1], out=x) is x
    assert_same(x.numpy(), X[::-1] * Y)
    pk.fuse(lambda x: x * w)(x, out=w[::-1])
    assert_same(w.numpy()[::-1], X[::-1] * Y * Y)


def test_out_for_reductions_and_several_results():
    total, x, row = pk.empty((), device="sim"), X.copy(), ROW.copy()
    assert pk.fuse(dot)(2, X, Y, out=total) is total
    assert_same(total.numpy()[()], dot(2, X, Y))
    pk.fuse(lambda x: np.sqrt(pk.sum(x)))(X, out=total)
    assert_same(total.numpy()[()], np.sqrt(X.sum()))
    both = pk.fuse(lambda x, row: (row * 2, x + row, x.sum()))
    with pytest.raises(ValueError, match="shape"):
        both(x, row, out=(row, x[:2], None), device="sim")
    assert_same((x, row), (X, ROW))
    results = both(x, row, out=(row, x, None), device="sim")
    assert results[0] is row
    assert_same(results, (ROW * 2, X + ROW, X.sum()))


def test_captured_values_are_current(monkeypatch):
    def function(x):
        return weighted(x) if USE_WEIGHTS else x + GAIN

    for name, value in [("GAIN", 2.5), ("WEIGHTS", COLUMN), ("USE_WEIGHTS", False), ("GAIN", ROW)]:
        check(function, ROW)
        monkeypatch.setitem(globals(), name, value)
    check(function, COLUMN)
    layer = Layer()
    for layer.weights, layer.bias in [(ROW, ROW), (ROW, -ROW), (2.0, COLUMN)]:
        assert_same(layer.forward(X, device="sim"), np.maximum(layer(X), 0))


def test_a_new_function_each_time_compiles_once_and_is_not_kept(monkeypatch):
    compiles, translate, kept = [], compilations._translate, []
    for k in range(10):
        w = np.full(7, k, np.float32)
        function = lambda x: x * w + k  # noqa: B023, E731
        check(function, X[k % 5], device="cpu")
        kept += weakref.ref(w), weakref.ref(function)
        monkeypatch.setattr(
            compilations, "_translate", lambda *a: compiles.append(a) or translate(*a)
        )
    w = function = None
    gc.collect()
    assert not compiles
    assert not any(reference() for reference in kept)


def test_there_are_no_temporaries():
    x = np.ones(1 << 20, np.float32)
    fused = pk.fuse(dot)
    fused(2.0, x, x)
    tracemalloc.start()
    try:
        assert fused(2.0, x, x) == 2 << 20
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 20
    finally:
        tracemalloc.stop()


def test_a_run_from_the_disk_cache_parses_nothing(run_script):  # noqa: F811
    script = """
        import sys
        import numpy as np
        import polykern as pk

        W = np.arange(4, dtype=np.float32)
        mean = pk.fuse(lambda x, axis: (x * W).sum(axis=axis) / x.shape[-1])
        print(mean(np.ones((2, 4), np.float32), 1), "libcst" in sys.modules)
    """
    assert [run_script(script), run_script(script)] == ["[1.5 1.5] True", "[1.5 1.5] False"]


def test_it_is_like_its_function():
    assert (blend.__name__, blend.__doc__) == ("blend", "Blends two images.")
    assert inspect.isfunction(blend.__wrapped__)
    assert list(inspect.signature(blend).parameters) == ["a", "x", "y", "floor"]


@pytest.mark.parametrize("target", ["cuda", "metal", "cpu", "python"])
def test_its_source_has_its_names(target):
    text = blend.source(target, float, ROW, ROW + 1).replace("weighted_lanes(", "weighted(")
    for part in ("blend(", "scaled", "weighted(", "Scale before mixing", "the brighter", "WEIGHTS"):
        assert part in text
    assert not re.search(r"operands_|loaded_|\bt(mp)?\d", text)


def test_source_takes_types_and_reductions():
    vector = pk.Array1D[pk.float32]
    text = pk.fuse(dot).source("cuda", pk.float32, vector, vector)
    assert re.search(r"__global__.* dot\w*\(", text)
    assert "a * x * y" in text
    assert "operands_" not in text
    assert "short" in pk.fuse(lambda x, t: x.astype(t)).source("cuda", vector, pk.int16)


def branches(x):
    if x > 1:  # here
        return x
    return -x


def changes_its_argument(x):
    x += 1  # here
    return x


def changes_an_alias(x):
    t = u = x * 2
    t += 1  # here
    return u


def changes_kind(x):
    t = x.astype(np.int32)
    t += 0.5  # here
    return t


def assigns_to_a_part(x):
    t = x * 2
    t[t > 1] = 0  # here
    return t


def total_of(v):
    return pk.sum(v)  # here


def assigns_and_returns(x, a=1):
    if a > 0:  # here
        x = x * 2
    else:
        return 0
    return pk.sum(x)


def chooses_a_function(x):
    f = (lambda: x) if x.dtype == np.float32 else (lambda: -x)  # here
    return f()


def changes_what_it_encloses(x):
    t = x * 2

    def change():
        u = t
        u += 1  # here

    change()
    return t


def returns_nothing(x):  # here
    x * 2


MISUSES = [
    (branches, "branch on an array"),
    (changes_its_argument, "in place"),
    (changes_an_alias, "in place"),
    (changes_kind, "in place"),
    (assigns_to_a_part, "assign to a part"),
    (assigns_and_returns, "assign and return"),
    (chooses_a_function, "choose a function"),
    (changes_what_it_encloses, "in place"),
    (returns_nothing, "must return"),
    (lambda x: total_of(x), "reduce in a helper"),
    (lambda x: x[1:] - 1, "index"),  # here
    (lambda x: WEIGHTS[0] * x, "index"),  # here
    (lambda x: x.T, r"\.T"),  # here
    (lambda x: 0 < x < 1, "branch"),  # here
    (lambda x: x if x > 0 else 0, "branch"),  # here
    (lambda x: x @ x, "@"),  # here
    (lambda x: np.cumsum(x), "not elementwise"),  # here
    (lambda x: x.cumsum(), "not elementwise"),  # here
    (lambda x: sum(x), "Python"),  # here
    (lambda x: x * isinstance(x, np.ndarray), "isinstance"),  # here
    (lambda x: x + pk.global_id(), "global_id"),  # here
    (lambda x: np.add(x, 1, out=x), "add"),  # here
    (lambda x: x.sum(where=x > 0), "options"),  # here
    (lambda x: pk.scan(operator.add, x), "not elementwise"),  # here
    (lambda x: x << 1, "<<"),  # here
]


@pytest.mark.parametrize(("function", "message"), MISUSES)
def test_what_cannot_be_fused_is_an_error_at_its_line(function, message):
    with pytest.raises(pk.CompileError) as caught:
        pk.fuse(function)(X)
    assert re.search(message, caught.value.message)
    assert caught.value.span.text.endswith("# here")
    assert caught.value.hint
    assert "_arrays" not in str(caught.value)


def test_wrong_calls():
    with pytest.raises(ValueError, match="broadcast"):
        blend(1.0, X, X.T)
    with pytest.raises(OverflowError, match="`step` is 300"):
        pk.fuse(lambda x, step: x + step)(INTS.astype(np.uint8), 300, device="sim")
    with pytest.raises(TypeError, match="missing"):
        blend(1.0, X)
    with pytest.raises(ValueError, match="choose between the shapes"):
        pk.fuse(lambda x, y, a: x if a > 0 else y)(X, ROW, -1.0)
    with pytest.raises(pk.CompileError, match="`out`"):
        pk.fuse(lambda x, out: x)
    with pytest.raises(pk.CompileError, match="Python function"):
        pk.fuse(np.sin)
